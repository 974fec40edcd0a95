//! `frazil redrive`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use frazil_tests::engines::Engine;
use frazil_tests::project::{Project, Setup};
use frazil_tests::proxy::{Fate, Proxy};
use frazil_tests::records::REDRIVE;
use frazil_tests::{assert_mentions, eventually};
use serde_json::json;

use crate::common::errors;

/// Offsets 0 and 4 are rows, 2 is garbage, and 1 and 3 are dead letters until the config is mended.
async fn after_a_bad_day(setup: Setup) -> Project {
    let mut project = Project::new(setup, "strict = true\ncolumns = { n = 'long' }").await;
    project
        .deliver_values(
            0,
            [r#"{"n":0}"#, r#"{"n":1,"new":1}"#, "garbage", r#"{"n":3,"other":3}"#, r#"{"n":4}"#],
        )
        .await;
    assert_eq!(project.commit().await.dead_letters, 3);
    project.reconfigure("").await;
    project
}

async fn assert_mended(project: &Project) {
    project.assert_every_engine_reads(
        "SELECT n, _kafka_partition AS p, _kafka_offset AS o FROM t ORDER BY n",
        [0, 1, 3, 4].map(|n| json!({"n": n, "p": 0, "o": n})).into(),
    );
    assert_eq!(
        project.dead_letters(Engine::Spark, "SELECT _kafka_offset AS o, value FROM t"),
        json!([{"o": 2, "value": "67617262616765"}])
    );
    assert_mentions(project.frazil(&["audit", "--no-kafka"]).await, &["5 records, each once"]);
    assert_eq!(project.status().await["redriving"], 0);
}

#[tokio::test]
async fn redriving_moves_what_now_fits_and_again_adds_nothing() {
    let project = after_a_bad_day(Setup::Local).await;
    assert_mentions(project.frazil(&["redrive", "--dry-run"]).await, &["2 rows, 1 dead letter"]);
    assert_eq!(errors(&project).len(), 3);
    assert_mentions(project.frazil(&["redrive", "--error", "`other`"]).await, &[": 1 row\n"]);
    assert_mentions(project.frazil(&["redrive"]).await, &["1 row, 1 dead letter"]);
    assert_mentions(project.frazil(&["redrive"]).await, &["0 rows, 1 dead letter"]);
    assert_mended(&project).await;
}

#[tokio::test]
async fn a_redrive_killed_at_any_of_its_commits_is_finished_by_the_next() {
    for fatal_commit in 1..=7 {
        let (project, commits) = (after_a_bad_day(Setup::Glue).await, Arc::new(Mutex::new(0)));
        let seen = commits.clone();
        let glue = Proxy::start("AWS_ENDPOINT_URL_GLUE", move |operation| {
            let mut seen = seen.lock().unwrap();
            *seen += i32::from(operation == "UpdateTable");
            if *seen >= fatal_commit {
                Fate::DelayReply(Duration::from_secs(60))
            } else {
                Fate::Pass
            }
        })
        .await;
        let mut child = project.command(&["redrive"]).envs([glue.setting()]).spawn().unwrap();
        eventually("that commit is sent", async || {
            *commits.lock().unwrap() >= fatal_commit || child.try_wait().unwrap().is_some()
        })
        .await;
        child.kill().await.unwrap();
        if fatal_commit % 2 == 0 {
            project.wipe_ledger().await;
        }
        project.frazil(&["redrive"]).await;
        project.frazil(&["redrive"]).await;
        assert_mended(&project).await;
    }
}

#[tokio::test]
async fn overlapping_redrives_give_each_row_once() {
    let project = after_a_bad_day(Setup::Rest).await;
    let pipelines = [(); 3].map(|()| project.second_pipeline(|_| {}));
    for outcome in
        futures::future::join_all(pipelines.iter().map(|pipeline| pipeline.redrive(&REDRIVE))).await
    {
        outcome.unwrap();
    }
    assert_mended(&project).await;
}
