//! Each way that a pipeline stops, and the way out of it. Rollbacks have a file of their own.

use frazil_pipeline::Deadline;
use frazil_tests::hooks::hours_later;
use frazil_tests::kafka::Topic;
use frazil_tests::lambda::Function;
use frazil_tests::project::{Project, SETUPS, Setup};
use frazil_tests::proxy::{Fate, Proxy};
use frazil_tests::{assert_mentions, records};

use crate::common::{assert_stopped, shifted, with_rows};

#[tokio::test]
async fn a_recreated_topic_stops_the_pipeline_until_a_reset() {
    for setup in SETUPS {
        let project = with_rows(setup, 0..100).await;
        let later = shifted(&project, 1000);
        assert_mentions(
            project.try_deliver(&later).await.unwrap_err(),
            &["re-created", "offset 0 of partition 0", "`frazil reset`"],
        );
        project.commit().await;
        assert_mentions(
            project.frazil(&["reset", "--dry-run"]).await,
            &["generation 1", "nothing was changed"],
        );
        assert_stopped(&project, &["re-created"]).await;

        project.frazil(&["reset"]).await;
        assert_eq!(project.deliver(&later).await.rows, 5);
        project.commit().await;
        project.wipe_ledger().await;
        assert_eq!(project.deliver(&later).await.duplicates, 5);
        project.assert_rows_once(105);
        assert_mentions(project.frazil_fails(&["reset"]).await, &["not stopped"]);
        project.frazil(&["audit", "--no-kafka"]).await;
    }
}

#[tokio::test]
async fn a_changed_first_record_or_cluster_stops_it_too_and_a_false_alarm_can_be_dismissed() {
    let project = with_rows(Setup::Local, 0..100).await;
    assert_mentions(
        project.try_deliver(&shifted(&project, -1000)).await.unwrap_err(),
        &["another timestamp or key"],
    );
    project.frazil(&["reset", "--same-topic"]).await;

    let from = |cluster: &str, offsets| {
        let mut batch = records::numbered(&project.name, offsets);
        batch.cluster = Some(cluster.into());
        batch
    };
    project.deliver(&from("arn:one", 100..110)).await;
    assert_mentions(
        project.try_deliver(&from("arn:two", 105..120)).await.unwrap_err(),
        &["another cluster"],
    );
    project.frazil(&["reset", "--same-topic"]).await;
    assert_eq!(project.deliver(&from("arn:two", 105..120)).await.rows, 10);
    project.commit().await;
    project.assert_rows_once(120);
}

#[tokio::test]
async fn run_notices_a_recreated_topic_whether_shorter_or_longer() {
    for new_length in [3, 30] {
        let project = Project::local("").await;
        let topic = Topic::create(&project.name, 1).await;
        topic.produce_numbered(0..10);
        project.frazil(&["run", "--until-end"]).await;
        topic.recreate().await.produce_numbered(0..new_length);
        assert_mentions(
            project.frazil_fails(&["run", "--until-end"]).await,
            &["re-created", "`frazil reset`"],
        );
        project.frazil(&["reset"]).await;
        project.frazil(&["run", "--until-end"]).await;
        project.assert_rows_once(10 + new_length);
    }
}

#[tokio::test]
async fn a_table_dropped_with_results_pending_stops_the_pipeline() {
    for (setup, how) in SETUPS.into_iter().zip(["--rewind", "--accept-loss", "--rewind"]) {
        let project = with_rows(setup, 0..10).await;
        project.deliver_numbered(10..20).await;
        project.spark("DROP TABLE {table}");
        assert_mentions(project.frazil_fails(&["commit"]).await, &["dropped", how]);
        assert_stopped(&project, &["dropped"]).await;
        assert_mentions(project.frazil(&["reset", how]).await, &["10 pending records"]);
        project.deliver_numbered(0..25).await;
        project.commit().await;
        project.assert_rows_once(25);
    }
}

#[tokio::test]
async fn a_lost_pending_file_stops_the_pipeline_until_a_rewind() {
    let project = Project::local("").await;
    project.deliver_numbered(0..10).await;
    std::fs::remove_dir_all(
        project.path(&format!("frazil-data/warehouse/{}/t/data", project.name)),
    )
    .unwrap();
    project.frazil_fails(&["commit"]).await;
    assert_stopped(&project, &["does not exist", "`frazil reset --rewind`"]).await;
    project.frazil(&["reset", "--rewind"]).await;
    project.deliver_numbered(0..10).await;
    project.commit().await;
    project.assert_rows_once(10);
}

#[tokio::test]
async fn a_result_lost_from_the_ledger_stops_the_pipeline_until_a_rewind() {
    let project = Project::local("").await;
    project.deliver_numbered(0..10).await;
    project
        .pipeline
        .ledger
        .remove(&project.pipeline.ledger.pending(10).await.unwrap().results)
        .await
        .unwrap();
    project.deliver_numbered(10..20).await;
    assert_mentions(project.frazil_fails(&["commit"]).await, &["neither the ledger nor the table"]);
    project.frazil(&["reset", "--rewind"]).await;
    project.deliver_numbered(0..20).await;
    project.commit().await;
    project.assert_rows_once(20);
}

#[tokio::test]
async fn denied_commits_stop_ingest_until_one_succeeds() {
    let project = Project::new(Setup::Glue, "").await;
    project.deliver_numbered(0..10).await;
    let denied = Fate::Answer(400, r#"{"__type":"AccessDeniedException","Message":"not allowed"}"#);
    let proxy = Proxy::start("AWS_ENDPOINT_URL_GLUE", move |operation| {
        if operation == "UpdateTable" { denied } else { Fate::Pass }
    })
    .await;
    let error = Function::start(&project, "commit", &[proxy.setting()])
        .await
        .invoke("{}")
        .await
        .unwrap_err();
    assert_eq!(error["errorType"], "Misconfigured");
    assert_stopped(&project, &["Glue UpdateTable", "AccessDeniedException"]).await;
    project.commit().await;
    assert_eq!(project.deliver_numbered(10..20).await.rows, 10);
}

#[tokio::test]
async fn an_hours_backlog_stops_ingest_until_it_is_drained() {
    let project = Project::new(Setup::Glue, "").await;
    let two_hours_ago = project.second_pipeline(hours_later(-2));
    two_hours_ago.ingest(&records::numbered(&project.name, 0..10), Deadline::NONE).await.unwrap();
    let proxy = Proxy::start("AWS_ENDPOINT_URL_GLUE", |_| Fate::Answer(503, "")).await;
    let error = Function::start(&project, "commit", &[proxy.setting()])
        .await
        .invoke("{}")
        .await
        .unwrap_err();
    assert_eq!(error["errorType"], "Transient");
    assert_stopped(&project, &["pending for over an hour"]).await;
    project.commit().await;
    assert_eq!(project.deliver_numbered(10..20).await.rows, 10);
}

#[tokio::test]
async fn a_dropped_tables_dead_letters_must_go_too() {
    let mut project = Project::local("").await;
    project.deliver_values(0, ["garbage"]).await;
    project.commit().await;
    project.spark("DROP TABLE {table}");
    project.reconfigure("").await;
    assert_mentions(
        project.try_deliver(&records::values(&project.name, 0, ["garbage"])).await.unwrap_err(),
        &["t_dead_letters", "drop or rename"],
    );
    project.spark("DROP TABLE {catalog}.{name}_dead_letters");
    assert_eq!(project.deliver_values(0, ["garbage"]).await.dead_letters, 1);
}

#[tokio::test]
async fn dead_letters_whose_file_was_removed_can_be_written_off() {
    let project = Project::local("").await;
    project.spark("CREATE NAMESPACE {catalog}.{namespace}");
    project.spark("CREATE TABLE {catalog}.{name}_dead_letters (value int) USING iceberg");
    project.deliver_values(0, ["garbage"]).await;
    assert_mentions(
        project.frazil_fails(&["commit"]).await,
        &["t_dead_letters", "`value` must be binary"],
    );
    project.spark("DROP TABLE {catalog}.{name}_dead_letters");
    std::fs::remove_dir_all(
        project.path(&format!("frazil-data/warehouse/{}/t/data", project.name)),
    )
    .unwrap();
    project.frazil_fails(&["commit"]).await;
    assert_stopped(&project, &["does not exist"]).await;
    assert_mentions(
        project.frazil(&["reset", "--accept-loss"]).await,
        &["discards 1 pending record"],
    );
    project.commit().await;
}
