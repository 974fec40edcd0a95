//! Appends pending results to their tables, on a schedule.

use std::process::ExitCode;
use std::time::Duration;

use frazil_functions::{Function, Schedule, reply, serve_schedule};
use frazil_pipeline::commit::{CommitReport, Vitals};
use frazil_pipeline::{Deadline, Pipeline, Result};
use futures::future::join_all;
use serde_json::Value;

async fn commit(
    function: &Function,
    pipeline: &Pipeline,
    length: Duration,
    deadline: Deadline,
) -> (String, Result<CommitReport>) {
    let mut vitals = Vitals::default();
    let outcome = pipeline.commit_repeatedly(length, deadline, &mut vitals).await;
    let seconds = |milliseconds: i64| milliseconds.max(0) as u64 / 1000;
    function.measure(
        &pipeline.config.name,
        &[
            ("CommitHeartbeat", Some(outcome.is_ok().into())),
            ("CommittedRows", Some(vitals.report.rows)),
            ("OldestPendingSeconds", vitals.longest_wait.map(seconds)),
            ("Stopped", vitals.stopped.map(u64::from)),
            ("Paused", Some(pipeline.config.reading.paused.into())),
            ("LargestHole", vitals.largest_hole),
            (
                "WatermarkAgeSeconds",
                vitals.watermark.map(|time| seconds(pipeline.lake.host.now().saturating_sub(time))),
            ),
        ],
    );
    (pipeline.config.name.clone(), outcome.map(|()| vitals.report))
}

async fn handle(function: &Function, schedule: Schedule, deadline: Deadline) -> Result<Value> {
    let pipelines = function.deployment.tables(schedule.pipeline.as_deref())?;
    let length = Duration::from_secs(schedule.repeat_for_seconds.min(3600));
    let commits =
        join_all(pipelines.iter().map(|pipeline| commit(function, pipeline, length, deadline)));
    reply("committed", tokio::join!(commits, function.announce(&pipelines)).0)
}

fn main() -> ExitCode {
    serve_schedule("commit", handle)
}
