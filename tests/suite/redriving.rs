//! `frazil redrive`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use frazil_tests::engines::Engine;
use frazil_tests::kafka::Topic;
use frazil_tests::project::{Project, Setup};
use frazil_tests::proxy::{Fate, Proxy};
use frazil_tests::records::REDRIVE;
use frazil_tests::{assert_mentions, data, eventually};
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
