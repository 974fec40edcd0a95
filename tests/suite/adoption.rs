//! Moving a live table over from another writer.

use frazil_tests::engines::Engine;
use frazil_tests::kafka::Topic;
use frazil_tests::project::{Project, Setup};
use frazil_tests::{assert_mentions, records, repository};
use serde_json::json;

use crate::common::{errors, made_by_spark, wait_for_rows};

#[tokio::test]
async fn a_table_of_the_kafka_connect_sink_is_adopted_halfway() {
    let project = Project::new(Setup::Rest, "").await;
    let topic = Topic::create(&project.name, 3).await;
    topic.produce_numbered(0..3000);
    let log = std::fs::File::create(project.path("connect.log")).unwrap();
    let mut sink = tokio::process::Command::new(repository().join("tests/services/connect-sink"));
    let mut sink = sink
        .args([&project.name, &project.table])
        .arg(project.path("connect"))
        .stdout(log)
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    wait_for_rows(&project, 3000).await;
    // Killed with records in hand that it has read and not committed.
    topic.produce_numbered(3000..4500);
    sink.kill().await.unwrap();
    topic.produce_numbered(4500..6000);

    assert_mentions(
        project.frazil_fails(&["run", "--until-end"]).await,
        &["Kafka Connect has written", "`frazil adopt`"],
    );
    assert_mentions(
        project.frazil(&["adopt", "--dry-run"]).await,
        &["`_kafka_metadata_offset`", "partition 2: goes on at offset"],
    );
    project.frazil_fails(&["run", "--until-end"]).await;
    project.frazil(&["adopt"]).await;
    project.frazil(&["run", "--until-end"]).await;
    project.assert_every_engine_reads(
        "SELECT count(*) AS c, count(DISTINCT n) AS d, max(n) AS m FROM t",
        json!([{"c": 6000, "d": 6000, "m": 5999}]),
    );
    assert!(
        project.query(Engine::DuckDb, "SELECT count(_kafka_offset) AS c FROM t")[0]["c"].as_u64()
            >= Some(1500)
    );
    project.frazil(&["audit"]).await;
    assert_mentions(project.frazil_fails(&["adopt", "--offsets", "0:5"]).await, &["too late"]);
}

/// As a record from before the adoption would be stamped.
async fn deliver_old(
    project: &Project,
    first_offset: i64,
    values: &[&str],
) -> frazil_pipeline::ingest::Ingested {
    let batch = records::values(&project.name, first_offset, values);
    project.deliver(&records::restamped(batch, |offset| offset)).await
}

#[tokio::test]
async fn a_table_is_adopted_at_given_offsets_and_may_do_without_frazils_columns() {
    let mut project = made_by_spark(Setup::Local, "", "(n bigint) USING iceberg").await;
    project.spark("INSERT INTO {table} VALUES (0), (1)");
    assert_mentions(project.frazil_fails(&["adopt"]).await, &["no offset columns", "--offsets"]);
    project.frazil(&["adopt", "--offsets", "0:2", "--no-own-columns"]).await;
    let values =
        [r#"{"n":0}"#, r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":"x"}"#, r#"{"n":4}"#, r#"{"n":5}"#];
    assert_eq!(deliver_old(&project, 0, &values[..3]).await.rows, 1);

    // Rows must still be told apart by offset when a restored ledger repeats them.
    let backup = std::fs::read(project.path("frazil-data/ledger.db")).unwrap();
    deliver_old(&project, 3, &values[3..5]).await;
    project.commit().await;
    std::fs::write(project.path("frazil-data/ledger.db"), backup).unwrap();
    project.reconfigure("").await;
    deliver_old(&project, 0, &values).await;
    project.commit().await;
    project.assert_every_engine_reads(
        "SELECT * FROM t ORDER BY n",
        json!([{"n": 0}, {"n": 1}, {"n": 2}, {"n": 4}, {"n": 5}]),
    );
    assert_eq!(errors(&project).len(), 1);
}

#[tokio::test]
async fn offset_columns_may_have_any_name_and_lie_in_a_struct() {
    let project = made_by_spark(
        Setup::Local,
        "",
        "(n bigint, source struct<p: int, o: string>) USING iceberg",
    )
    .await;
    project.spark("INSERT INTO {table} VALUES (1, struct(0, '7')), (1, struct(0, '7')), (2, struct(0, '9')), (3, struct(4, '0'))");
    let printed = project
        .frazil(&["adopt", "--partition-column", "source.p", "--offset-column", "Source.O"])
        .await;
    assert_mentions(
        printed,
        &[
            "1 offset doubled, 1 without a row",
            "partition 0: goes on at offset 10",
            "partition 4: goes on at offset 1",
        ],
    );
    assert_eq!(deliver_old(&project, 8, &["{}"; 4]).await.rows, 2);
}

#[tokio::test]
async fn rows_that_only_look_as_if_from_kafka_can_be_declared_unrelated() {
    let project =
        made_by_spark(Setup::Local, "", "(kafka_partition int, kafka_offset bigint) USING iceberg")
            .await;
    project.spark("INSERT INTO {table} VALUES (0, 5)");
    assert_mentions(
        project.try_deliver(&records::numbered(&project.name, 0..3)).await.unwrap_err(),
        &["`kafka_offset`", "--unrelated"],
    );
    project.frazil(&["adopt", "--unrelated"]).await;
    assert_eq!(project.deliver_numbered(0..3).await.rows, 3);
}
