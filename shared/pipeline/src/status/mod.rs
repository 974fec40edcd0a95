//! What an operator wants to know of a pipeline. Reading it changes nothing.

mod pulse;
mod schemas;

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use frazil_ledger::{Progress, Release, Spans, Stop, StreamId, WriteResult};
use frazil_table::Table;
use frazil_table::manifest::{Content, Entry};
use frazil_table::parquet::FileReader;
use itertools::Itertools;
use serde::Serialize;
use serde::de::IgnoredAny;

pub use self::pulse::Pulse;
use crate::batch::INPUT_PREFIX;
use crate::commit::is_covered;
use crate::committed::Committed;
use crate::ingest::routed_tables;
use crate::{Pipeline, Result, columns};

/// Rescued fields are named from the newest rows that have any.
const SAMPLE_ROWS: u64 = 10_000;
const SAMPLE_FILES: usize = 32;
const MOST_FIELDS: usize = 20;
const SMALL_FILE_BYTES: u64 = 16 << 20;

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

#[derive(Debug, Serialize)]
pub struct TableStatus {
    /// Before any deletes.
    pub rows: u64,
    pub bytes: u64,
    pub data_files: usize,
    /// Data files under 16 MiB.
    pub small_files: usize,
    pub delete_files: usize,
    pub partitions: usize,
    pub manifests: usize,
    pub snapshots: usize,
    pub columns: usize,
    pub partitioned_by: Vec<String>,
    pub metadata_location: String,
}

#[derive(Debug, Default, Serialize)]
pub struct RescuedStatus {
    pub rows: u64,
    pub sampled_rows: u64,
    /// The commonest paths among the sampled rows.
    pub fields: BTreeMap<String, u64>,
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
            stop: self.ledger.control().await?.and_then(|control| control.value.stop),
            last_maintenance: self.ledger.upkeep().await?.map(|upkeep| upkeep.value.ran_at),
            paused: config.reading.paused,
            functions: self.releases().await?,
            ..Status::default()
        };
        if let Some(table) = self.load_table().await? {
            status.question = crate::mirror::SourceTable::of(&table)?.explain(&table.name);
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
            let (health, live) = self.table_status(&table).await?;
            (status.main, status.rescued) =
                (Some(health), self.rescued_status(&table, &live).await?);
        }
        if let Some(table) = self.lake.catalog.load(&config.dead_letter_table()).await? {
            status.redriving = crate::recovery::InTransit::of(&table)?.count();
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

    async fn status_of(&self, name: &str) -> Result<Option<TableStatus>> {
        let Some(table) = self.lake.catalog.load(name).await? else { return Ok(None) };
        Ok(Some(self.table_status(&table).await?.0))
    }

    async fn table_status(&self, table: &Table) -> Result<(TableStatus, Vec<Entry>)> {
        let manifests = self.lake.manifests();
        let (data, deletes): (Vec<_>, Vec<_>) = manifests
            .live(table)
            .await?
            .into_iter()
            .partition(|entry| entry.file.content == Content::Data);
        let files = || data.iter().map(|entry| &entry.file);
        let term = |field: &iceberg::spec::PartitionField| {
            let column =
                table.schema().name_by_field_id(field.source_id).unwrap_or(&field.name).into();
            frazil_config::PartitionTerm { transform: field.transform, column }.to_string()
        };
        let status = TableStatus {
            rows: files().map(|file| file.rows).sum(),
            bytes: files().map(|file| file.size).sum(),
            data_files: data.len(),
            small_files: files().filter(|file| file.size < SMALL_FILE_BYTES).count(),
            delete_files: deletes.len(),
            partitions: files().map(|file| (file.spec_id, &file.partition)).unique().count(),
            manifests: manifests.current_list(table).await?.len(),
            snapshots: table.metadata.snapshots().len(),
            columns: table
                .schema()
                .field_id_to_fields()
                .values()
                .filter(|field| field.field_type.is_primitive())
                .count(),
            partitioned_by: table.spec().fields().iter().map(term).collect(),
            metadata_location: table.metadata_location.clone(),
        };
        Ok((status, data))
    }

    async fn rescued_status(&self, table: &Table, data: &[Entry]) -> Result<RescuedStatus> {
        let mut status = RescuedStatus::default();
        let Some(column) = table.schema().field_by_name_case_insensitive(columns::RESCUED) else {
            return Ok(status);
        };
        let rescued_rows = |entry: &Entry| {
            let metrics = entry.file.metrics.column(column.id);
            metrics.values.zip(metrics.nulls).map_or(0, |(values, nulls)| (values - nulls) as u64)
        };
        let with_rescued: Vec<_> = data
            .iter()
            .filter(|entry| rescued_rows(entry) > 0)
            .sorted_by_key(|entry| entry.sequence_number)
            .collect();
        status.rows = with_rescued.iter().map(|entry| rescued_rows(entry)).sum();

        for entry in with_rescued.into_iter().rev().take(SAMPLE_FILES) {
            let mut reader = FileReader::open(
                &self.lake.storage,
                &entry.file.path,
                entry.file.size,
                Some(&[column.id]),
            )
            .await?;
            while status.sampled_rows < SAMPLE_ROWS
                && let Some(rows) = reader.next().await?
            {
                let objects =
                    rows.columns().first().and_then(|objects| objects.as_string_opt::<i32>());
                objects.into_iter().flatten().flatten().for_each(|object| status.sample(object));
            }
        }
        status.fields = status
            .fields
            .into_iter()
            .sorted_by_key(|(_, rows)| std::cmp::Reverse(*rows))
            .take(MOST_FIELDS)
            .collect();
        Ok(status)
    }
}

impl RescuedStatus {
    fn sample(&mut self, object: &str) {
        if self.sampled_rows < SAMPLE_ROWS {
            self.sampled_rows += 1;
            for path in serde_json::from_str::<BTreeMap<String, IgnoredAny>>(object)
                .unwrap_or_default()
                .into_keys()
            {
                *self.fields.entry(path).or_default() += 1;
            }
        }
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
