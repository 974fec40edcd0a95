//! The Kafka time before which a table is complete.

use chrono::{DateTime, SecondsFormat};
use frazil_config::Pipeline;
use frazil_ledger::Progress;
use frazil_table::Table;
use frazil_table::snapshot::NewSnapshot;

use crate::committed::Committed;
use crate::ingest::TINY_HOLE;

/// The key in a snapshot's summary and in the table's properties.
const WATERMARK: &str = "frazil.watermark";

/// In offsets. Transaction markers leave holes too small to count.
pub(crate) fn largest_hole(progress: &Progress) -> u64 {
    let sizes = progress.spans.ranges().windows(2).map(|pair| pair[1].start - pair[0].end);
    sizes.filter(|size| *size > TINY_HOLE).max().unwrap_or(0) as u64
}

/// The least of the partitions' newest timestamps. `None` while records of unknown age are
/// missing: those in a hole, or those of a partition that has not been heard from.
pub(crate) fn of(config: &Pipeline, committed: &Committed) -> Option<i64> {
    let partitions: Vec<_> = committed.partitions(&config.topic).collect();
    let times: Vec<_> = partitions.iter().filter_map(|(_, progress)| progress.newest).collect();
    let newest = *times.iter().max()?;
    if partitions.iter().any(|(_, progress)| largest_hole(progress) > 0) {
        return None;
    }
    let Some(idle_after) = config.reading.idle_after else {
        let all_heard = partitions.last()?.0 as usize + 1 == times.len();
        return times.into_iter().min().filter(|_| all_heard);
    };
    let oldest_active = newest.saturating_sub(idle_after.as_millis() as i64);
    times.into_iter().min().map(|oldest| oldest.max(oldest_active))
}

/// While there is none, the last one stands: what it said is still true.
pub(crate) fn record(
    config: &Pipeline,
    next: &Committed,
    base: &Table,
    snapshot: &mut NewSnapshot,
) {
    let time = of(config, next).and_then(DateTime::from_timestamp_millis);
    let text = time.map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true));
    if let Some(text) =
        text.or(base.property(WATERMARK).filter(|text| !text.is_empty()).map(String::from))
    {
        snapshot.remarks.insert(WATERMARK.into(), text.clone());
        snapshot.properties.insert(WATERMARK.into(), text);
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
