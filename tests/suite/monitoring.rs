//! Metrics, releases in `status`, pausing, and the commit function's loop.

use frazil_pipeline::{VERSION, event};
use frazil_tests::kafka::Topic;
use frazil_tests::lambda::Function;
use frazil_tests::project::{Project, Setup};
use frazil_tests::{assert_mentions, eventually, records};
use serde_json::{Value, json};

/// The metrics of the function's last line in the embedded format, as CloudWatch would take them.
fn last_metrics(project: &Project, function: &str) -> Value {
    let log = std::fs::read_to_string(project.path(&format!("{function}.log"))).unwrap();
    let lines =
        log.lines().map(|line| serde_json::from_str::<Value>(line).expect("every line is JSON"));
    let line = lines.rev().find(|line| line["_aws"]["Timestamp"].is_i64()).unwrap();
    let directive = &line["_aws"]["CloudWatchMetrics"][0];
    assert_eq!(
        (&directive["Namespace"], &directive["Dimensions"]),
        (&json!("Frazil"), &json!([["Deployment", "Pipeline"]]))
    );
    assert_eq!(
        (&line["Deployment"], &line["Pipeline"]),
        (&json!(project.name), &json!(project.table))
    );
    let names = directive["Metrics"]
        .as_array()
        .unwrap()
        .iter()
        .map(|metric| metric["Name"].as_str().unwrap());
    names.map(|name| (name, line[name].clone())).collect()
}

#[tokio::test]
async fn the_functions_report_their_work_their_troubles_and_their_release() {
    let mut project = Project::new(Setup::Glue, "columns = { n = 'long' }").await;
    let mut ingest = Function::start(&project, "ingest", &[]).await;
    ingest.invoke(event::encode(&records::numbered(&project.name, 500..501))).await.unwrap();
    ingest
        .invoke(event::encode(&records::values(
            &project.name,
            0,
            [r#"{"n":1}"#, r#"{"n":"x"}"#, "?"],
        )))
        .await
        .unwrap();
    assert_eq!(
        last_metrics(&project, "ingest"),
        json!({"IngestedRows": 2, "RescuedRows": 1, "DeadLetters": 1})
    );

    project.reconfigure("columns = { n = 'long' }\npaused = true").await;
    let mut commit = Function::start(&project, "commit", &[]).await;
    commit.invoke("{}").await.unwrap();
    let mut metrics = last_metrics(&project, "commit");
    assert!(metrics["OldestPendingSeconds"].take().is_u64());
    assert_eq!(
        metrics,
        json!({"CommitHeartbeat": 1, "CommittedRows": 3, "OldestPendingSeconds": null, "Stopped": 0, "Paused": 1, "LargestHole": 497})
    );
    Function::start(&project, "compact", &[]).await.invoke("{}").await.unwrap();
    assert_eq!(
        last_metrics(&project, "compact"),
        json!({"MaintenanceHeartbeat": 1, "FilesReplaced": 2})
    );

    let functions = project.status().await["functions"].take();
    assert!(
        ["ingest", "commit", "compact"].iter().all(|name| functions[name]["version"] == VERSION),
        "{functions}"
    );
    let printed = project.frazil(&["status"]).await;
    assert_eq!(
        printed.matches("(not this file's)").count(),
        1,
        "only ingest started with the old config: {printed}"
    );
    assert_mentions(printed, &["PAUSED"]);

    project.deliver_numbered(501..502).await;
    project.spark("DROP TABLE {table}");
    commit.invoke("{}").await.unwrap_err();
    let metrics = last_metrics(&project, "commit");
    assert_eq!((&metrics["CommitHeartbeat"], &metrics["Stopped"]), (&json!(0), &json!(1)));
}

#[tokio::test]
async fn with_short_freshness_one_invocation_commits_again_and_again() {
    let project = Project::new(Setup::Glue, "freshness = '10s'").await;
    project.deliver_numbered(0..1).await;
    let mut commit = Function::start(&project, "commit", &[]).await;
    let second_batch = async {
        eventually("the first commit", async || {
            project.load().await.metadata.snapshots().len() == 1
        })
        .await;
        project.deliver_numbered(1..2).await;
    };
    let (reply, ()) = tokio::join!(commit.invoke(r#"{"repeat_for_seconds": 21}"#), second_batch);
    assert_eq!(reply.unwrap()[&project.table]["snapshots"], 2);
}

#[tokio::test]
async fn a_paused_pipeline_commits_but_does_not_read() {
    let project = Project::local("paused = true").await;
    Topic::create(&project.name, 1).await.produce_numbered(0..5);
    project.deliver_numbered(0..2).await;
    project.frazil(&["run", "--until-end"]).await;
    project.assert_rows_once(2);
}
