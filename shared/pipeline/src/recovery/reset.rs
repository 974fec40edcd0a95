//! The ways out of a stop. Each holds ingest back while it works, and may be run again if cut short.

use std::collections::{BTreeMap, HashSet};

use frazil_ledger::{Cause, Progress, Spans, StreamId};
use frazil_table::Table;

use super::check_adopted;
use super::held::{Held, OWN_NAMES, spans_of};
use crate::committed::Committed;
use crate::deadline::retrying;
use crate::{Deadline, Error, Pipeline, Result, columns};

/// A cursor with more would not fit in a DynamoDB item.
const MAX_REWOUND_SPANS: usize = 10_000;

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
        if matches!(reset, Reset::Rewind | Reset::AcceptLoss) {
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
            if matches!(reset, Reset::Rewind | Reset::AcceptLoss) {
                self.convert_outdated_files().await?;
            }
            retrying(host, || async {
                self.set_stop(self.ledger.control().await?.map(|control| control.version), None)
                    .await
            })
            .await?;
        }
        Ok(report)
    }

    /// Also gives the generation that was stopped. The stop keeps it, so that a second try does
    /// not raise it twice.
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

    async fn amend_table(
        &self,
        reset: Reset,
        generation: i32,
        saw_rollback: bool,
        dry_run: bool,
    ) -> Result<BTreeMap<i32, Spans>> {
        let Some(table) = self.load_table().await? else { return Ok(BTreeMap::new()) };
        let (committed, topic) = (Committed::read(&table)?, &self.config.topic);
        let current = |of: &str| if of == topic { generation } else { committed.generation(of) };
        let streams_of = |of: &str| {
            let found = committed
                .streams
                .iter()
                .filter(|(stream, _)| stream.source == of && stream.generation == current(of));
            BTreeMap::from_iter(found.map(|(stream, progress)| (stream.clone(), progress.clone())))
        };
        let (mut streams, mut forgotten) = (streams_of(topic), BTreeMap::new());
        match reset {
            Reset::Rewind | Reset::AcceptLoss
                if !committed.is_rolled_back(&table, saw_rollback) => {}
            Reset::AcceptLoss
                if table.schema().field_by_name_case_insensitive(columns::OFFSET).is_none() => {}
            Reset::Rewind | Reset::AcceptLoss => {
                // A rollback takes the rows of all of a table's topics.
                for of in &self.config.topics {
                    let (held, mut own) =
                        (self.held(&table, &committed, of).await?, streams_of(of));
                    // Going forward to a snapshot that an earlier reset gave up on brings rows back.
                    for (stream, progress) in &mut own {
                        progress
                            .spans
                            .extend(&spans_of(&held.of(stream.generation, stream.partition).all));
                    }
                    if reset == Reset::Rewind {
                        let gone = self.rewind(&table, &committed, of, &held, &mut own).await?;
                        if !dry_run && !self.config.derived.is_empty() {
                            if self.deliver_outbox(&table, &committed).await? {
                                return Err(Error::new(
                                    crate::Remedy::Retry,
                                    "rows were on their way",
                                ));
                            }
                            self.retract_derived(of, current(of), &gone).await?;
                        }
                        forgotten.extend(gone.into_iter().filter(|_| of == topic));
                    }
                    streams.extend(own);
                }
            }
            Reset::NewGeneration => committed.check_not_rolled_back(&table, saw_rollback)?,
            Reset::SameTopic => {
                committed.check_not_rolled_back(&table, saw_rollback)?;
                streams.values_mut().for_each(Progress::forget_evidence);
            }
            Reset::CloseHoles => {
                committed.check_not_rolled_back(&table, saw_rollback)?;
                for (stream, progress) in &mut streams {
                    let holes = forgotten.entry(stream.partition).or_insert(progress.holes());
                    *progress.closed_holes.get_or_insert(0) += holes.ranges().len() as u64;
                    progress.spans.extend(holes);
                }
            }
        }
        if reset == Reset::Rewind {
            // What is about to be discarded must show as a hole, even where nothing is committed.
            for (stream, cursor) in self.ledger.cursors(table.uuid()).await? {
                if self.config.topics.contains(&stream.source)
                    && !committed.streams.contains_key(&stream)
                {
                    streams.insert(
                        stream,
                        Progress { origin: cursor.value.progress.origin, ..Progress::default() },
                    );
                }
            }
        }
        // Another writer's table must not pass for adopted.
        if !dry_run
            && check_adopted(&table, &committed).is_ok()
            && (committed.head.is_some() || reset == Reset::NewGeneration || !streams.is_empty())
        {
            let generation = generation.max(committed.generation(topic));
            self.restate(&table, &committed, &streams, |head| {
                head.generations.extend((generation > 0).then(|| (topic.clone(), generation)));
                if reset == Reset::Rewind {
                    *head.rewinds.get_or_insert(0) += 1;
                    head.memory = None;
                }
            })
            .await?;
        }
        Ok(forgotten)
    }

    /// Takes out of the spans what the rollback took out of the table. Deleted rows stay
    /// inside them, and so do dead letters, which their own table still has.
    async fn rewind(
        &self,
        table: &Table,
        committed: &Committed,
        topic: &str,
        held: &Held,
        streams: &mut BTreeMap<StreamId, Progress>,
    ) -> Result<BTreeMap<i32, Spans>> {
        let head = committed
            .head
            .as_ref()
            .and_then(|head| table.metadata.snapshot_by_id(head.snapshot_id));
        let abandoned: HashSet<_> = head
            .iter()
            .flat_map(|head| table.ancestry_of(head.snapshot_id()))
            .map(|snapshot| snapshot.snapshot_id())
            .collect();
        let fork = table.ancestry().find(|snapshot| abandoned.contains(&snapshot.snapshot_id()));
        let (mut before, mut at_fork) =
            (Held::new(&self.config, topic), Held::new(&self.config, topic));
        self.add_held(&mut at_fork, table, fork, OWN_NAMES).await?;
        // If that snapshot has expired, all past the newest row that is left counts as lost.
        self.add_held(&mut before, table, head.or(table.metadata.current_snapshot()), OWN_NAMES)
            .await?;

        let mut forgotten = BTreeMap::new();
        for (stream, progress) in streams {
            let [before, at_fork] = [&before, &at_fork]
                .map(|held| spans_of(&held.of(stream.generation, stream.partition).all));
            let lost = if head.is_some() {
                before.without(&at_fork)
            } else {
                (before.end().max(progress.adopted_below).unwrap_or(0)..i64::MAX).into()
            };
            let absent = progress
                .spans
                .without(&spans_of(&held.of(stream.generation, stream.partition).all))
                .without(&at_fork);
            // With the gaps between lost rows, which would otherwise stay as spans of their own.
            let around_lost =
                absent.ranges().iter().map(|range| Spans::from(range.clone()).within(&lost));
            let mut gone: Spans =
                around_lost.filter_map(|lost| Some(lost.start()?..lost.end()?)).collect();
            if self.config.upsert.is_some() {
                // A change need not leave a row, and may be applied twice if all later ones are too.
                gone = progress.spans.within(&(at_fork.end().unwrap_or(0)..i64::MAX).into());
            }
            progress.spans = progress.spans.without(&gone);
            progress.reached = progress.reached.filter(|_| gone.is_empty());
            progress.last = progress.last.filter(|last| progress.spans.contains(last.0));
            if progress.spans.ranges().len() > MAX_REWOUND_SPANS {
                let message = format!(
                    "partition {} has too many dead letters among the lost rows; delete those, and run this again",
                    stream.partition
                );
                return Err(Error::configure(message));
            }
            forgotten.insert(stream.partition, gone);
        }
        Ok(forgotten)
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
