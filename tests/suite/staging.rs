//! Batches that span many table partitions, which the committer splits.

use frazil_pipeline::batch::Batch;
use frazil_pipeline::event;
use frazil_tests::process::{measure_function, measure_scheduled};
use frazil_tests::project::Project;
use frazil_tests::records;
use serde_json::json;

fn over_days(
    project: &Project,
    first_offset: i64,
    days: i64,
    value: impl Fn(i64) -> String,
) -> Batch {
    let batch = records::values(&project.name, first_offset, (0..days).map(value));
    records::restamped(batch, |offset| (offset - first_offset) * records::DAY_MS)
}

#[tokio::test]
async fn one_commit_adds_one_file_for_each_partition_of_many_wide_batches() {
    let project = Project::local("").await;
    for batch in 0..3 {
        project.deliver(&over_days(&project, batch * 700, 700, |_| "{}".into())).await;
    }
    assert_eq!(project.commit().await.files, 700);
    assert_eq!(
        project.spark("SELECT count(*) AS n, min(record_count) AS least FROM {table}.partitions"),
        json!([{"n": 700, "least": 3}])
    );
}

#[tokio::test]
async fn five_thousand_days_of_300_columns_land_in_bounded_memory() {
    let project = Project::local("").await;
    let record = |n| {
        format!(
            "{{{}}}",
            (0..300)
                .map(|column| format!(r#""c{column}":{}"#, n % 7))
                .collect::<Vec<_>>()
                .join(",")
        )
    };
    let ingest = measure_function(
        &project,
        "ingest",
        [event::encode(&over_days(&project, 0, 5000, record))],
    )
    .await;
    let commit = measure_scheduled(&project, "commit").await;
    assert!(
        ingest.peak_memory < 256.0 && commit.peak_memory < 256.0,
        "{} and {} MB",
        ingest.peak_memory,
        commit.peak_memory
    );
    let table = project.pipeline.status().await.unwrap().main.unwrap();
    assert_eq!((table.rows, table.partitions, table.data_files), (5000, 5000, 5000));
}
