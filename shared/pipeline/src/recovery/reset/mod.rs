//! The ways out of a stop. Each holds ingest back while it works, and may be run again if cut short.

mod table;

use std::collections::BTreeMap;

use frazil_ledger::{Cause, Spans};
use frazil_table::Table;

use super::check_adopted;
use crate::committed::Committed;
use crate::deadline::retrying;
use crate::{Deadline, Error, Pipeline, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reset {
    /// The topic is a new one: its offsets start afresh.
    NewGeneration,
    /// The topic is the same after all: forget what made it look new.
    SameTopic,
    /// Forget every offset that the table does not hold, so that Kafka can supply it again.
    Rewind,
    /// Go on without the rows that a rollback or a dropped table took.
    AcceptLoss,
    /// Give up on the offsets in holes, as when Kafka no longer has them.
    CloseHoles,
}

impl Reset {
    /// Whether it is a way on after rows were lost, as by a rollback.
    fn mends_loss(self) -> bool {
        matches!(self, Self::Rewind | Self::AcceptLoss)
    }
}

#[derive(Debug)]
pub struct ResetReport {
    pub reset: Reset,
    pub generation: i32,
    /// Pending rows and dead letters that were thrown away.
    pub discarded: u64,
    /// By partition, offsets that no longer count as taken, or else those of the holes it closed.
    pub forgotten: BTreeMap<i32, Spans>,
}

impl Pipeline {
    /// With no `reset` given, does what a stop for a re-created topic calls for.
    pub async fn reset(&self, reset: Option<Reset>, dry_run: bool) -> Result<ResetReport> {
        self.reset_in_steps(reset, dry_run).await.map_err(|error| self.blame(error))
    }

    async fn reset_in_steps(&self, reset: Option<Reset>, dry_run: bool) -> Result<ResetReport> {
        let host = &*self.lake.host;
        let (reset, stopped_generation, saw_rollback) =
            retrying(host, || self.hold_ingest(reset, dry_run)).await?;
        let generation = stopped_generation + i32::from(reset == Reset::NewGeneration);
        let mut report =
            ResetReport { reset, generation, discarded: 0, forgotten: BTreeMap::new() };
        if matches!(reset, Reset::SameTopic | Reset::CloseHoles) && !dry_run {
            // Pending results would bring the old evidence back, or may fill a hole.
            self.commit(Deadline::NONE).await?;
        }
        if reset.mends_loss() {
            report.discarded = retrying(host, || self.write_off_lost_outbox(dry_run)).await?;
            report.discarded += retrying(host, || self.write_off_lost_routes(dry_run)).await?;
        }
        report.forgotten =
            retrying(host, || self.amend_table(reset, generation, saw_rollback, dry_run)).await?;
        let (discarded, unclaimed) = retrying(host, || self.amend_ledger(reset, dry_run)).await?;
        report.discarded += discarded;
        unclaimed.into_iter().for_each(|(partition, spans)| {
            report.forgotten.entry(partition).or_default().extend(&spans)
        });
        report.forgotten.retain(|_, spans| !spans.is_empty());
        if !dry_run {
            if reset.mends_loss() {
                self.convert_outdated_files().await?;
            }
            retrying(host, || async { self.set_stop(self.read_stop().await?.0, None).await })
                .await?;
        }
        Ok(report)
    }

    /// Gives the reset to make, the generation that was stopped, and whether a rollback was seen.
    /// The stop keeps the generation, so that a second try does not raise it twice.
    async fn hold_ingest(&self, reset: Option<Reset>, dry_run: bool) -> Result<(Reset, i32, bool)> {
        let (version, stop) = self.read_stop().await?;
        if let Some(topic) = stop
            .as_ref()
            .and_then(|stop| stop.topic.as_ref())
            .filter(|topic| **topic != self.config.topic)
        {
            return Err(Error::configure(format!(
                "the stop is about another of its topics: add --topic {topic}"
            )));
        }
        let reset = match (reset, &stop) {
            (Some(reset), _) => reset,
            (None, Some(stop)) if stop.cause == Cause::TopicReplaced => Reset::NewGeneration,
            (None, Some(stop)) => {
                return Err(Error::configure(format!(
                    "this stop needs a choice: {}",
                    stop.message
                )));
            }
            (None, None) => {
                return Err(Error::configure(
                    "the pipeline is not stopped; to reset it all the same, say how (see --help)",
                ));
            }
        };
        let table = self.load_table().await?;
        let committed = table.as_ref().map(Committed::read).transpose()?.unwrap_or_default();
        if let Some(table) = table.filter(|_| reset == Reset::NewGeneration) {
            // The head that it records would make another writer's table pass for adopted.
            check_adopted(&table, &committed)?;
        }
        let current = committed.generation(&self.config.topic);
        let generation = stop
            .as_ref()
            .and_then(|stop| stop.generation)
            .filter(|_| reset == Reset::NewGeneration)
            .unwrap_or(current);
        let saw_rollback = stop.as_ref().is_some_and(|stop| stop.cause.follows_rollback());
        let cause = if saw_rollback { Cause::ResettingAfterRollback } else { Cause::Resetting };
        if !dry_run && !stop.is_some_and(|stop| stop.cause.needs_reset()) {
            let message =
                "a reset is under way, or was cut short; if so, run the same `frazil reset` again"
                    .into();
            self.set_stop(version, Some(self.new_stop(cause, message, generation))).await?;
        }
        Ok((reset, generation, saw_rollback))
    }

    /// Returns how many records it discarded, and their offsets.
    async fn amend_ledger(
        &self,
        reset: Reset,
        dry_run: bool,
    ) -> Result<(u64, BTreeMap<i32, Spans>)> {
        let (mut records, mut offsets) = (0, BTreeMap::<i32, Spans>::new());
        // An invocation that began before the stop may still register, so this goes on until a
        // look finds nothing.
        loop {
            let mut results = self.ledger.pending(usize::MAX).await?.results;
            let table = self.load_table().await?;
            let (uuid, committed) = (
                table.as_ref().map(Table::uuid),
                table.as_ref().map(Committed::read).transpose()?.unwrap_or_default(),
            );
            results.retain(|result| match reset {
                Reset::Rewind => true,
                Reset::AcceptLoss => Some(result.table) != uuid,
                Reset::NewGeneration | Reset::SameTopic | Reset::CloseHoles => false,
            });
            let lost = results.iter().filter(|result| {
                Some(result.table) != uuid || !crate::commit::is_covered(result, &committed)
            });
            for result in lost {
                records += result.files().map(|file| file.rows).sum::<u64>();
                let claims = result.claims.iter().filter(|_| result.source == self.config.topic);
                claims.for_each(|claim| {
                    offsets.entry(claim.partition).or_default().extend(&claim.gain.spans)
                });
            }
            if dry_run {
                return Ok((records, offsets));
            }
            self.ledger.remove(&results).await?;
            let cursors = match uuid
                .filter(|_| matches!(reset, Reset::Rewind | Reset::SameTopic | Reset::CloseHoles))
            {
                Some(uuid) => self.ledger.remove_cursors(uuid).await?,
                None => 0,
            };
            if results.is_empty() && cursors == 0 {
                return Ok((records, offsets));
            }
        }
    }
}
