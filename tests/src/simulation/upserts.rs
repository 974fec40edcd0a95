//! The simulation's upserts: Debezium's events for a few keys, held against a plain map.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use arrow_cast::display::array_value_to_string;
use fastrand::Rng;
use frazil_pipeline::{Pipeline, Result};
use frazil_table::scan::scan;
use serde_json::{Value, json};

use super::actors::Simulation;
use super::scenario::{Record, record_id};
use super::world::START_MS;
use crate::changes::UNAVAILABLE;

const COLUMNS: [&str; 3] = ["p", "k", "doc"];

/// Each partition has keys of its own, so only a lone one can have truncates.
pub fn random_changes(rng: &mut Rng, partition: i32, is_alone: bool) -> Vec<Record> {
    let (mut offset, mut is_live) = (-1, [false; 4]);
    let record = |_| {
        offset += if rng.u8(..8) == 0 { 2 } else { 1 };
        let number = rng.usize(..is_live.len());
        let id = record_id(partition, number as i64);
        let doc = if is_live[number] && rng.bool() {
            UNAVAILABLE.into()
        } else {
            format!("doc {offset}")
        };
        let event = match rng.u8(..24) {
            0 if is_alone => json!({"op": "t"}),
            0..6 => json!({"op": "d", "before": {"id": id}}),
            _ => {
                json!({"op": "u", "after": {"id": id, "p": offset, "k": rng.char('a'..='c'), "doc": doc}})
            }
        };
        is_live[number] = event["op"] == "u";
        is_live = if event["op"] == "t" { Default::default() } else { is_live };
        let key = (event["op"] != "t").then(|| json!({"id": id}).to_string());
        Record { offset, timestamp: START_MS + offset, key, value: event.to_string(), price: None }
    };
    (0..24).map(record).collect()
}

/// These columns as text. Panics if two rows have one id.
pub async fn rows_by_id(pipeline: &Pipeline, columns: &[&str]) -> BTreeMap<i64, Vec<String>> {
    let (table, mut found) = (pipeline.load_table().await.unwrap().unwrap(), BTreeMap::new());
    let live = pipeline.lake.manifests().live(&table).await.unwrap();
    let ids = Vec::from_iter(
        columns.iter().chain(&["id"]).filter_map(|name| table.schema().field_id_by_name(name)),
    );
    let visit = |rows: RecordBatch| {
        for row in 0..rows.num_rows() {
            let text = |name: &&str| array_value_to_string(&rows[name], row).unwrap();
            let twin =
                found.insert(text(&"id").parse().unwrap(), columns.iter().map(text).collect());
            assert_eq!(twin, None, "two rows have the key {}", text(&"id"));
        }
    };
    scan(&pipeline.lake, &table, &live, &ids, visit).await.unwrap();
    found
}

impl Simulation {
    /// As `frazil run --from earliest` does, in batches of a few records.
    pub async fn reapply(&self, pipeline: &Pipeline) -> Result<()> {
        let (partitions, mut rng) = (&self.scenario.partitions, self.world.rng());
        let read = |next: &BTreeMap<i32, i64>| {
            let cut = |(partition, offset): (&i32, &i64)| {
                let records = &partitions[*partition as usize];
                let start = records.partition_point(|record| record.offset < *offset);
                (*partition as usize, start..records.len().min(start + rng.usize(4..16)))
            };
            let cuts: Vec<_> = next.iter().map(cut).collect();
            Ok((
                self.scenario.batch(&cuts),
                cuts.iter().all(|(partition, places)| places.end == partitions[*partition].len()),
            ))
        };
        pipeline
            .reapply((0..partitions.len() as i32).map(|partition| (partition, 0)).collect(), read)
            .await
            .map(drop)
    }

    /// Only what an operator would be told of may need mending.
    pub async fn mend_upserts(&self, pipeline: &Pipeline) {
        let dead_letters =
            pipeline.lake.catalog.load(&pipeline.config.dead_letter_table()).await.unwrap();
        if dead_letters.is_some() || self.history().was_reapplying_cut_short {
            self.reapply(pipeline).await.unwrap();
        }
    }

    pub async fn check_upserts(&self, pipeline: &Pipeline) {
        let mut expected: BTreeMap<i64, Vec<String>> = BTreeMap::new();
        for record in self.scenario.partitions.iter().flatten() {
            let event: Value = serde_json::from_str(&record.value).unwrap();
            match event["op"].as_str().unwrap() {
                "t" => expected.clear(),
                "d" => _ = expected.remove(&event["before"]["id"].as_i64().unwrap()),
                _ => {
                    let row = expected
                        .entry(event["after"]["id"].as_i64().unwrap())
                        .or_insert(vec![String::new(); 3]);
                    let values =
                        COLUMNS.map(|name| event["after"][name].to_string().replace('"', ""));
                    row.iter_mut()
                        .zip(values)
                        .filter(|(_, new)| new != UNAVAILABLE)
                        .for_each(|(old, new)| *old = new);
                }
            }
        }
        assert_eq!(rows_by_id(pipeline, &COLUMNS).await, expected);
    }
}
