//! Changes to a source table for which Debezium has no events.

use frazil_tests::assert_mentions;
use frazil_tests::changes::{Change, Feed, event};
use serde_json::{Value, json};

use crate::common::mirror;

/// With a schema that has the row's fields, each of its value's type.
fn typed(op: &str, row: Value) -> Change {
    let column = |(name, value): (&String, &Value)| {
        let of = if value.is_string() {
            "string"
        } else if value.as_i64() > Some(i32::MAX.into()) {
            "int64"
        } else {
            "int32"
        };
        json!({"field": name, "type": of, "optional": !name.starts_with("always")})
    };
    let columns = row.as_object().unwrap().iter().map(column).collect();
    event(op, row).typed(&columns)
}

/// The changes stop the pipeline, with these words, until the command has been run.
async fn mend(
    feed: &mut Feed,
    changes: impl IntoIterator<Item = Change>,
    words: &str,
    command: &str,
) {
    let (batch, project) = (feed.batch(changes), &feed.project);
    for _ in 0..2 {
        assert_mentions(
            project.try_deliver(&batch).await.unwrap_err(),
            &[&words.replace("TABLE", &project.table)],
        );
    }
    if command.starts_with("alter") {
        assert_mentions(project.frazil(&["status"]).await, &["STOPPED", "frazil alter"]);
    }
    project.frazil(&Vec::from_iter(command.replace("TABLE", &project.table).split(' '))).await;
    assert_eq!(project.deliver(&batch).await.dead_letters, 0);
    project.commit().await;
}

#[tokio::test]
async fn columns_are_added_and_widened_with_no_command() {
    let mut feed = mirror("").await;
    feed.land([typed("c", json!({"id": 1, "n": 1}))]).await;
    feed.land([typed("c", json!({"id": 2, "n": 5_000_000_000_i64, "new": "x"}))]).await;
    feed.land([typed("c", json!({"id": 3, "n": 3})).at(1, 1)]).await;
    feed.assert_rows(
        "id, n, new",
        json!([[1, 1, null], [2, 5_000_000_000_i64, "x"], [3, 3, null]]),
    );
}

#[tokio::test]
async fn a_renamed_column_keeps_its_values_and_takes_those_of_a_lagging_partition() {
    for make in [typed, event] {
        let mut feed = mirror("").await;
        feed.land([make("c", json!({"id": 1, "a": "one"}))]).await;
        let changes =
            [make("c", json!({"id": 2, "a": "two"})), make("c", json!({"id": 3, "b": "three"}))];
        mend(&mut feed, changes, "`frazil alter TABLE --rename a b`", "alter TABLE --rename a b")
            .await;
        feed.land([make("c", json!({"id": 4, "a": "four"})).at(1, 1)]).await;
        feed.assert_every_engine_reads(
            "id, b",
            json!([[1, "one"], [2, "two"], [3, "three"], [4, "four"]]),
        );
        assert_eq!(feed.project.column_type("a").await, None);
    }
}

#[tokio::test]
async fn a_dropped_column_goes_and_comes_back_empty() {
    let mut feed = mirror("").await;
    feed.land([typed("c", json!({"id": 1, "a": "old"}))]).await;
    mend(
        &mut feed,
        [typed("c", json!({"id": 2}))],
        "`frazil alter TABLE --drop a`",
        "alter TABLE --drop a",
    )
    .await;
    assert_eq!(feed.project.column_type("a").await, None);
    assert_mentions(
        feed.project.frazil_fails(&["alter", &feed.project.table, "--drop", "id"]).await,
        &["awaits an answer"],
    );
    feed.land([typed("c", json!({"id": 3, "a": "new"}))]).await;
    feed.assert_rows("id, a", json!([[1, null], [2, null], [3, "new"]]));
}

#[tokio::test]
async fn a_new_column_that_is_never_null_is_filled_in_old_pending_and_lagging_rows() {
    let mut feed = mirror("").await;
    feed.land([typed("c", json!({"id": 1}))]).await;
    feed.deliver([typed("c", json!({"id": 2}))]).await;
    let changes = [typed("c", json!({"id": 3})), typed("c", json!({"id": 4, "always": 9}))];
    mend(
        &mut feed,
        changes,
        "`frazil alter TABLE --fill always VALUE`",
        "alter TABLE --fill always -7",
    )
    .await;
    feed.assert_rows("id, always", json!([[1, -7], [2, -7], [3, -7], [4, 9]]));
    feed.project.frazil(&["retype", &feed.project.table, "always", "string"]).await;
    feed.project.reconfigure("format = 'debezium'").await;
    feed.land([typed("c", json!({"id": 0})).at(1, 1)]).await;
    feed.assert_rows("id, always", json!([[0, "-7"], [1, "-7"], [2, "-7"], [3, "-7"], [4, "9"]]));
}

#[tokio::test]
async fn a_declared_column_is_filled_too_and_is_not_dropped_while_it_is_declared() {
    let mut feed = mirror("columns = { always = 'decimal(5,1)' }").await;
    feed.land([typed("c", json!({"id": 1}))]).await;
    let changes = [typed("c", json!({"id": 2, "always": 9}))];
    mend(&mut feed, changes, "--fill always VALUE", "alter TABLE --fill always 1.5").await;
    feed.assert_rows("id, always::TEXT AS always", json!([[1, "1.5"], [2, "9.0"]]));
    let refusal =
        feed.project.frazil_fails(&["alter", &feed.project.table, "--drop", "always"]).await;
    assert_mentions(refusal, &["`columns` declares `always`"]);
}

#[tokio::test]
async fn a_value_that_its_column_cannot_hold_waits_for_a_retype() {
    let mut feed = mirror("").await;
    feed.land([typed("c", json!({"id": 1, "n": 1}))]).await;
    let changes =
        [typed("c", json!({"id": 2, "n": 2})), typed("c", json!({"id": 3, "n": "three"}))];
    mend(&mut feed, changes, "`frazil retype TABLE n string`", "retype TABLE n string").await;
    feed.assert_rows(
        "id, n, _rescued",
        json!([[1, "1", null], [2, "2", null], [3, "three", null]]),
    );
}

fn read(id: i64, lsn: i64) -> Change {
    let mut change = event("r", json!({"id": id}));
    change.value["source"] = json!({"lsn": lsn, "snapshot": "true"});
    change
}

#[tokio::test]
async fn a_fresh_snapshot_replaces_the_rows_or_joins_them() {
    for (answer, expected) in
        [("replace", json!([[2], [4], [5]])), ("merge", json!([[1], [2], [3], [4], [5]]))]
    {
        let mut feed = mirror("").await;
        feed.land([read(1, 100), read(2, 100)]).await;
        let changes = [event("c", json!({"id": 3})), read(2, 200).at(0, 20)];
        mend(&mut feed, changes, "--snapshot replace", &format!("alter TABLE --snapshot {answer}"))
            .await;
        feed.land([read(4, 200).at(1, 19), event("c", json!({"id": 5})).at(1, 21)]).await;
        feed.assert_rows("id", expected);
    }
}

#[tokio::test]
async fn a_changed_key_empties_the_table_for_a_new_snapshot() {
    let mut feed = mirror("").await;
    let row = |id, b| event("c", json!({"id": id, "b": b}));
    let wider = |id, b| Change { key: json!({"id": id, "b": b}), ..row(id, b) };
    feed.land([row(1, 1)]).await;
    mend(&mut feed, [row(2, 1), wider(3, 1), wider(3, 2)], "--rekey", "alter TABLE --rekey").await;
    feed.assert_rows("b, id", json!([[1, 3], [2, 3]]));
    assert_eq!(feed.project.load().await.schema().identifier_field_ids().count(), 2);
}

#[tokio::test]
async fn a_name_that_is_used_again_in_one_batch_is_another_column() {
    let mut feed = mirror("").await;
    feed.land([typed("c", json!({"id": 1, "a": "one"}))]).await;
    let rows = [
        json!({"id": 2, "a": "two"}),
        json!({"id": 3, "b": "three"}),
        json!({"id": 4, "b": "four", "a": "new"}),
    ];
    mend(&mut feed, rows.map(|row| typed("c", row)), "--rename a b", "alter TABLE --rename a b")
        .await;
    feed.assert_rows(
        "b, a",
        json!([["four", "new"], ["one", null], ["three", null], ["two", null]]),
    );
}

#[tokio::test]
async fn columns_that_come_and_go_or_change_places_need_one_answer() {
    let mut feed = mirror("").await;
    let spelled = |after: &str| Change {
        value: json!(format!(r#"{{"op":"c","after":{after}}}"#)),
        ..event("c", json!({"id": 1}))
    };
    feed.land([r#"{"id":1,"a":1}"#, r#"{"a":2,"id":1}"#].repeat(2).into_iter().map(spelled)).await;
    let changes = [r#"{"id":1,"a":3}"#, r#"{"id":1}"#].repeat(2).into_iter().map(spelled);
    mend(&mut feed, changes, "--drop a", "alter TABLE --drop a").await;
    feed.assert_rows("id", json!([[1]]));
}

#[tokio::test]
async fn a_key_that_the_events_do_not_have_is_refused() {
    let mut named = mirror("key = 'a'").await;
    let batch = named.batch([event("c", json!({"id": 1, "a": ""}))]);
    assert_mentions(named.project.try_deliver(&batch).await.unwrap_err(), &["Remove `key`"]);

    let mut lost = mirror("").await;
    lost.land([event("c", json!({"id": 1}))]).await;
    let batch = lost.batch([Change { key: Value::Null, ..event("c", json!({"id": 1})) }]);
    assert_mentions(lost.project.try_deliver(&batch).await.unwrap_err(), &["lost its primary key"]);
}
