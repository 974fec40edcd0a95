//! What a reset changes in the table: its spans, and its head.

use std::collections::{BTreeMap, HashSet};

use frazil_ledger::{Progress, Spans, StreamId};
use frazil_table::Table;

use super::Reset;
use crate::committed::Committed;
use crate::recovery::check_adopted;
use crate::recovery::held::{Held, OWN_NAMES};
use crate::{Error, Pipeline, Remedy, Result, columns};

/// A cursor with more would not fit in a DynamoDB item.
const MAX_REWOUND_SPANS: usize = 10_000;

impl Pipeline {
    pub(super) async fn amend_table(
        &self,
        reset: Reset,
        generation: i32,
        saw_rollback: bool,
        dry_run: bool,
    ) -> Result<BTreeMap<i32, Spans>> {
        let Some(table) = self.load_table().await? else { return Ok(BTreeMap::new()) };
        let (committed, topic) = (Committed::read(&table)?, &self.config.topic);
        let (mut streams, mut forgotten) =
            (streams_of(&committed, topic, generation), BTreeMap::new());
        if !reset.mends_loss() {
            committed.check_not_rolled_back(&table, saw_rollback)?;
        }
        match reset {
            Reset::Rewind | Reset::AcceptLoss
                if !committed.is_rolled_back(&table, saw_rollback) => {}
            Reset::AcceptLoss
                if table.schema().field_by_name_case_insensitive(columns::OFFSET).is_none() => {}
            Reset::Rewind | Reset::AcceptLoss => {
                // A rollback takes the rows of all of a table's topics.
                for of in &self.config.topics {
                    let current = if of == topic { generation } else { committed.generation(of) };
                    let held = self.held(&table, &committed, of).await?;
                    let mut own = streams_of(&committed, of, current);
                    // Going forward to a snapshot that an earlier reset gave up on brings rows back.
                    for (stream, progress) in &mut own {
                        progress.spans.extend(&held.spans(stream));
                    }
                    if reset == Reset::Rewind {
                        let gone = self.rewind(&table, &committed, of, &held, &mut own).await?;
                        if !dry_run && !self.config.derived.is_empty() {
                            if self.deliver_outbox(&table, &committed).await? {
                                return Err(Error::new(Remedy::Retry, "rows were on their way"));
                            }
                            self.retract_derived(of, current, &gone).await?;
                        }
                        forgotten.extend(gone.into_iter().filter(|_| of == topic));
                    }
                    streams.extend(own);
                }
            }
            Reset::NewGeneration => {}
            Reset::SameTopic => streams.values_mut().for_each(Progress::forget_evidence),
            Reset::CloseHoles => {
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
            let (before, at_fork) = (before.spans(stream), at_fork.spans(stream));
            let lost = if head.is_some() {
                before.without(&at_fork)
            } else {
                (before.end().max(progress.adopted_below).unwrap_or(0)..i64::MAX).into()
            };
            let absent = progress.spans.without(&held.spans(stream)).without(&at_fork);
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
}

fn streams_of(committed: &Committed, topic: &str, generation: i32) -> BTreeMap<StreamId, Progress> {
    let mut streams = committed.streams.clone();
    streams.retain(|stream, _| stream.source == topic && stream.generation == generation);
    streams
}
