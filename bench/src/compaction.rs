//! Compaction against Spark's `rewrite_data_files` on the same table, and its memory on a large one.

use std::time::{Duration, Instant};

use frazil_pipeline::Deadline;
use frazil_table::manifest::{DataFile, Entry};
use frazil_table::snapshot::NewSnapshot;
use frazil_tests::engines::Engine;
use frazil_tests::process::{Usage, cpu_time, measure, peak_memory};
use frazil_tests::project::Project;
use frazil_tests::{data, records};
use iceberg::spec::Operation;

use crate::report;

const FILES: usize = 2000;
/// As many as a full Lambda event holds.
const TRIPS_PER_FILE: usize = 8700;
const LARGE_TABLE_BYTES: u64 = 4_000_000_000;

pub async fn run() {
    let (project, trips) = (Project::local("").await, data::trips().lines);
    for file in 0..FILES {
        let batch = records::dealt(
            &project.name,
            &trips,
            6,
            file * TRIPS_PER_FILE..(file + 1) * TRIPS_PER_FILE,
        );
        project.pipeline.ingest(&batch, Deadline::NONE).await.unwrap();
    }
    project.commit().await;
    let (small_files, rows) = (project.live_files().await, FILES * TRIPS_PER_FILE);
    let before = project.snapshot_id().await;
    let contents = || {
        project.query(Engine::DuckDb, "SELECT count(*) AS n, sum(total_amount::DECIMAL(12,2)) AS total, sum(_kafka_offset) AS offsets FROM t")
    };
    let expected = contents();

    report::header();
    let mut outcomes = Vec::new();
    for name in ["Spark, cold", "Spark, warm", "`frazil compact`"] {
        let usage = if name.starts_with("Spark") {
            spark_rewrite(&project, "'target-file-size-bytes', '134217728'")
        } else {
            measure(project.command(&["compact"])).await
        };
        report::row(&format!("{name}: {}", describe(&project.live_files().await)), rows, &usage);
        assert_eq!(contents(), expected);
        project.roll_back_to(before);
        outcomes.push(usage.cpu);
    }

    let copies = multiply(&project, &small_files).await;
    let (input, usage) =
        (describe(&project.live_files().await), measure(project.command(&["compact"])).await);
    report::row(
        &format!("`frazil compact` of {input}, into {}", describe(&project.live_files().await)),
        rows * copies,
        &usage,
    );
    println!(
        "\nWarm Spark's CPU time over Frazil's: {:.1}x",
        outcomes[1].as_secs_f64() / outcomes[2].as_secs_f64()
    );
}

fn describe(files: &[Entry]) -> String {
    let row_groups: usize =
        files.iter().map(|entry| entry.file.split_offsets.as_ref().map_or(1, Vec::len)).sum();
    let bytes: u64 = files.iter().map(|entry| entry.file.size).sum();
    format!("{} files, {row_groups} row groups, {} MB", files.len(), bytes / 1_000_000)
}

pub fn spark_rewrite(project: &Project, options: &str) -> Usage {
    project.spark("SELECT 1 FROM {table} LIMIT 1");
    let python = Engine::Spark.process_id().unwrap();
    let java = frazil_tests::process::descendants(python)[1];
    let (started, cpu_before): (_, Duration) = (Instant::now(), cpu_time(java));
    project.spark(&format!(
        "CALL {{catalog}}.system.rewrite_data_files('{{name}}', options => map({options}))"
    ));
    Usage {
        wall: started.elapsed(),
        cpu: cpu_time(java) - cpu_before,
        peak_memory: peak_memory(java).unwrap(),
    }
}

/// Adds the files again under other names until the table is large. Returns how often it has each.
async fn multiply(project: &Project, files: &[Entry]) -> usize {
    let copies =
        LARGE_TABLE_BYTES.div_ceil(files.iter().map(|entry| entry.file.size).sum()) as usize;
    let lake = &project.pipeline.lake;
    let mut snapshot = NewSnapshot::new(lake, Operation::Append);
    for (copy, entry) in (1..copies).flat_map(|copy| files.iter().map(move |entry| (copy, entry))) {
        let path = entry.file.path.replace(".parquet", &format!("-{copy}.parquet"));
        std::fs::hard_link(
            entry.file.path.trim_start_matches("file://"),
            path.trim_start_matches("file://"),
        )
        .unwrap();
        snapshot.added.push(DataFile { path, ..(*entry.file).clone() }.into());
    }
    _ = snapshot.commit(lake, &project.load().await, &lake.manifests()).await.unwrap();
    copies
}
