//! `coldset`, `hotset` and `merged`.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use frazil_pipeline::Deadline;
use frazil_table::storage::list_all;
use frazil_tests::changes::{produce, put, tombstone};
use frazil_tests::engines::{ENGINES, Engine};
use frazil_tests::kafka::{Topic, client_config};
use frazil_tests::project::{Project, SETUPS, Setup};
use frazil_tests::served::Served;
use serde_json::{Value, json};

use crate::common::deriving;

const SETS: [&str; 3] = ["coldset", "hotset", "merged"];

/// Through `frazil sql`, and through the catalog in each engine. The table is `{t}` in the query.
async fn assert_all_read(
    project: &Project,
    served: &Served,
    view: &str,
    sql: &str,
    expected: Value,
) {
    let view = view.replace("{ns}", &project.name);
    assert_eq!(project.sql(&sql.replace("{t}", &view)).await, expected, "{view}");
    for engine in ENGINES {
        assert_eq!(
            served.query(engine, &view, &sql.replace("{t}", "t")),
            expected,
            "{engine:?} on {:?}: {view}",
            project.setup
        );
    }
}

async fn stored_files(project: &Project) -> usize {
    let location = project.load().await.metadata.location().to_owned();
    list_all(&*project.pipeline.lake.storage, &location, |_| true).await.unwrap().len()
}

#[tokio::test]
async fn merged_has_committed_pending_and_unread_records_once_and_writes_nothing() {
    for setup in SETUPS {
        let project = Project::new(setup, "").await;
        let (topic, served) =
            (Topic::create(&project.name, 1).await, Served::start(&project, None, &[]).await);
        topic.produce_numbered(0..10);
        assert_eq!(
            project.sql("SELECT count(*) AS n FROM merged.{ns}.t").await,
            json!([{"n": 10}])
        );
        assert!(project.pipeline.load_table().await.unwrap().is_none());
        let poller = topic.poller([(0, 0)]);
        project.deliver(&poller.batch(4)).await;
        project.commit().await;
        project.deliver(&poller.batch(3)).await;
        let (files, status) = (stored_files(&project).await, project.status().await);

        topic.produce([r#"{"n":10,"new":"x"}"#, "not json"]);
        let sql = "SELECT count(*) AS n, min(n) AS least, max(n) AS most FROM {t}";
        for (set, (n, least, most)) in SETS.into_iter().zip([(4, 0, 3), (7, 4, 10), (11, 0, 10)]) {
            let expected = json!([{"n": n, "least": least, "most": most}]);
            assert_all_read(&project, &served, &format!("{set}.{{ns}}.t"), sql, expected).await;
        }
        assert_all_read(
            &project,
            &served,
            "merged.{ns}.t",
            "SELECT n FROM {t} WHERE new = 'x'",
            json!([{"n": 10}]),
        )
        .await;
        assert_eq!(
            project.sql("SELECT _kafka_offset AS o FROM merged.{ns}.t_dead_letters").await,
            json!([{"o": 11}])
        );
        assert_eq!((stored_files(&project).await, project.status().await), (files, status));
    }
}

#[tokio::test]
async fn merged_applies_upserts() {
    for (setup, version) in [(Setup::Rest, 2), (Setup::Local, 3)] {
        let project =
            Project::new(setup, &format!("mode = 'upsert'\nformat_version = {version}")).await;
        let (topic, served) =
            (Topic::create(&project.name, 1).await, Served::start(&project, None, &[]).await);
        let row = |id, v| put(json!({"id": id, "v": v}));
        produce(
            &project.name,
            [row(1, "a"), row(2, "a"), row(3, "a"), row(4, "a"), row(1, "b"), row(2, "b")],
        );
        let poller = topic.poller([(0, 0)]);
        project.deliver(&poller.batch(4)).await;
        project.commit().await;
        project.deliver(&poller.batch(2)).await;
        produce(&project.name, [row(2, "c"), tombstone(3), row(5, "c")]);
        let rows = |rows: &[(i32, &str)]| {
            Value::from_iter(rows.iter().map(|(id, v)| json!({"id": id, "v": v})))
        };
        let sql = "SELECT id, v FROM {t} ORDER BY id";
        assert_all_read(
            &project,
            &served,
            "merged.{ns}.t",
            sql,
            rows(&[(1, "b"), (2, "c"), (4, "a"), (5, "c")]),
        )
        .await;
        assert_all_read(
            &project,
            &served,
            "hotset.{ns}.t",
            sql,
            rows(&[(1, "b"), (2, "c"), (5, "c")]),
        )
        .await;
        assert_eq!(project.sql("SELECT count(*) AS n FROM merged.{ns}.t").await, json!([{"n": 4}]));
    }
}

#[tokio::test]
async fn a_fraction_in_the_tail_widens_only_the_view() {
    let project = Project::local("").await;
    let topic = Topic::create(&project.name, 1).await;
    topic.produce([r#"{"n":1}"#]);
    project.deliver(&topic.poller([(0, 0)]).batch(1)).await;
    project.commit().await;
    topic.produce([r#"{"n":2.5}"#]);
    for (set, sum) in SETS.into_iter().zip([json!(1), json!(2.5), json!(3.5)]) {
        assert_eq!(
            project.sql(&format!("SELECT sum(n) AS s FROM {set}.{{ns}}.t")).await,
            json!([{"s": sum}])
        );
    }
    assert_eq!(project.column_type("n").await.unwrap(), "long");
}

#[tokio::test(flavor = "multi_thread")]
async fn counts_polled_beside_commits_and_compaction_never_fall_and_never_exceed_what_was_produced()
{
    let settings = format!(
        "batch_window = '100ms'\ncommit_interval = '400ms'\n{}",
        deriving("SELECT n FROM source")
    );
    let project = Project::new(Setup::Rest, &settings).await;
    let (topic, served) =
        (Topic::create(&project.name, 3).await, Served::start(&project, None, &[]).await);
    let _run = project.command(&["run"]).spawn().unwrap();
    topic.produce_numbered(0..3);
    let (sent, acknowledged) = (AtomicU64::new(3), AtomicU64::new(3));
    let producer = client_config().set("enable.idempotence", "true").create().unwrap();
    let (is_done, mut replaced) = (std::sync::atomic::AtomicBool::new(false), 0);
    let runtime = tokio::runtime::Handle::current();
    let poll = || {
        let mut last = [0; 2];
        for round in 0..24 {
            let (table, view) =
                (round % 2, format!("merged.{}.{}", project.name, ["t", "d"][round % 2]));
            let sql = "SELECT count(*) AS n, count(DISTINCT n) AS distinct_n FROM {t}";
            let least = acknowledged.load(Ordering::SeqCst).max(last[table]);
            let counts = match round / 2 % 4 {
                1 => served.query(Engine::PyIceberg, &view, &sql.replace("{t}", "t")),
                3 => served.query(Engine::Spark, &view, &sql.replace("{t}", "t")),
                _ => runtime.block_on(project.sql(&sql.replace("{t}", &view))),
            };
            last[table] = counts[0]["n"].as_u64().unwrap();
            assert!(
                (least..=sent.load(Ordering::SeqCst)).contains(&last[table]),
                "round {round}: {counts}, from {least}"
            );
            assert_eq!(counts[0]["n"], counts[0]["distinct_n"]);
        }
    };
    tokio::task::block_in_place(|| {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::SeqCst) {
                    let first = sent.fetch_add(3, Ordering::SeqCst);
                    topic.produce_with(
                        &producer,
                        (first..first + 3).map(|n| json!({"n": n}).to_string()),
                    );
                    acknowledged.fetch_add(3, Ordering::SeqCst);
                    std::thread::sleep(Duration::from_millis(50));
                }
            });
            scope.spawn(|| {
                while !is_done.load(Ordering::SeqCst) {
                    replaced += runtime
                        .block_on(project.pipeline.maintain(Deadline::NONE))
                        .map_or(0, |report| report.files_replaced);
                    std::thread::sleep(Duration::from_secs(1));
                }
            });
            let polled = scope.spawn(poll).join();
            is_done.store(true, Ordering::SeqCst);
            polled.unwrap();
        })
    });
    assert!(replaced > 0);
}

#[tokio::test]
async fn a_spool_counts_what_is_uploaded_in_parts() {
    use frazil_table::storage::{LocalStorage, Spool, Storage};

    let spool = Spool::over(std::sync::Arc::new(LocalStorage));
    spool.put("s3://lake/whole", "a".into()).await.unwrap();
    let mut upload = spool.upload("s3://lake/parts").await.unwrap();
    upload.add_part("bc".into()).await.unwrap();
    upload.add_part("def".into()).await.unwrap();
    upload.finish().await.unwrap();
    assert_eq!(spool.bytes_held(), 6);
}
