//! Once the faults stop: everything must drain, and every record must be there once.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use frazil_pipeline::recovery::Reset;
use frazil_pipeline::{Deadline, Pipeline};
use frazil_table::scan::scan;
use frazil_table::{Host, Table};

use super::actors::{Cuts, Simulation};
use super::scenario::{Repair, TABLE, record_id};
use super::world::HOUR;
use crate::records::{DAY_MS, REDRIVE};

impl Simulation {
    pub async fn drain_and_check(&self) {
        self.world.set_faults(None);
        // For the requests that are still on their way.
        tokio::time::sleep(HOUR).await;
        let pipeline = self.pipeline(None);
        self.commit_or_rewind(&pipeline).await;
        for cuts in self.still_to_deliver(&pipeline).await {
            pipeline.ingest(&self.scenario.batch(&cuts), Deadline::NONE).await.unwrap();
        }
        if self.commit_or_rewind(&pipeline).await {
            for cuts in self.still_to_deliver(&pipeline).await {
                pipeline.ingest(&self.scenario.batch(&cuts), Deadline::NONE).await.unwrap();
            }
            pipeline.commit(Deadline::NONE).await.unwrap();
        }
        if self.scenario.config.upsert.is_some() {
            self.mend_upserts(&pipeline).await;
        }
        if self.scenario.repairs.contains(&Repair::Redrive) {
            // Finishes one that was cut short.
            pipeline.redrive(&REDRIVE).await.unwrap();
        }
        assert!(
            pipeline.ledger.pending(100).await.unwrap().results.is_empty(),
            "results are left pending"
        );
        pipeline.check_running().await.unwrap();
        self.check(&pipeline, false).await;

        // Cleanup must take nothing that is needed.
        pipeline.maintain(Deadline::NONE).await.unwrap();
        tokio::time::sleep(26 * HOUR).await;
        pipeline.maintain(Deadline::NONE).await.unwrap();
        self.check(&pipeline, true).await;
    }

    /// Says whether it had to rewind.
    async fn commit_or_rewind(&self, pipeline: &Pipeline) -> bool {
        let committed = pipeline.commit(Deadline::NONE).await;
        if !self.needs_rewind().await {
            return committed.map(|_| false).unwrap();
        }
        pipeline.reset(Some(Reset::Rewind), false).await.map(|_| true).unwrap()
    }

    /// What was acknowledged is never delivered again, unless there has been a loss. Then, as
    /// `frazil run` does, only what the pipeline says it lacks.
    async fn still_to_deliver(&self, pipeline: &Pipeline) -> Vec<Cuts> {
        let taken = pipeline.taken().await.unwrap();
        let mut history = self.history();
        let mut batches = std::mem::take(&mut history.skipped);
        for (partition, records) in self.scenario.partitions.iter().enumerate() {
            batches.push(vec![(partition, history.acknowledged[partition]..records.len())]);
            let spans = taken.of(partition as i32).spans;
            let lacking = (0..history.acknowledged[partition])
                .filter(|place| history.has_lost && !spans.contains(records[*place].offset));
            batches.extend(lacking.map(|place| vec![(partition, place..place + 1)]));
        }
        batches
    }

    async fn check(&self, pipeline: &Pipeline, is_tidy: bool) {
        if self.scenario.config.upsert.is_some() {
            self.check_files_exist(pipeline, &pipeline.load_table().await.unwrap().unwrap()).await;
            return self.check_upserts(pipeline).await;
        }
        let mut found: BTreeMap<i64, usize> = BTreeMap::new();
        for suffix in ["", "_dead_letters", "_a", "_b", "_c"] {
            if let Some(table) =
                pipeline.lake.catalog.load(&format!("{TABLE}{suffix}")).await.unwrap()
            {
                self.check_files_exist(pipeline, &table).await;
                self.count_records(pipeline, &table, &mut found).await;
            }
        }
        self.check_derived(pipeline).await;
        let oldest_kept = self
            .scenario
            .config
            .maintenance
            .retain
            .map_or(0, |age| self.world.now() - age.as_millis() as i64);
        for (partition, records) in (0..).zip(&self.scenario.partitions) {
            for record in records {
                let id = record_id(partition, record.offset);
                let must_have_expired = is_tidy && record.timestamp < oldest_kept - DAY_MS;
                let most = usize::from(!self.history().deleted.contains(&id) && !must_have_expired);
                let (allowed, times) = (
                    if record.timestamp < oldest_kept { 0..=most } else { most..=most },
                    found.remove(&id).unwrap_or(0),
                );
                assert!(
                    allowed.contains(&times),
                    "partition {partition}, offset {} is there {times} times, and not {most}",
                    record.offset
                );
            }
        }
        assert!(found.is_empty(), "rows that no record gave: {found:?}");
    }

    /// The main table may since have lost rows, by deletes and retention, that these still have.
    async fn check_derived(&self, pipeline: &Pipeline) {
        let Some(derive) = pipeline.config.derived.first() else { return };
        let mut found = [BTreeMap::new(), BTreeMap::new(), BTreeMap::new()];
        for (name, found) in [TABLE.into()].into_iter().chain(derive.tables()).zip(&mut found) {
            if let Some(table) = pipeline.lake.catalog.load(&name).await.unwrap() {
                self.check_files_exist(pipeline, &table).await;
                self.count_records(pipeline, &table, found).await;
            }
        }
        let [main, rows, dead_letters] = found;
        for id in main.keys().chain(rows.keys()).chain(dead_letters.keys()) {
            let expected =
                [id % 5 > 0, id % 5 == 0].map(|is_there| (is_there && id % 3 > 0).then_some(&1));
            assert_eq!(
                [rows.get(id), dead_letters.get(id)],
                expected,
                "record {id} in the derived table and its dead letters"
            );
        }
    }

    async fn check_files_exist(&self, pipeline: &Pipeline, table: &Table) {
        let manifests = pipeline.lake.manifests();
        for snapshot in table.metadata.snapshots() {
            for entry in manifests.live_in(snapshot).await.unwrap() {
                assert!(
                    self.world.state().objects.contains_key(&entry.file.path),
                    "the live file {} is missing",
                    entry.file.path
                );
            }
        }
    }

    async fn count_records(
        &self,
        pipeline: &Pipeline,
        table: &Table,
        found: &mut BTreeMap<i64, usize>,
    ) {
        let live = pipeline.lake.manifests().live(table).await.unwrap();
        let names = ["_kafka_partition", "_kafka_offset", "id", "p", "_rescued"];
        let ids =
            Vec::from_iter(names.iter().filter_map(|name| table.schema().field_id_by_name(name)));
        let count = |rows: RecordBatch| {
            let positions = rows["_kafka_partition"]
                .as_primitive::<Int32Type>()
                .iter()
                .zip(rows["_kafka_offset"].as_primitive::<Int64Type>());
            for (row, position) in positions.enumerate() {
                // Rows without a position are the other engine's.
                let (Some(partition), Some(offset)) = position else { continue };
                let id = record_id(partition, offset);
                if let Some(ids) = rows.column_by_name("id") {
                    let record = self.scenario.partitions[partition as usize]
                        .iter()
                        .find(|record| record.offset == offset);
                    let stored = (ids.as_primitive::<Int64Type>().value(row), price(&rows, row));
                    assert_eq!(
                        stored,
                        (id, record.unwrap().price),
                        "row {id} has the wrong values"
                    );
                }
                *found.entry(id).or_default() += 1;
            }
        };
        scan(&pipeline.lake, table, &live, &ids, count).await.unwrap();
    }
}

/// From its column, whatever type that has by now, or else from `_rescued`.
fn price(rows: &RecordBatch, row: usize) -> Option<f64> {
    let text = |name| {
        let column = rows.column_by_name(name).filter(|column| column.is_valid(row))?;
        Some(arrow_cast::display::array_value_to_string(column, row).unwrap())
    };
    let rescued = || {
        let value = serde_json::from_str::<serde_json::Value>(&text("_rescued")?).unwrap();
        Some(value.get("p")?.to_string())
    };
    text("p").or_else(rescued).map(|price| price.parse().unwrap())
}
