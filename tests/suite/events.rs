//! Lambda's Kafka events, in every form that they come in.

use frazil_pipeline::event;
use frazil_tests::project::Project;
use frazil_tests::{assert_mentions, data};
use serde_json::{Value, json};

/// Each record is merged over a plain one.
async fn landed(records: Value) -> Project {
    let project = Project::local("").await;
    let complete = |(offset, record): (usize, &Value)| {
        let mut plain =
            json!({"topic": project.name, "partition": 0, "offset": offset, "timestamp": 0});
        plain.as_object_mut().unwrap().extend(record.as_object().unwrap().clone());
        plain
    };
    let records: Value = records.as_array().unwrap().iter().enumerate().map(complete).collect();
    let file = project.write(
        "event.json",
        json!({"eventSource": "SelfManagedKafka", "records": {"x-0": records}}).to_string(),
    );
    project.frazil(&["ingest", &file]).await;
    project.commit().await;
    project
}

#[tokio::test]
async fn headers_keep_their_bytes_order_and_repeats() {
    let project = landed(json!([
        {"value": "e30=", "headers": [{"h": [-61, -87]}, {"h": [195, 169]}, {"e": []}]},
        {"value": "e30=", "headers": [{"none": null}]},
        {"value": "e30="},
    ]))
    .await;
    project.assert_every_engine_reads(
        "SELECT _kafka_headers AS h FROM t ORDER BY _kafka_offset",
        json!([
            {"h": [{"key": "h", "value": "c3a9"}, {"key": "h", "value": "c3a9"}, {"key": "e", "value": ""}]},
            {"h": [{"key": "none", "value": null}]},
            {"h": []},
        ]),
    );
}

#[tokio::test]
async fn keys_and_values_may_be_absent_null_or_empty() {
    let project = landed(json!([{}, {"key": null, "value": null}, {"key": "", "value": "e30="}, {"key": "/w==", "value": ""}])).await;
    project.assert_every_engine_reads(
        "SELECT _kafka_key AS k, _kafka_tombstone AS gone FROM t ORDER BY _kafka_offset",
        json!([{"k": null, "gone": true}, {"k": null, "gone": true}, {"k": "", "gone": false}]),
    );
    let dead = project.dead_letters(
        frazil_tests::engines::Engine::PyIceberg,
        "SELECT _kafka_key AS k, value, error FROM t",
    );
    assert_eq!(dead, json!([{"k": "ff", "value": "", "error": "the value is empty"}]));
}

#[tokio::test]
async fn timestamps_are_exact_or_null_and_one_out_of_range_is_rescued() {
    let project = landed(json!([{"timestamp": 1545084650987i64}, {"timestamp": -1}, {"timestamp": 1545084650987000i64}])).await;
    project.assert_every_engine_reads(
        "SELECT _kafka_timestamp AS at, _rescued FROM t ORDER BY _kafka_offset",
        json!([
            {"at": "2018-12-17T22:10:50.987000Z", "_rescued": null},
            {"at": null, "_rescued": null},
            {"at": null, "_rescued": r##"{"#kafka_timestamp":1545084650987000}"##},
        ]),
    );
}

#[test]
fn escapes_a_bom_and_records_out_of_order_or_repeated_change_nothing() {
    let record = |offset| {
        format!(r#"{{"offset":{offset},"partition":0,"topic":"\u0074","value":"\/w\u003d\u003d"}}"#)
    };
    let text = format!(
        "\u{feff}{{\"records\":{{\"t-0\":[{},{},{}]}}}}\r\n",
        record(7),
        record(3),
        record(7)
    );
    let batch = event::parse(text.as_bytes()).unwrap().remove(0);
    let records = batch.partitions[&0]
        .records
        .iter()
        .map(|record| (record.offset, batch.bytes(record.value.unwrap())));
    assert_eq!(
        (&*batch.topic, records.collect::<Vec<_>>()),
        ("t", vec![(3, &[255][..]), (7, &[255])])
    );
}

#[test]
fn members_in_any_order_and_topics_in_turn_give_one_batch_for_each_topic() {
    let record = |topic, offset| json!({"headers": [{"h": [offset]}], "key": "aw==", "new": {"a": [1]}, "offset": offset, "partition": 2, "topic": topic, "value": "dg=="});
    let event = json!({"records": {"x": [record("b", 1), record("a", 2), record("b", 3)]}, "eventSourceArn": "arn"});
    let batches = event::parse(format!("{event:#}").as_bytes()).unwrap();
    let found = batches.iter().flat_map(|batch| {
        assert_eq!(batch.cluster.as_deref(), Some("arn"));
        batch.partitions[&2].records.iter().map(move |record| {
            let bytes = [record.key, record.value].map(|slice| batch.bytes(slice.unwrap()));
            (&*batch.topic, record.offset, bytes.concat(), batch.header(record, b"h").unwrap()[0])
        })
    });
    let expected = [("a", 2), ("b", 1), ("b", 3)]
        .map(|(topic, offset)| (topic, offset, b"kv".to_vec(), offset as u8));
    assert_eq!((batches.len(), found.collect::<Vec<_>>()), (2, expected.into()));
}

#[test]
fn a_damaged_event_is_refused_whenever_it_is_not_json() {
    let mut batch = frazil_tests::records::numbered("t", 0..2);
    batch.add_header(b"h", Some(b"\xff"));
    frazil_tests::records::add(&mut batch, 0, 2, "some value");
    let whole = event::encode(&batch);
    for (at, byte) in itertools::iproduct!(0..whole.len(), *b"\"\\,:{}[]0n \n\xff") {
        let mut damaged = whole.clone();
        damaged[at] = byte;
        for text in [&damaged[..], &damaged[..at]] {
            let is_json = serde_json::from_slice::<Value>(text).is_ok();
            assert!(event::parse(text).is_err() || is_json, "{}", text.escape_ascii());
        }
    }
}

#[test]
fn what_is_not_an_event_is_refused_with_the_reason() {
    let deep = format!(r#"{{"other":{}"#, "[".repeat(1_000_000));
    for (text, reason) in [
        (r#"{"Records":[]}"#, "`records` is missing"),
        (r#"{"records":{"t-0":[{"topic":"t","partition":0}]}}"#, "`offset` is missing"),
        (
            r#"{"records":{"t-0":[{"topic":"t","partition":0,"offset":4,"value":"%"}]}}"#,
            "offset 4: its key or value is not base64",
        ),
        (
            r#"{"records":{"t-0":[{"topic":"t","partition":0,"offset":-4}]}}"#,
            "no record of Kafka's has such a position",
        ),
        (r#"{"records":{"t-0":[{"topic":"t","value":"","value":""}]}}"#, "one of its fields twice"),
        (r#"{"records":{"t-0":[{"topic":"t","offset":"4"}]}}"#, "wrong type (line 1, column 42)"),
        (r#"{"records":{"t-0":["#, "ends early"),
        (&deep, "not a Kafka event"),
    ] {
        assert_mentions(event::parse(text.as_bytes()).unwrap_err(), &[reason]);
    }
}

#[test]
#[ignore = "needs FRAZIL_TEST_DATA"]
fn every_event_from_aws_libraries_parses() {
    let files = data::json_files(&data::outside("lambda-events"));
    assert!(files.len() >= 13);
    for file in files {
        let text = std::fs::read(&file).unwrap();
        let json: Value = serde_json::from_slice(&text).unwrap();
        let expected = json["records"]
            .as_object()
            .unwrap()
            .values()
            .flat_map(|records| records.as_array().unwrap());
        let expected: std::collections::BTreeMap<_, _> = expected
            .rev()
            .map(|record| (record["offset"].as_i64().unwrap(), record["timestamp"].as_i64()))
            .collect();
        let batches =
            event::parse(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        let found =
            batches.iter().flat_map(|batch| batch.partitions.values()).flat_map(|of| &of.records);
        assert!(
            found.map(|record| (record.offset, record.timestamp)).eq(expected),
            "{}",
            file.display()
        );
    }
}
