//! Each way that a pipeline stops, the way out of it, and the tools that check and mend.

use frazil_pipeline::batch::Batch;
use frazil_pipeline::{Deadline, event};
use frazil_tests::engines::Engine;
use frazil_tests::hooks::hours_later;
use frazil_tests::kafka::{self, TIMEOUT, Topic};
use frazil_tests::lambda::Function;
use frazil_tests::project::{Project, SETUPS, Setup};
use frazil_tests::proxy::{Fate, Proxy};
use frazil_tests::{assert_mentions, eventually, records, service};
use rdkafka::producer::{BaseProducer, Producer};
use serde_json::{Value, json};

use crate::kafka_run::{QUICK, interrupt, wait_for_rows};

/// Offsets 0-4 with timestamps this much later than those of `records::numbered`.
fn shifted(project: &Project, milliseconds: i64) -> Batch {
    let mut batch = records::numbered(&project.name, 0..5);
    batch
        .partitions
        .values_mut()
        .flat_map(|of| &mut of.records)
        .for_each(|record| record.timestamp = Some(record.timestamp.unwrap() + milliseconds));
    batch
}

async fn with_rows(setup: Setup, offsets: std::ops::Range<i64>) -> Project {
    let project = Project::new(setup, "").await;
    project.deliver_numbered(offsets).await;
    project.commit().await;
    project
}

async fn assert_stopped(project: &Project, phrases: &[&str]) {
    assert_mentions(
        project.try_deliver(&records::numbered(&project.name, 9000..9001)).await.unwrap_err(),
        phrases,
    );
    assert_mentions(project.frazil(&["status"]).await, &[&["STOPPED"], phrases].concat());
}

#[tokio::test]
async fn a_recreated_topic_stops_the_pipeline_until_a_reset() {
    for setup in SETUPS {
        let project = with_rows(setup, 0..100).await;
        let later = shifted(&project, 1000);
        assert_mentions(
            project.try_deliver(&later).await.unwrap_err(),
            &["re-created", "offset 0 of partition 0", "`frazil reset`"],
        );
        project.commit().await;
        assert_mentions(
            project.frazil(&["reset", "--dry-run"]).await,
            &["generation 1", "nothing was changed"],
        );
        assert_stopped(&project, &["re-created"]).await;

        project.frazil(&["reset"]).await;
        assert_eq!(project.deliver(&later).await.rows, 5);
        project.commit().await;
        project.wipe_ledger().await;
        assert_eq!(project.deliver(&later).await.duplicates, 5);
        project.assert_rows_once(105);
        assert_mentions(project.frazil_fails(&["reset"]).await, &["not stopped"]);
        project.frazil(&["audit", "--no-kafka"]).await;
    }
}

#[tokio::test]
async fn a_changed_first_record_or_cluster_stops_it_too_and_a_false_alarm_can_be_dismissed() {
    let project = with_rows(Setup::Local, 0..100).await;
    assert_mentions(
        project.try_deliver(&shifted(&project, -1000)).await.unwrap_err(),
        &["another timestamp or key"],
    );
    project.frazil(&["reset", "--same-topic"]).await;

    let from = |cluster: &str, offsets| {
        let mut batch = records::numbered(&project.name, offsets);
        batch.cluster = Some(cluster.into());
        batch
    };
    project.deliver(&from("arn:one", 100..110)).await;
    assert_mentions(
        project.try_deliver(&from("arn:two", 105..120)).await.unwrap_err(),
        &["another cluster"],
    );
    project.frazil(&["reset", "--same-topic"]).await;
    assert_eq!(project.deliver(&from("arn:two", 105..120)).await.rows, 10);
    project.commit().await;
    project.assert_rows_once(120);
}

#[tokio::test]
async fn run_notices_a_recreated_topic_whether_shorter_or_longer() {
    for new_length in [3, 30] {
        let project = Project::local("").await;
        let topic = Topic::create(&project.name, 1).await;
        topic.produce_numbered(0..10);
        project.frazil(&["run", "--until-end"]).await;
        topic.recreate().await.produce_numbered(0..new_length);
        assert_mentions(
            project.frazil_fails(&["run", "--until-end"]).await,
            &["re-created", "`frazil reset`"],
        );
        project.frazil(&["reset"]).await;
        project.frazil(&["run", "--until-end"]).await;
        project.assert_rows_once(10 + new_length);
    }
}

fn roll_back_to(project: &Project, snapshot_id: i64) {
    project.spark(&format!(
        "CALL {{catalog}}.system.rollback_to_snapshot('{{name}}', {snapshot_id}L)"
    ));
}

#[tokio::test]
async fn a_rollback_stops_the_pipeline_and_a_rewind_takes_the_lost_rows_again() {
    for setup in SETUPS {
        let project = Project::new(setup, "").await;
        let topic = Topic::create(&project.name, 1).await;
        topic.produce_numbered(0..10);
        project.frazil(&["run", "--until-end"]).await;
        let good = project.load().await.metadata.current_snapshot_id().unwrap();
        topic.produce([r#"{"n":10}"#, "garbage", r#"{"n":12}"#]);
        project.frazil(&["run", "--until-end"]).await;
        roll_back_to(&project, good);
        project.spark("DELETE FROM {table} WHERE n = 9");

        assert_mentions(
            project.frazil_fails(&["commit"]).await,
            &["rolled back", "`frazil reset --rewind`"],
        );
        assert_stopped(&project, &["rolled back"]).await;
        assert_mentions(project.frazil_fails(&["compact"]).await, &["rolled back"]);
        assert_mentions(project.frazil_fails(&["reset"]).await, &["needs a choice"]);
        assert_mentions(project.frazil(&["reset", "--rewind"]).await, &["no longer taken: 10,12"]);
        project.frazil(&["run", "--from", "earliest"]).await;
        assert_eq!(
            project.query(Engine::DuckDb, "SELECT list(n ORDER BY n) AS l FROM t WHERE n > 7"),
            json!([{"l": [8, 10, 12]}])
        );
        assert_eq!(project.status().await["dead_letters"]["rows"], 1);
    }
}

#[tokio::test]
async fn a_rollback_can_be_undone_or_accepted() {
    let project = with_rows(Setup::Local, 0..10).await;
    let first = project.load().await.metadata.current_snapshot_id().unwrap();
    project.deliver_numbered(10..20).await;
    project.commit().await;
    let second = project.load().await.metadata.current_snapshot_id().unwrap();

    roll_back_to(&project, first);
    project.frazil_fails(&["commit"]).await;
    project.spark(&format!("CALL {{catalog}}.system.set_current_snapshot('{{name}}', {second}L)"));
    project.commit().await;
    project.deliver_numbered(20..30).await;

    roll_back_to(&project, first);
    project.spark("INSERT INTO {table} (n, _kafka_offset) VALUES (-1, -1)");
    project.frazil_fails(&["commit"]).await;
    project.frazil(&["reset", "--accept-loss"]).await;
    assert_eq!(project.deliver_numbered(0..31).await.rows, 1);
    project.commit().await;
    project.assert_rows_once(22);
    assert_mentions(project.frazil_fails(&["audit", "--no-kafka"]).await, &["MISSING", "10-19"]);
}

#[tokio::test]
async fn a_table_dropped_with_results_pending_stops_the_pipeline() {
    for (setup, how) in SETUPS.into_iter().zip(["--rewind", "--accept-loss", "--rewind"]) {
        let project = with_rows(setup, 0..10).await;
        project.deliver_numbered(10..20).await;
        project.spark("DROP TABLE {table}");
        assert_mentions(project.frazil_fails(&["commit"]).await, &["dropped", how]);
        assert_stopped(&project, &["dropped"]).await;
        assert_mentions(project.frazil(&["reset", how]).await, &["10 pending records"]);
        project.deliver_numbered(0..25).await;
        project.commit().await;
        project.assert_rows_once(25);
    }
}

#[tokio::test]
async fn a_lost_pending_file_stops_the_pipeline_until_a_rewind() {
    let project = Project::local("").await;
    project.deliver_numbered(0..10).await;
    std::fs::remove_dir_all(
        project.path(&format!("frazil-data/warehouse/{}/t/data", project.name)),
    )
    .unwrap();
    project.frazil_fails(&["commit"]).await;
    assert_stopped(&project, &["does not exist", "`frazil reset --rewind`"]).await;
    project.frazil(&["reset", "--rewind"]).await;
    project.deliver_numbered(0..10).await;
    project.commit().await;
    project.assert_rows_once(10);
}

#[tokio::test]
async fn a_result_lost_from_the_ledger_stops_the_pipeline_until_a_rewind() {
    let project = Project::local("").await;
    project.deliver_numbered(0..10).await;
    project
        .pipeline
        .ledger
        .remove(&project.pipeline.ledger.pending(10).await.unwrap().results)
        .await
        .unwrap();
    project.deliver_numbered(10..20).await;
    assert_mentions(project.frazil_fails(&["commit"]).await, &["neither the ledger nor the table"]);
    project.frazil(&["reset", "--rewind"]).await;
    project.deliver_numbered(0..20).await;
    project.commit().await;
    project.assert_rows_once(20);
}

#[tokio::test]
async fn denied_commits_stop_ingest_until_one_succeeds() {
    let project = Project::new(Setup::Glue, "").await;
    project.deliver_numbered(0..10).await;
    let denied = Fate::Answer(400, r#"{"__type":"AccessDeniedException","Message":"not allowed"}"#);
    let proxy = Proxy::start("AWS_ENDPOINT_URL_GLUE", move |operation| {
        if operation == "UpdateTable" { denied } else { Fate::Pass }
    })
    .await;
    let error = Function::start(&project, "commit", &[proxy.setting()])
        .await
        .invoke("{}")
        .await
        .unwrap_err();
    assert_eq!(error["errorType"], "Misconfigured");
    assert_stopped(&project, &["Glue UpdateTable", "AccessDeniedException"]).await;
    project.commit().await;
    assert_eq!(project.deliver_numbered(10..20).await.rows, 10);
}

#[tokio::test]
async fn an_hours_backlog_stops_ingest_until_it_is_drained() {
    let project = Project::new(Setup::Glue, "").await;
    let two_hours_ago = project.second_pipeline(hours_later(-2));
    two_hours_ago.ingest(&records::numbered(&project.name, 0..10), Deadline::NONE).await.unwrap();
    let proxy = Proxy::start("AWS_ENDPOINT_URL_GLUE", |_| Fate::Answer(503, "")).await;
    let error = Function::start(&project, "commit", &[proxy.setting()])
        .await
        .invoke("{}")
        .await
        .unwrap_err();
    assert_eq!(error["errorType"], "Transient");
    assert_stopped(&project, &["pending for over an hour"]).await;
    project.commit().await;
    assert_eq!(project.deliver_numbered(10..20).await.rows, 10);
}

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
    let producer: BaseProducer =
        kafka::client_config().set("transactional.id", &project.name).create().unwrap();
    producer.init_transactions(TIMEOUT).unwrap();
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

/// Offsets 0-4 and 5-9 in two commits, with the id of each snapshot.
async fn two_commits() -> (Project, [i64; 2]) {
    let project = with_rows(Setup::Local, 0..5).await;
    let first = project.load().await.metadata.current_snapshot_id().unwrap();
    project.deliver_numbered(5..10).await;
    project.commit().await;
    let second = project.load().await.metadata.current_snapshot_id().unwrap();
    (project, [first, second])
}

#[tokio::test]
async fn a_rollback_stop_outlives_the_expiry_of_its_traces() {
    let (project, [first, _]) = two_commits().await;
    roll_back_to(&project, first);
    project.frazil_fails(&["commit"]).await;
    project.spark(
        "CALL {catalog}.system.rewrite_data_files('{name}', options => map('rewrite-all', 'true'))",
    );
    project
        .spark("CALL {catalog}.system.expire_snapshots('{name}', TIMESTAMP '2200-01-01 00:00:00')");
    assert_mentions(project.frazil_fails(&["commit"]).await, &["rolled back"]);
    assert_mentions(project.frazil(&["reset", "--rewind"]).await, &["no longer taken: 5-9"]);
}

#[tokio::test]
async fn undoing_a_rollback_after_a_rewind_doubles_nothing() {
    let (project, snapshots) = two_commits().await;
    for snapshot in snapshots {
        project.spark(&format!(
            "CALL {{catalog}}.system.set_current_snapshot('{{name}}', {snapshot}L)"
        ));
        project.frazil(&["reset", "--rewind"]).await;
    }
    assert_eq!(project.deliver_numbered(0..12).await.rows, 2);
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
async fn a_dropped_tables_dead_letters_must_go_too() {
    let mut project = Project::local("").await;
    project.deliver_values(0, ["garbage"]).await;
    project.commit().await;
    project.spark("DROP TABLE {table}");
    project.reconfigure("").await;
    assert_mentions(
        project.try_deliver(&records::values(&project.name, 0, ["garbage"])).await.unwrap_err(),
        &["t_dead_letters", "drop or rename"],
    );
    project.spark("DROP TABLE {catalog}.{name}_dead_letters");
    assert_eq!(project.deliver_values(0, ["garbage"]).await.dead_letters, 1);
}

#[tokio::test]
async fn dead_letters_whose_file_was_removed_can_be_written_off() {
    let project = Project::local("").await;
    project.spark("CREATE NAMESPACE {catalog}.{namespace}");
    project.spark("CREATE TABLE {catalog}.{name}_dead_letters (value int) USING iceberg");
    project.deliver_values(0, ["garbage"]).await;
    assert_mentions(
        project.frazil_fails(&["commit"]).await,
        &["t_dead_letters", "`value` must be binary"],
    );
    project.spark("DROP TABLE {catalog}.{name}_dead_letters");
    std::fs::remove_dir_all(
        project.path(&format!("frazil-data/warehouse/{}/t/data", project.name)),
    )
    .unwrap();
    project.frazil_fails(&["commit"]).await;
    assert_stopped(&project, &["does not exist"]).await;
    assert_mentions(
        project.frazil(&["reset", "--accept-loss"]).await,
        &["discards 1 pending record"],
    );
    project.commit().await;
}
