//! Finding and filling what is missing: backfills, replay and audit.

use frazil_pipeline::batch::Batch;
use frazil_pipeline::event;
use frazil_tests::engines::Engine;
use frazil_tests::kafka::{TIMEOUT, Topic};
use frazil_tests::project::{Project, Setup};
use frazil_tests::{assert_mentions, eventually, records, service};
use rdkafka::producer::Producer;
use serde_json::{Value, json};

use crate::common::{QUICK, interrupt, shifted, wait_for_rows, with_rows};

#[tokio::test]
async fn run_refills_what_a_lost_ledger_had_pending() {
    let project = Project::local("batch_window = '100ms'\ncommit_interval = '10m'").await;
    let topic = Topic::create(&project.name, 2).await;
    let child = project.command(&["run"]).spawn().unwrap();
    let has_pending = async |rows| {
        eventually("they are pending", async || {
            project.pipeline.status().await.unwrap().pending.rows == rows
        })
        .await
    };
    topic.produce_numbered(0..100);
    has_pending(100).await;
    project.wipe_ledger().await;
    topic.produce_numbered(100..120);
    has_pending(120).await;
    interrupt(child).await;
    project.assert_rows_once(120);
}

#[tokio::test]
async fn a_backfill_by_offset_or_time_runs_beside_the_live_pipeline() {
    let project = Project::local(&format!("{QUICK}\nstart = 'latest'")).await;
    let topic = Topic::create(&project.name, 2).await;
    topic.produce_numbered(0..20);
    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    let time = chrono::Utc::now().to_rfc3339();
    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    topic.produce_numbered(20..40);
    let live = project.command(&["run"]).spawn().unwrap();
    eventually("it has started", async || {
        project.pipeline.taken().await.unwrap().partitions.len() == 2
    })
    .await;
    topic.produce_numbered(40..50);
    wait_for_rows(&project, 10).await;

    assert_mentions(
        project
            .frazil(&[
                "run",
                "--pipeline",
                &project.table,
                "--from",
                "2",
                "--to",
                "4",
                "--partition",
                "1",
            ])
            .await,
        &[": 3 rows"],
    );
    assert_mentions(project.frazil(&["run", "--from", &time]).await, &[": 20 rows"]);
    assert_mentions(
        project.frazil(&["run", "--from", "earliest", "--to", &time]).await,
        &[": 17 rows"],
    );
    interrupt(live).await;
    project.assert_rows_once(50);
}

/// As Lambda writes it to an S3 destination.
fn failure_record(batch: &Batch) -> String {
    let payload = String::from_utf8(event::encode(batch)).unwrap();
    json!({"requestContext": {"condition": "RetryAttemptsExhausted"}, "version": "1.0", "KafkaBatchInfo": {"batchSize": 1}, "payload": payload}).to_string()
}

#[tokio::test]
async fn replay_fills_holes_from_a_failure_destination() {
    let project = with_rows(Setup::Glue, 0..10).await;
    project.deliver_numbered(30..40).await;
    let prefix = format!("s3://{}/failures/{}", service("FRAZIL_TEST_BUCKET"), project.name);
    for (name, offsets) in [("a", 5..20), ("b", 20..30)] {
        let record = failure_record(&records::numbered(&project.name, offsets));
        project
            .pipeline
            .lake
            .storage
            .put(&format!("{prefix}/2027/{name}"), record.into())
            .await
            .unwrap();
    }
    assert_mentions(
        project.frazil(&["replay", "--dry-run", &prefix]).await,
        &[": 20 rows, 5 duplicates"],
    );
    assert_mentions(project.frazil(&["replay", &prefix]).await, &[": 20 rows"]);
    assert_mentions(project.frazil(&["replay", &format!("{prefix}/2027/a")]).await, &[": 0 rows"]);
    project.commit().await;
    project.assert_rows_once(40);

    let foreign = project.write("foreign.json", event::encode(&shifted(&project, 1000)));
    assert_mentions(
        project.frazil_fails(&["replay", &foreign]).await,
        &["not from the topic as it is now"],
    );
    let from_sqs = project.write("sqs.json", r#"{"KafkaBatchInfo":{}}"#);
    assert_mentions(
        project.frazil_fails(&["replay", &from_sqs]).await,
        &["holds no records", "--from"],
    );
    assert_eq!(project.status().await["stop"], Value::Null);
}

#[tokio::test]
async fn an_offset_inside_a_span_is_replayed_only_if_named_and_absent_and_only_once() {
    let project = Project::local("").await;
    project.deliver_numbered([0, 1, 3, 4]).await;
    project.commit().await;
    project.spark("DELETE FROM {table} WHERE n = 4");
    let file =
        project.write("oversize.json", failure_record(&records::numbered(&project.name, 0..5)));
    assert_mentions(project.frazil(&["replay", &file]).await, &[": 0 rows", "--offsets 0:2,4"]);
    for rows in [": 1 row", ": 0 rows"] {
        assert_mentions(project.frazil(&["replay", &file, "--offsets", "0:1-2"]).await, &[rows]);
    }
    project.commit().await;
    assert_eq!(
        project.query(Engine::DuckDb, "SELECT list(n ORDER BY n) AS l FROM t"),
        json!([{"l": [0, 1, 2, 3]}])
    );
    project.spark("DELETE FROM {table} WHERE n = 2");
    assert_mentions(project.frazil(&["replay", &file, "--offsets", "0:2"]).await, &[": 0 rows"]);
}

#[tokio::test]
async fn audit_names_doubled_missing_and_aborted_records_but_not_markers() {
    let project = Project::local("").await;
    let topic = Topic::create(&project.name, 1).await;
    let producer = topic.transactional_producer();
    // Offsets 0-9, 11-20 (aborted) and 22-31, each followed by a marker.
    for commits in [true, false, true] {
        producer.begin_transaction().unwrap();
        topic.produce_with(&producer, ["{}"; 10]);
        if commits {
            producer.commit_transaction(TIMEOUT)
        } else {
            producer.abort_transaction(TIMEOUT)
        }
        .unwrap();
    }
    project.deliver_numbered((0..10).chain([11, 22, 23])).await;
    project.deliver_numbered(26..32).await;
    project.commit().await;
    project.spark("INSERT INTO {table} SELECT * FROM {table} WHERE n BETWEEN 3 AND 4");
    project.spark("INSERT INTO {table} (_kafka_partition, _kafka_offset) VALUES (0, 99)");
    project.spark("DELETE FROM {table} WHERE n = 7");

    let printed = project.frazil_fails(&["audit", "--json"]).await;
    let found = &serde_json::from_str::<Value>(printed.split("\nerror").next().unwrap()).unwrap()["pipelines"]
        [0]["streams"][0];
    let ranges = ["doubled", "missing", "holes", "unrecorded", "not_in_kafka"]
        .map(|kind| found[kind].as_str().unwrap());
    assert_eq!(ranges, ["3-4", "7", "24-25", "99", "11"]);
    assert_mentions(
        project.frazil_fails(&["audit", "--no-kafka"]).await,
        &["DOUBLED: 3-4", "7,10,12-21"],
    );
}

#[tokio::test]
async fn an_event_from_before_a_reset_cannot_be_replayed() {
    let project = with_rows(Setup::Local, 0..10).await;
    project.frazil(&["reset", "--new-generation"]).await;
    let old = project.write("old.json", failure_record(&records::numbered(&project.name, 5..10)));
    assert_mentions(
        project.frazil_fails(&["replay", &old]).await,
        &["before the topic was re-created"],
    );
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
