//! Frazil's two interfaces, as whole processes from their start.

use std::path::Path;
use std::time::Duration;

use frazil_pipeline::event;
use frazil_tests::lambda::Function;
use frazil_tests::process::{
    Usage, cpu_time, machine_cpu_time, measure, measure_scheduled, peak_memory,
};
use frazil_tests::project::Project;
use frazil_tests::records;

use super::watch::{TICK, Watch};
use super::workloads::{COMMIT_SECONDS, Name, Workload};
use super::{Outcome, tables};

const RUN: [&str; 3] = ["run", "--from", "earliest"];

pub async fn both_interfaces(workload: &Workload, bootstrap: &Path) -> Vec<Outcome> {
    vec![command(workload).await, functions(workload, bootstrap).await]
}

async fn command(workload: &Workload) -> Outcome {
    let (project, mut watch) = (workload.project().await, Watch::start());
    let until_first_row = async {
        while watch.rows() == 0 {
            tokio::time::sleep(TICK).await;
            watch.look(&project, None).await;
        }
    };
    let (usage, ()) = tokio::join!(measure(project.command(&RUN)), until_first_row);
    let compaction = measure(project.command(&["compact"])).await;
    outcome("`frazil run`", &project, workload, &watch, usage, compaction).await
}

async fn functions(workload: &Workload, bootstrap: &Path) -> Outcome {
    let project = workload.project().await;
    // Made beforehand, as the topic is, so that making them does not disturb what is measured.
    let events: Vec<_> = match workload.name {
        Name::Small => (0..workload.records)
            .step_by(10)
            .map(|first| event::encode(&workload.batch(first..first + 10)))
            .collect(),
        _ => records::filled_events(workload.records, |numbers| workload.batch(numbers))
            .map(|(event, _)| event)
            .collect(),
    };
    let mut watch = Watch::start();
    let mut ingest = match workload.name {
        Name::Silver => Function::start(&project, "ingest-sql", &[]).await,
        _ => Function::start_program(bootstrap, &project, "ingest", &[]).await,
    };
    let (mut commit, mut committed_at) =
        (Function::start(&project, "commit", &[]).await, Duration::ZERO);
    let mut events = events.into_iter().peekable();
    while let Some(event) = events.next() {
        ingest.invoke(event).await.unwrap();
        if events.peek().is_none()
            || watch.elapsed() - committed_at >= Duration::from_secs(COMMIT_SECONDS)
        {
            commit.invoke("{}").await.unwrap();
            watch.look(&project, None).await;
            committed_at = watch.elapsed();
        }
    }
    let ids = [&ingest, &commit].map(|function| function.process.id().unwrap());
    let usage = Usage {
        wall: watch.elapsed(),
        cpu: ids.map(cpu_time).iter().sum(),
        peak_memory: ids.map(|id| peak_memory(id).unwrap()).iter().sum(),
    };
    let compaction = measure_scheduled(&project, "compact").await;
    outcome("Frazil's functions", &project, workload, &watch, usage, compaction).await
}

async fn outcome(
    writer: &str,
    project: &Project,
    workload: &Workload,
    watch: &Watch,
    usage: Usage,
    compaction: Usage,
) -> Outcome {
    assert_eq!(tables::silver_rows(project).await, workload.silver_rows());
    let (files, bytes) = tables::check_and_measure(project, workload).await;
    let rate = |cpu: Duration| workload.records as f64 / cpu.as_secs_f64();
    Outcome {
        writer: writer.into(),
        records: workload.records as u64,
        records_per_cpu_second: rate(usage.cpu),
        with_compaction: Some(rate(usage.cpu + compaction.cpu)),
        wall_seconds: usage.wall.as_secs_f64(),
        peak_megabytes: usage.peak_memory,
        first_row_seconds: watch.first_row_seconds(),
        files,
        bytes,
    }
}

/// `frazil run` on one core and on two, at two sizes.
pub async fn cores() {
    println!(
        "| Trips | Cores | Wall, ms | CPU, ms | The servers' CPU, ms | Wall without the servers' share, ms | Peak memory, MB |"
    );
    println!("|---|---|---|---|---|---|---|");
    for records in [960_000, 9_600_000] {
        let workload = Workload::produce_some(Name::Flat, records).await;
        for (cores, list) in [(1, "0"), (2, "0,1")] {
            let (project, before) = (workload.project().await, machine_cpu_time());
            let mut command = project.command_of("taskset".as_ref(), &["--cpu-list", list]);
            command.arg(frazil_tests::program("frazil")).args(RUN);
            let Usage { wall, cpu, peak_memory } = measure(command).await;
            let servers = (machine_cpu_time() - before).saturating_sub(cpu);
            // With one core, the servers have the other to themselves.
            let own = if cores == 1 { wall } else { wall - servers / 2 };
            let [wall, cpu, servers, own] = [wall, cpu, servers, own].map(|time| time.as_millis());
            println!(
                "| {records} | {cores} | {wall} | {cpu} | {servers} | {own} | {peak_memory:.0} |"
            );
            tables::check_and_measure(&project, &workload).await;
        }
        workload.remove().await;
    }
}
