//! Debezium's events, by hand and as captured. `tests/debezium` runs the real connector.

use frazil_tests::changes::{Change, event, keyed, produce, tombstone};
use frazil_tests::engines::Engine;
use frazil_tests::kafka::Topic;
use frazil_tests::project::Project;
use frazil_tests::{assert_mentions, data, eventually};
use serde_json::{Value, json};

use crate::common::mirror;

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
