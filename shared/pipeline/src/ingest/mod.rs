//! Ingest: writes a batch's new records as Parquet, and registers them in the ledger.
//!
//! Registering moves each stream's cursor on condition that it has not moved since it was read,
//! so no two results of one ledger hold the same offset. Files that lose are never referenced.

mod awaited;
mod changes;
mod claim;
mod dead_letters;
mod derived;
mod files;
mod input;
mod keyed;
mod layout;
mod preview;
mod route;
mod rows;
mod schemas;
mod sink;
mod target;
mod turn;

use std::collections::BTreeMap;
use std::iter::repeat;
use std::sync::Arc;

use frazil_ledger::{Cause, Cursor, MAX_STREAMS, Progress, Reading, Spans, Versioned, WriteResult};
use frazil_table::catalog::Outcome;
use serde::Serialize;

use self::claim::Stream;
pub(crate) use self::claim::TINY_HOLE;
pub use self::dead_letters::{DEAD_LETTER_FORMAT, dead_letters};
pub(crate) use self::derived::Deriver;
use self::files::Written;
pub(crate) use self::files::write_pending;
pub use self::input::Input;
pub use self::preview::TablePreview;
pub(crate) use self::route::routed_tables;
pub use self::rows::{RowWriter, Rows};
pub use self::sink::check_settings;
pub(crate) use self::target::Target;
use self::turn::Stage;
pub use self::turn::Turn;
use crate::batch::{Batch, PartitionRecords, Source};
use crate::control::running;
use crate::deadline::{check_not_stale, require_committed, retrying};
use crate::{Deadline, Error, Pipeline, Remedy, Result};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Ingested {
    pub rows: u64,
    /// Those of the rows that have rescued values.
    pub rescued: u64,
    pub dead_letters: u64,
    /// Records that had been taken before.
    pub duplicates: u64,
    /// Over all derived tables.
    #[serde(skip_serializing_if = "is_zero")]
    pub derived_rows: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub derived_dead_letters: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl std::ops::AddAssign for Ingested {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.rescued += other.rescued;
        self.dead_letters += other.dead_letters;
        self.duplicates += other.duplicates;
        self.derived_rows += other.derived_rows;
        self.derived_dead_letters += other.derived_dead_letters;
    }
}

impl std::iter::Sum for Ingested {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        let mut total = Self::default();
        counts.for_each(|counts| total += counts);
        total
    }
}

pub struct Receipt {
    pub counts: Ingested,
    /// All that has been taken from each of the batch's partitions.
    pub progress: BTreeMap<i32, Progress>,
}

/// Up to [`MAX_STREAMS`] partitions of a batch.
type Group<'a> = [(i32, &'a PartitionRecords)];

/// What one invocation holds on to between attempts.
struct Invocation<'a> {
    pipeline: &'a Pipeline,
    batch: &'a Batch,
    turn: &'a Turn,
    /// Records read before a reset must not be taken for the generation after it.
    generation: std::sync::OnceLock<i32>,
}

impl Pipeline {
    /// When this returns, every record of the batch is in a registered result or in the table.
    pub async fn ingest(&self, batch: &Batch, deadline: Deadline) -> Result<Receipt> {
        self.ingest_in_turn(batch, deadline, &Turn::default()).await
    }

    /// The same, for one of several batches that are on their way at once.
    pub async fn ingest_in_turn(
        &self,
        batch: &Batch,
        deadline: Deadline,
        turn: &Turn,
    ) -> Result<Receipt> {
        // What a change means depends on all that was taken before it.
        let is_in_step = self.config.takes_changes() || batch.partitions.len() > MAX_STREAMS;
        turn.wait_for(if is_in_step { Stage::Registered } else { Stage::Decoded }).await?;
        let invocation = Invocation { pipeline: self, batch, turn, generation: Default::default() };
        let mut receipt = Receipt { counts: Ingested::default(), progress: BTreeMap::new() };
        let partitions: Vec<_> =
            batch.partitions.iter().map(|(partition, records)| (*partition, records)).collect();
        for group in partitions.chunks(MAX_STREAMS) {
            let taken = deadline.limit(invocation.take_all(group, &mut receipt)).await;
            taken.map_err(|error| self.blame(error.within(describe(batch, group))))?;
        }
        turn.wait_for(Stage::Registered).await?;
        turn.reach(Stage::Registered);
        let counts = &mut receipt.counts;
        counts.duplicates =
            (batch.record_count() as u64).saturating_sub(counts.rows + counts.dead_letters);
        Ok(receipt)
    }
}

fn describe(batch: &Batch, group: &Group) -> String {
    let (partition, first) = group[0];
    let others =
        if group.len() > 1 { format!(" and {} more", group.len() - 1) } else { String::new() };
    match batch.source {
        Source::File(_) => format!("from line {}", first.covers.start),
        Source::Redrive(_) => "dead letters".into(),
        _ => format!("partition {partition} from offset {}{others}", first.covers.start),
    }
}

impl Invocation<'_> {
    async fn take_all(&self, group: &Group<'_>, receipt: &mut Receipt) -> Result<()> {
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
            generation,
            schemas: &Default::default(),
            records,
            taken_below: &streams
                .iter()
                .filter(|_| self.batch.source.is_topic())
                .filter_map(|stream| {
                    Some((stream.id.partition, stream.cursor.progress.spans.end()?))
                })
                .collect(),
        };
        let schemas = pipeline.schemas_for(&input, Some(&target.main().table)).await?;
        let input = Input { schemas: &schemas, ..input };
        let blank = input.with(Vec::new());
        let (mut decoded, stopped_at) =
            pipeline.decode(&target, input).await.inspect_err(|_| pipeline.forget_target())?;
        let main_rows = &mut decoded[0].1;
        if let Source::Again(_) = self.batch.source {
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
            // The others are dead letters already, or will be.
            main_rows.rejected.retain(|((partition, record), _)| {
                holes.get(partition).is_some_and(|holes| holes.contains(record.offset))
            });
            main_rows.counts.dead_letters = main_rows.rejected.len() as u64;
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
            let mut stream = Stream::new(id, cursor, &target.committed, records);
            stream.trusts_keys = self.pipeline.config.encoding.through_lambda.is_none();
            stream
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
            if let Some(evidence) =
                streams.iter().find_map(|stream| stream.contradiction(self.batch))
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
