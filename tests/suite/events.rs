//! Lambda's Kafka events, in every form that they come in.

use frazil_pipeline::batch::Batch;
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

/// All that a parse gives, but for the place of a flaw.
fn contents(parsed: frazil_pipeline::Result<Vec<Batch>>) -> Result<Vec<Value>, String> {
    let of = |batch: &Batch| {
        let bytes = |slice: Option<_>| slice.map(|slice| batch.bytes(slice));
        let mut records = Vec::new();
        for (partition, of) in &batch.partitions {
            for record in &of.records {
                let headers = batch.headers(record).iter();
                let headers = headers.map(|header| [Some(header.key), header.value].map(bytes));
                let parts = ([record.key, record.value].map(bytes), Vec::from_iter(headers));
                records.push(json!([partition, record.offset, record.timestamp, parts]));
            }
        }
        json!([batch.topic, batch.cluster, batch.record_count(), records])
    };
    let problem = |error: frazil_pipeline::Error| error.message.split(" (").next().unwrap().into();
    parsed.map(|batches| batches.iter().map(of).collect()).map_err(problem)
}

fn parse_pieces<'a>(
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> frazil_pipeline::Result<Vec<Batch>> {
    let mut reader = event::Reader::new(0);
    pieces.into_iter().try_for_each(|piece| reader.add(piece))?;
    reader.finish()
}

const AWKWARD: &str = concat!(
    "\u{feff}",
    r#"{ "n" : 125e2 , "records":{"é-0":[ ],"t-0":[{"topic":"t","partition":10,"offset":100,"#,
    r#""timestamp":1234,"key":null,"value":"dg==","headers":[{"€":[1,-2]},{"b":null}],"x":true} ,"#,
    r#"{"headers":[{"c":"aw=="}],"offset":7,"partition":0,"topic":"u"},"#,
    r#"{"topic":"t","partition":10,"offset":101,"value":"\/w==","headers":[]}]},"#,
    "\"eventSourceArn\":\"arn😀\",\"m\":-10}\r\n",
);

#[test]
fn an_event_reads_the_same_wherever_it_is_cut_and_whatever_is_wrong_with_it() {
    let (whole, mut rng) = (AWKWARD.as_bytes(), fastrand::Rng::with_seed(1));
    let expected = contents(event::parse(whole));
    assert_eq!(expected.as_ref().map(Vec::len), Ok(2));
    for at in 0..=whole.len() {
        assert_eq!(contents(parse_pieces([&whole[..at], &[], &whole[at..]])), expected, "{at}");
        assert_eq!(contents(parse_pieces(whole.chunks(at + 1))), expected, "{at}");
    }
    for (at, byte) in itertools::iproduct!(0..whole.len(), *b"\"\\,:{}[]0n \xff") {
        let mut damaged = whole.to_vec();
        damaged[at] = byte;
        for text in [&damaged[..], &damaged[..at]] {
            let in_pieces = parse_pieces(text.chunks(rng.usize(1..200)));
            assert_eq!(
                contents(in_pieces),
                contents(event::parse(text)),
                "{}",
                text.escape_ascii()
            );
        }
    }
}

#[test]
fn records_may_be_smaller_or_far_larger_than_the_pieces() {
    let (mut batch, mut rng) = (Batch::new("t", 0), fastrand::Rng::with_seed(2));
    for offset in 0..200 {
        let length = if offset == 100 { 1 << 20 } else { rng.usize(..1 << (offset % 15)) };
        batch.add_header(b"h", Some(&[offset as u8]));
        frazil_tests::records::add(&mut batch, 0, offset, "v".repeat(length));
    }
    let (whole, expected) = (event::encode(&batch), contents(Ok(vec![batch])));
    for size in [1, 1000, 1025, 5000, 400_000] {
        assert!(contents(parse_pieces(whole.chunks(size))) == expected, "pieces of {size}");
    }
}

#[test]
fn a_flaw_in_a_later_piece_is_placed_by_its_byte_and_too_much_is_refused() {
    let text = r#"{"records":{"t-0":[{"topic":"t","offset":"4"}]}}"#.as_bytes();
    assert_mentions(parse_pieces(text.chunks(20)).unwrap_err(), &["wrong type (byte 42)"]);
    let member = format!(r#""a":"{}","#, "a".repeat(1 << 20));
    let endless = [&b"{"[..]].into_iter().chain(std::iter::repeat(member.as_bytes()));
    assert_mentions(parse_pieces(endless).unwrap_err(), &["larger than 256 MiB"]);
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
