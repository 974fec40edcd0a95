//! Tables that SQL derives from a pipeline's records.

use frazil_pipeline::lines::LinesFile;
use frazil_pipeline::{Deadline, event};
use frazil_tests::engines::{ENGINES, Engine};
use frazil_tests::lambda::Function;
use frazil_tests::project::{Project, SETUPS, Setup};
use frazil_tests::{assert_mentions, program, records};
use serde_json::{Value, json};

use crate::common::deriving;

fn derived(project: &Project, columns: &str) -> Value {
    let sql = format!(
        "SELECT list(replace(row({columns})::VARCHAR, ',)', ')') ORDER BY _kafka_offset) AS l FROM t"
    );
    project.query_table(Engine::DuckDb, "d", &sql)[0]["l"].take()
}

/// The offsets of the derived table's dead letters.
fn failed(project: &Project) -> Value {
    let sql = "SELECT coalesce(list(_kafka_offset ORDER BY _kafka_offset), []) AS l FROM t";
    project.query_table(Engine::DuckDb, "d_dead_letters", sql)[0]["l"].take()
}

#[tokio::test]
async fn a_derived_table_has_each_chosen_record_once_in_its_own_partitions() {
    for setup in SETUPS {
        let sql = "SELECT N AS Number, n % 2 = 0 AS is_even, CAST(n / 4.0 AS DECIMAL(5,2)) AS part FROM Source WHERE n >= 2";
        let project = Project::new(setup, &(deriving(sql) + "partition_by = ['is_even']")).await;
        assert_eq!(project.deliver_numbered(0..6).await.derived_rows, 4);
        project.commit().await;
        project.deliver_numbered(3..8).await;
        project.wipe_ledger().await;
        project.deliver_numbered(0..10).await;
        project.commit().await;
        project.compact().await;
        let sql = "SELECT count(*) AS rows, CAST(sum(Number) AS INT) AS numbers, CAST(sum(part) AS STRING) AS parts FROM t";
        for engine in ENGINES {
            assert_eq!(
                project.query_table(engine, "d", sql),
                json!([{"rows": 8, "numbers": 44, "parts": "11.00"}])
            );
        }
        project.assert_rows_once(10);
        let status = &project.status().await["derived"][format!("{}.d", project.name)]["table"];
        assert_eq!((&status["partitions"], &status["data_files"]), (&json!(2), &json!(2)));
        project.frazil(&["audit", "--no-kafka"]).await;
    }
}

#[tokio::test]
async fn a_row_that_fails_or_would_misread_a_rescued_value_is_a_dead_letter_of_the_derived_table() {
    let sql = "SELECT 12 / n AS part, n * n AS square, CAST(s AS INT) AS i, u.Id FROM source WHERE n <> 7";
    let project = Project::local(&format!("columns = {{ n = 'long' }}\n{}", deriving(sql))).await;
    let values = [
        r#"{"n":1,"s":"5","u":{"ID":1,"other":1},"unread":1}"#,
        r#"{"n":0,"s":"5"}"#,
        r#"{"n":4294967296,"s":"5"}"#,
        r#"{"n":2,"s":"five"}"#,
        r#"{"n":2.5,"s":"5"}"#,
        r#"{"n":2,"u":{"ID":"x"}}"#,
        r#"{"n":3,"u":{"ID":2,"other":"x","none":[]},"unread":"x"}"#,
        r#"{"n":7,"s":"seven"}"#,
        "not json",
        r#"{"n":7,"u":{"ID":"x"}}"#,
    ];
    for _ in 0..2 {
        project.deliver_values(0, values).await;
        project.commit().await;
    }
    assert_eq!(
        derived(&project, "part, square, i, id"),
        json!(["(12, 1, 5, 1)", "(4, 9, NULL, 2)"])
    );
    assert_eq!(failed(&project), json!([1, 2, 3, 4, 5]));
    let letter = project.query_table(
        Engine::Spark,
        "d_dead_letters",
        "SELECT string(value) AS v, error FROM t WHERE _kafka_offset = 4",
    );
    assert_eq!(letter[0]["v"], values[4]);
    assert_mentions(&letter[0]["error"], &["`n`", "_rescued"]);
    project.assert_rows_once(9);
}

#[tokio::test]
async fn sql_that_looks_beyond_one_record_is_refused_when_the_config_loads() {
    let project = Project::local("").await;
    let deep = format!("SELECT {}1 AS x FROM source", "n + ".repeat(5000));
    for (sql, words) in [
        ("SELECT a.n FROM source a JOIN source b ON a.n = b.n", "no join"),
        ("SELECT 1 AS x FROM source, source", "no join"),
        ("SELECT SUM(n) AS s FROM source", "no aggregate"),
        ("SELECT x FROM (SELECT n AS x FROM source GROUP BY n)", "no aggregate"),
        ("SELECT row_number() OVER () AS r FROM source", "no window"),
        ("SELECT DISTINCT n FROM source", "no DISTINCT"),
        ("SELECT n FROM source LIMIT 1", "no LIMIT"),
        ("SELECT n FROM source WHERE n IN (SELECT n FROM source)", "no subquery"),
        ("SELECT now() AS t FROM source", "whose value varies"),
        ("SELECT uper(s) AS t FROM source", "the nearest is `upper`"),
        ("SELECT n FROM trips", "FROM source"),
        ("DELETE FROM source", "must be a SELECT"),
        ("SELECT n FROM source WHERE", "Expected"),
        (&deep, "operators deep"),
    ] {
        project.write_config("", &deriving(sql));
        assert_mentions(project.frazil_fails(&["check"]).await, &[".d: ", words]);
    }
    project.write_config("", &format!("mode = 'upsert'\n{}", deriving("SELECT n FROM source")));
    assert_mentions(
        project.frazil_fails(&["check"]).await,
        &["`derive` cannot be used with upserts"],
    );
}

#[tokio::test]
async fn a_column_that_has_had_only_nulls_is_null_and_a_misspelled_one_takes_nothing() {
    let mut project = Project::local(&deriving("SELECT n, fea FROM source")).await;
    let first = records::values(&project.name, 0, [r#"{"n":1,"fee":null}"#]);
    assert_mentions(
        project.try_deliver(&first).await.unwrap_err(),
        &["`fea`", "the nearest is `fee`"],
    );
    let settings = deriving("SELECT n, fee, coalesce(fee, 0) + 1 AS more FROM source");
    project.reconfigure(&settings).await;
    project.deliver(&first).await;
    project.reconfigure(&settings).await;
    project.deliver_values(1, [r#"{"n":2}"#]).await;
    project.deliver_values(2, [r#"{"n":3,"fee":4}"#]).await;
    project.commit().await;
    assert_eq!(
        derived(&project, "n, fee, more"),
        json!(["(1, NULL, 1)", "(2, NULL, 1)", "(3, 4, 5)"])
    );
}

#[tokio::test]
async fn a_table_added_later_is_filled_once_and_a_fill_mends_its_dead_letters() {
    let mut project = Project::local("").await;
    let table = format!("{}.d", project.name);
    for (file, lines) in [("a.jsonl", "{\"n\":20}\n"), ("b.jsonl", "{\"n\":30}\n")] {
        project.frazil(&["ingest", "--topic", &project.name, &project.write(file, lines)]).await;
    }
    project.deliver_numbered(0..4).await;
    project.reconfigure(&deriving("SELECT n, 60 / n AS part FROM source WHERE n <> 2")).await;
    project.deliver_numbered(4..6).await;
    project.commit().await;
    assert_mentions(
        project.frazil(&["fill", &table, "--dry-run"]).await,
        &["4 rows", "1 record", "Dry run"],
    );
    assert_eq!(derived(&project, "n"), json!(["(4)", "(5)"]));

    let fills =
        [0; 3].map(|_| project.pipeline.fill_derived(&project.pipeline.config.derived[0], false));
    futures::future::try_join_all(fills).await.unwrap();
    assert_mentions(project.frazil(&["fill", &table]).await, &[": 0 rows"]);
    let all = |project: &Project| {
        project.query_table(Engine::DuckDb, "d", "SELECT list(n ORDER BY n) AS l FROM t")[0]["l"]
            .take()
    };
    assert_eq!((all(&project), failed(&project)), (json!([1, 3, 4, 5, 20, 30]), json!([0])));

    project
        .reconfigure(&deriving("SELECT n, 60 / nullif(n, 0) AS part FROM source WHERE n <> 2"))
        .await;
    project.frazil(&["fill", &table]).await;
    assert_eq!((all(&project), failed(&project)), (json!([0, 1, 3, 4, 5, 20, 30]), json!([])));
}

#[tokio::test]
async fn a_fill_tells_apart_files_that_were_loaded_at_one_time() {
    let mut project = Project::local(&deriving("SELECT n, 6 / n AS part FROM source")).await;
    for line in [r#"{"n":0}"#, r#"{"n":1}"#] {
        let mut file = LinesFile::open(&project.path(&project.write("a.jsonl", line))).unwrap();
        let batch = file.next_batch(&project.name, 1024, records::EPOCH_MS).unwrap();
        project.pipeline.ingest(&batch.unwrap(), Deadline::NONE).await.unwrap();
    }
    project.commit().await;
    assert_eq!((derived(&project, "n"), failed(&project)), (json!(["(1)"]), json!([1])));

    project.reconfigure(&deriving("SELECT n, 6 / nullif(n, 0) AS part FROM source")).await;
    project.frazil(&["fill", &format!("{}.d", project.name)]).await;
    let rows = project.query_table(Engine::DuckDb, "d", "SELECT n FROM t ORDER BY n");
    assert_eq!((rows, failed(&project)), (json!([{"n": 0}, {"n": 1}]), json!([])));
    project.assert_rows_once(2);
}

#[tokio::test]
async fn a_long_becomes_a_double_when_the_main_tables_does_and_other_types_wait_for_a_retype() {
    let mut project = Project::local(&deriving("SELECT n FROM source")).await;
    let table = format!("{}.d", project.name);
    for (offset, value) in (0..).zip([r#"{"n":1}"#, r#"{"n":2.5}"#, r#"{"n":3.5}"#]) {
        project.reconfigure(&deriving("SELECT n FROM source")).await;
        project.deliver_values(offset, [value]).await;
        project.commit().await;
    }
    assert_eq!((derived(&project, "n"), failed(&project)), (json!(["(1.0)", "(3.5)"]), json!([1])));
    project.reconfigure(&deriving("SELECT concat(n, 'x') AS n FROM source")).await;
    assert_mentions(project.frazil(&["fill", &table]).await, &["0 rows", "fails on 1 record"]);
    project.frazil(&["retype", &table, "n", "string"]).await;
    project.frazil(&["fill", &table]).await;
    assert_eq!((derived(&project, "n")[1].take(), failed(&project)), (json!("(2.5x)"), json!([])));
}

#[tokio::test]
async fn sql_that_has_worked_holds_up_no_partition_whatever_comes_later() {
    let project = Project::local(&deriving(
        "SELECT user.name, a.b AS b, items[1].SKU AS sku, v * 2 AS w FROM source",
    ))
    .await;
    let values = [
        r#"{"user":{"id":1,"Name":null},"a":null,"items":[{"sku":"s"}],"v":null}"#,
        r#"{"user":{"Name":"x"},"a":{"B":2}}"#,
        r#"{"v":"n/a"}"#,
    ];
    for (offset, value) in (0..).zip(values) {
        project.deliver_values(offset, [value]).await;
    }
    project.commit().await;
    assert_eq!(
        (derived(&project, "name, b, sku"), failed(&project)),
        (json!(["(NULL, NULL, s)", "(x, 2, NULL)"]), json!([2]))
    );
}

#[tokio::test]
async fn a_rewind_of_the_main_table_doubles_no_derived_row() {
    let project = Project::local(&deriving("SELECT n, 10 / (n - 3) AS x FROM source")).await;
    project.deliver_numbered(0..2).await;
    project.commit().await;
    let good = project.snapshot_id().await;
    project.deliver_numbered(2..5).await;
    project.commit().await;
    project.compact().await;
    project.roll_back_to(good);
    project.frazil_fails(&["commit"]).await;
    project.frazil(&["reset", "--rewind"]).await;
    project.deliver_numbered(0..5).await;
    project.commit().await;
    assert_eq!(
        (derived(&project, "n"), failed(&project)),
        (json!(["(0)", "(1)", "(2)", "(4)"]), json!([3]))
    );
}

#[tokio::test]
async fn a_preview_shows_derived_rows_and_writes_nothing() {
    let project =
        Project::local(&deriving("SELECT upper(s) AS Loud, 1 / n AS x FROM source")).await;
    let file = project.write("a.jsonl", "{\"s\":\"a\",\"n\":1}\n{\"s\":\"b\",\"n\":0}\n");
    let shown = project.frazil(&["preview", &file]).await;
    assert_mentions(
        shown,
        &[".d (would be created): 1 row, 1 dead letter", r#"{"Loud":"A","x":1}"#, "line 2"],
    );
    assert_eq!(project.pipeline.tables().await.unwrap(), [&*project.table]);
}

#[tokio::test]
async fn only_the_function_for_sql_holds_datafusion() {
    let project = Project::new(Setup::Glue, &deriving("SELECT n FROM source WHERE n > 0")).await;
    let event = event::encode(&records::numbered(&project.name, 0..3));
    let refusal = Function::start(&project, "ingest", &[]).await.invoke(event.clone()).await;
    assert_mentions(refusal.unwrap_err(), &["frazil-ingest-sql"]);
    let reply = Function::start(&project, "ingest-sql", &[]).await.invoke(event).await.unwrap();
    assert_eq!((&reply["rows"], &reply["derived_rows"]), (&json!(3), &json!(2)));
    Function::start(&project, "commit", &[]).await.invoke("{}").await.unwrap();
    assert_eq!(derived(&project, "n"), json!(["(1)", "(2)"]));

    let holds_it = |name| {
        memchr::memmem::find(&std::fs::read(program(name)).unwrap(), b"datafusion").is_some()
    };
    let names = ["frazil-ingest", "frazil-commit", "frazil-compact", "frazil-ingest-sql"];
    assert_eq!(names.map(holds_it), [false, false, false, true]);
}
