//! What earlier releases stored opens whole, and what this one stores they can still read.

use frazil_ledger::format;
use frazil_pipeline::connect_aws;
use frazil_table::sqlite::Database;
use frazil_table::storage::{S3Storage, Storage};
use frazil_tests::engines::Engine;
use frazil_tests::project::Project;
use frazil_tests::{assert_mentions, data, repository};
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

/// So functions of that release can run beside this one's.
#[test]
fn ledger_items_of_format_1_are_written_as_they_were() {
    fn again<T: serde::de::DeserializeOwned + format::Stored>(body: &str) -> String {
        format::encode(&format::decode::<T>("the item", body.as_bytes()).unwrap())
    }
    let rows =
        std::fs::read_to_string(repository().join("tests/fixtures/format-1/ledger.sql")).unwrap();
    for row in rows.lines() {
        let body = &row[row.find('{').unwrap()..=row.rfind('}').unwrap()];
        let written = match row {
            _ if row.contains("'cursor/") => again::<frazil_ledger::Cursor>(body),
            _ if row.contains("'result/") => again::<frazil_ledger::WriteResult>(body),
            _ if row.contains("'upkeep'") => again::<frazil_ledger::Upkeep>(body),
            _ => again::<frazil_ledger::Control>(body),
        };
        assert_eq!(written, body);
    }
}
