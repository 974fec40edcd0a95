//! Which pending results one snapshot takes.

use std::collections::BTreeMap;

use frazil_ledger::{PendingFile, Progress, Spans, StreamId, WriteResult};
use frazil_table::Table;

use crate::committed::Committed;
use crate::deadline::HOUR_MS;

/// A round stops taking results once the rows that it must rewrite take this much memory.
const MAX_REWRITE_MEMORY: u64 = 192 << 20;
/// Older files are copied, well before any cleanup could mistake them for orphans.
const COPY_AFTER_MS: i64 = 12 * HOUR_MS;

#[derive(Default)]
pub(super) struct Selection {
    /// Already in the table.
    pub covered: Vec<WriteResult>,
    pub taken: Vec<Taken>,
    /// The ids of results whose predecessors were not to be seen, oldest first.
    pub blocked: Vec<u64>,
    /// Whether some results did not fit in this round.
    pub left_over: bool,
    /// The streams that the taken results move, as they will be.
    pub streams: BTreeMap<StreamId, Progress>,
}

pub(super) struct Taken {
    pub result: WriteResult,
    /// By partition, the result's offsets that the table already has. There are some only after
    /// the ledger was lost or restored.
    pub leave_out: BTreeMap<i32, Spans>,
    too_old: bool,
}

impl Taken {
    /// Whether the file can join the table as it is.
    pub fn keeps(&self, file: &PendingFile, table: &Table) -> bool {
        let placed = file
            .placement
            .as_ref()
            .is_some_and(|(spec_id, _)| table.metadata.partition_spec_by_id(*spec_id).is_some());
        placed && self.leave_out.is_empty() && !self.too_old
    }
}

impl Selection {
    pub fn make(pending: Vec<WriteResult>, committed: &Committed, table: &Table, now: i64) -> Self {
        let mut selection = Self::default();
        let mut memory = 0;
        for result in pending {
            if is_covered(&result, committed) {
                selection.covered.push(result);
            } else if memory >= MAX_REWRITE_MEMORY {
                selection.left_over = true;
            } else if !selection.follows(&result, committed) {
                selection.blocked.push(result.id);
            } else {
                let taken = Taken {
                    leave_out: selection.absorb(&result, committed),
                    too_old: now - result.sequence > COPY_AFTER_MS,
                    result,
                };
                memory += taken
                    .result
                    .files()
                    .filter(|file| !taken.keeps(file, table))
                    .map(|file| file.memory)
                    .sum::<u64>();
                selection.taken.push(taken);
            }
        }
        selection
    }

    fn follows(&self, result: &WriteResult, committed: &Committed) -> bool {
        result.claims.iter().all(|claim| {
            let stream = result.stream(claim);
            let progress = self.streams.get(&stream).or(committed.streams.get(&stream));
            claim
                .after
                .is_none_or(|after| progress.is_some_and(|progress| progress.spans.contains(after)))
        })
    }

    /// Returns what the result repeats.
    fn absorb(&mut self, result: &WriteResult, committed: &Committed) -> BTreeMap<i32, Spans> {
        let mut repeated = BTreeMap::new();
        for claim in &result.claims {
            let progress = self.streams.entry(result.stream(claim));
            let progress = progress.or_insert_with_key(|stream| {
                committed.streams.get(stream).cloned().unwrap_or_default()
            });
            if progress.spans.overlaps(&claim.gain.spans) {
                repeated.insert(claim.partition, progress.spans.clone());
            }
            progress.absorb(&claim.gain);
        }
        repeated
    }
}

pub(crate) fn is_covered(result: &WriteResult, committed: &Committed) -> bool {
    result.claims.iter().all(|claim| {
        committed
            .streams
            .get(&result.stream(claim))
            .is_some_and(|progress| progress.spans.covers(&claim.gain.spans))
    })
}
