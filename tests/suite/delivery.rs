//! Redelivery, gaps, overlapping committers and lost replies, on the real catalogs and ledgers.

use std::sync::Arc;
use std::time::Duration;

use frazil_pipeline::{Deadline, event};
use frazil_tests::engines::Engine;
use frazil_tests::hooks::{When, hours_later, on_first_snapshot};
use frazil_tests::lambda::Function;
use frazil_tests::project::{Project, SETUPS, Setup};
use frazil_tests::proxy::{Fate, Proxy};
use frazil_tests::{assert_mentions, data, records};
use serde_json::json;

#[tokio::test]
async fn batches_that_overlap_in_any_way_give_each_row_once() {
    for (batches, rows) in
        [([0..10, 5..15, 0..5], 15), ([0..1, 0..1, 0..2], 2), ([5..8, 0..12, 3..4], 12)]
    {
        for commits_between in [false, true] {
            let project = Project::local("").await;
            for offsets in batches.clone() {
                project.deliver_numbered(offsets).await;
                if commits_between {
                    project.commit().await;
                }
            }
            project.commit().await;
            project.assert_rows_once(rows);
        }
    }
}

#[tokio::test]
async fn a_skipped_batch_is_a_hole_until_it_comes() {
    let project = Project::new(Setup::Glue, "").await;
    project.deliver_numbered(0..10).await;
    project.deliver_numbered([500, 502, 505]).await;
    project.commit().await;
    project.assert_rows_once(13);
    assert_mentions(project.frazil(&["status"]).await, &["offsets 0-505; 1 hole: 10-499"]);
    project.deliver_numbered(10..20).await;
    project.commit().await;
    project.assert_rows_once(23);
    assert_eq!(project.status().await["partitions"][0]["holes"], "20-499");
}

#[tokio::test]
async fn the_tiny_holes_of_transaction_markers_are_closed_before_a_real_one() {
    let project = Project::local("").await;
    project.deliver_numbered(0..1).await;
    for batch in 0..50 {
        project.deliver_numbered([100 + batch * 2]).await;
    }
    project.commit().await;
    assert_eq!(project.status().await["partitions"][0]["closed_holes"], 17);
    assert_eq!(project.deliver_numbered(1..100).await.rows, 99);
}

#[tokio::test]
async fn a_committer_that_wakes_after_another_has_passed_it_adds_nothing() {
    for setup in SETUPS {
        let project = Arc::new(Project::new(setup, "").await);
        project.deliver_numbered(0..10).await;
        let other = project.clone();
        let overtake = async move {
            other.deliver_numbered(10..20).await;
            assert_eq!(other.commit().await.rows, 20);
        };
        let slow = project.second_pipeline(|lake| on_first_snapshot(lake, When::Before, overtake));
        assert_eq!(slow.commit(Deadline::NONE).await.unwrap().rows, 0);
        project.assert_rows_once(20);
    }
}

#[tokio::test]
async fn a_commit_that_lands_but_is_told_it_conflicts_is_not_repeated() {
    for (setup, foreign_rows) in itertools::iproduct!(SETUPS, [0, 1]) {
        let project = Arc::new(Project::new(setup, "").await);
        project.deliver_numbered(0..10).await;
        let other = project.clone();
        let meanwhile = async move {
            (0..foreign_rows).for_each(|_| {
                _ = other.spark("INSERT INTO {table} (n, _kafka_offset) VALUES (-1, -1)")
            })
        };
        let unlucky = project
            .second_pipeline(|lake| on_first_snapshot(lake, When::AfterLostReply, meanwhile));
        unlucky.commit(Deadline::NONE).await.unwrap();
        project.assert_rows_once(10 + foreign_rows);
        assert_eq!(project.status().await["pending"]["results"], 0);
    }
}

#[tokio::test]
async fn another_engines_commit_just_before_ours_costs_only_a_retry() {
    for setup in SETUPS {
        let project = Arc::new(Project::new(setup, "").await);
        project.deliver_numbered(0..10).await;
        let other = project.clone();
        let meanwhile = async move {
            _ = other.spark("INSERT INTO {table} (n, _kafka_offset) VALUES (-1, -1)")
        };
        let raced =
            project.second_pipeline(|lake| on_first_snapshot(lake, When::Before, meanwhile));
        assert_eq!(raced.commit(Deadline::NONE).await.unwrap().rows, 10);
        project.assert_rows_once(11);
    }
}

#[tokio::test]
async fn offsets_outlive_another_engines_compaction_and_expiry() {
    for setup in SETUPS {
        let project = Project::new(setup, "").await;
        project.deliver_numbered(0..10).await;
        project.commit().await;
        project.rewrite_all_data_files();
        project.expire_earlier_snapshots();
        assert_eq!(project.load().await.metadata.snapshots().len(), 1);
        project.wipe_ledger().await;
        assert_eq!(project.deliver_numbered(0..10).await.duplicates, 10);
        project.commit().await;
        project.assert_rows_once(10);
    }
}

#[tokio::test]
async fn a_wiped_ledger_starts_again_from_the_table() {
    for setup in SETUPS {
        let project = Project::new(setup, "").await;
        project.deliver_numbered(0..100).await;
        project.commit().await;
        project.wipe_ledger().await;
        project.deliver_numbered(90..110).await;
        project.commit().await;
        project.assert_rows_once(110);
    }
}

#[tokio::test]
async fn a_restored_ledger_doubles_neither_rows_nor_dead_letters() {
    let mut project = Project::local("").await;
    let values = |offsets: std::ops::Range<i64>| {
        offsets.map(|n| if n % 5 == 0 { "bad".into() } else { json!({"n": n}).to_string() })
    };
    project.deliver_values(0, values(0..10)).await;
    let backup = std::fs::read(project.path("frazil-data/ledger.db")).unwrap();
    project.deliver_values(10, values(10..20)).await;
    project.commit().await;

    std::fs::write(project.path("frazil-data/ledger.db"), backup).unwrap();
    project.reconfigure("").await;
    assert_eq!(project.deliver_values(5, values(5..30)).await.rows, 16);
    project.commit().await;
    project.assert_rows_once(24);
    assert_eq!(
        project.dead_letters(
            Engine::DuckDb,
            "SELECT list(_kafka_offset ORDER BY _kafka_offset) AS l FROM t"
        ),
        json!([{"l": [0, 5, 10, 15, 20, 25]}])
    );
}

#[tokio::test]
async fn a_file_pending_for_over_twelve_hours_is_copied() {
    let project = Project::local("").await;
    project.deliver_numbered(0..10).await;
    project.second_pipeline(hours_later(13)).commit(Deadline::NONE).await.unwrap();
    project.assert_rows_once(10);
    assert_eq!(
        data::files_under(&project.path(&format!("frazil-data/warehouse/{}/t/data", project.name)))
            .len(),
        2
    );
}

#[tokio::test]
async fn a_cancelled_transaction_is_tried_again() {
    let project = Project::new(Setup::Glue, "").await;
    let conflict = r#"{"__type":"com.amazonaws.dynamodb.v20120810#TransactionCanceledException","CancellationReasons":[{"Code":"TransactionConflict"},{"Code":"None"}]}"#;
    let mut refusals = 0..2;
    let decide = move |operation: &str| {
        if operation == "TransactWriteItems" && refusals.next().is_some() {
            Fate::Answer(400, conflict)
        } else {
            Fate::Pass
        }
    };
    let proxy = Proxy::start("AWS_ENDPOINT_URL_DYNAMODB", decide).await;
    let mut ingest = Function::start(&project, "ingest", &[proxy.setting()]).await;
    assert_eq!(
        ingest.invoke(event::encode(&records::numbered(&project.name, 0..10))).await.unwrap()["rows"],
        10
    );
    assert_eq!(
        proxy
            .take_operations()
            .iter()
            .filter(|operation| *operation == "TransactWriteItems")
            .count(),
        4,
        "two refused, the result, and the function's release"
    );
    project.commit().await;
    project.assert_rows_once(10);
}

#[tokio::test]
async fn functions_stop_before_their_deadline_and_say_where_they_were() {
    let project = Project::new(Setup::Glue, "").await;
    project.deliver_numbered(0..10).await;
    project.commit().await;
    project.deliver_numbered(10..20).await;
    let proxy =
        Proxy::start("AWS_ENDPOINT_URL_S3", |_| Fate::DelayReply(Duration::from_secs(600))).await;
    let event = event::encode(&records::numbered(&project.name, 20..30));
    for (name, event, place) in [
        ("ingest", event, "partition 0 from offset 20"),
        ("commit", b"{}".into(), ""),
        ("compact", b"{}".into(), ""),
    ] {
        let mut function = Function::start(&project, name, &[proxy.setting()]).await;
        function.timeout = Duration::from_secs(2);
        let error = function.invoke(event).await.unwrap_err();
        assert_eq!(error["errorType"], "Transient");
        assert_mentions(error, &[&project.table, place, "before the deadline"]);
    }
    project.commit().await;
    project.assert_rows_once(20);
}
