//! Which columns a table gets from its records: their names, their nesting and their number.

use frazil_tests::engines::{ENGINES, Engine};
use frazil_tests::project::{Project, SETUPS};
use serde_json::{Value, json};

use crate::common::{assert_rows, landed};

#[tokio::test]
async fn a_column_waits_for_its_first_value() {
    let project = landed(
        "",
        &[&[r#"{"geo":null}"#], &[r#"{"geo":{"x":4}}"#], &[r#"{"geo":{"y":[{"z":true}]}}"#]],
    )
    .await;
    assert_rows(
        &project,
        "geo, _rescued",
        json!([[null, null], [{"x": 4, "y": null}, null], [{"x": null, "y": [{"z": true}]}, null]]),
    );
}

#[tokio::test]
async fn empty_lists_and_objects_are_rescued_until_they_have_a_type() {
    let empty = r#"{"id":1,"l":[],"o":{}}"#;
    let project = landed("", &[&[empty], &[r#"{"id":2,"l":[null,5],"o":{"k":1}}"#, empty]]).await;
    assert_rows(
        &project,
        "l, o, _rescued",
        json!([[null, null, r#"{"l":[],"o":{}}"#], [[null, 5], {"k": 1}, null], [[], {"k": null}, null]]),
    );
}

#[tokio::test]
async fn keys_that_differ_in_case_share_a_column() {
    let project = landed(
        "",
        &[&[r#"{"userId":1}"#], &[r#"{"userid":2}"#, r#"{"userId":3,"USERID":4,"USERID":5}"#]],
    )
    .await;
    assert_rows(
        &project,
        "userId, _rescued",
        json!([[1, null], [2, null], [3, r#"{"USERID":4,"USERID#2":5}"#]]),
    );
}

#[tokio::test]
async fn letters_that_only_java_takes_for_one_do_not_make_two_columns() {
    let project = landed("", &[&[r#"{"i":1,"ı":2,"İ":3,"ς":4,"σ":5}"#]]).await;
    assert_eq!(
        project.query(Engine::Spark, "SELECT * FROM t")[0]["_rescued"],
        r#"{"ı":2,"İ":3,"σ":5}"#
    );
}

#[tokio::test]
async fn awkward_names_are_columns_or_rescued() {
    for setup in SETUPS {
        let project = Project::new(setup, "partition_by = 'x y'").await;
        project
            .deliver_values(
                0,
                [r#"{"a.b":1,"a":{"b":2},"x y":3,"9z":4,"":5,"_deleted":6,"_kafka_offset":7}"#; 2],
            )
            .await;
        project.commit().await;
        for engine in ENGINES {
            let row = &project.query(engine, "SELECT * FROM t WHERE _kafka_offset = 1")[0];
            let rescued = json!(r#"{"a":{"b":2},"[\"\"]":5,"_deleted":6,"_kafka_offset":7}"#);
            assert_eq!(
                [&row["a.b"], &row["x y"], &row["9z"], &row["_rescued"]],
                [&json!(1), &json!(3), &json!(4), &rescued],
                "{engine:?}"
            );
        }
        assert_eq!(
            project.spark("SELECT count(*) AS n FROM {table} WHERE `x y` = 3"),
            json!([{"n": 2}])
        );
    }
}

#[tokio::test]
async fn columns_are_capped_and_a_declared_map_needs_only_one() {
    let records: Vec<_> = (0..5000).map(|i| format!(r#"{{"m":{{"k{i}":1}}}}"#)).collect();
    let records: Vec<_> = records.iter().map(String::as_str).collect();

    let capped = landed("", &[&records]).await;
    assert_eq!(capped.column_type("m").await.unwrap().matches(":long").count(), 1000);
    let columns = (0..1000).map(|i| format!("count(m.k{i})")).collect::<Vec<_>>().join(", ");
    let sql = format!(
        "SELECT list_sum([{columns}]) AS placed, count(*) FILTER (_rescued = '{{\"m.k' || _kafka_offset || '\":1}}') AS rescued FROM t"
    );
    assert_eq!(capped.query(Engine::DuckDb, &sql), json!([{"placed": 1000, "rescued": 4000}]));

    let mapped = landed("columns = { m = 'map<string, long>' }", &[&records]).await;
    mapped.assert_every_engine_reads(
        "SELECT m, _rescued FROM t WHERE _kafka_offset = 4999",
        json!([{"m": {"k4999": 1}, "_rescued": null}]),
    );
}

#[tokio::test]
async fn values_nested_deeper_than_columns_go_are_rescued() {
    let record = format!("{}1{}", r#"{"a":"#.repeat(40), "}".repeat(40));
    let deepest = format!("{}1{}", r#"{"b":"#.repeat(16), "}".repeat(16));
    let project = landed("", &[&[&record, &deepest]]).await;
    assert_rows(
        &project,
        "b, _rescued",
        json!([[null, record], [serde_json::from_str::<Value>(&deepest).unwrap()["b"], null]]),
    );
}

#[tokio::test]
async fn a_column_added_with_every_batch_leaves_no_pile_of_schemas() {
    for setup in SETUPS {
        let project = Project::new(setup, "").await;
        for offset in 0..40 {
            project.deliver_values(offset, [format!(r#"{{"k{offset}":1}}"#)]).await;
        }
        project.commit().await;
        assert!(project.load().await.metadata.schemas_iter().len() <= 16);
        project.assert_every_engine_reads(
            "SELECT count(k0) + count(k39) AS n FROM t",
            json!([{"n": 2}]),
        );
    }
}
