//! Keeps the tables tidy, on a schedule.

use std::process::ExitCode;

use frazil_functions::{Function, Schedule, reply, serve_schedule};
use frazil_pipeline::{Deadline, Result};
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

fn main() -> ExitCode {
    serve_schedule("compact", handle)
}
