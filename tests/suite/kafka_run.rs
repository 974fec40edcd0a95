//! `frazil run` against a real broker.

use frazil_tests::engines::Engine;
use frazil_tests::kafka::{self, TIMEOUT, Topic};
use frazil_tests::project::{Project, Setup};
use frazil_tests::{assert_mentions, eventually};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;

use crate::common::{QUICK, assert_rows, interrupt, wait_for_rows};

#[tokio::test]
async fn processes_share_a_group_and_hand_over_cleanly() {
    let project = Project::new(Setup::Rest, QUICK).await;
    let topic = Topic::create(&project.name, 4).await;
    let [first, second] = [(); 2].map(|()| project.command(&["run"]).spawn().unwrap());
    let probe: rdkafka::consumer::BaseConsumer = kafka::client_config().create().unwrap();
    eventually("both have joined", async || {
        let groups = rdkafka::consumer::Consumer::fetch_group_list(
            &probe,
            Some(&format!("frazil.{}", project.table)),
            TIMEOUT,
        )
        .unwrap();
        groups
            .groups()
            .first()
            .is_some_and(|group| group.state() == "Stable" && group.members().len() == 2)
    })
    .await;
    topic.produce_numbered(0..4000);
    wait_for_rows(&project, 4000).await;
    assert_mentions(interrupt(first).await, &[": 2,000 rows"]);
    topic.produce_numbered(4000..5000);
    wait_for_rows(&project, 5000).await;
    assert_mentions(interrupt(second).await, &[": 3,000 rows"]);
    project.assert_rows_once(5000);
}

#[tokio::test]
async fn batches_are_cut_by_size_and_ctrl_c_commits_them() {
    let project =
        Project::local("batch_size = '10KiB'\nbatch_window = '10m'\ncommit_interval = '10m'").await;
    Topic::create(&project.name, 1).await.produce_numbered(0..1000);
    let child = project.command(&["run"]).spawn().unwrap();
    eventually("several batches are pending", async || {
        project.pipeline.status().await.unwrap().pending.results >= 5
    })
    .await;
    interrupt(child).await;
    let status = project.status().await;
    assert_eq!(status["pending"]["results"], 0);
    assert!(status["main"]["data_files"].as_u64() >= Some(5), "{status}");
    project.frazil(&["run", "--until-end"]).await;
    project.assert_rows_once(1000);
}

#[tokio::test]
async fn aborted_and_open_transactions_are_left_out_and_leave_no_hole() {
    let project = Project::local("batch_size = '1KiB'").await;
    let topic = Topic::create(&project.name, 1).await;
    let producer = topic.transactional_producer();
    for number in 0..9 {
        producer.begin_transaction().unwrap();
        topic.produce_with(&producer, vec![format!(r#"{{"n":{number}}}"#); 15]);
        match number {
            8 => {}
            _ if number % 2 == 0 => producer.commit_transaction(TIMEOUT).unwrap(),
            _ => producer.abort_transaction(TIMEOUT).unwrap(),
        }
    }
    project.frazil(&["run", "--until-end"]).await;
    assert_eq!(
        project.query(
            Engine::DuckDb,
            "SELECT list(DISTINCT n ORDER BY n) AS ns, count(*) AS c FROM t"
        ),
        json!([{"ns": [0, 2, 4, 6], "c": 60}])
    );
    assert_eq!(project.status().await["partitions"][0]["committed"], "0-127");
}

#[tokio::test]
async fn latest_is_fixed_by_the_first_run() {
    let project = Project::local("start = 'latest'").await;
    let topic = Topic::create(&project.name, 2).await;
    topic.produce_numbered(0..10);
    assert_mentions(project.frazil(&["run", "--until-end"]).await, &[": 0 rows"]);
    topic.produce_numbered(10..14);
    project.frazil(&["run", "--until-end"]).await;
    assert_eq!(
        project.query(Engine::DuckDb, "SELECT list(n ORDER BY n) AS ns FROM t"),
        json!([{"ns": [10, 11, 12, 13]}])
    );
}

#[tokio::test]
async fn a_start_time_skips_older_records_and_keys_headers_and_tombstones_arrive() {
    let project = Project::local("start = 1970-01-01T00:00:02Z").await;
    let topic = Topic::create(&project.name, 1).await;
    let producer: BaseProducer =
        kafka::client_config().set("compression.type", "zstd").create().unwrap();
    let headers = OwnedHeaders::new()
        .insert(Header { key: "h", value: Some("x") })
        .insert(Header { key: "h", value: None::<&str> });
    let record = |time| BaseRecord::to(&topic.name).timestamp(time).key(&b"k"[..]);
    [
        record(1999).payload(&b"{}"[..]),
        record(2000).payload(&b"{}"[..]).headers(headers),
        record(2001),
    ]
    .into_iter()
    .for_each(|record| kafka::send(&producer, record));
    producer.flush(TIMEOUT).unwrap();
    project.frazil(&["run", "--until-end"]).await;
    assert_rows(
        &project,
        "_kafka_timestamp, _kafka_key, _kafka_headers, _kafka_tombstone",
        json!([
            ["1970-01-01T00:00:02.000000Z", "6b", [{"key": "h", "value": "78"}, {"key": "h", "value": null}], false],
            ["1970-01-01T00:00:02.001000Z", "6b", [], true],
        ]),
    );
}

#[tokio::test]
async fn headers_arrive_after_any_value_in_any_compression() {
    let project = Project::local("format = 'raw'").await;
    let (topic, mut expected) = (Topic::create(&project.name, 1).await, Vec::new());
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let producer: BaseProducer =
            kafka::client_config().set("compression.type", codec).create().unwrap();
        let values = [None, Some(&b""[..]), Some(b"\0"), Some(&[b'v'; 1000])];
        for (value, count) in itertools::iproduct!(values, [1, 0, 64, 0]) {
            let header = Header { key: "", value: None::<&str> };
            let headers = (0..count).fold(OwnedHeaders::new(), |all, _| all.insert(header.clone()));
            let record = BaseRecord::to(&topic.name).headers(headers);
            kafka::send(&producer, BaseRecord { payload: value, ..record });
            expected.push(json!({"h": vec![json!({"key": "", "value": null}); count]}));
        }
        producer.flush(TIMEOUT).unwrap();
    }
    project.frazil(&["run", "--until-end"]).await;
    project.assert_every_engine_reads(
        "SELECT _kafka_headers AS h FROM t ORDER BY _kafka_offset",
        expected.into(),
    );
}

#[tokio::test]
async fn a_missing_topic_or_an_unsafe_setting_is_named() {
    let project = Project::local("").await;
    assert_mentions(project.frazil_fails(&["run"]).await, &[&project.name, "does not exist"]);
    let project = Project::local("[kafka.properties]\nisolation.level = 'read_uncommitted'").await;
    assert_mentions(project.frazil_fails(&["run"]).await, &["cannot set `isolation.level`"]);
    let project = Project::local("[kafka.properties]\ntopic.auto.offset.reset = 'latest'").await;
    assert_mentions(project.frazil_fails(&["run"]).await, &["cannot set `topic.auto"]);
}
