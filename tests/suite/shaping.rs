//! JSON text columns, epoch units, time patterns, strict mode and decoded keys.

use frazil_tests::project::Project;
use frazil_tests::{assert_mentions, records};
use serde_json::json;

use crate::common::{assert_rows, errors};

async fn landed(settings: &str, values: &[&str]) -> Project {
    crate::common::landed(settings, &[values]).await
}

#[tokio::test]
async fn a_json_column_holds_any_value_as_its_text() {
    let values = [
        r#"{"j":{"a":[1,18446744073709551617]},"l":[1,"1"]}"#,
        r#"{"j":"x"}"#,
        r#"{"j":null}"#,
        r#"{"j":false}"#,
    ];
    let project = landed("columns = { j = 'json', l = 'list<json>' }", &values).await;
    assert_rows(
        &project,
        "j, l",
        json!([
            [r#"{"a":[1,18446744073709551617]}"#, ["1", "\"1\""]],
            ["\"x\"", null],
            [null, null],
            ["false", null]
        ]),
    );
}

#[tokio::test]
async fn epoch_numbers_are_times_only_where_a_unit_is_named() {
    let project = landed(
        "columns = { s = 'timestamptz(s)', d = 'date(days)', plain = 'timestamptz' }",
        &[
            r#"{"s":1700000000.25,"d":-1}"#,
            r#"{"s":"-1","d":"2024-01-31"}"#,
            r#"{"s":1700000000000000,"d":0.5,"plain":1}"#,
        ],
    )
    .await;
    assert_rows(
        &project,
        "s, d, _rescued",
        json!([
            ["2023-11-14T22:13:20.250000Z", "1969-12-31", null],
            ["1969-12-31T23:59:59.000000Z", "2024-01-31", null],
            [null, null, r#"{"s":1700000000000000,"d":0.5,"plain":1}"#],
        ]),
    );
}

#[tokio::test]
async fn a_pattern_reads_times_and_drops_no_part_of_one() {
    let project = landed(
        r#"columns = { z = "timestamptz('%d/%b/%Y:%T %z')", d = "date('%Y%m%d')", n = "date('%F %R')" }"#,
        &[r#"{"z":"10/Oct/2000:13:55:36 -0700","d":20240131}"#, r#"{"z":"31/Feb/2000:13:55:36 +0000","d":"20240201","n":"2024-01-31 05:00"}"#],
    )
    .await;
    assert_rows(
        &project,
        "z, d, _rescued",
        json!([
            ["2000-10-10T20:55:36.000000Z", "2024-01-31", null],
            [null, "2024-02-01", r#"{"z":"31/Feb/2000:13:55:36 +0000","n":"2024-01-31 05:00"}"#]
        ]),
    );
}

#[tokio::test]
async fn a_strict_table_keeps_the_columns_of_its_first_batch() {
    let project = landed("strict = true", &[r#"{"n":1}"#]).await;
    project
        .deliver_values(1, [r#"{"n":2,"new":1}"#, r#"{"n":2.5}"#, r#"{"n":3,"new":null}"#])
        .await;
    project.commit().await;
    assert_rows(&project, "n", json!([[1], [3]]));
    assert_mentions(errors(&project).join("\n"), &["`new`", "`n`"]);
    assert_eq!(project.column_type("new").await, None);
}

#[tokio::test]
async fn a_decoded_key_has_its_own_column_and_cannot_pose_as_a_value() {
    let project = Project::local("key_format = 'json'").await;
    let mut batch = records::numbered(&project.name, []);
    for (offset, (key, value)) in (0..).zip([
        (r#"{"id":1}"#, Some(r#"{"id":9}"#)),
        (r#"{"id":2}"#, None),
        (r#"1,"id":5"#, Some("{}")),
    ]) {
        let (key, value) =
            (batch.store(key.as_bytes()), value.map(|value| batch.store(value.as_bytes())));
        batch.push(0, offset, None, Some(key), value);
    }
    project.deliver(&batch).await;
    project.commit().await;
    assert_rows(&project, "_key, id", json!([[{"id": 1}, 9], [{"id": 2}, null]]));
    assert_mentions(&errors(&project)[0], &["invalid JSON"]);
}

#[tokio::test]
async fn a_time_that_a_pattern_could_misread_is_rescued() {
    let project =
        Project::local("columns = { a = \"date('%d/%m/%Y')\", b = \"date('%Y%m%d')\" }").await;
    let counts = project
        .deliver_values(
            0,
            [r#"{"a":"01/02/24"}"#, r#"{"b":"2026111"}"#, r#"{"a":"1/2/2024","b":20261101}"#],
        )
        .await;
    assert_eq!(counts.rescued, 2);
    project.write_config("", "columns = { a = \"timestamptz('%F %R %Z')\" }");
    assert_mentions(project.frazil_fails(&["check"]).await, &["use %z"]);
}
