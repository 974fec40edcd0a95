//! Batches that are on their way at once, as in `frazil run`.

use std::ops::Range;

use frazil_pipeline::Deadline;
use frazil_pipeline::ingest::Turn;
use frazil_tests::hooks::on_first_put;
use frazil_tests::project::{Project, Setup};
use frazil_tests::{assert_mentions, eventually, records};
use itertools::iproduct;
use tokio::sync::oneshot;

use crate::common::data_files;

/// Holds up the upload of offsets 1-9 until the file of 10-19 is stored and `meanwhile` has ended.
/// That says whether the first batch may go on. Gives the second's rows.
async fn overtake(
    project: &Project,
    seems_new: bool,
    meanwhile: impl Future<Output = bool>,
) -> frazil_pipeline::Result<u64> {
    project.deliver_numbered(0..1).await;
    let ((release, released), mut line) = (oneshot::channel(), Turn::default());
    let (go_on, held) = oneshot::channel();
    let slow = project.second_pipeline(|lake| on_first_put(lake, async { _ = held.await }));
    let batch = |offsets: Range<i64>| records::numbered(&project.name, offsets);
    let (first_turn, mut second_turn) = (line.take(), line.take());
    second_turn.seems_new = seems_new;
    let first = async move {
        let batch = batch(1..10);
        tokio::select! {
            biased;
            Ok(false) = released => {}
            taken = slow.ingest_in_turn(&batch, Deadline::NONE, &first_turn) => assert_eq!(taken.unwrap().counts.rows, 9),
        }
    };
    let second = async {
        project.pipeline.ingest_in_turn(&batch(10..20), Deadline::NONE, &second_turn).await
    };
    let director = async {
        eventually("the second file is stored", async || data_files(project).await == 2).await;
        assert_eq!(project.status().await["pending"]["results"], 1);
        release.send(meanwhile.await).unwrap();
        go_on.send(()).unwrap();
    };
    Ok(tokio::join!(first, second, director).1?.counts.rows)
}

#[tokio::test]
async fn a_batch_is_stored_before_its_turn_and_registered_in_it_without_being_written_again() {
    for (setup, seems_new) in iproduct!([Setup::Local, Setup::Glue], [false, true]) {
        let project = Project::new(setup, "").await;
        assert_eq!(overtake(&project, seems_new, async { true }).await.unwrap(), 10);
        assert_eq!(data_files(&project).await, 3);
        project.commit().await;
        project.assert_rows_once(20);
    }
}

#[tokio::test]
async fn offsets_that_another_writer_takes_while_a_batch_waits_land_once() {
    for ((taken, left), seems_new) in iproduct!([(12..15, 7), (10..20, 0)], [false, true]) {
        let project = Project::local("").await;
        let other = async { project.deliver_numbered(taken).await.rows > 0 };
        assert_eq!(overtake(&project, seems_new, other).await.unwrap(), left);
        project.commit().await;
        project.assert_rows_once(20);
    }
}

#[tokio::test]
async fn a_batch_leaves_no_hole_behind_it_when_the_one_before_fails() {
    for seems_new in [false, true] {
        let project = Project::local("").await;
        let error = overtake(&project, seems_new, async { false }).await.unwrap_err();
        assert_mentions(error, &["the batch before this one has failed"]);
        project.commit().await;
        project.assert_rows_once(1);
    }
}

#[tokio::test]
async fn a_batch_that_has_not_read_the_ledger_yet_heeds_a_stop() {
    let project = Project::local("").await;
    let stop = async {
        let version = project.pipeline.check_running().await.unwrap();
        project.pipeline.stop_for_new_topic(version, 0, "a test").await;
        true
    };
    let error = overtake(&project, true, stop).await.unwrap_err();
    assert_mentions(error, &["the pipeline is stopped"]);
    assert_eq!(project.status().await["pending"]["results"], 2);
}
