//! Tables that Spark made, or changes while Frazil writes to them.

use frazil_tests::project::{Project, SETUPS, Setup};
use frazil_tests::{assert_mentions, records};
use serde_json::json;

use crate::common::{assert_rows, errors, made_by_spark};

#[tokio::test]
async fn an_existing_tables_types_partitioning_and_rows_are_kept() {
    for (setup, version) in SETUPS.into_iter().zip([2, 3, 3]) {
        let definition = format!(
            "(id int NOT NULL, price decimal(5,2), tags map<string,struct<n:int>>, `the geo` struct<`the zone`:string>) USING iceberg \
             PARTITIONED BY (`the geo`.`the zone`, bucket(4, id)) TBLPROPERTIES ('format-version' = '{version}', 'team' = 'data')"
        );
        let project = made_by_spark(setup, "", &definition).await;
        project.spark("INSERT INTO {table} VALUES (1, 1.5, map(), named_struct('the zone', 'a'))");
        let good =
            r#"{"ID":1,"price":2,"tags":{"k":{"n":1,"new":true}},"the geo":{"the zone":"a"}}"#;
        project.deliver_values(0, [good, r#"{"price":3}"#, r#"{"id":3000000000}"#]).await;
        project.commit().await;
        assert_eq!(project.compact().await.files_replaced, 2);

        project.assert_every_engine_reads(
            "SELECT id, price, tags FROM t ORDER BY price",
            json!([{"id": 1, "price": "1.50", "tags": {}}, {"id": 1, "price": "2.00", "tags": {"k": {"n": 1, "new": true}}}]),
        );
        assert_eq!(
            project.spark(
                "SELECT count(*) AS n FROM {table} WHERE `the geo`.`the zone` = 'a' AND id = 1"
            ),
            json!([{"n": 2}])
        );
        assert_eq!(
            errors(&project),
            [
                "the required column `id` has no value",
                "the value at `id` does not fit a key, required or partition column"
            ]
        );
        assert_eq!(project.load().await.property("team"), Some("data"));
    }
}

#[tokio::test]
async fn a_declared_type_that_contradicts_the_table_is_an_error() {
    let mut project = Project::local("").await;
    project.deliver_values(0, [r#"{"o":{"n":1}}"#]).await;
    project.reconfigure("columns = { o.n = 'string' }").await;
    let error = project.try_deliver(&records::numbered(&project.name, 1..2)).await.unwrap_err();
    assert_mentions(error, &[&project.table, "`o.n` must be string, but the table has it as long"]);
}

#[tokio::test]
async fn a_table_in_format_1_is_refused_until_it_is_upgraded() {
    let project = made_by_spark(
        Setup::Local,
        "",
        "(n bigint) USING iceberg TBLPROPERTIES ('format-version' = '1')",
    )
    .await;
    project.spark("INSERT INTO {table} VALUES (-1)");
    assert_mentions(
        project.try_deliver(&records::numbered(&project.name, 0..1)).await.unwrap_err(),
        &["format 1", "`format-version`"],
    );
    project.set_property("format-version", "2");
    project.deliver_numbered(0..1).await;
    project.commit().await;
    assert_eq!(project.compact().await.files_replaced, 2);
    project.assert_every_engine_reads("SELECT n FROM t ORDER BY n", json!([{"n": -1}, {"n": 0}]));
}

#[tokio::test]
async fn pending_files_survive_changes_to_the_schema_and_partitioning() {
    for setup in SETUPS {
        let project = Project::new(setup, "columns = { n = 'int' }\npartition_by = 'n'").await;
        project.deliver_values(0, [r#"{"n":1,"old":"a","gone":1}"#]).await;
        project.deliver_values(1, (2..8).map(|n| format!(r#"{{"n":{n},"old":"a"}}"#))).await;
        for change in [
            "ALTER COLUMN n TYPE bigint",
            "RENAME COLUMN old TO new",
            "DROP COLUMN gone",
            "ADD PARTITION FIELD new",
        ] {
            project.spark(&format!("ALTER TABLE {{table}} {change}"));
        }
        project.commit().await;
        assert_rows(&project, "n, new", (1..8).map(|n| json!([n, "a"])).collect());
        project.assert_every_engine_reads(
            "SELECT count(*) AS c FROM t WHERE n = 1",
            json!([{"c": 1}]),
        );
    }
}
