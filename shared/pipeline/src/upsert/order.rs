//! Which of two changes is the later.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, TimestampMicrosecondType};
use frazil_ledger::Truncate;
use frazil_table::Table;
use frazil_table::parquet::FileFormat;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Result, columns};

/// Changes from one Kafka partition arrive in order. Between partitions the timestamp decides.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// The partition, mixed with the topic unless that is the pipeline's first.
    stream: i64,
    /// In milliseconds since the epoch.
    pub time: Option<i64>,
}

impl From<&Truncate> for Stamp {
    fn from(truncate: &Truncate) -> Self {
        Self { stream: truncate.partition.into(), time: truncate.time }
    }
}

impl Stamp {
    /// The columns that stamps are read from.
    pub fn format(table: &Table) -> Result<FileFormat> {
        let ids = [columns::TOPIC, columns::PARTITION, columns::TIMESTAMP]
            .map(|name| table.schema().field_by_name_case_insensitive(name));
        let ids = Vec::from_iter(ids.into_iter().flatten().map(|field| field.id));
        Ok(FileFormat::of_columns(table, &ids)?)
    }

    pub fn of_rows(rows: &RecordBatch, first_topic: &str) -> Vec<Self> {
        let column = |name| {
            columns::by_name(rows, name).expect("ingest has given the table Frazil's columns")
        };
        let topic = columns::topics(rows, first_topic);
        let times = column(columns::TIMESTAMP).as_primitive::<TimestampMicrosecondType>();
        let stamp = |(row, (partition, time)): (usize, (Option<i32>, Option<i64>))| {
            let topic = Some(topic(row))
                .filter(|topic| *topic != first_topic)
                .map_or(0, |topic| xxh3_64(topic.as_bytes()));
            Self {
                stream: i64::from(partition.unwrap_or(-1)) ^ (topic << 32) as i64,
                time: time.map(|micros| micros / 1000),
            }
        };
        column(columns::PARTITION)
            .as_primitive::<Int32Type>()
            .iter()
            .zip(times)
            .enumerate()
            .map(stamp)
            .collect()
    }

    /// The rows in the order of their times, but each partition's in its own. A row that `waits`
    /// comes after the other partitions' of the same time.
    pub fn merged_order(
        stamps: &[Self],
        rows: impl Iterator<Item = usize>,
        waits: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let mut reached = std::collections::BTreeMap::new();
        let rank = |row: usize| {
            let stamp = stamps[row];
            let last = reached.entry(stamp.stream).or_default();
            *last = (stamp.time, waits(row)).max(*last);
            (*last, row)
        };
        rows.map(rank).sorted_unstable().map(|(_, row)| row).collect()
    }

    fn times_across(self, other: Self) -> Option<(i64, i64)> {
        self.time.zip(other.time).filter(|_| self.stream != other.stream)
    }

    /// Whether this is the later, although it arrived first.
    pub fn outranks(self, later_arrival: Self) -> bool {
        self.times_across(later_arrival).is_some_and(|(own, other)| own > other)
    }

    /// Whether a row outlasts a truncate that arrives after it.
    pub fn outlasts(self, truncate: Self) -> bool {
        self.times_across(truncate).is_some_and(|(own, other)| own >= other)
    }
}
