//! One stream's share of a batch: which records are new, and how the cursor moves.

use frazil_ledger::{
    Claim, Cursor, CursorChange, Fingerprint, Progress, Spans, StreamId, Versioned,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::batch::{Batch, PartitionRecords, Record};
use crate::committed::Committed;

/// Past this many holes in a stream, the smallest are closed.
const MAX_HOLES: usize = 256;
/// Transaction markers leave a tiny hole after many a batch, and each costs ledger bytes on
/// every later write, so fewer of these are kept.
const MAX_TINY_HOLES: usize = 32;
pub(crate) const TINY_HOLE: i64 = 2;

/// Producers' clocks differ by this much anyway, and a timestamp more in the ledger is billed.
const SAME_TIME_MS: u64 = 1000;

pub(super) struct Stream<'a> {
    pub id: StreamId,
    pub cursor: Cursor,
    version: Option<u64>,
    delivered: &'a PartitionRecords,
}

impl<'a> Stream<'a> {
    pub fn new(
        id: StreamId,
        stored: Option<Versioned<Cursor>>,
        committed: &Committed,
        delivered: &'a PartitionRecords,
    ) -> Self {
        let version = stored.as_ref().map(|stored| stored.version);
        let cursor = stored.map(|stored| stored.value).filter(|cursor| committed.trusts(cursor));
        let cursor = cursor.unwrap_or_else(|| committed.first_cursor(&id));
        Self { id, cursor, version, delivered }
    }

    pub fn is_done(&self) -> bool {
        let progress = &self.cursor.progress;
        progress.origin.is_some() && progress.spans.covers(&self.delivered.covers.clone().into())
    }

    /// The batch's offsets outside the cursor's spans.
    pub fn wanted(&self) -> Spans {
        Spans::from(self.delivered.covers.clone()).without(&self.cursor.progress.spans)
    }

    /// The records at those, with their partition.
    pub fn fresh(&self) -> impl Iterator<Item = (i32, &'a Record)> + use<'a> {
        let (partition, records) = (self.id.partition, &self.delivered.records);
        let index = move |offset| records.partition_point(|record| record.offset < offset);
        let runs = Vec::from(self.wanted().ranges())
            .into_iter()
            .map(move |range| &records[index(range.start)..index(range.end)]);
        runs.flatten().map(move |record| (partition, record))
    }

    /// Evidence that the batch is not from the topic whose offsets the cursor holds.
    pub fn contradiction(&self, batch: &Batch, trusts_keys: bool) -> Option<String> {
        if !batch.source.is_topic() {
            return None;
        }
        let progress = &self.cursor.progress;
        if progress.cluster.zip(cluster_hash(batch)).is_some_and(|(known, found)| known != found) {
            return Some("the records come from another cluster".into());
        }
        let seen_end = progress.spans.end()?;
        let repeats = self.delivered.records.iter().take_while(|record| record.offset < seen_end);
        repeats.filter(|record| progress.spans.contains(record.offset)).find_map(|record| {
            let mut known = progress.first.iter().chain(&progress.last);
            let problem = if progress.newest.is_some() && record.timestamp > progress.newest {
                "is newer than any record taken"
            } else if known.any(|known| {
                trusts_keys && known.0 == record.offset && *known != fingerprint(batch, record)
            }) {
                "has another timestamp or key than before"
            } else {
                return None;
            };
            Some(format!(
                "offset {} of partition {} came again, but {problem}",
                record.offset, self.id.partition
            ))
        })
    }

    /// Takes the batch's offsets below the position `stopped_at`. `None` if that gains nothing.
    pub fn advance(
        &mut self,
        batch: &Batch,
        stopped_at: Option<(i32, i64)>,
        sequence: i64,
    ) -> Option<(Claim, CursorChange)> {
        let mut covers = self.delivered.covers.clone();
        match stopped_at {
            _ if self.is_done() => return None,
            Some((partition, _)) if partition < self.id.partition => return None,
            Some((partition, offset)) if partition == self.id.partition => covers.end = offset,
            _ => {}
        }
        let before = self.cursor.clone();
        let mut gain = Progress {
            spans: covers.clone().into(),
            origin: Some(covers.start),
            ..Progress::default()
        };
        let mut last_time = None;
        if batch.source.is_topic() {
            let records = &self.delivered.records;
            let taken = &records[..records.partition_point(|record| record.offset < covers.end)];
            gain.newest = taken
                .iter()
                .filter_map(|record| record.timestamp)
                .max()
                .max(self.delivered.newest_absent);
            gain.first = taken.first().map(|record| fingerprint(batch, record));
            gain.last = taken.last().map(|record| fingerprint(batch, record));
            gain.cluster = cluster_hash(batch);
            last_time = taken.last().and_then(|record| record.timestamp);
        }
        let progress = &mut self.cursor.progress;
        progress.absorb(&gain);
        if batch.source.is_topic() {
            bound_holes(progress, &before.progress.spans);
        }

        let gain = progress.gain_over(&before.progress);
        self.cursor.link = gain.spans.end().map(|end| end - 1).or(before.link);
        self.cursor.sequence = sequence;
        let last_time = last_time
            .filter(|time| gain.newest.is_none_or(|newest| newest.abs_diff(*time) > SAME_TIME_MS));
        let claim = Claim { partition: self.id.partition, after: before.link, gain, last_time };
        Some((
            claim,
            CursorChange {
                stream: self.id.clone(),
                expected: self.version,
                cursor: self.cursor.clone(),
            },
        ))
    }
}

/// Closes a hole only in exchange for a new one, so those that a rewind opened stay open.
fn bound_holes(progress: &mut Progress, before: &Spans) {
    let holes = progress.spans.holes();
    let size = |hole: &std::ops::Range<i64>| hole.end - hole.start;
    let tiny = holes.ranges().iter().filter(|hole| size(hole) <= TINY_HOLE).count();
    let grew = progress.spans.ranges().len() > before.ranges().len();
    if grew && (tiny > MAX_TINY_HOLES || holes.ranges().len() > MAX_HOLES) {
        let smallest =
            holes.ranges().iter().min_by_key(|hole| size(hole)).expect("there are holes");
        progress.spans.insert(smallest.clone());
        *progress.closed_holes.get_or_insert(0) += 1;
    }
}

fn fingerprint(batch: &Batch, record: &Record) -> Fingerprint {
    let key = record.key.map_or(&[][..], |key| batch.bytes(key));
    Fingerprint(record.offset, xxh3_64_with_seed(key, record.timestamp.unwrap_or(-1) as u64) as u32)
}

fn cluster_hash(batch: &Batch) -> Option<u32> {
    batch.cluster.as_ref().map(|arn| xxh3_64_with_seed(arn.as_bytes(), 0) as u32)
}
