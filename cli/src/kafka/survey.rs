//! Questions about a topic that are answered by looking into it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use frazil_ledger::Spans;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset};

use super::{REQUEST_TIMEOUT, Ranges, Topic};

const SILENCE: Duration = Duration::from_secs(30);

impl Topic {
    /// Visits the committed records in these ranges.
    pub fn read(&self, ranges: Ranges, mut visit: impl FnMut(&BorrowedMessage)) -> Result<()> {
        self.read_while(ranges, |message| {
            visit(message);
            true
        })
    }

    /// The same, for as long as `visit` says so.
    pub fn read_while(
        &self,
        mut unread: Ranges,
        mut visit: impl FnMut(&BorrowedMessage) -> bool,
    ) -> Result<()> {
        unread.retain(|_, range| !range.is_empty());
        self.assign(unread.iter().map(|(partition, range)| (*partition, range.start)))?;
        let mut last_heard = Instant::now();
        while !unread.is_empty() {
            match self.poll(Duration::from_secs(1)) {
                Some(Ok(message)) => {
                    let end = unread.get(&message.partition()).map_or(0, |range| range.end);
                    if message.offset() < end && !visit(&message) {
                        return Ok(());
                    }
                    if message.offset() + 1 >= end {
                        unread.remove(&message.partition());
                    }
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => _ = unread.remove(&partition),
                Some(Err(error)) if super::skips_records(&error) => {
                    bail!("reading {}: {error} {}", self.name, self.last_error())
                }
                _ if last_heard.elapsed() > SILENCE => {
                    bail!("Kafka stopped answering. {}", self.last_error())
                }
                _ => continue,
            }
            last_heard = Instant::now();
        }
        Ok(())
    }

    /// The offsets of the committed records in these ranges.
    pub fn record_offsets(&self, ranges: Ranges) -> Result<BTreeMap<i32, Spans>> {
        let mut records = BTreeMap::<i32, Spans>::new();
        self.read(ranges, |message| {
            records
                .entry(message.partition())
                .or_default()
                .insert(message.offset()..message.offset() + 1)
        })?;
        Ok(records)
    }

    /// Counts open transactions too, whose records Lambda's poller may have delivered.
    pub fn uncommitted_extents(&self, partitions: &[i32]) -> Result<Ranges> {
        let mut cluster = self.cluster.clone();
        cluster.config.set("isolation.level", "read_uncommitted");
        Self::connect(&cluster, &self.name, &self.group)?.extents(partitions)
    }

    /// A transactional producer leaves a partition ending in a marker, or in an open transaction.
    /// Compaction never takes a partition's last record, so it cannot be mistaken for one.
    pub fn has_transactions(&self, extents: &Ranges) -> Result<bool> {
        let partitions = Vec::from_iter(extents.keys().copied());
        let last: Ranges = extents
            .iter()
            .filter(|(_, extent)| !extent.is_empty())
            .map(|(partition, extent)| (*partition, extent.end - 1..extent.end))
            .collect();
        // In this order: without an open transaction, the second look cannot end earlier.
        let (all, committed) = (self.uncommitted_extents(&partitions)?, self.extents(&partitions)?);
        let is_open = all.iter().any(|(partition, extent)| extent.end > committed[partition].end);
        Ok(is_open || self.record_offsets(last.clone())?.len() < last.len())
    }

    /// What the consumer group has committed, for the partitions that it has anything for.
    pub fn group_offsets(&self, extents: &Ranges) -> Result<BTreeMap<i32, i64>> {
        let asked = self.list(extents.keys().map(|partition| (*partition, Offset::Invalid)))?;
        let answers = self.explained(self.consumer.committed_offsets(asked, REQUEST_TIMEOUT))?;
        let offsets = answers
            .elements()
            .into_iter()
            .filter_map(|answer| Some((answer.partition(), answer.offset().to_raw()?)));
        Ok(offsets.filter(|(_, offset)| *offset >= 0).collect())
    }
}
