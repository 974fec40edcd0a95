//! Which pending results one snapshot takes.

use std::collections::BTreeMap;

use frazil_ledger::{PendingFile, Progress, Reached, Spans, StreamId, Truncate, WriteResult};
use frazil_table::Table;

use super::files::Arrival;
use crate::Result;
use crate::committed::Committed;
use crate::deadline::MAX_UNPUBLISHED_MS;
use crate::retype::Retypes;

/// A round stops taking results once the rows that it must rewrite take this much memory.
pub(super) const MAX_REWRITE_MEMORY: u64 = 128 << 20;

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

pub(crate) struct Taken {
    pub result: WriteResult,
    leave_out: BTreeMap<i32, Spans>,
    too_old: bool,
    /// By partition, the end of the offsets that came before it.
    ends: BTreeMap<i32, i64>,
}

impl Taken {
    /// Those that the table has not had.
    pub fn truncates(&self) -> impl Iterator<Item = &Truncate> {
        let is_new = |truncate: &&Truncate| {
            !self
                .leave_out
                .get(&truncate.partition)
                .is_some_and(|spans| spans.contains(truncate.offset))
        };
        self.result.truncates.iter().flatten().filter(is_new)
    }

    pub fn is_overtaken(&self, (partition, offset): (i32, i64)) -> bool {
        self.ends.get(&partition).is_some_and(|end| offset < *end)
    }

    /// For some of the result's files.
    pub fn arrivals<'a>(&'a self, files: &'a [PendingFile]) -> impl Iterator<Item = Arrival> {
        files.iter().map(|file| Arrival {
            file: file.clone(),
            leave_out: self.leave_out.clone(),
            too_old: self.too_old,
        })
    }
}

impl Selection {
    /// The files of rows for the main table.
    pub fn rows(&self) -> Vec<Arrival> {
        self.taken.iter().flat_map(|taken| taken.arrivals(&taken.result.rows)).collect()
    }

    pub fn make(
        pending: Vec<WriteResult>,
        committed: &Committed,
        table: &Table,
        now: i64,
    ) -> Result<Self> {
        let retypes = Retypes::of(table)?;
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
                let end = |claim| selection.progress(&result.stream(claim), committed)?.spans.end();
                let taken = Taken {
                    ends: result
                        .claims
                        .iter()
                        .filter_map(|claim| Some((claim.partition, end(claim)?)))
                        .collect(),
                    leave_out: selection.absorb(&result, committed),
                    too_old: now - result.sequence > MAX_UNPUBLISHED_MS,
                    result,
                };
                let own = taken
                    .arrivals(&taken.result.rows)
                    .chain(taken.arrivals(taken.result.dead_letters.as_slice()));
                memory += own
                    .filter(|arrival| !arrival.is_ready(table, &retypes))
                    .map(|arrival| arrival.file.memory)
                    .sum::<u64>();
                selection.taken.push(taken);
            }
        }
        Ok(selection)
    }

    pub fn has_changes(&self) -> bool {
        self.taken.iter().any(|taken| taken.result.truncates.is_some())
    }

    fn progress<'a>(&'a self, stream: &StreamId, committed: &'a Committed) -> Option<&'a Progress> {
        self.streams.get(stream).or(committed.streams.get(stream))
    }

    fn follows(&self, result: &WriteResult, committed: &Committed) -> bool {
        result.claims.iter().all(|claim| {
            let progress = self.progress(&result.stream(claim), committed);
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
            let is_at_end = claim.gain.spans.end() > progress.spans.end();
            if let Some(time) = claim.last_time.or(claim.gain.newest).filter(|_| is_at_end) {
                let first_heard =
                    progress.reached.map_or(result.sequence, |reached| reached.first_heard);
                progress.reached = Some(Reached {
                    time: time.min(result.sequence),
                    first_heard,
                    last_heard: result.sequence,
                });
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
