//! Columns that change their type: by `frazil retype`, and by themselves when a long gets a fraction.

use frazil_pipeline::event;
use frazil_tests::engines::Engine;
use frazil_tests::hooks::{When, on_first_snapshot};
use frazil_tests::lambda::Function;
use frazil_tests::project::{Project, SETUPS, Setup};
use frazil_tests::{assert_mentions, records};
use serde_json::json;

use crate::common::assert_rows;

#[tokio::test]
async fn fractions_retype_an_inferred_long_and_every_snapshot_sums_right() {
    for (setup, settings) in SETUPS.into_iter().zip([
        "",
        "format_version = 3\nsort_by = 'price'",
        "misfits = 'dead_letter'",
    ]) {
        let project = Project::new(setup, settings).await;
        project.deliver_values(0, [r#"{"price":10}"#]).await;
        project.commit().await;
        project.compact().await;
        // The second half comes from a process that still has the old schema.
        for first in [1, 501] {
            assert_eq!(
                project.deliver_values(first, vec![r#"{"price":0.25}"#; 500]).await.rescued,
                0
            );
            project.commit().await;
        }
        project.assert_every_engine_reads(
            "SELECT sum(price) AS total, count(_rescued) AS rescued FROM t",
            json!([{"total": 260.0, "rescued": 0}]),
        );
        let sum_in = |snapshot: &&iceberg::spec::SnapshotRef| {
            let sql = format!(
                "SELECT CAST(sum(price) AS DOUBLE) AS total, count(*) AS n FROM {{table}} VERSION AS OF {}",
                snapshot.snapshot_id()
            );
            project.spark(&sql)[0].clone()
        };
        let table = project.load().await;
        let sums: Vec<_> = table.ancestry().collect::<Vec<_>>().iter().map(sum_in).collect();
        assert_eq!(
            sums,
            [(260.0, 1001), (135.0, 501), (10.0, 1), (10.0, 1)]
                .map(|(total, n)| json!({"total": total, "n": n}))
        );
    }
}

#[tokio::test]
async fn nested_longs_are_retyped_too() {
    let project = Project::local("").await;
    project.deliver_values(0, [r#"{"s":{"x":1,"y":1},"l":[{"p":1},{"p":2}],"m":[[3]]}"#]).await;
    project.commit().await;
    project
        .deliver_values(1, [r#"{"s":{"X":1.5,"y":"no"},"l":[{"p":1},{"p":2.5}],"m":[[],[4,0.5]]}"#])
        .await;
    project.commit().await;
    assert_rows(
        &project,
        "s, l, m, _rescued",
        json!([
            [{"x": 1.0, "y": 1}, [{"p": 1.0}, {"p": 2.0}], [[3.0]], null],
            [{"x": 1.5, "y": null}, [{"p": 1.0}, {"p": 2.5}], [[], [4.0, 0.5]], r#"{"s.y":"no"}"#],
        ]),
    );
}

#[tokio::test]
async fn a_long_that_a_double_would_change_stays_and_the_fraction_is_rescued() {
    let project = Project::local("").await;
    project.deliver_values(0, [r#"{"n":9007199254740993}"#]).await;
    project.commit().await;
    project.deliver_values(1, [r#"{"n":0.5}"#]).await;
    project.commit().await;
    assert_rows(
        &project,
        "n, _rescued",
        json!([[9007199254740993u64, null], [null, r#"{"n":0.5}"#]]),
    );
}

#[tokio::test]
async fn retyping_to_text_with_results_pending_and_a_warm_function_loses_no_value() {
    for setup in [Setup::Glue, Setup::Rest] {
        let project = Project::new(setup, "").await;
        let mut ingest = Function::start(&project, "ingest", &[]).await;
        let mut send = async |offset, values: &[&str]| {
            ingest
                .invoke(event::encode(&records::values(&project.name, offset, values)))
                .await
                .unwrap()
        };
        send(0, &[r#"{"zip":10001}"#, r#"{"zip":2}"#, r#"{"zip":"N1 9GU"}"#]).await;
        project.commit().await;
        send(3, &[r#"{"zip":3}"#, r#"{"zip":{"a":[1]}}"#]).await;

        let arguments = ["retype", &project.table, "ZIP", "string"];
        assert_mentions(
            project.frazil(&[&arguments[..], &["--dry-run"]].concat()).await,
            &["1 value folded", "Dry run"],
        );
        assert_eq!(project.column_type("zip").await.unwrap(), "long");
        assert_mentions(
            project.frazil(&arguments).await,
            &["from long to string", "1 value folded", "0 values moved"],
        );
        assert_mentions(project.frazil(&arguments).await, &["already"]);
        send(5, &[r#"{"zip":5}"#, r#"{"zip":"007"}"#]).await;
        project.commit().await;
        // A new process, which sees the new type, takes numbers as the old values were taken.
        project.deliver_values(7, [r#"{"zip":7.50}"#, "{}"]).await;
        send(0, &[r#"{"zip":10001}"#]).await;
        project.commit().await;
        project.compact().await;
        let zips = ["10001", "2", "N1 9GU", "3", r#"{"a":[1]}"#, "5", "007", "7.50"]
            .map(|zip| json!([zip, null]));
        assert_rows(
            &project,
            "zip, _rescued",
            zips.into_iter().chain([json!([null, null])]).collect(),
        );
    }
}

#[tokio::test]
async fn a_retype_catches_up_with_commits_columns_and_deletes_that_land_meanwhile() {
    let project = std::sync::Arc::new(Project::new(Setup::Rest, "").await);
    project.deliver_values(0, [r#"{"n":"1"}"#, r#"{"n":"two"}"#, r#"{"n":"9"}"#]).await;
    project.commit().await;
    let other = project.clone();
    let meanwhile = async move {
        other.deliver_values(3, [r#"{"n":"3","extra":true}"#]).await;
        other.commit().await;
        other.set_property("write.delete.mode", "merge-on-read");
        other.spark("DELETE FROM {table} WHERE n = '9'");
    };
    let pipeline = project.second_pipeline(|lake| on_first_snapshot(lake, When::Before, meanwhile));
    assert_eq!(pipeline.retype(&project.table, "n", "int", false).await.unwrap().set_aside, 1);
    assert_rows(
        &project,
        "n, extra, _rescued",
        json!([[1, null, null], [null, null, r#"{"n":"two"}"#], [3, true, null]]),
    );
}

#[tokio::test]
async fn epochs_become_times_and_a_capped_struct_becomes_a_map() {
    let project = Project::local("max_columns = 3").await;
    project
        .deliver_values(
            0,
            (0..4).map(|n| format!(r#"{{"at":170000000012{n},"m":{{"k.{n}":{n}}}}}"#)),
        )
        .await;
    project.commit().await;
    project.frazil(&["retype", &project.table, "at", "timestamptz(ms)"]).await;
    project.frazil(&["retype", &project.table, "m", "map<string, long>"]).await;
    project
        .second_pipeline(|_| {})
        .ingest(
            &records::values(&project.name, 4, [r#"{"at":1700000000124,"m":{"k.4":4}}"#]),
            frazil_pipeline::Deadline::NONE,
        )
        .await
        .unwrap();
    project.commit().await;
    let row = |n| json!({"t": format!("2023-11-14T22:13:20.12{n}000Z"), "m": {format!("k.{n}"): n}, "_rescued": null});
    assert_eq!(
        project.query(Engine::Spark, "SELECT `at` AS t, m, _rescued FROM t ORDER BY _kafka_offset"),
        json!(Vec::from_iter((0..5).map(row)))
    );
}

#[tokio::test]
async fn a_retype_that_would_break_the_table_or_the_config_is_refused() {
    let mut project = Project::local("partition_by = 'p'\ncolumns = { d = 'long' }").await;
    project.deliver_values(0, [r#"{"p":1,"d":1,"price":1}"#]).await;
    project.commit().await;
    for (column, of, cause) in [
        ("p", "string", "partition column"),
        ("d", "string", "`columns` declares"),
        ("_kafka_offset", "string", "Frazil's own"),
        ("prise", "string", "nearest is `price`"),
        ("price", "strng", "nearest is `string`"),
    ] {
        assert_mentions(
            project.frazil_fails(&["retype", &project.table, column, of]).await,
            &[cause],
        );
    }
    project.reconfigure("partition_by = 'p'\ncolumns = { d = 'double' }").await;
    assert_mentions(
        project.try_deliver(&records::numbered(&project.name, 1..2)).await.unwrap_err(),
        &["frazil retype"],
    );
    project.frazil(&["retype", &project.table, "d", "double"]).await;
    project.deliver_numbered(1..2).await;
}

#[tokio::test]
async fn bytes_that_are_retyped_to_text_are_that_text() {
    let project = Project::local("format = 'raw'").await;
    project.deliver_values(0, ["hello"]).await;
    project.commit().await;
    project.frazil(&["retype", &project.table, "value", "string"]).await;
    assert_rows(&project, "value", json!([["hello"]]));
}
