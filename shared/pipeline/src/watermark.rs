//! The Kafka time before which a table is complete.

use chrono::{DateTime, SecondsFormat};
use frazil_ledger::Progress;
use frazil_table::Table;
use frazil_table::snapshot::NewSnapshot;

use crate::Pipeline;
use crate::committed::Committed;
use crate::deadline::MINUTE_MS;
use crate::ingest::TINY_HOLE;

/// The key in a snapshot's summary and in the table's properties.
const WATERMARK: &str = "frazil.watermark";
/// Lambda does not say how many partitions there are, but has polled them all within this time.
const SETTLING_MS: i64 = 5 * MINUTE_MS;

/// In offsets. Transaction markers leave holes too small to count.
pub(crate) fn largest_hole(progress: &Progress) -> u64 {
    let holes = progress.holes();
    holes
        .ranges()
        .iter()
        .map(|hole| hole.end - hole.start)
        .filter(|size| *size > TINY_HOLE)
        .max()
        .unwrap_or(0) as u64
}

impl Pipeline {
    /// For a process that can ask Kafka, and so need not wait to hear from them all.
    pub fn know_partitions(&self, count: usize) {
        _ = self.partition_count.set(count);
    }

    /// The least of the times that the partitions have reached. `None` while records of unknown
    /// age are missing: those in a hole, or those of a partition that has not been heard from.
    fn watermark(&self, committed: &Committed) -> Option<i64> {
        let (now, idle_after) =
            (self.now(), self.config.reading.idle_after.map(|time| time.as_millis() as i64));
        let mut all = Vec::new();
        for topic in &self.config.topics {
            let partitions: Vec<_> = committed.partitions(topic).collect();
            let heard: Vec<_> =
                partitions.iter().filter_map(|(_, progress)| progress.reached).collect();
            let known = self.partition_count.get().copied().filter(|_| *topic == self.config.topic);
            let count =
                partitions.last().map_or(1, |(last, _)| *last as usize + 1).max(known.unwrap_or(0));
            let newcomer_age =
                now - heard.iter().map(|reached| reached.first_heard).max().unwrap_or(0);
            let wait = match (heard.len() == count, known) {
                (true, Some(_)) => 0,
                (true, None) => SETTLING_MS,
                (false, _) => idle_after?.max(SETTLING_MS),
            };
            if newcomer_age < wait
                || partitions.iter().any(|(_, progress)| largest_hole(progress) > 0)
            {
                return None;
            }
            all.extend(heard);
        }
        let active = all.iter().filter(|reached| {
            idle_after.is_none_or(|idle_after| now - reached.last_heard <= idle_after)
        });
        active.map(|reached| reached.time).min()
    }

    /// While there is none, the last one stands: what it said is still true.
    pub(crate) fn record_watermark(
        &self,
        next: &Committed,
        base: &Table,
        snapshot: &mut NewSnapshot,
    ) -> Option<i64> {
        let time = self.watermark(next).or(recorded(base))?;
        let text =
            DateTime::from_timestamp_millis(time)?.to_rfc3339_opts(SecondsFormat::Millis, true);
        snapshot.remarks.insert(WATERMARK.into(), text.clone());
        snapshot.properties.insert(WATERMARK.into(), text);
        Some(time)
    }
}

/// After a rollback, what the last one said is no longer true.
pub(crate) fn withdraw(base: &Table, snapshot: &mut NewSnapshot) {
    snapshot.properties.extend(base.property(WATERMARK).map(|_| (WATERMARK.into(), String::new())));
}

/// As the table last recorded it, in milliseconds since the epoch.
pub(crate) fn recorded(table: &Table) -> Option<i64> {
    Some(DateTime::parse_from_rfc3339(table.property(WATERMARK)?).ok()?.timestamp_millis())
}
