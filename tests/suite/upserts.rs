//! Tables with one row for each key.

use std::sync::Arc;
use std::time::Duration;

use frazil_pipeline::Deadline;
use frazil_table::manifest::Content;
use frazil_tests::assert_mentions;
use frazil_tests::changes::{Change, Feed, keyed, produce, put, tombstone};
use frazil_tests::engines::{ENGINES, Engine};
use frazil_tests::hooks::{When, on_first_snapshot};
use frazil_tests::kafka::Topic;
use frazil_tests::project::{Project, Setup};
use serde_json::json;

async fn feed(settings: &str) -> Feed {
    Feed::new(Project::local(&format!("mode = 'upsert'\n{settings}")).await)
}

fn version(id: i64, v: i64) -> Change {
    put(json!({"id": id, "v": v}))
}

async fn file_count(project: &Project, content: Content) -> usize {
    project.live_files().await.iter().filter(|entry| entry.file.content == content).count()
}

#[tokio::test]
async fn every_engine_reads_the_last_change_of_each_key_in_both_formats() {
    for (setup, format) in [(Setup::Glue, 2), (Setup::Rest, 3)] {
        let mut feed = Feed::new(
            Project::new(setup, &format!("mode = 'upsert'\nformat_version = {format}")).await,
        );
        feed.deliver([version(1, 0), version(2, 0), version(3, 0), version(4, 0)]).await;
        feed.land([version(1, 1)]).await;
        feed.land([version(2, 2), tombstone(3), tombstone(9)]).await;
        feed.land([tombstone(4), version(5, 0), tombstone(5), version(3, 3)]).await;
        assert_eq!(file_count(&feed.project, Content::PositionDeletes).await, 1);
        for stage in ["committed", "compacted"] {
            for engine in ENGINES {
                assert_eq!(
                    feed.rows(engine, "id, v"),
                    json!([[1, 1], [2, 2], [3, 3]]),
                    "{engine:?}, {format}, {stage}"
                );
            }
            feed.project.compact().await;
        }
        assert_eq!(file_count(&feed.project, Content::PositionDeletes).await, 0);
        let table = feed.project.load().await;
        let key = Vec::from_iter(table.schema().identifier_field_ids());
        assert_eq!(key, [table.schema().field_id_by_name("id").unwrap()]);
        assert_eq!(table.metadata.default_sort_order().fields[0].source_id, key[0]);
    }
}

#[tokio::test]
async fn duckdb_applies_each_of_one_commits_deletion_vectors_to_its_own_file() {
    let mut feed = feed("format_version = 3").await;
    feed.land((0..2000).map(|id| version(id, 0))).await;
    feed.land((2000..4000).map(|id| version(id, 0))).await;
    feed.land((0..2000).step_by(2).chain([2001]).map(|id| version(id, 1))).await;
    feed.assert_rows("count(*) AS n, count(DISTINCT id) AS ids", json!([[4000, 4000]]));
}

#[tokio::test]
async fn keys_may_be_composite_plain_text_or_named_columns() {
    let mut composite = feed("").await;
    let pair = |a, b, v: i64| keyed(json!({"a": a, "b": b}), json!({"v": v}));
    composite.land([pair(1, "x", 1), pair(1, "y", 2)]).await;
    let disagreeing = keyed(json!({"a": 1, "b": "x"}), json!({"a": 2, "v": 9}));
    let other_fields = keyed(json!({"a": 1, "b": "x", "c": 0}), json!({"v": 9}));
    assert_eq!(
        composite.deliver([pair(1, "y", 3), other_fields, disagreeing]).await.dead_letters,
        2
    );
    composite.project.commit().await;
    composite.assert_rows("v, a, b", json!([[1, 1, "x"], [3, 1, "y"]]));

    let mut text = feed("").await;
    text.land([keyed(json!("k"), json!({"v": 1})), keyed(json!("l"), json!({"v": 2}))]).await;
    text.land([keyed(json!("k"), json!({"v": 3})), keyed(json!("l"), json!(null))]).await;
    text.assert_rows("_key, v", json!([["k", 3]]));

    let mut named = feed("key = 'ID'").await;
    named.land([1, 2].map(|id| keyed(json!(null), json!({"id": id})))).await;
    assert_eq!(
        named
            .deliver([keyed(json!("1"), json!(null)), keyed(json!(null), json!({"v": 1}))])
            .await
            .dead_letters,
        1
    );
    named.project.commit().await;
    named.assert_rows("id", json!([[2]]));
}

#[tokio::test]
async fn between_partitions_the_timestamp_decides_also_against_the_table() {
    let mut feed = feed("").await;
    feed.land([version(1, 20).at(0, 20), version(1, 10).at(1, 10), version(2, 10).at(0, 10)]).await;
    feed.land([version(1, 15).at(1, 15), version(2, 30).at(1, 30)]).await;
    feed.assert_rows("id, v", json!([[1, 20], [2, 30]]));
    feed.land([version(1, 5).at(0, 5)]).await;
    feed.assert_rows("id, v", json!([[1, 5], [2, 30]]));
}

#[tokio::test]
async fn offsets_still_decide_within_a_partition_once_a_second_topic_is_added() {
    let mut feed = feed("").await;
    feed.land([version(1, 1).at(0, 20)]).await;
    let (name, event) = (feed.project.name.clone(), feed.batch([version(1, 2).at(0, 10)]));
    let topics = format!("topic = ['{name}', 'second']");
    feed.project.edit_config(&format!("topic = '{name}'"), &topics);
    feed.project.write("event.json", frazil_pipeline::event::encode(&event));
    feed.project.frazil(&["ingest", "event.json"]).await;
    feed.project.frazil(&["commit"]).await;
    feed.assert_rows("id, v", json!([[1, 2]]));
}

#[tokio::test]
async fn a_soft_delete_keeps_the_last_values() {
    let mut feed = feed("soft_deletes = true").await;
    feed.land([version(1, 1), version(2, 2)]).await;
    feed.land([tombstone(1), version(3, 3), tombstone(3), tombstone(2), version(2, 4)]).await;
    feed.assert_rows(
        "id, v, _kafka_tombstone, _kafka_offset",
        json!([[1, 1, true, 2], [2, 4, false, 6], [3, 3, true, 4]]),
    );
}

#[tokio::test]
async fn a_table_or_records_that_cannot_be_keyed_are_refused() {
    let mut feed = Feed::new(Project::local("").await);
    feed.land([version(1, 1)]).await;
    feed.project.reconfigure("mode = 'upsert'").await;
    let batch = feed.batch([version(1, 2)]);
    assert_mentions(feed.project.try_deliver(&batch).await.unwrap_err(), &["no identifier fields"]);

    let mut misspelled = self::feed("key = 'idd'").await;
    let batch = misspelled.batch((0..200).map(|id| version(id, 0)));
    assert_mentions(misspelled.project.try_deliver(&batch).await.unwrap_err(), &["`idd`"]);
}

#[tokio::test]
async fn compaction_carries_over_the_deletes_that_land_while_it_runs() {
    for format in [2, 3] {
        let mut feed = feed(&format!("format_version = {format}")).await;
        feed.land((0..40).rev().map(|id| version(id, 0))).await;
        feed.land((0..10).map(|id| version(id, 1))).await;
        let late = feed.batch([tombstone(5), tombstone(20), version(30, 2)]);
        let other = feed.project.pipeline.clone();
        let meanwhile = async move {
            other.ingest(&late, Deadline::NONE).await.unwrap();
            other.commit(Deadline::NONE).await.unwrap();
        };
        let compactor =
            feed.project.second_pipeline(|lake| on_first_snapshot(lake, When::Before, meanwhile));
        assert_eq!(
            compactor.maintain(Deadline::NONE).await.unwrap().files_written,
            2,
            "the rows, and their deletes"
        );
        let expected = (0..40)
            .filter(|id| ![5, 20].contains(id))
            .map(|id| json!([id, if id == 30 { 2 } else { i64::from(id < 10) }]));
        feed.assert_every_engine_reads("id, v", expected.collect());
    }
}

#[test]
fn a_ten_second_compaction_lands_under_an_upsert_every_second() {
    use frazil_tests::simulation::{World, calm_pipeline, in_paused_time, rows_by_id};
    in_paused_time(async {
        let world = World::new(0);
        let (live, mut compactor) = (
            Arc::new(calm_pipeline(&world, "mode = 'upsert'\nkey = 'id'")),
            calm_pipeline(&world, "mode = 'upsert'\nkey = 'id'"),
        );
        let upsert =
            async |live: &frazil_pipeline::Pipeline, offset: i64, ids: std::ops::Range<i64>| {
                let values = ids.map(|id| json!({"id": id, "p": offset}).to_string());
                live.ingest(&frazil_tests::records::values("t", offset, values), Deadline::NONE)
                    .await
                    .unwrap();
                live.commit(Deadline::NONE).await.unwrap();
            };
        upsert(&live, 0, 0..100).await;
        upsert(&live, 100, 0..50).await;
        on_first_snapshot(
            &mut compactor.lake,
            When::Before,
            tokio::time::sleep(Duration::from_secs(10)),
        );
        let upserts = async {
            for second in 0..30 {
                upsert(&live, 150 + second, 40 + second..41 + second).await;
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        let compaction = async {
            (compactor.maintain(Deadline::NONE).await.unwrap(), tokio::time::Instant::now())
        };
        let ((report, ended), ()) = tokio::join!(compaction, upserts);
        assert!(
            report.files_replaced >= 2 && ended.elapsed() > Duration::from_secs(10),
            "{report:?}"
        );
        let last = |id| {
            if (40..70).contains(&id) {
                110 + id
            } else if id < 50 {
                100
            } else {
                0
            }
        };
        let expected = (0..100).map(|id| (id, vec![last(id).to_string()]));
        assert_eq!(rows_by_id(&live, &["p"]).await, expected.collect());
    });
}

#[tokio::test]
async fn a_change_through_a_hole_is_a_dead_letter_and_a_backfill_mends_the_table() {
    for is_delivered_late in [true, false] {
        let feed = feed("").await;
        let (project, topic) = (&feed.project, Topic::create(&feed.project.name, 1).await);
        produce(
            &topic.name,
            [
                version(1, 0),
                version(2, 0),
                version(1, 1),
                version(2, 1),
                version(3, 1),
                version(1, 2),
                tombstone(3),
            ],
        );
        let poller = topic.poller([(0, 0)]);
        let [first, skipped, last] = [2, 3, 2].map(|count| poller.batch(count));
        project.deliver(&first).await;
        project.deliver(&last).await;
        if is_delivered_late {
            assert_eq!(project.deliver(&skipped).await.dead_letters, 3);
            assert_mentions(
                project.frazil_fails(&["redrive"]).await,
                &["could undo", "frazil run --from"],
            );
            project.commit().await;
            feed.assert_rows("id, v", json!([[1, 2], [2, 0]]));
        }
        project
            .frazil(if is_delivered_late {
                &["run", "--from", "2"]
            } else {
                &["run", "--until-end"]
            })
            .await;
        feed.assert_rows("id, v", json!([[1, 2], [2, 1]]));
        assert_eq!(project.status().await["partitions"][0]["holes"], "");
        project.frazil(&["audit"]).await;
    }
}

#[tokio::test]
async fn a_row_that_spark_deletes_or_rewrites_is_still_found() {
    let mut feed = Feed::new(Project::new(Setup::Rest, "mode = 'upsert'").await);
    feed.land((0..4).map(|id| version(id, 0))).await;
    feed.project.set_property("write.delete.mode", "merge-on-read");
    feed.project.spark("DELETE FROM {table} WHERE id = 0");
    feed.land([version(1, 1)]).await;
    feed.project.rewrite_all_data_files();
    feed.land([version(2, 2)]).await;
    assert_eq!(feed.rows(Engine::Spark, "id, v"), json!([[1, 1], [2, 2], [3, 0]]));
}

#[tokio::test]
async fn a_key_is_named_in_any_letter_case_of_any_alphabet() {
    let mut feed = feed("key = ['ΕΤΟΣ']").await;
    feed.land([put(json!({"id": 1, "ετος": 1, "v": 0})), put(json!({"id": 2, "ετος": 1, "v": 1}))])
        .await;
    assert_eq!(feed.rows(Engine::DuckDb, "id, v"), json!([[2, 1]]));
}

#[tokio::test]
async fn fields_with_the_names_of_hidden_columns_are_rescued() {
    let mut feed = feed("").await;
    feed.land([put(json!({"id": 1, "_kafka_move": 1, "_kafka_note": "a"}))]).await;
    assert_eq!(
        feed.rows(Engine::DuckDb, "id, _rescued"),
        json!([[1, r#"{"_kafka_move":1,"_kafka_note":"a"}"#]])
    );
}
