//! `frazil run job.json`.

use frazil_tests::kafka::Topic;
use frazil_tests::project::Project;
use frazil_tests::{assert_mentions, eventually, service};
use serde_json::{Value, json};

/// A project whose config has only a connection, and a job's step for its topic and table.
async fn with_connection() -> (Project, Value) {
    let project = Project::local("").await;
    let servers = service("FRAZIL_TEST_KAFKA");
    project.write("frazil.toml", format!("[connection.main]\nbootstrap_servers = '{servers}'"));
    let step = json!({
        "type": "StreamKafkaIceberg", "kafka_connection": "main", "topic": project.name,
        "iceberg_table": format!("crm.{}", project.table), "checkpoint_location": "checkpoints",
        "group_id": project.name, "format": "parquet",
    });
    (project, step)
}

#[tokio::test]
async fn a_job_stops_at_its_last_offset_and_a_second_run_adds_nothing() {
    let (project, mut step) = with_connection().await;
    Topic::create(&project.name, 3).await.produce_numbered(0..60);
    (step["max_offset"], step["poll_timeout_ms"]) = (json!(9), json!(2000));
    project.write(
        "job.json",
        format!("\u{feff}{:#}\n\n", json!({"execution": [step]})).replace('\n', "\r\n"),
    );
    assert_mentions(project.frazil(&["run", "job.json"]).await, &[": 30 rows"]);
    assert!(project.path("checkpoints/ledger.db").exists());
    assert_mentions(project.frazil(&["run", "job.json"]).await, &[": 0 rows"]);
    std::fs::remove_dir_all(project.path("checkpoints")).unwrap();
    assert_mentions(project.frazil(&["run", "job.json"]).await, &[": 0 rows"]);
    project.assert_rows_once(30);
    assert_eq!(
        project.sql("SELECT max(_kafka_offset) AS last FROM {ns}.t").await,
        json!([{"last": 9}])
    );

    let merged = format!("SELECT count(*) AS n FROM merged.crm.{}", project.table);
    assert_eq!(project.frazil(&["-c", "job.json", "sql", "-f", "csv", &merged]).await, "n\n60\n");

    step["max_offset"] = json!(1_000_000);
    project.write("job.json", json!({"execution": [step]}).to_string());
    project.frazil(&["run", "job.json"]).await;
    project.assert_rows_once(60);
}

#[tokio::test]
async fn a_job_without_a_bound_goes_on_with_the_settings_of_its_tables_pipeline() {
    let (project, mut step) = with_connection().await;
    let kafka = format!("[kafka]\nbootstrap_servers = '{}'", service("FRAZIL_TEST_KAFKA"));
    project.write_config(&kafka, "commit_interval = '100ms'\ncolumns = { n = 'int' }");
    step["kafka_connection"] = json!("default");
    project.write("job.json", json!({"execution": [step]}).to_string());
    let topic = Topic::create(&project.name, 1).await;
    let _run = project.command(&["run", "job.json"]).spawn().unwrap();
    for rows in 1..=2 {
        topic.produce_numbered(0..1);
        let has_them = async || project.committed_rows().await == rows;
        eventually("the job commits", has_them).await;
    }
    assert_eq!(project.column_type("n").await.unwrap(), "int");
}

#[tokio::test]
async fn a_job_file_may_be_utf16_in_either_byte_order() {
    let (project, step) = with_connection().await;
    let text = format!("\u{feff}{}", json!({"execution": [step]}));
    let arguments = ["-c", "job.json", "sql", "-f", "csv", "SELECT 1 AS n"];
    for bytes_of in [u16::to_le_bytes, u16::to_be_bytes] {
        project.write("job.json", Vec::from_iter(text.encode_utf16().flat_map(bytes_of)));
        assert_eq!(project.frazil(&arguments).await, "n\n1\n");
    }
    project.write("job.json", b"\xff\xfe{");
    assert_mentions(project.frazil_fails(&arguments).await, &["neither UTF-8 nor UTF-16"]);
}

#[tokio::test]
async fn a_wrong_job_is_refused_by_name() {
    let (project, step) = with_connection().await;
    for (key, value, words) in [
        ("format", json!("orc"), r#"the format "orc" is not supported"#),
        ("type", json!("Batch"), r#"the type "Batch""#),
        ("kafka_connection", json!("mian"), "no [connection.mian]; the nearest is `main`"),
        ("max_ofset", json!(1), r#"the nearest is "max_offset""#),
        ("max_offset", json!(-1), "`max_offset` must be a whole number"),
        ("topic", Value::Null, "`topic` is missing"),
        ("checkpoint_location", json!("s3://b/k"), "a folder on this machine"),
        ("iceberg_table", json!("other.raw.t"), "the config's is `crm`"),
        ("iceberg_table", json!("crm.raw.a b"), "`table`"),
        ("group_id", json!("another"), "another step writes to"),
    ] {
        let mut wrong = step.clone();
        wrong[key] = value;
        project.write("job.json", json!({"execution": [step, wrong]}).to_string());
        assert_mentions(
            project.frazil_fails(&["run", "job.json"]).await,
            &["job.json: step 2", words],
        );
    }
}
