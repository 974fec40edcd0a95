//! Keeps the tables tidy, on a schedule.

use std::process::ExitCode;

use frazil_functions::{Schedule, deadline, reply, run};
use lambda_runtime::{LambdaEvent, service_fn};

#[tokio::main]
async fn main() -> ExitCode {
    run(async |deployment| {
        let handler = |event: LambdaEvent<Option<Schedule>>| async move {
            let pipeline = event.payload.and_then(|schedule| schedule.pipeline);
            reply(
                "maintained",
                deployment.maintain(pipeline.as_deref(), deadline(&event.context)).await,
            )
        };
        lambda_runtime::run(service_fn(handler)).await
    })
    .await
}
