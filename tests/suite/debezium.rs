//! Debezium's events, by hand and as captured. `tests/debezium` runs the real connector.

use std::collections::{BTreeMap, VecDeque};

use frazil_pipeline::Deadline;
use frazil_tests::changes::{Change, Feed, event, keyed, produce, tombstone};
use frazil_tests::engines::Engine;
use frazil_tests::kafka::Topic;
use frazil_tests::project::Project;
use frazil_tests::simulation::rows_by_id;
use frazil_tests::{assert_mentions, data, eventually};
use serde_json::{Value, json};

use crate::common::mirror;

const UNAVAILABLE_BYTES: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";

fn create(id: i64) -> Change {
    event("c", json!({"id": id}))
}

#[tokio::test]
async fn a_row_moves_between_partitions_and_is_deleted_by_its_key_alone() {
    let mut feed = mirror("partition_by = ['region', 'day(made)']").await;
    let row = |region| json!({"id": 1, "region": region, "made": "2026-01-02T03:04:05Z"});
    feed.land([event("c", row("n"))]).await;
    feed.land([event("u", row("s"))]).await;
    feed.assert_rows("id, region", json!([[1, "s"]]));
    feed.land([event("d", json!({"id": 1}))]).await;
    feed.assert_every_engine_reads("id", json!([]));
}

#[tokio::test]
async fn offsets_order_events_whose_times_and_sources_are_equal() {
    let mut feed = mirror("").await;
    let row = |id, v| json!({"id": id, "v": v});
    let events = [event("c", row(1, 1)), event("d", row(1, 1)), event("c", row(1, 2))];
    feed.land(events.map(|event| event.at(0, 5))).await;
    feed.assert_rows("id, v", json!([[1, 2]]));
    feed.land(
        [event("d", row(1, 2)), tombstone(1), event("c", row(2, 2))].map(|event| event.at(0, 5)),
    )
    .await;
    feed.assert_rows("id", json!([[2]]));
}

#[tokio::test]
async fn unchanged_large_values_are_carried_forward_within_and_across_commits_and_keys() {
    let columns = json!([
        {"field": "id", "type": "int32"}, {"field": "n", "type": "int32"}, {"field": "doc", "type": "string"},
        {"field": "blob", "type": "bytes"}, {"field": "list", "type": "array", "items": {"type": "int32"}},
    ]);
    let whole = |id| {
        event("c", json!({"id": id, "n": 1, "doc": "big", "blob": "AQI=", "list": [7]}))
            .typed(&columns)
    };
    let partial = |op, id, n| {
        event(op, json!({"id": id, "n": n, "doc": UNAVAILABLE, "blob": UNAVAILABLE_BYTES, "list": UNAVAILABLE.as_bytes()})).typed(&columns)
    };
    let moved = |old, new| Change {
        header: Some(("__debezium.oldkey", json!({"id": old}))),
        ..partial("c", new, 4)
    };
    let mut feed = mirror("").await;
    feed.land([whole(1), partial("u", 1, 2), whole(2), whole(3), whole(4)]).await;
    feed.land([partial("u", 2, 2), partial("u", 2, 3), tombstone(3), moved(3, 5), tombstone(4)])
        .await;
    feed.land([moved(4, 6)]).await;
    feed.land([moved(7, 8).at(0, 50), whole(7).at(1, 50), tombstone(7).at(1, 50)]).await;
    let rows =
        [(1, 2), (2, 3), (5, 4), (6, 4), (8, 4)].map(|(id, n)| json!([id, n, "big", "0102", [7]]));
    feed.assert_rows("id, n, doc, blob, list", json!(rows));
}

/// The events of a change of key, of which the create lacks the large value.
fn key_change(old: i64, new: i64, lsn: i64) -> [Change; 2] {
    let with = |name, id: i64, mut change: Change| {
        change.value["source"]["lsn"] = json!(lsn);
        Change { header: Some((name, json!({"id": id}))), ..change }
    };
    [
        with("__debezium.newkey", new, event("d", json!({"id": old}))),
        with("__debezium.oldkey", old, event("c", json!({"id": new, "n": 0, "doc": UNAVAILABLE}))),
    ]
}

fn document(op: &str, id: i64, n: i64, doc: &str) -> Change {
    event(op, json!({"id": id, "n": n, "doc": doc}))
}

#[tokio::test]
async fn a_large_value_follows_its_row_through_two_keys_although_its_partition_lags() {
    let mut feed = mirror("").await;
    let ([leaves_1, enters_2], [leaves_2, enters_3]) = (key_change(1, 2, 1), key_change(2, 3, 2));
    feed.land([document("c", 1, 0, "first").at(1, 10)]).await;
    feed.land([enters_2.at(2, 30), document("u", 2, 1, UNAVAILABLE).at(2, 40)]).await;
    feed.land([leaves_2.at(2, 50), enters_3.at(0, 50)]).await;
    feed.land([document("u", 3, 2, UNAVAILABLE).at(0, 60)]).await;
    feed.assert_rows("id, n, doc", json!([[1, 0, "first"], [3, 2, "first"]]));
    feed.land([document("u", 1, 0, "second").at(1, 20)]).await;
    feed.land([leaves_1.at(1, 30), document("c", 1, 9, "another").at(1, 70)]).await;
    feed.land([document("c", 4, 0, "last").at(1, 80)]).await;
    let rows = json!([[1, 9, "another"], [3, 2, "second"], [4, 0, "last"]]);
    feed.assert_every_engine_reads("id, n, doc", rows);
}

#[tokio::test]
async fn a_large_value_waits_for_its_new_key_through_compaction_and_reuse_of_the_old() {
    let mut feed = mirror("").await;
    let [leaves, enters] = key_change(1, 2, 1);
    feed.land([document("c", 1, 0, "big").at(1, 10), document("c", 5, 0, "x").at(1, 10)]).await;
    feed.land([leaves.at(1, 20), tombstone(1).at(1, 20)]).await;
    feed.project.frazil(&["compact"]).await;
    feed.land([document("c", 1, 0, "another").at(1, 30)]).await;
    feed.land([enters.at(0, 20)]).await;
    feed.assert_rows("id, doc", json!([[1, "another"], [2, "big"], [5, "x"]]));
}

#[tokio::test]
async fn random_changes_of_key_end_as_in_the_source_whichever_partitions_lag() {
    for seed in 0..frazil_tests::scale("FRAZIL_TEST_LAG_SEEDS", 12) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut source, mut partitions) =
            (BTreeMap::<i64, [String; 2]>::new(), vec![VecDeque::new(); 3]);
        let (mut log, mut sent) = (Vec::<Change>::new(), 0);
        for time in 0..40 {
            let (id, other, doc) = (rng.i64(0..6), rng.i64(0..6), format!("doc {time}"));
            let changes = match (source.remove(&id), rng.u8(..6)) {
                (Some(_), 0) => vec![event("d", json!({"id": id})), tombstone(id)],
                (Some([_, doc]), 1..4) if other != id && !source.contains_key(&other) => {
                    source.insert(other, ["0".into(), doc]);
                    key_change(id, other, time).into()
                }
                (Some([_, doc]), 4) => {
                    source.insert(id, [time.to_string(), doc]);
                    vec![document("u", id, time, UNAVAILABLE)]
                }
                _ => {
                    source.insert(id, [time.to_string(), doc.clone()]);
                    vec![document("u", id, time, &doc)]
                }
            };
            log.extend(changes);
            // As after a restart of the connector.
            let start = if rng.u8(..8) == 0 { sent - rng.usize(..=sent.min(6)) } else { sent };
            for change in &log[start..] {
                let partition = change.key["id"].as_i64().unwrap() % 3;
                partitions[partition as usize]
                    .push_back(change.clone().at(partition as i32, time / 3));
            }
            sent = log.len();
        }
        let mut feed = mirror("").await;
        while let Some(changes) =
            rng.choice(Vec::from_iter(partitions.iter_mut().filter(|changes| !changes.is_empty())))
        {
            feed.land(changes.drain(..rng.usize(1..8).min(changes.len()))).await;
            if rng.u8(..3) == 0 {
                feed.project.pipeline.maintain(Deadline::NONE).await.unwrap();
            }
        }
        let expected = source.into_iter().map(|(id, row)| (id, row.into())).collect();
        assert_eq!(
            rows_by_id(&feed.project.pipeline, &["n", "doc"]).await,
            expected,
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn a_change_of_key_that_is_sent_again_keeps_its_values_and_takes_no_others() {
    let (mut feed, [leaves, enters]) = (mirror("").await, key_change(1, 2, 1));
    feed.land([document("c", 1, 0, "old")]).await;
    feed.land([document("u", 1, 0, "new"), leaves.clone()]).await;
    feed.project.compact().await;
    for time in [200_000, 400_000] {
        feed.land([leaves.clone().at(0, time), enters.clone().at(0, time)]).await;
    }
    let [leaves, enters] = key_change(1, 3, 2);
    feed.land([document("c", 1, 0, "another").at(0, 400_001), leaves.at(0, 400_001)]).await;
    feed.land([enters.at(0, 400_001)]).await;
    feed.assert_rows("id, doc", json!([[2, "new"], [3, "another"]]));
}

#[tokio::test]
async fn a_deleted_key_is_not_brought_back_by_a_partition_that_lags() {
    let mut feed = mirror("").await;
    feed.land([create(1).at(0, 10), event("d", json!({"id": 2})).at(0, 30)]).await;
    feed.land([event("d", json!({"id": 1})).at(0, 40)]).await;
    feed.project.frazil(&["compact"]).await;
    feed.land([create(3).at(0, 45)]).await;
    feed.land([create(1).at(1, 20), create(2).at(1, 25)]).await;
    feed.assert_rows("id", json!([[3]]));
    feed.land([create(1).at(1, 50)]).await;
    feed.assert_rows("id", json!([[1], [3]]));
}

#[tokio::test]
async fn a_truncate_removes_what_came_before_it_in_any_partition() {
    let truncate = || keyed(Value::Null, json!({"op": "t"}));
    let mut feed = mirror("").await;
    feed.land([create(1), create(2), truncate(), create(3)]).await;
    feed.assert_rows("id", json!([[3]]));
    feed.land([create(4).at(1, 10), create(5).at(1, 30)]).await;
    feed.land([truncate().at(0, 20)]).await;
    feed.land([create(6).at(2, 15), create(7).at(2, 25)]).await;
    feed.assert_every_engine_reads("id", json!([[5], [7]]));
}

#[tokio::test]
async fn a_batch_of_tombstones_alone_moves_the_offsets() {
    let mut feed = mirror("").await;
    feed.land([tombstone(1), tombstone(2)]).await;
    assert_eq!(feed.project.status().await["partitions"][0]["committed"], "0-1");
    feed.land([create(1)]).await;
    feed.assert_rows("id", json!([[1]]));
}

#[tokio::test]
async fn connects_types_are_read_by_their_schema_and_a_null_is_no_default() {
    let named = |field, of, name| json!({"field": field, "type": of, "name": name, "parameters": {"scale": "2"}});
    let mut variable = named("any", "struct", "io.debezium.data.VariableScaleDecimal");
    variable["fields"] =
        json!([{"field": "scale", "type": "int32"}, {"field": "value", "type": "bytes"}]);
    let columns = json!([
        {"field": "id", "type": "int32"}, {"field": "plan", "type": "string", "optional": true, "default": "basic"},
        named("price", "bytes", "org.apache.kafka.connect.data.Decimal"), variable,
        named("ms", "int64", "io.debezium.time.Timestamp"), named("us", "int64", "io.debezium.time.MicroTimestamp"),
    ]);
    let row = |id, price, ms: i64| {
        let any = json!({"scale": 3, "value": "B88="});
        event("c", json!({"id": id, "plan": null, "price": price, "any": any, "ms": ms, "us": 1_700_000_000_123_456_i64})).typed(&columns)
    };
    let mut feed = mirror("").await;
    feed.land([
        row(1, "B88=", 253_370_764_800_000),
        row(2, "/2o=", 86_400_000),
        row(3, "AA==", -86_400_000),
    ])
    .await;
    let expected =
        [(1, "19.99", "9999-01-01"), (2, "-1.50", "1970-01-02"), (3, "0.00", "1969-12-31")].map(
            |(id, price, day)| {
                json!([
                    id,
                    null,
                    price,
                    "1.999",
                    format!("{day} 00:00:00"),
                    "2023-11-14 22:13:20.123456"
                ])
            },
        );
    feed.assert_rows(
        "id, plan, price::TEXT AS price, t.any AS a, ms::TEXT AS ms, us::TEXT AS us",
        json!(expected),
    );
}

#[tokio::test]
async fn without_a_schema_no_scale_or_unit_is_guessed() {
    let mut feed = mirror("").await;
    feed.land([event("c", json!({"id": 1, "price": "B88=", "at": 86_400_000}))]).await;
    feed.assert_rows("price, t.at AS made", json!([["B88=", 86_400_000]]));
}

#[tokio::test]
async fn a_keyless_table_is_refused_until_it_is_given_a_key() {
    let mut feed = mirror("").await;
    let update = json!({"op": "u", "before": {"id": 1}, "after": {"id": 2}});
    let batch = feed.batch([create(1).value, update].map(|value| keyed(Value::Null, value)));
    assert_mentions(
        feed.project.try_deliver(&batch).await.unwrap_err(),
        &["no primary key", "`key`", "append"],
    );
    feed.project.reconfigure("format = 'debezium'\nkey = 'id'").await;
    feed.project.deliver(&batch).await;
    feed.project.commit().await;
    feed.assert_rows("id", json!([[2]]));
}

#[tokio::test]
async fn appending_keeps_a_change_log() {
    let mut feed = mirror("mode = 'append'").await;
    let update = keyed(
        json!({"id": 1}),
        json!({"op": "u", "before": {"id": 1, "v": 1}, "after": {"id": 1, "v": 2}}),
    );
    feed.land([
        event("c", json!({"id": 1, "v": 1})),
        update,
        event("d", json!({"id": 1})),
        tombstone(1),
        event("t", Value::Null),
    ])
    .await;
    let expected = json!([
        [0, "c", 1, 1, null],
        [1, "u", 1, 2, 1],
        [2, "d", 1, null, null],
        [4, "t", null, null, null]
    ]);
    feed.assert_rows("_kafka_offset, _op, id, v, _before.v AS old", expected);
}

#[tokio::test]
async fn a_misspelled_setting_or_topic_is_refused_with_the_nearest() {
    let project = Project::local("").await;
    let start = "[[pipeline]]\ntopic = ['db.s.one', 'db.s.two']\nformat = 'debezium'\n";
    for (rest, words) in [
        ("table = 'm.{table}'\nsoft_delete = true", "the nearest is `soft_deletes`"),
        ("table = 'm.{table}'\noverride.'db.s.tow'.key = 'id'", "the nearest is \"db.s.two\""),
        ("table = 'm.{table}'\noverride.'db.s.two'.keys = 'id'", "the nearest is `key`"),
        ("table = 'm.t'", "a table of its own"),
    ] {
        project.write("frazil.toml", format!("{start}{rest}"));
        assert_eq!(project.frazil_fails(&["check"]).await.matches(words).count(), 1, "{rest}");
    }
}

#[tokio::test]
#[ignore = "needs FRAZIL_TEST_DATA"]
async fn captures_replay_to_the_states_that_their_notes_give() {
    let captures = data::files_under(&data::outside("debezium/flink"));
    let captures: Vec<_> = captures
        .iter()
        .filter(|path| path.extension().is_some_and(|ending| ending == "txt"))
        .collect();
    assert_eq!(captures.len(), 5);
    for path in captures {
        let mut feed = mirror("key = 'id'").await;
        let mut dead_letters = 0;
        for lines in data::lines(path).chunks(5) {
            dead_letters += feed
                .deliver(lines.iter().map(|line| keyed(Value::Null, json!(line))))
                .await
                .dead_letters;
            feed.project.commit().await;
        }
        let lacks_key = path.to_string_lossy().contains("replica-identity");
        assert_eq!(dead_letters, u64::from(lacks_key), "{path:?}");
        let ids = (101..=110 + i64::from(lacks_key)).map(|id| [id]);
        feed.assert_rows("id", json!(ids.collect::<Vec<_>>()));
        let updated =
            feed.project.query(Engine::PyIceberg, "SELECT description FROM t WHERE id = 106");
        assert_eq!(updated, json!([{"description": "18oz carpenter hammer"}]));
    }
}

#[tokio::test]
#[ignore = "needs FRAZIL_TEST_DATA"]
async fn captured_envelopes_and_flattened_rows_decode() {
    let read = |name: &str| {
        json!(
            std::fs::read_to_string(data::outside(&format!(
                "debezium/debezium-server-iceberg/{name}.json"
            )))
            .unwrap()
        )
    };
    let values = [
        "serde-update",
        "serde-with-array",
        "serde-with-array2",
        "serde-with-schema",
        "serde-with-schema2",
        "serde-with-schema_geom",
        "unwrap-with-schema",
    ];
    for name in values {
        let mut feed = mirror("mode = 'append'").await;
        feed.land([keyed(Value::Null, read(name))]).await;
        feed.assert_rows("_rescued", json!([[null]]));
    }
    let pair = |name| {
        keyed(
            read(&format!("serde-unnested-{name}-key-withschema")),
            read(&format!("serde-unnested-{name}-val-withschema")),
        )
    };
    let mut orders = mirror("").await;
    orders.land([pair("order")]).await;
    assert_eq!(orders.project.column_type("order_date").await.unwrap(), "date");
    orders.assert_rows("count(*) AS n", json!([[1]]));
    let mut customers = mirror("soft_deletes = true").await;
    customers.land([pair("delete")]).await;
    customers.assert_rows("id, first_name, _kafka_tombstone", json!([[1004, "Anne", true]]));
}

#[tokio::test]
async fn of_forty_tables_in_one_entry_a_broken_one_holds_up_no_other() {
    let project = Project::local("").await;
    let name = &project.name;
    let topics: Vec<_> = (0..41).map(|number| format!("{name}.public.t{number}")).collect();
    futures::future::join_all(topics.iter().map(|topic| Topic::create(topic, 1))).await;
    let kafka = frazil_tests::service("FRAZIL_TEST_KAFKA");
    let settings = format!(
        "topic = {:?}\ntable = '{name}.{{table}}'\nformat = 'debezium'\nfreshness = '10s'",
        &topics[..40]
    );
    let own = format!("[pipeline.override.'{}']\nformat_version = 3", topics[1]);
    project.write(
        "frazil.toml",
        format!("[kafka]\nbootstrap_servers = '{kafka}'\n[[pipeline]]\n{settings}\n{own}"),
    );
    assert_mentions(
        project.frazil(&["check", "--live"]).await,
        &[&topics[40], "is in no pipeline"],
    );

    let _run = project
        .command(&["run"])
        .kill_on_drop(true)
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let load = async |number| {
        project.pipeline.lake.catalog.load(&format!("{name}.t{number}")).await.unwrap()
    };
    for round in 1..=2 {
        produce(&topics[0], [Change { key: Value::Null, ..create(round) }]);
        topics[1..40].iter().for_each(|topic| produce(topic, [create(round)]));
        for number in 1..40 {
            let has_row = async || {
                load(number)
                    .await
                    .is_some_and(|table| table.total("total-records") == Some(round as u64))
            };
            eventually("a healthy table's row", has_row).await;
        }
    }
    assert_eq!(load(0).await.unwrap().total("total-records"), Some(0));
    let format = async |number| load(number).await.unwrap().metadata.format_version() as u8;
    assert_eq!((format(1).await, format(2).await), (3, 2));
}
