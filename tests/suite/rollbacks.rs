//! Tables that another engine rolls back past Frazil's last commit.

use frazil_tests::assert_mentions;
use frazil_tests::engines::Engine;
use frazil_tests::kafka::Topic;
use frazil_tests::project::{Project, SETUPS, Setup};
use serde_json::json;

use crate::common::{assert_stopped, with_rows};

#[tokio::test]
async fn a_rollback_stops_the_pipeline_and_a_rewind_takes_the_lost_rows_again() {
    for setup in SETUPS {
        let project = Project::new(setup, "").await;
        let topic = Topic::create(&project.name, 1).await;
        topic.produce_numbered(0..10);
        project.frazil(&["run", "--until-end"]).await;
        let good = project.snapshot_id().await;
        topic.produce([r#"{"n":10}"#, "garbage", r#"{"n":12}"#]);
        project.frazil(&["run", "--until-end"]).await;
        project.roll_back_to(good);
        project.spark("DELETE FROM {table} WHERE n = 9");

        assert_mentions(
            project.frazil_fails(&["commit"]).await,
            &["rolled back", "`frazil reset --rewind`"],
        );
        assert_stopped(&project, &["rolled back"]).await;
        assert_mentions(project.frazil_fails(&["compact"]).await, &["rolled back"]);
        assert_mentions(project.frazil_fails(&["reset"]).await, &["needs a choice"]);
        assert_mentions(project.frazil(&["reset", "--rewind"]).await, &["no longer taken: 10,12"]);
        project.frazil(&["run", "--from", "earliest"]).await;
        assert_eq!(
            project.query(Engine::DuckDb, "SELECT list(n ORDER BY n) AS l FROM t WHERE n > 7"),
            json!([{"l": [8, 10, 12]}])
        );
        assert_eq!(project.status().await["dead_letters"]["rows"], 1);
    }
}

#[tokio::test]
async fn a_rollback_can_be_undone_or_accepted() {
    let project = with_rows(Setup::Local, 0..10).await;
    let first = project.snapshot_id().await;
    project.deliver_numbered(10..20).await;
    project.commit().await;
    let second = project.snapshot_id().await;

    project.roll_back_to(first);
    project.frazil_fails(&["commit"]).await;
    project.set_current_snapshot(second);
    project.commit().await;
    project.deliver_numbered(20..30).await;

    project.roll_back_to(first);
    project.spark("INSERT INTO {table} (n, _kafka_offset) VALUES (-1, -1)");
    project.frazil_fails(&["commit"]).await;
    project.frazil(&["reset", "--accept-loss"]).await;
    assert_eq!(project.deliver_numbered(0..31).await.rows, 1);
    project.commit().await;
    project.assert_rows_once(22);
    assert_mentions(project.frazil_fails(&["audit", "--no-kafka"]).await, &["MISSING", "10-19"]);
}

/// Offsets 0-4 and 5-9 in two commits, with the id of each snapshot.
async fn two_commits() -> (Project, [i64; 2]) {
    let project = with_rows(Setup::Local, 0..5).await;
    let first = project.snapshot_id().await;
    project.deliver_numbered(5..10).await;
    project.commit().await;
    let second = project.snapshot_id().await;
    (project, [first, second])
}

#[tokio::test]
async fn a_rollback_stop_outlives_the_expiry_of_its_traces() {
    let (project, [first, _]) = two_commits().await;
    project.roll_back_to(first);
    project.frazil_fails(&["commit"]).await;
    project.rewrite_all_data_files();
    project.expire_earlier_snapshots();
    assert_mentions(project.frazil_fails(&["commit"]).await, &["rolled back"]);
    assert_mentions(project.frazil(&["reset", "--rewind"]).await, &["no longer taken: 5-9"]);
}

#[tokio::test]
async fn undoing_a_rollback_after_a_rewind_doubles_nothing() {
    let (project, snapshots) = two_commits().await;
    for snapshot in snapshots {
        project.set_current_snapshot(snapshot);
        project.frazil(&["reset", "--rewind"]).await;
    }
    assert_eq!(project.deliver_numbered(0..12).await.rows, 2);
}

#[tokio::test]
async fn a_ledger_restored_to_before_a_rewind_loses_nothing() {
    let (project, [first, _]) = two_commits().await;
    project.change_local_ledger("CREATE TABLE backup AS SELECT * FROM ledger");
    project.roll_back_to(first);
    project.frazil(&["reset", "--rewind"]).await;
    project.change_local_ledger("DELETE FROM ledger; INSERT INTO ledger SELECT * FROM backup");

    let fresh = project.second_pipeline(|_| {});
    let again = frazil_tests::records::numbered(&project.name, 5..10);
    assert_eq!(fresh.ingest(&again, frazil_pipeline::Deadline::NONE).await.unwrap().counts.rows, 5);
    project.commit().await;
    project.assert_rows_once(10);
}

#[tokio::test]
async fn a_rewind_past_a_retype_leaves_the_column_filled() {
    let (project, [first, _]) = two_commits().await;
    project.frazil(&["retype", &project.table, "n", "string"]).await;
    project.roll_back_to(first);
    project.frazil(&["reset", "--rewind"]).await;
    assert_eq!(
        project.query(Engine::DuckDb, "SELECT list(n ORDER BY n) AS l FROM t"),
        json!([{"l": ["0", "1", "2", "3", "4"]}])
    );
}
