//! Keeps the tables tidy, on a schedule.

use std::process::ExitCode;

use frazil_functions::{Function, Schedule, deadline, diagnostic, reply, run};
use frazil_pipeline::{Deadline, Result};
use lambda_runtime::{LambdaEvent, service_fn};
use serde_json::Value;

async fn handle(function: &Function, schedule: Schedule, deadline: Deadline) -> Result<Value> {
    let name = schedule.pipeline.as_deref();
    function.announce(&function.deployment.select(name)?).await;
    let reports = function.deployment.maintain(name, deadline).await?;
    for (pipeline, report) in &reports {
        let replaced = report.as_ref().ok().map(|report| report.files_replaced);
        function.measure(
            pipeline,
            &[("MaintenanceHeartbeat", Some(report.is_ok().into())), ("FilesReplaced", replaced)],
        );
    }
    reply("maintained", reports)
}

#[tokio::main]
async fn main() -> ExitCode {
    run("compact", None, async |function| {
        let handler = |event: LambdaEvent<Option<Schedule>>| async move {
            handle(function, event.payload.unwrap_or_default(), deadline(&event.context))
                .await
                .map_err(diagnostic)
        };
        lambda_runtime::run(service_fn(handler)).await
    })
    .await
}
