//! What an operator wants to know of a pipeline. Reading it changes nothing.

mod pulse;
mod rescued;
mod schemas;
mod table;

use std::collections::BTreeMap;

use frazil_ledger::{Progress, Release, Spans, Stop, StreamId, WriteResult};
use serde::Serialize;

pub use self::pulse::Pulse;
pub use self::rescued::RescuedStatus;
pub use self::table::TableStatus;
use crate::batch::INPUT_PREFIX;
use crate::commit::is_covered;
use crate::committed::Committed;
use crate::ingest::routed_tables;
use crate::mirror::SourceTable;
use crate::recovery::InTransit;
use crate::{Pipeline, Result};

/// Times are in milliseconds since the epoch.
#[derive(Debug, Default, Serialize)]
pub struct Status {
    pub pipeline: String,
    pub topic: String,
    pub table: String,
    pub stop: Option<Stop>,
    /// About a change to a mirror's source table. Ingest fails until it is answered.
    pub question: Option<String>,
    pub generation: i32,
    pub partitions: Vec<PartitionStatus>,
    /// How many JSON Lines files the table has taken.
    pub inputs: usize,
    pub pending: PendingStatus,
    pub last_commit: Option<i64>,
    /// The newest Kafka timestamp in the table.
    pub newest_record: Option<i64>,
    pub watermark: Option<i64>,
    pub last_maintenance: Option<i64>,
    pub paused: bool,
    /// By function, for those that have run.
    pub functions: BTreeMap<&'static str, Release>,
    /// `None` until the table exists.
    pub main: Option<TableStatus>,
    pub routed: BTreeMap<String, TableStatus>,
    pub derived: BTreeMap<String, DerivedStatus>,
    pub dead_letters: Option<TableStatus>,
    /// How many dead letters a redrive that was cut short has yet to send.
    pub redriving: u64,
    pub rescued: RescuedStatus,
}

/// Each is `None` until it exists.
#[derive(Debug, Serialize)]
pub struct DerivedStatus {
    pub table: Option<TableStatus>,
    pub dead_letters: Option<TableStatus>,
}

#[derive(Debug, Serialize)]
pub struct PartitionStatus {
    pub partition: i32,
    /// Committed or pending.
    pub taken: Spans,
    pub committed: Spans,
    pub holes: Spans,
    pub closed_holes: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct PendingStatus {
    pub results: usize,
    pub rows: u64,
    pub dead_letters: u64,
    pub oldest: Option<i64>,
}

impl Pipeline {
    pub async fn status(&self) -> Result<Status> {
        self.gather().await.map_err(|error| self.blame(error))
    }

    async fn gather(&self) -> Result<Status> {
        let config = &self.config;
        let mut pending = self.ledger.pending(usize::MAX).await?.results;
        let mut status = Status {
            pipeline: config.name.clone(),
            topic: config.topic.clone(),
            table: config.table.clone(),
            stop: self.read_stop().await?.1,
            last_maintenance: self.ledger.upkeep().await?.map(|upkeep| upkeep.value.ran_at),
            paused: config.reading.paused,
            functions: self.releases().await?,
            ..Status::default()
        };
        if let Some(table) = self.load_table().await? {
            status.question = SourceTable::of(&table)?.explain(&table.name);
            let committed = Committed::read(&table)?;
            pending
                .retain(|result| result.table != table.uuid() || !is_covered(result, &committed));
            status.add_offsets(&self.taken_by(&table, &committed).await?, &committed);
            status.watermark = crate::watermark::recorded(&table)
                .filter(|_| !committed.is_rolled_back(&table, false));
            for name in routed_tables(&table) {
                let routed = self.status_of(&name).await?;
                status.routed.extend(routed.map(|routed| (name, routed)));
            }
            let (main, data) = self.table_status(&table).await?;
            status.main = Some(main);
            status.rescued = self.rescued_status(&table, &data).await?;
        }
        if let Some(table) = self.lake.catalog.load(&config.dead_letter_table()).await? {
            status.redriving = InTransit::of(&table)?.count();
            status.dead_letters = Some(self.table_status(&table).await?.0);
        }
        for derive in &config.derived {
            let (table, dead_letters) = (
                self.status_of(&derive.table).await?,
                self.status_of(&derive.dead_letter_table()).await?,
            );
            status.derived.insert(derive.table.clone(), DerivedStatus { table, dead_letters });
        }
        status.pending = PendingStatus::of(&pending, config);
        Ok(status)
    }
}

impl Status {
    fn add_offsets(&mut self, taken: &BTreeMap<i32, Progress>, committed: &Committed) {
        self.generation = committed.generation(&self.topic);
        self.last_commit = committed.head.as_ref().map(|head| head.time);
        self.inputs = committed
            .streams
            .keys()
            .filter(|stream| stream.source.starts_with(INPUT_PREFIX))
            .count();
        for (partition, progress) in taken {
            let stream = StreamId {
                source: self.topic.clone(),
                generation: self.generation,
                partition: *partition,
            };
            let in_table = committed.streams.get(&stream).cloned().unwrap_or_default();
            self.newest_record = self.newest_record.max(in_table.newest);
            self.partitions.push(PartitionStatus {
                partition: *partition,
                taken: progress.spans.clone(),
                committed: in_table.spans,
                holes: progress.holes(),
                closed_holes: progress.closed_holes.unwrap_or(0),
            });
        }
    }
}

impl PendingStatus {
    fn of(results: &[WriteResult], config: &frazil_config::Pipeline) -> Self {
        let routed = results.iter().flat_map(|result| &result.routed);
        let routed =
            routed.filter(|routed| !config.derives(&routed.table)).flat_map(|routed| &routed.files);
        Self {
            results: results.len(),
            rows: results
                .iter()
                .flat_map(|result| &result.rows)
                .chain(routed)
                .map(|file| file.rows)
                .sum(),
            dead_letters: results
                .iter()
                .flat_map(|result| &result.dead_letters)
                .map(|file| file.rows)
                .sum(),
            oldest: results.first().map(|result| result.sequence),
        }
    }
}
