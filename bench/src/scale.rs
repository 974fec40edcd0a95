//! How time and memory grow with Kafka partitions, columns and backlog.

use frazil_pipeline::Deadline;
use frazil_tests::process::measure_scheduled;
use frazil_tests::project::{Project, Setup};
use frazil_tests::{data, records};

use crate::functions::all_three;
use crate::report;

pub async fn run() {
    let trips = data::trips().lines;
    report::header();
    for partitions in [50_i32, 500] {
        let size = partitions as usize * 16;
        all_three(&format!("20 batches from {partitions} partitions"), |topic| {
            records::sized_events(topic, &trips, partitions, size).take(20).collect()
        })
        .await;
    }
    for columns in [100, 1000] {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut line = || {
            format!(
                "{{{}}}",
                (0..columns)
                    .map(|column| format!("\"c{column}\":{}", rng.u16(..1000)))
                    .collect::<Vec<_>>()
                    .join(",")
            )
        };
        let lines: Vec<_> = (0..6000).map(|_| line()).collect();
        all_three(&format!("100 batches of {columns} columns"), |topic| {
            records::sized_events(topic, &lines, 1, 300).take(100).collect()
        })
        .await;
    }
    for results in [5000, 50_000] {
        let project = Project::new(Setup::Glue, "").await;
        let fill = async |partition| {
            for offset in 0..results as i64 / 4 {
                let mut batch = records::numbered(&project.name, []);
                records::add(&mut batch, partition, offset, &trips[offset as usize % trips.len()]);
                project.pipeline.ingest(&batch, Deadline::NONE).await.unwrap();
            }
        };
        tokio::join!(fill(0), fill(1), fill(2), fill(3));
        report::row(
            &format!("`frazil-commit`, {results} pending results"),
            results,
            &measure_scheduled(&project, "commit").await,
        );
        assert_eq!(project.status().await["main"]["rows"], results);
    }
}
