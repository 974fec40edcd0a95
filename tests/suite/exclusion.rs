//! Fields that `exclude` keeps out of every file. `tests/producers` has those of Avro and Protobuf.

use frazil_tests::engines::Engine;
use frazil_tests::kafka::Topic;
use frazil_tests::project::Project;
use frazil_tests::{assert_mentions, data};
use serde_json::json;

#[tokio::test]
async fn excluded_values_are_in_no_file_and_their_dead_letters_are_read_from_kafka() {
    let exclude = "exclude = ['ssn', 'user.email', '_kafka_headers']";
    let mut project = Project::local(&format!(
        "{exclude}\nmisfits = 'dead_letter'\ncolumns = {{ n = 'long', user = 'json' }}"
    ))
    .await;
    Topic::create(&project.name, 1).await.produce([
        r#"{"n":0,"SSN":"hunter2","user":[{"email":"hunter2","id":1}],"user.email":"hunter2"}"#,
        r#"{"n":"one","ssn":"hunter2"}"#,
        r#"{"ssn":"hunter2"#,
    ]);
    project.frazil(&["run", "--until-end"]).await;
    let kept = "SELECT count(value) + count(_kafka_key) + count(_kafka_headers) AS bytes, count(*) AS n FROM t";
    assert_eq!(project.dead_letters(Engine::DuckDb, kept), json!([{"bytes": 0, "n": 2}]));

    project.reconfigure(&format!("{exclude}\ncolumns = {{ user = 'json' }}")).await;
    assert_mentions(
        project.frazil(&["redrive"]).await,
        &["1 row, 1 with rescued values, 1 dead letter"],
    );
    assert_eq!(
        project.query(
            Engine::DuckDb,
            "SELECT COLUMNS('^[^_]'), _rescued FROM t ORDER BY _kafka_offset"
        ),
        json!([{"n": 0, "user": r#"[{"id":1}]"#, "_rescued": null}, {"n": null, "user": null, "_rescued": r#"{"n":"one"}"#}])
    );
    let files = data::files_under(&project.path("frazil-data"));
    let (parquet, others): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|path| path.extension().is_some_and(|kind| kind == "parquet"));
    assert!(others.iter().all(|path| !String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains("hunter2")));
    for path in parquet {
        let rows = project.query(
            Engine::DuckDb,
            &format!("SELECT CAST(r AS VARCHAR) AS text FROM read_parquet('{}') r", path.display()),
        );
        assert!(!rows.to_string().contains("hunter2"), "{rows}");
    }
}

#[tokio::test]
async fn a_dead_letter_from_before_an_exclusion_keeps_its_value() {
    let mut project = Project::local("").await;
    project.deliver_values(0, ["garbage"]).await;
    project.reconfigure("exclude = 'card'").await;
    project.frazil(&["redrive"]).await;
    assert_eq!(
        project.dead_letters(Engine::DuckDb, "SELECT decode(value) AS v FROM t"),
        json!([{"v": "garbage"}])
    );
}

#[tokio::test]
async fn an_exclusion_reaches_into_a_map_whose_name_begins_like_a_lists_element() {
    let columns =
        "columns = { order = 'struct<elements: map<string, struct<card: string, n: long>>>' }";
    let mut project = Project::local(columns).await;
    project.deliver_values(0, ["{}"]).await;
    project.reconfigure("exclude = 'order.elements.card'").await;
    project.deliver_values(1, [r#"{"order":{"elements":{"k":{"card":"4111","n":1}}}}"#]).await;
    project.commit().await;
    let query = r#"SELECT "order".elements['k'] AS k, _rescued FROM t WHERE _kafka_offset = 1"#;
    assert_eq!(
        project.query(Engine::DuckDb, query),
        json!([{"k": {"card": null, "n": 1}, "_rescued": null}])
    );
}

#[tokio::test]
async fn a_path_may_be_spelled_as_its_column_is() {
    let project = Project::local("exclude = ['items.element.note', 'people.value.ssn']\ncolumns = { people = 'map<string, json>' }").await;
    project
        .deliver_values(0, [r#"{"items":[{"note":"x","k":1}],"people":{"bob":{"ssn":"x","k":2}}}"#])
        .await;
    project.commit().await;
    let rows = project.query(Engine::DuckDb, "SELECT items, people['bob'] AS bob, _rescued FROM t");
    assert_eq!(rows, json!([{"items": [{"k": 1}], "bob": r#"{"k":2}"#, "_rescued": null}]));
}
