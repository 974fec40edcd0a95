//! Large values that Debezium leaves out when they have not changed, even if their row's key has.

use std::collections::{BTreeMap, VecDeque};

use frazil_pipeline::Deadline;
use frazil_tests::changes::{Change, UNAVAILABLE, event, tombstone};
use frazil_tests::simulation::rows_by_id;
use serde_json::json;

use crate::common::mirror;

const UNAVAILABLE_BYTES: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";

#[tokio::test]
async fn unchanged_large_values_are_carried_forward_within_and_across_commits_and_keys() {
    let columns = json!([
        {"field": "id", "type": "int32"}, {"field": "n", "type": "int32"}, {"field": "doc", "type": "string"},
        {"field": "blob", "type": "bytes"}, {"field": "list", "type": "array", "items": {"type": "int32"}},
    ]);
    let whole = |id| {
        event("c", json!({"id": id, "n": 1, "doc": "big", "blob": "AQI=", "list": [7]}))
            .typed(&columns)
    };
    let partial = |op, id, n| {
        event(op, json!({"id": id, "n": n, "doc": UNAVAILABLE, "blob": UNAVAILABLE_BYTES, "list": UNAVAILABLE.as_bytes()})).typed(&columns)
    };
    let moved = |old, new| Change {
        header: Some(("__debezium.oldkey", json!({"id": old}))),
        ..partial("c", new, 4)
    };
    let mut feed = mirror("").await;
    feed.land([whole(1), partial("u", 1, 2), whole(2), whole(3), whole(4)]).await;
    feed.land([partial("u", 2, 2), partial("u", 2, 3), tombstone(3), moved(3, 5), tombstone(4)])
        .await;
    feed.land([moved(4, 6)]).await;
    feed.land([moved(7, 8).at(0, 50), whole(7).at(1, 50), tombstone(7).at(1, 50)]).await;
    let rows =
        [(1, 2), (2, 3), (5, 4), (6, 4), (8, 4)].map(|(id, n)| json!([id, n, "big", "0102", [7]]));
    feed.assert_rows("id, n, doc, blob, list", json!(rows));
}

/// The events of a change of key, of which the create lacks the large value.
fn key_change(old: i64, new: i64, lsn: i64) -> [Change; 2] {
    let with = |name, id: i64, mut change: Change| {
        change.value["source"]["lsn"] = json!(lsn);
        Change { header: Some((name, json!({"id": id}))), ..change }
    };
    [
        with("__debezium.newkey", new, event("d", json!({"id": old}))),
        with("__debezium.oldkey", old, event("c", json!({"id": new, "n": 0, "doc": UNAVAILABLE}))),
    ]
}

fn document(op: &str, id: i64, n: i64, doc: &str) -> Change {
    event(op, json!({"id": id, "n": n, "doc": doc}))
}

#[tokio::test]
async fn a_large_value_follows_its_row_through_two_keys_although_its_partition_lags() {
    let mut feed = mirror("").await;
    let ([leaves_1, enters_2], [leaves_2, enters_3]) = (key_change(1, 2, 1), key_change(2, 3, 2));
    feed.land([document("c", 1, 0, "first").at(1, 10)]).await;
    feed.land([enters_2.at(2, 30), document("u", 2, 1, UNAVAILABLE).at(2, 40)]).await;
    feed.land([leaves_2.at(2, 50), enters_3.at(0, 50)]).await;
    feed.land([document("u", 3, 2, UNAVAILABLE).at(0, 60)]).await;
    feed.assert_rows("id, n, doc", json!([[1, 0, "first"], [3, 2, "first"]]));
    feed.land([document("u", 1, 0, "second").at(1, 20)]).await;
    feed.land([leaves_1.at(1, 30), document("c", 1, 9, "another").at(1, 70)]).await;
    feed.land([document("c", 4, 0, "last").at(1, 80)]).await;
    let rows = json!([[1, 9, "another"], [3, 2, "second"], [4, 0, "last"]]);
    feed.assert_every_engine_reads("id, n, doc", rows);
}

#[tokio::test]
async fn a_large_value_waits_for_its_new_key_through_compaction_and_reuse_of_the_old() {
    let mut feed = mirror("").await;
    let [leaves, enters] = key_change(1, 2, 1);
    feed.land([document("c", 1, 0, "big").at(1, 10), document("c", 5, 0, "x").at(1, 10)]).await;
    feed.land([leaves.at(1, 20), tombstone(1).at(1, 20)]).await;
    feed.project.frazil(&["compact"]).await;
    feed.land([document("c", 1, 0, "another").at(1, 30)]).await;
    feed.land([enters.at(0, 20)]).await;
    feed.assert_rows("id, doc", json!([[1, "another"], [2, "big"], [5, "x"]]));
}

#[tokio::test]
async fn random_changes_of_key_end_as_in_the_source_whichever_partitions_lag() {
    for seed in 0..frazil_tests::scale("FRAZIL_TEST_LAG_SEEDS", 12) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut source, mut partitions) =
            (BTreeMap::<i64, [String; 2]>::new(), vec![VecDeque::new(); 3]);
        let (mut log, mut sent) = (Vec::<Change>::new(), 0);
        for time in 0..40 {
            let (id, other, doc) = (rng.i64(0..6), rng.i64(0..6), format!("doc {time}"));
            let changes = match (source.remove(&id), rng.u8(..6)) {
                (Some(_), 0) => vec![event("d", json!({"id": id})), tombstone(id)],
                (Some([_, doc]), 1..4) if other != id && !source.contains_key(&other) => {
                    source.insert(other, ["0".into(), doc]);
                    key_change(id, other, time).into()
                }
                (Some([_, doc]), 4) => {
                    source.insert(id, [time.to_string(), doc]);
                    vec![document("u", id, time, UNAVAILABLE)]
                }
                _ => {
                    source.insert(id, [time.to_string(), doc.clone()]);
                    vec![document("u", id, time, &doc)]
                }
            };
            log.extend(changes);
            // As after a restart of the connector.
            let start = if rng.u8(..8) == 0 { sent - rng.usize(..=sent.min(6)) } else { sent };
            for change in &log[start..] {
                let partition = change.key["id"].as_i64().unwrap() % 3;
                partitions[partition as usize]
                    .push_back(change.clone().at(partition as i32, time / 3));
            }
            sent = log.len();
        }
        let mut feed = mirror("").await;
        while let Some(changes) =
            rng.choice(Vec::from_iter(partitions.iter_mut().filter(|changes| !changes.is_empty())))
        {
            feed.land(changes.drain(..rng.usize(1..8).min(changes.len()))).await;
            if rng.u8(..3) == 0 {
                feed.project.pipeline.maintain(Deadline::NONE).await.unwrap();
            }
        }
        let expected = source.into_iter().map(|(id, row)| (id, row.into())).collect();
        assert_eq!(
            rows_by_id(&feed.project.pipeline, &["n", "doc"]).await,
            expected,
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn a_change_of_key_that_is_sent_again_keeps_its_values_and_takes_no_others() {
    let (mut feed, [leaves, enters]) = (mirror("").await, key_change(1, 2, 1));
    feed.land([document("c", 1, 0, "old")]).await;
    feed.land([document("u", 1, 0, "new"), leaves.clone()]).await;
    feed.project.compact().await;
    for time in [200_000, 400_000] {
        feed.land([leaves.clone().at(0, time), enters.clone().at(0, time)]).await;
    }
    let [leaves, enters] = key_change(1, 3, 2);
    feed.land([document("c", 1, 0, "another").at(0, 400_001), leaves.at(0, 400_001)]).await;
    feed.land([enters.at(0, 400_001)]).await;
    feed.assert_rows("id, doc", json!([[2, "new"], [3, "another"]]));
}
