//! Runs a peer, by `bench/peers/start`, until its table has every record.

use std::process::Stdio;
use std::time::Duration;

use frazil_tests::process::descendants;
use frazil_tests::repository;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::watch::{TICK, Watch};
use super::workloads::{COMMIT_SECONDS, Name, Workload};
use super::{Outcome, tables};

const PATIENCE: Duration = Duration::from_secs(900);
/// The launcher's status for a workload that its peer cannot do.
const CANNOT: i32 = 3;

#[derive(Clone, Copy)]
pub struct Peer {
    name: &'static str,
    pub title: &'static str,
}

pub const ALL: [Peer; 3] = [
    Peer { name: "flink", title: "Flink" },
    Peer { name: "spark", title: "Spark" },
    Peer { name: "connect", title: "Kafka Connect" },
];

pub async fn run(peer: Peer, workload: &Workload) -> Result<Outcome, String> {
    if workload.name == Name::Small && peer.name != "spark" {
        return Err("it commits by time, and has no batches".into());
    }
    let (project, records) = (workload.project().await, workload.records as u64);
    tables::create_for_peer(&project, workload).await;
    let silver = project.pipeline.config.derived.first().map(|derive| &derive.table);
    let job = json!({
        "topic": workload.topic.name,
        "table": project.table,
        "format": if workload.avro.is_some() { "avro" } else { "json" },
        "avro_schema": workload.avro.as_ref().map(|(schema, _)| schema),
        "commit_seconds": if workload.name == Name::Small { 0 } else { COMMIT_SECONDS },
        // About as many as Spark writes between two of the others' commits.
        "batch_records": if workload.name == Name::Small { 10 } else { records / 6 },
        "upsert": workload.name == Name::Upserts,
        "silver": silver,
    });
    let (job, log) =
        (project.path(&project.write("job.json", job.to_string())), project.path("peer.log"));
    let mut command = Command::new(repository().join("bench/peers/start"));
    command
        .arg(peer.name)
        .arg(job)
        .stdout(Stdio::piped())
        .stderr(std::fs::File::create(&log).unwrap());
    let (mut watch, mut family) = (Watch::start(), Family(command.spawn().unwrap()));
    while watch.rows() < records {
        if let Some(status) = family.0.try_wait().unwrap() {
            assert_eq!(status.code(), Some(CANNOT), "{}", std::fs::read_to_string(log).unwrap());
            let mut why = String::new();
            family.0.stdout.take().unwrap().read_to_string(&mut why).await.unwrap();
            return Err(why.trim().into());
        }
        assert!(watch.elapsed() < PATIENCE, "{}", std::fs::read_to_string(log).unwrap());
        tokio::time::sleep(2 * TICK).await;
        watch.look(&project, family.0.id()).await;
    }
    if silver.is_some() {
        frazil_tests::eventually("silver is whole", async || {
            tables::silver_rows(&project).await == workload.silver_rows()
        })
        .await;
    }
    drop(family);

    // From the last commit of the first half, or else the first of all.
    let (last, earlier) = watch.sightings.split_last().unwrap();
    let warm = earlier
        .iter()
        .rfind(|sighting| sighting.rows <= records / 2)
        .or(earlier.first())
        .expect("two commits");
    let measured = earlier.iter().filter(|sighting| sighting.rows >= warm.rows).count();
    eprintln!("{}: {measured} commits after {} rows of warm-up", peer.title, warm.rows);
    let rate = (last.rows - warm.rows) as f64 / (last.cpu - warm.cpu).as_secs_f64();
    let compaction = (workload.name == Name::Upserts).then(|| {
        // Spark is warm for the second.
        let before = project
            .spark("SELECT max_by(snapshot_id, committed_at) AS id FROM {table}.snapshots")[0]["id"]
            .take();
        crate::compaction::spark_rewrite(&project, "'rewrite-all', 'true'");
        project.roll_back_to(before.as_i64().unwrap());
        crate::compaction::spark_rewrite(&project, "'rewrite-all', 'true'").cpu
    });
    let (files, bytes) = tables::check_and_measure(&project, workload).await;
    Ok(Outcome {
        writer: peer.title.into(),
        records,
        records_per_cpu_second: rate,
        with_compaction: compaction
            .map(|cpu| 1.0 / (1.0 / rate + cpu.as_secs_f64() / records as f64)),
        wall_seconds: last.wall.as_secs_f64(),
        peak_megabytes: watch.peak_memory,
        first_row_seconds: watch.first_row_seconds(),
        files,
        bytes,
    })
}

/// A peer's process with its descendants, which never end by themselves.
struct Family(Child);

impl Drop for Family {
    fn drop(&mut self) {
        // Once it has ended, its id may be another's.
        let Some(id) = self.0.id() else { return };
        _ = std::process::Command::new("kill")
            .arg("-KILL")
            .args(descendants(id).iter().map(u32::to_string))
            .stderr(Stdio::null())
            .status();
    }
}
