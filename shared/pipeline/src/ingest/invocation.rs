//! One batch's way into the ledger: read the cursors, decode, write files and register them.

use std::collections::BTreeMap;
use std::iter::repeat;
use std::sync::{Arc, OnceLock};

use frazil_ledger::{Cause, Cursor, Reading, Spans, Versioned, WriteResult};
use frazil_table::catalog::Outcome;

use super::claim::Stream;
use super::files::{self, Decoded, Written};
use super::turn::Stage;
use super::{Ingested, Input, Receipt, Rows, Target, Turn};
use crate::batch::{Batch, PartitionRecords, Source};
use crate::control::running;
use crate::deadline::{check_not_stale, require_committed, retrying};
use crate::{Error, Pipeline, Remedy, Result};

/// As many partitions of a batch as one transaction covers.
pub(super) type Group<'a> = [(i32, &'a PartitionRecords)];

/// What one invocation holds on to between attempts.
pub(super) struct Invocation<'a> {
    pipeline: &'a Pipeline,
    batch: &'a Batch,
    turn: &'a Turn,
    /// Records read before a reset must not be taken for the generation after it.
    generation: OnceLock<i32>,
}

impl<'i> Invocation<'i> {
    pub fn new(pipeline: &'i Pipeline, batch: &'i Batch, turn: &'i Turn) -> Self {
        Self { pipeline, batch, turn, generation: OnceLock::new() }
    }

    pub async fn take_all(&self, group: &Group<'_>, receipt: &mut Receipt) -> Result<()> {
        loop {
            let (streams, counts) =
                retrying(&*self.pipeline.lake.host, || self.attempt(group)).await?;
            receipt.counts += counts;
            if streams.iter().all(Stream::is_done) {
                receipt.progress.extend(
                    streams.into_iter().map(|stream| (stream.id.partition, stream.cursor.progress)),
                );
                return Ok(());
            }
        }
    }

    /// Takes as many of the group's records as fit in memory, which is nearly always all.
    async fn attempt<'a>(&self, group: &Group<'a>) -> Result<(Vec<Stream<'a>>, Ingested)> {
        let (pipeline, is_early) = (self.pipeline, !self.turn.has_come());
        let trusted = pipeline.cached_target().filter(|_| is_early && self.turn.seems_new);
        let (target, mut streams) = match trusted {
            Some(target) => (target.clone(), self.streams(&target, group, repeat(None))?),
            None => self.read_cursors(group).await?,
        };
        if streams.iter().all(Stream::is_done) {
            let streams = if is_early { self.await_turn(group).await?.1 } else { streams };
            return Ok((streams, Ingested::default()));
        }
        let (started, generation) = (pipeline.now(), streams[0].id.generation);
        let records = streams.iter().flat_map(Stream::fresh).collect();
        let input = Input {
            config: &pipeline.config,
            batch: self.batch,
            generation: self.batch.source.row_generation(generation),
            schemas: &Default::default(),
            records,
            taken_below: &self.taken_below(&streams),
        };
        let schemas = pipeline.schemas_for(&input, Some(&target.main().table)).await?;
        let input = Input { schemas: &schemas, ..input };
        let blank = input.with(Vec::new());
        let (mut decoded, stopped_at) =
            pipeline.decode(&target, input).await.inspect_err(|_| pipeline.forget_target())?;
        let main_rows = &mut decoded[0].1;
        if let Source::Again(_) = self.batch.source {
            self.keep_rejects_from_holes(&target, main_rows);
        }
        let truncates =
            pipeline.config.upsert.as_ref().map(|_| main_rows.changes.truncates.clone());
        let derived = pipeline
            .derive_all(&target, &blank, main_rows)
            .await
            .inspect_err(|_| pipeline.forget_target())?;
        if stopped_at.is_none() && group.len() == self.batch.partitions.len() {
            self.turn.reach(Stage::Decoded);
            // The next batch has been woken on this thread, and could not move to another.
            tokio::task::yield_now().await;
        }
        let Written { rows, routed, dead_letters, counts } =
            files::write(&pipeline.lake, &blank, decoded, derived).await?;
        if is_early {
            let (current, moved) = self.await_turn(group).await?;
            let is_as_foreseen = current.control_version == target.control_version
                && current.main().table.uuid() == target.main().table.uuid()
                && moved.iter().map(Stream::wanted).eq(streams.iter().map(Stream::wanted));
            if !is_as_foreseen {
                return Ok((moved, Ingested::default()));
            }
            streams = moved;
        }

        let (id, source) = (pipeline.lake.host.random(), streams[0].id.source.clone());
        let sequence =
            streams.iter().map(|stream| stream.cursor.sequence + 1).fold(pipeline.now(), i64::max);
        let advances = streams
            .iter_mut()
            .filter_map(|stream| stream.advance(self.batch, stopped_at, sequence));
        let (claims, changes): (Vec<_>, Vec<_>) = advances.unzip();
        let result = WriteResult {
            id,
            sequence,
            table: target.main().table.uuid(),
            source,
            generation,
            claims,
            rows,
            routed,
            dead_letters,
            truncates,
        };
        check_not_stale(&*pipeline.lake.host, started)?;
        require_committed(Outcome::of(pipeline.ledger.register(&result, &changes).await)?)?;
        Ok((streams, counts))
    }

    fn taken_below(&self, streams: &[Stream]) -> BTreeMap<i32, i64> {
        let end =
            |stream: &Stream| Some((stream.id.partition, stream.cursor.progress.spans.end()?));
        streams.iter().filter(|_| self.batch.source.is_topic()).filter_map(end).collect()
    }

    /// For changes that are applied again. The others are dead letters already, or will be.
    fn keep_rejects_from_holes(&self, target: &Target, rows: &mut Rows) {
        let holes: BTreeMap<_, _> = target
            .committed
            .partitions(&self.batch.topic)
            .map(|(partition, progress)| {
                (
                    partition,
                    Spans::from(0..progress.spans.end().unwrap_or(0)).without(&progress.spans),
                )
            })
            .collect();
        rows.rejected.retain(|((partition, record), _)| {
            holes.get(partition).is_some_and(|holes| holes.contains(record.offset))
        });
        rows.counts.dead_letters = rows.rejected.len() as u64;
    }

    /// Gives the cursors as the batch before has left them.
    async fn await_turn<'a>(&self, group: &Group<'a>) -> Result<(Arc<Target>, Vec<Stream<'a>>)> {
        self.turn.wait_for(Stage::Registered).await?;
        self.read_cursors(group).await
    }

    fn streams<'a>(
        &self,
        target: &Target,
        group: &Group<'a>,
        cursors: impl IntoIterator<Item = Option<Versioned<Cursor>>>,
    ) -> Result<Vec<Stream<'a>>> {
        let streams = group.iter().zip(cursors).map(|((partition, records), cursor)| {
            let id = target.stream(self.batch, *partition);
            Stream::new(id, cursor, &target.committed, records)
        });
        let streams = Vec::from_iter(streams);
        let generation = streams[0].id.generation;
        if *self.generation.get_or_init(|| generation) != generation {
            return Err(Error::new(
                Remedy::Resolve(Cause::TopicReplaced),
                "the pipeline was reset while this batch was being taken",
            ));
        }
        Ok(streams)
    }

    async fn read_cursors<'a>(&self, group: &Group<'a>) -> Result<(Arc<Target>, Vec<Stream<'a>>)> {
        let pipeline = self.pipeline;
        let mut cached = pipeline.cached_target();
        loop {
            let was_cached = cached.is_some();
            let target = match cached.take() {
                Some(target) => target,
                None => pipeline.load_target(self.batch).await?,
            };
            let ids: Vec<_> =
                group.iter().map(|(partition, _)| target.stream(self.batch, *partition)).collect();
            let Reading { control, cursors } =
                pipeline.ledger.read(target.main().table.uuid(), &ids).await?;
            // A reset changes the control item, and a missing cursor starts from the table.
            if running(control)? != target.control_version
                || (was_cached && cursors.contains(&None))
            {
                continue;
            }
            let streams = self.streams(&target, group, cursors)?;
            // Lambda's registry integration changes keys, and `frazil run` sees them as they are.
            let trusts_keys = pipeline.config.encoding.through_lambda.is_none();
            if let Some(evidence) =
                streams.iter().find_map(|stream| stream.contradiction(self.batch, trusts_keys))
            {
                return Err(match self.batch.source {
                    Source::Replay => Error::configure(format!(
                        "this event is not from the topic as it is now: {evidence}"
                    )),
                    _ => {
                        pipeline
                            .stop_for_new_topic(
                                target.control_version,
                                streams[0].id.generation,
                                &evidence,
                            )
                            .await
                    }
                });
            }
            return Ok((target, streams));
        }
    }
}

impl Pipeline {
    /// Also gives the position of the first record that did not fit in memory, if any.
    async fn decode<'a>(
        &self,
        target: &Target,
        input: Input<'a>,
    ) -> Result<(Decoded<'a>, Option<(i32, i64)>)> {
        if self.record_proven_registry(&target.main().table).await? {
            self.refresh_main(target).await?;
        }
        let (mut shares, mut end) = (self.share_out(target, input).await?, None);
        loop {
            let mut decoded = Vec::new();
            for (sink, share) in &shares {
                decoded.push(self.decode_for(target, sink.clone(), share, shares.len()).await?);
            }
            let stopped_at = decoded.iter().filter_map(|(_, rows)| rows.stopped_at).min();
            if stopped_at.is_none() || shares.len() == 1 {
                return Ok((decoded, stopped_at.or(end)));
            }
            // Every table must stop at the same record.
            end = stopped_at;
            for ((sink, share), (evolved, _)) in shares.iter_mut().zip(decoded) {
                share.records.retain(|(partition, record)| Some((*partition, record.offset)) < end);
                *sink = evolved;
            }
        }
    }
}
