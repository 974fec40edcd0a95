//! What earlier releases stored opens whole, and what this one stores they can still read.

use frazil_ledger::format;
use frazil_pipeline::connect_aws;
use frazil_table::sqlite::Database;
use frazil_table::storage::{S3Storage, Storage};
use frazil_tests::engines::Engine;
use frazil_tests::project::Project;
use frazil_tests::{assert_mentions, data, records, repository};
use serde::Deserialize;
use serde_json::{Value, json};

async fn restore(name: &str) -> Project {
    let (project, folder) =
        (Project::local("").await, repository().join("tests/fixtures").join(name));
    let storage = S3Storage::new(&connect_aws().await);
    for file in data::files_under(&folder.join("warehouse")) {
        let key = file.strip_prefix(folder.join("warehouse")).unwrap().display();
        storage
            .put(&format!("s3://lake/fixtures/{name}/{key}"), std::fs::read(&file).unwrap().into())
            .await
            .unwrap();
    }
    for database in ["catalog", "ledger"] {
        let rows = std::fs::read_to_string(folder.join(format!("{database}.sql"))).unwrap();
        Database::open(&project.path(&format!("frazil-data/{database}.db")), &rows).unwrap();
    }
    project.write("frazil.toml", std::fs::read(folder.join("frazil.toml")).unwrap());
    project
}

fn read(project: &Project, table: &str, sql: &str) -> Value {
    Engine::PyIceberg.ask(&json!({"table": project.address(table), "sql": sql})).into()
}

#[tokio::test]
async fn format_1_opens_whole_and_goes_on() {
    let project = restore("format-1").await;
    let status = project.status().await;
    assert_eq!(status["stop"]["cause"], "commit_failing");
    assert_eq!(
        (&status["partitions"][0]["holes"], &status["pending"]["rows"]),
        (&json!("3-9"), &json!(6))
    );
    assert!(status["last_maintenance"].is_i64());

    project.frazil(&["commit"]).await;
    project.frazil(&["compact"]).await;
    assert_eq!(project.status().await["stop"], Value::Null);
    assert_mentions(project.frazil(&["audit"]).await, &["7 records, each once"]);
    assert_eq!(
        read(
            &project,
            "n.t",
            "SELECT count(*) AS rows, sum(n)::INT AS total, max(_rescued) AS rescued FROM t"
        ),
        json!([{"rows": 12, "total": 44, "rescued": r#"{"n":"x"}"#}])
    );
    let dead_letters = "SELECT list(_kafka_offset ORDER BY _kafka_offset) AS offsets FROM t";
    assert_eq!(read(&project, "n.t_dead_letters", dead_letters), json!([{"offsets": [2, 13]}]));
}

#[tokio::test]
async fn format_2_opens_whole_and_goes_on() {
    let project = restore("format-2").await;
    project.frazil(&["commit"]).await;
    project.frazil(&["redrive", "-p", "n.t"]).await;
    project.frazil(&["compact"]).await;
    assert_mentions(project.frazil(&["audit", "-p", "n.t"]).await, &["5 records, each once"]);
    let values = |table, column| {
        read(&project, table, &format!("SELECT list({column} ORDER BY {column}) AS l FROM t"))
    };
    assert_eq!(values("n.t", "n"), json!([{"l": ["1", "3"]}]));
    assert_eq!(values("n.t_a", "n"), json!([{"l": [2, 4]}]));
    assert_eq!(values("n.m", "b"), json!([{"l": ["three", "uno"]}]));
}

/// A pending result as the first release declared it.
#[derive(Deserialize)]
struct FirstResult {
    v: u32,
    claims: Vec<FirstClaim>,
    rows: Vec<FirstFile>,
}

#[derive(Debug, Deserialize, PartialEq)]
struct FirstClaim {
    partition: i32,
    after: Option<i64>,
    gain: Value,
}

#[derive(Deserialize)]
struct FirstFile {
    path: String,
    size: u64,
    footer_size: u64,
    rows: u64,
    memory: u64,
    placement: Option<(i32, Value)>,
}

/// So the functions of adjacent releases can run together.
#[tokio::test]
async fn a_result_that_needs_nothing_new_is_in_format_1_and_under_a_kilobyte() {
    let (project, lines) = (Project::local("").await, data::trips().lines);
    for first in [60_000_000, 60_000_600] {
        project.deliver(&records::dealt(&project.name, &lines, 6, first..first + 600)).await;
    }
    let result = project.pipeline.ledger.pending(100).await.unwrap().results.remove(1);
    let text = format::encode(&result);
    assert!(text.len() < 930, "its keys take about 90 bytes more: {text}");

    let old: FirstResult = serde_json::from_str(&text).unwrap();
    let (claim, file, new) = (&result.claims[5], &old.rows[0], &result.rows[0]);
    assert_eq!(
        (old.v, &old.claims[5]),
        (1, &FirstClaim { partition: 5, after: Some(10_000_099), gain: json!(claim.gain) })
    );
    assert_eq!(
        (&file.path, file.size, file.footer_size, file.rows, file.memory),
        (&new.path, new.size, new.footer_size, 600, new.memory)
    );
    assert_eq!(json!(file.placement), json!(new.placement));
}
