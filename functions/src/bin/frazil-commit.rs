//! Appends pending results to their tables, on a schedule.

use std::process::ExitCode;

use frazil_functions::{Schedule, deadline, reply, run};
use lambda_runtime::{LambdaEvent, service_fn};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run(async |deployment| {
        let handler = |event: LambdaEvent<Option<Schedule>>| async move {
            let pipeline = event.payload.and_then(|schedule| schedule.pipeline);
            reply(
                "committed",
                deployment.commit(pipeline.as_deref(), deadline(&event.context)).await,
            )
        };
        lambda_runtime::run(service_fn(handler)).await
    })
    .await
}
