//! The offsets that a table's rows really have.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use frazil_ledger::{Spans, StreamId};
use frazil_table::Table;
use frazil_table::parquet::FileReader;
use frazil_table::scan::scan;
use iceberg::spec::SnapshotRef;
use roaring::RoaringTreemap;

use super::InTransit;
use crate::commit::{Arrival, Owed};
use crate::committed::Committed;
use crate::ingest::routed_tables;
use crate::{Error, Pipeline, Result, columns};

/// By generation and partition.
pub(super) struct Held {
    pub streams: BTreeMap<(i32, i32), Offsets>,
    /// Only rows of this topic count.
    topic: String,
    first_topic: String,
}

#[derive(Default, Clone)]
pub(super) struct Offsets {
    pub all: RoaringTreemap,
    pub doubled: RoaringTreemap,
}

pub fn spans_of(offsets: &RoaringTreemap) -> Spans {
    offsets.iter().map(|offset| offset as i64..offset as i64 + 1).collect()
}

impl Held {
    pub fn new(config: &frazil_config::Pipeline, topic: &str) -> Self {
        Self {
            streams: BTreeMap::new(),
            topic: topic.into(),
            first_topic: config.topics[0].clone(),
        }
    }

    pub fn of(&self, generation: i32, partition: i32) -> Offsets {
        self.streams.get(&(generation, partition)).cloned().unwrap_or_default()
    }

    pub fn spans(&self, stream: &StreamId) -> Spans {
        spans_of(&self.of(stream.generation, stream.partition).all)
    }

    /// `names` are those of the partition, offset and generation columns. Rows without a position
    /// are another writer's, or came from a file.
    fn add(&mut self, rows: &RecordBatch, names: [&str; 3]) {
        let flat = rows.normalize(".", None).expect("only the depth can be wrong");
        let [partitions, offsets, generations] = names.map(|name| columns::longs(&flat, name));
        let topic = columns::topics(&flat, &self.first_topic);
        let positions = itertools::izip!(&partitions, &offsets, &generations).enumerate();
        for (_, (partition, offset, generation)) in
            positions.filter(|(row, _)| topic(*row) == self.topic)
        {
            if let (Some(partition @ 0..), Some(offset @ 0..)) = (partition, offset) {
                let held = self
                    .streams
                    .entry((generation.unwrap_or(0) as i32, partition as i32))
                    .or_default();
                if !held.all.insert(offset as u64) {
                    held.doubled.insert(offset as u64);
                }
            }
        }
    }
}

pub(super) const OWN_NAMES: [&str; 3] = [columns::PARTITION, columns::OFFSET, columns::GENERATION];

impl Pipeline {
    pub(super) async fn add_held(
        &self,
        held: &mut Held,
        table: &Table,
        snapshot: Option<&SnapshotRef>,
        names: [&str; 3],
    ) -> Result<()> {
        let ids = names
            .map(|name| table.schema().field_by_name_case_insensitive(name).map(|field| field.id));
        if let Some((name, _)) = names.iter().zip(ids).take(2).find(|(_, id)| id.is_none()) {
            return Err(Error::configure(format!(
                "{} has no column `{name}`, so its rows' offsets cannot be read",
                table.name
            )));
        }
        let Some(snapshot) = snapshot else { return Ok(()) };
        let live = self.lake.manifests().live_in(snapshot).await?;
        let ids: Vec<i32> = ids
            .into_iter()
            .flatten()
            .chain(table.schema().field_id_by_name(columns::TOPIC))
            .collect();
        Ok(scan(&self.lake, table, &live, &ids, |rows| held.add(&rows, names)).await?)
    }

    /// Rows and dead letters of one topic, in any of the pipeline's tables or on their way to one.
    pub(super) async fn held(
        &self,
        table: &Table,
        committed: &Committed,
        topic: &str,
    ) -> Result<Held> {
        let mut held = Held::new(&self.config, topic);
        self.add_held(&mut held, table, table.metadata.current_snapshot(), OWN_NAMES).await?;
        let mut on_their_way: Vec<_> = committed.outbox.values().map(Arrival::whole).collect();
        let (routed, dead_letters) = (routed_tables(table), self.config.dead_letter_table());
        for name in routed.iter().chain([&dead_letters]) {
            if let Some(other) = self.lake.catalog.load(name).await? {
                self.add_held(&mut held, &other, other.metadata.current_snapshot(), OWN_NAMES)
                    .await?;
                on_their_way.extend(InTransit::of(&other)?.files.iter().map(Arrival::whole));
            }
        }
        for list in committed.owed.values() {
            // A derived row is no sign that the main table has its record.
            let debts = Owed::read(&self.lake, list).await?.tables;
            on_their_way.extend(
                debts
                    .into_iter()
                    .filter(|debt| routed.contains(&debt.table))
                    .flat_map(|debt| debt.arrivals),
            );
        }
        // They may have arrived by now, which is no doubling.
        let mut travelling = Held::new(&self.config, topic);
        for arrival in on_their_way {
            let mut reader =
                FileReader::open(&self.lake.storage, &arrival.file.path, arrival.file.size, None)
                    .await?;
            while let Some(rows) = reader.next().await? {
                travelling.add(&rows, OWN_NAMES);
            }
        }
        travelling.streams.into_iter().for_each(|(stream, offsets)| {
            held.streams.entry(stream).or_default().all |= offsets.all
        });
        Ok(held)
    }
}
