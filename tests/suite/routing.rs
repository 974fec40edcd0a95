//! One topic into many tables, and several topics into one.

use frazil_pipeline::Deadline;
use frazil_tests::engines::{ENGINES, Engine};
use frazil_tests::hooks::hours_later;
use frazil_tests::kafka::Topic;
use frazil_tests::project::{Project, SETUPS, Setup};
use frazil_tests::{assert_mentions, records};
use serde_json::{Value, json};

async fn routing(setup: Setup, route: &str) -> Project {
    let mut project = Project::new(setup, "").await;
    project.reconfigure(&format!("[pipeline.route]\n{}", route.replace("NS", &project.name))).await;
    project
}

fn offsets(project: &Project, engine: Engine, table: &str) -> Value {
    let rows = project.query_table(engine, table, "SELECT _kafka_offset AS o FROM t ORDER BY 1");
    rows.as_array().unwrap().iter().map(|row| row["o"].clone()).collect()
}

fn of_kind(kind: Value) -> String {
    json!({"meta": {"kind": kind}}).to_string()
}

#[tokio::test]
async fn records_go_to_their_tables_once_and_odd_names_go_to_the_main_one() {
    for setup in SETUPS {
        let project = routing(setup, "field = 'meta.kind'\ntable = 'NS.t_{}'\nmax_tables = 3\ntables = { 'a b' = 'NS.named' }").await;
        let kinds = json!(["click", "Page-View", 7, "a b", "CLICK", "../x", "dead_letters", "", null, {"a": 1}, "x".repeat(65), "zebra"]);
        let mut values: Vec<_> = kinds.as_array().unwrap().iter().cloned().map(of_kind).collect();
        values.push("garbage".into());
        project.deliver_values(0, &values[..3]).await;
        project.deliver_values(0, &values).await;
        // The same again, but for the ledger's loss.
        project.commit().await;
        project.wipe_ledger().await;
        project.deliver_values(0, &values).await;
        project.commit().await;
        project.compact().await;
        for engine in ENGINES {
            let tables = ["t_click", "t_page_view", "t_7", "named", "t", "t_dead_letters"]
                .map(|table| offsets(&project, engine, table));
            assert_eq!(
                json!(tables),
                json!([[0, 4], [1], [2], [3], [5, 6, 7, 8, 9, 10, 11], [12]])
            );
        }
        assert_mentions(project.frazil(&["audit", "--no-kafka"]).await, &["13 records, each once"]);
        assert_eq!(project.status().await["routed"].as_object().unwrap().len(), 4);
    }
}

#[tokio::test]
async fn a_header_routes_and_each_table_has_its_own_columns() {
    let project = routing(Setup::Local, "header = 'type'\ntable = 'NS.e_{}'").await;
    let mut batch = records::numbered(&project.name, []);
    for (offset, (kind, value)) in (0..).zip([("a", r#"{"v":1}"#), ("b", r#"{"v":"text"}"#)]) {
        batch.add_header(b"type", Some(b"overridden"));
        batch.add_header(b"type", Some(kind.as_bytes()));
        records::add(&mut batch, 0, offset, value);
    }
    project.deliver(&batch).await;
    project.commit().await;
    batch.clear();
    batch.add_header(b"type", Some(b"a"));
    records::add(&mut batch, 0, 2, r#"{"v":0.5}"#);
    project.deliver(&batch).await;
    project.commit().await;
    let read = |table: &str| {
        project.query_table(Engine::PyIceberg, table, "SELECT v FROM t ORDER BY _kafka_offset")
    };
    assert_eq!(
        json!([read("e_a"), read("e_b")]),
        json!([[{"v": 1.0}, {"v": 0.5}], [{"v": "text"}]])
    );
    assert_eq!(project.column_type("v").await, None);
}

#[tokio::test]
async fn a_record_cannot_name_a_table_that_is_someone_elses() {
    let project = routing(Setup::Rest, "field = 'meta.kind'\ntable = 'NS.e_{}'").await;
    project.spark("CREATE NAMESPACE {catalog}.{namespace}");
    project.spark("CREATE TABLE {catalog}.{namespace}.e_payroll (n long)");
    project.deliver_values(0, [of_kind(json!("payroll"))]).await;
    project.commit().await;
    assert_eq!(offsets(&project, Engine::DuckDb, "t"), json!([0]));
    assert_eq!(
        project.spark("SELECT count(*) AS n FROM {catalog}.{namespace}.e_payroll.snapshots"),
        json!([{"n": 0}])
    );
}

#[tokio::test]
async fn cleanup_keeps_pending_routed_files_and_a_dropped_table_stops_until_a_reset() {
    let project = routing(Setup::Rest, "field = 'meta.kind'\ntable = 'NS.e_{}'").await;
    project.deliver_values(0, ["a", "b"].map(|kind| of_kind(json!(kind)))).await;
    let later = project.second_pipeline(hours_later(30));
    later.maintain(Deadline::NONE).await.unwrap();
    project.spark("DROP TABLE {catalog}.{namespace}.e_a");
    assert_mentions(project.frazil_fails(&["commit"]).await, &["e_a", "dropped", "--accept-loss"]);
    assert_eq!(
        offsets(&project, Engine::DuckDb, "e_b"),
        json!([1]),
        "the other table is not kept waiting"
    );

    assert_mentions(project.frazil(&["reset", "--accept-loss"]).await, &["1 pending record"]);
    project.deliver_values(2, [of_kind(json!("a"))]).await;
    project.commit().await;
    assert_eq!(offsets(&project, Engine::DuckDb, "e_a"), json!([2]));
}

#[tokio::test]
async fn several_topics_feed_one_table_each_with_its_own_offsets() {
    let project = Project::local("").await;
    let second = Topic::create(&format!("{}-b", project.name), 1).await;
    Topic::create(&project.name, 1).await.produce([r#"{"n":1}"#, "garbage"]);
    project.frazil(&["run", "--until-end"]).await;

    project.edit_config(
        &format!("topic = '{}'", project.name),
        &format!("topic = ['{}', '{}']", project.name, second.name),
    );
    second.produce([r#"{"n":2}"#, "garbage", r#"{"n":3}"#]);
    project.frazil(&["run", "--until-end"]).await;
    assert_mentions(
        project.frazil(&["audit"]).await,
        &["2 records, each once", "3 records, each once"],
    );

    let second = second.recreate().await;
    second.produce([r#"{"n":4}"#]);
    project.frazil_fails(&["run", "--until-end"]).await;
    assert_mentions(project.frazil_fails(&["reset"]).await, &["--topic"]);
    assert_mentions(
        project.frazil_fails(&["reset", "--topic", &project.name]).await,
        &[&format!("add --topic {}", second.name)],
    );
    project.frazil(&["reset", "--topic", &second.name]).await;
    project.frazil(&["run", "--until-end"]).await;
    let row = |n, topic: Option<&str>, generation| json!({"n": n, "topic": topic, "generation": generation});
    project.assert_every_engine_reads(
        "SELECT n, _kafka_topic AS topic, _kafka_generation AS generation FROM t ORDER BY n",
        json!([
            row(1, None, 0),
            row(2, Some(&second.name), 0),
            row(3, Some(&second.name), 0),
            row(4, Some(&second.name), 1)
        ]),
    );
}
