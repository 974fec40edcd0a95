//! Metrics, the watermark, releases in `status`, pausing, and the commit function's loop.

use frazil_pipeline::{Deadline, VERSION, event};
use frazil_tests::hooks::hours_later;
use frazil_tests::kafka::Topic;
use frazil_tests::lambda::Function;
use frazil_tests::project::{Project, Setup};
use frazil_tests::records;
use frazil_tests::{assert_mentions, eventually};
use serde_json::{Value, json};

/// The metrics of the function's last line in the embedded format, as CloudWatch would take them.
fn last_metrics(project: &Project, function: &str) -> Value {
    let log = std::fs::read_to_string(project.path(&format!("{function}.log"))).unwrap();
    let lines =
        log.lines().map(|line| serde_json::from_str::<Value>(line).expect("every line is JSON"));
    let line = lines.rev().find(|line| line["_aws"]["Timestamp"].is_i64()).unwrap();
    let directive = &line["_aws"]["CloudWatchMetrics"][0];
    assert_eq!(
        (&directive["Namespace"], &directive["Dimensions"]),
        (&json!("Frazil"), &json!([["Deployment", "Pipeline"]]))
    );
    assert_eq!(
        (&line["Deployment"], &line["Pipeline"]),
        (&json!(project.name), &json!(project.table))
    );
    let names = directive["Metrics"]
        .as_array()
        .unwrap()
        .iter()
        .map(|metric| metric["Name"].as_str().unwrap());
    names.map(|name| (name, line[name].clone())).collect()
}

#[tokio::test]
async fn the_functions_report_their_work_their_troubles_and_their_release() {
    let mut project = Project::new(Setup::Glue, "columns = { n = 'long' }").await;
    let mut ingest = Function::start(&project, "ingest", &[]).await;
    ingest.invoke(event::encode(&records::numbered(&project.name, 500..501))).await.unwrap();
    ingest
        .invoke(event::encode(&records::values(
            &project.name,
            0,
            [r#"{"n":1}"#, r#"{"n":"x"}"#, "?"],
        )))
        .await
        .unwrap();
    assert_eq!(
        last_metrics(&project, "ingest"),
        json!({"IngestedRows": 2, "RescuedRows": 1, "DeadLetters": 1})
    );

    project.reconfigure("columns = { n = 'long' }\npaused = true").await;
    let mut commit = Function::start(&project, "commit", &[]).await;
    commit.invoke("{}").await.unwrap();
    let mut metrics = last_metrics(&project, "commit");
    assert!(metrics["OldestPendingSeconds"].take().is_u64());
    assert_eq!(
        metrics,
        json!({"CommitHeartbeat": 1, "CommittedRows": 3, "OldestPendingSeconds": null, "Stopped": 0, "Paused": 1, "LargestHole": 497})
    );
    Function::start(&project, "compact", &[]).await.invoke("{}").await.unwrap();
    assert_eq!(
        last_metrics(&project, "compact"),
        json!({"MaintenanceHeartbeat": 1, "FilesReplaced": 2})
    );

    let functions = project.status().await["functions"].take();
    assert!(
        ["ingest", "commit", "compact"].iter().all(|name| functions[name]["version"] == VERSION),
        "{functions}"
    );
    let printed = project.frazil(&["status"]).await;
    assert_eq!(
        printed.matches("(not this file's)").count(),
        1,
        "only ingest started with the old config: {printed}"
    );
    assert_mentions(printed, &["PAUSED"]);

    project.deliver_numbered(501..502).await;
    project.spark("DROP TABLE {table}");
    commit.invoke("{}").await.unwrap_err();
    let metrics = last_metrics(&project, "commit");
    assert_eq!((&metrics["CommitHeartbeat"], &metrics["Stopped"]), (&json!(0), &json!(1)));
}

#[tokio::test]
async fn with_short_freshness_one_invocation_commits_again_and_again() {
    let project = Project::new(Setup::Glue, "freshness = '10s'").await;
    project.deliver_numbered(0..1).await;
    let mut commit = Function::start(&project, "commit", &[]).await;
    let second_batch = async {
        eventually("the first commit", async || {
            project.load().await.metadata.snapshots().len() == 1
        })
        .await;
        project.deliver_numbered(1..2).await;
    };
    let (reply, ()) = tokio::join!(commit.invoke(r#"{"repeat_for_seconds": 11}"#), second_batch);
    assert_eq!(reply.unwrap()[&project.table]["snapshots"], 2);
}

#[tokio::test]
async fn a_paused_pipeline_commits_but_does_not_read() {
    let project = Project::local("paused = true").await;
    Topic::create(&project.name, 1).await.produce_numbered(0..5);
    project.deliver_numbered(0..2).await;
    project.frazil(&["run", "--until-end"]).await;
    project.assert_rows_once(2);
}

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

#[tokio::test]
async fn discarded_records_show_as_a_hole_until_it_is_closed() {
    let project = Project::local("").await;
    project.deliver_numbered(0..50).await;
    project.frazil(&["reset", "--rewind"]).await;
    project.deliver_numbered(50..60).await;
    project.commit().await;
    assert_eq!(project.status().await["partitions"][0]["holes"], "0-49");
    assert_mentions(project.frazil(&["reset", "--close-holes"]).await, &["given up: 0-49"]);
    assert_eq!(project.status().await["partitions"][0]["holes"], "");
    assert_eq!(project.deliver_numbered(0..61).await.rows, 1);
}
