//! The watermark.

use frazil_pipeline::Deadline;
use frazil_tests::hooks::hours_later;
use frazil_tests::kafka::Topic;
use frazil_tests::project::{Project, Setup};
use frazil_tests::records;
use serde_json::json;

use crate::common::made_by_spark;

/// Delivers records whose timestamps are their offsets in milliseconds, and commits so many hours
/// later. Gives the watermark.
async fn watermark_after(
    project: &Project,
    hours: i64,
    partition: i32,
    offsets: std::ops::Range<i64>,
) -> Option<i64> {
    let (pipeline, mut batch) =
        (project.second_pipeline(hours_later(hours)), records::numbered(&project.name, []));
    for offset in offsets {
        let value = batch.store(b"{}");
        batch.push(
            partition,
            offset,
            Some(if offset == 13 { i64::MAX / 2000 } else { offset }),
            None,
            Some(value),
        );
    }
    pipeline.ingest(&batch, Deadline::NONE).await.unwrap();
    pipeline.commit(Deadline::NONE).await.unwrap();
    project.status().await["watermark"].as_i64()
}

#[tokio::test]
async fn the_watermark_waits_for_every_partition_and_for_holes() {
    let mut project = Project::local("partition_by = []").await;
    assert_eq!(watermark_after(&project, 0, 0, 0..5).await, None, "there may be more partitions");
    assert_eq!(watermark_after(&project, 0, 2, 0..50).await, None);
    assert_eq!(
        watermark_after(&project, 1, 0, 5..8).await,
        None,
        "partition 1 has not been heard from"
    );
    watermark_after(&project, 1, 1, 0..90).await;
    assert_eq!(watermark_after(&project, 2, 0, 8..10).await, Some(9));
    assert_eq!(
        watermark_after(&project, 2, 0, 30..40).await,
        Some(9),
        "offsets 10-29 may be older"
    );
    assert_eq!(
        watermark_after(&project, 2, 0, 10..30).await,
        Some(39),
        "whatever the time of offset 13"
    );
    assert_eq!(watermark_after(&project, 2, 0, 40..5001).await, Some(49));
    project.reconfigure("partition_by = []\nidle_after = '2h'").await;
    assert_eq!(
        watermark_after(&project, 2, 0, 5001..5002).await,
        Some(89),
        "partition 1 lags, but is not idle"
    );
    assert_eq!(watermark_after(&project, 5, 0, 5002..6001).await, Some(6000));
    assert_eq!(
        project.spark("SELECT summary['frazil.watermark'] AS time FROM {table}.snapshots ORDER BY committed_at DESC LIMIT 1"),
        json!([{"time": "1970-01-01T00:00:06.000Z"}])
    );
}

#[tokio::test]
async fn adoption_does_not_move_the_watermark_and_frazil_run_need_not_wait() {
    let project = Project::local("").await;
    Topic::create(&project.name, 2).await.produce_numbered(0..4);
    project.frazil(&["run", "--until-end"]).await;
    assert!(project.status().await["watermark"].is_i64());

    let adopted = made_by_spark(Setup::Local, "", "(n long)").await;
    adopted.frazil(&["adopt", "--offsets", "0:20"]).await;
    watermark_after(&adopted, 1, 0, 20..25).await;
    assert_eq!(watermark_after(&adopted, 2, 0, 25..30).await, Some(29));
}
