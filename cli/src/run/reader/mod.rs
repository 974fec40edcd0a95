//! Reads one pipeline's topic into batches, and hands each to ingest while the next fills.
//!
//! The ledger, not the consumer group, says where to read. The group only shares out partitions.

mod positions;
mod reapply;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use frazil_config::Start;
use frazil_pipeline::batch::Batch;
use frazil_pipeline::ingest::{Receipt, Turn};
use frazil_pipeline::{Deadline, Error, Remedy};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::{PATIENCE, Worker};
use crate::kafka::bounds::{Position, awaits_first_run, resume_at};
use crate::kafka::{self, Inbox, Raw, Topic};

const TICK: Duration = Duration::from_millis(50);
/// Reading through fewer taken offsets than this is quicker than jumping over them.
const WORTH_SKIPPING: i64 = 10_000;
/// One batch is on its way for each core. Decoding is in order, so more would only take memory.
const MAX_IN_FLIGHT: usize = 4;
const ENDLESS: i64 = i64::MAX;

struct Assigned {
    wanted: Range<i64>,
    /// Kafka has nothing below this that has not gone into a batch.
    next: i64,
    /// The end of what had been taken, when the ledger last said.
    taken_below: Option<i64>,
    /// Whether the end of `wanted` has been seen since reading began.
    finished: bool,
}

pub(super) struct Reader<'a> {
    worker: &'a Arc<Worker>,
    topic: Arc<Topic>,
    inbox: Inbox,
    runtime: Handle,
    /// For each partition, where this run has an end.
    ends: BTreeMap<i32, i64>,
    assigned: BTreeMap<i32, Assigned>,
    batch: Batch,
    batch_began: Instant,
    /// The oldest first.
    in_flight: VecDeque<JoinHandle<(Batch, Result<Receipt, Error>)>>,
    turn: Turn,
    /// Emptied batches, whose memory the system need not hand out again.
    spares: Vec<Batch>,
    /// Whether partitions have been assigned since the last revocation, be they none.
    is_assigned: bool,
    must_reposition: bool,
    /// Whether the changes of an upsert's backfill have been applied again.
    has_reapplied: bool,
    last_checked: Option<Instant>,
    failing_since: Option<Instant>,
}

/// Growing by doubling would leave as much again behind.
fn empty_batch(config: &frazil_config::Pipeline) -> Batch {
    Batch::new(&config.topic, config.reading.batch_size)
}

/// A request to Kafka that has failed may succeed later.
fn retryable(error: anyhow::Error) -> Error {
    Error::new(Remedy::Retry, format!("{error:#}"))
}

impl<'a> Reader<'a> {
    pub fn start(worker: &'a Arc<Worker>, runtime: Handle) -> Result<Self> {
        let (config, options) = (&worker.pipeline.config, &worker.options);
        let connect = if options.has_end() { Topic::connect } else { Topic::connect_to_follow };
        let topic = Arc::new(connect(&worker.cluster, &config.topic, &config.consumer_group())?);
        let mut partitions = topic.partitions()?;
        worker.pipeline.know_partitions(partitions.len());
        if !options.partition.is_empty() {
            ensure!(
                options.partition.iter().all(|asked| partitions.contains(asked)),
                "{} has partitions 0-{}",
                config.topic,
                partitions.len() - 1
            );
            partitions.clone_from(&options.partition);
        }
        let extents = topic.extents(&partitions)?;
        let end = options.to.map_or(Position::Named(Start::Latest), Position::after);
        if let (Some(Position::Offset(last)), Some(_)) = (options.to, &options.job)
            && extents.values().any(|extent| extent.end <= last)
        {
            tracing::warn!(
                "{} does not reach offset {last} in every partition, and is read to its present end",
                config.topic
            );
        }
        let mut reader = Self {
            worker,
            ends: if options.has_end() { end.resolve(&topic, &extents)? } else { BTreeMap::new() },
            inbox: Inbox::new(topic.clone())?,
            topic,
            runtime,
            assigned: BTreeMap::new(),
            batch: empty_batch(config),
            batch_began: Instant::now(),
            in_flight: VecDeque::new(),
            turn: Turn::default(),
            spares: Vec::new(),
            is_assigned: false,
            must_reposition: false,
            has_reapplied: false,
            last_checked: None,
            failing_since: None,
        };
        if options.from.is_some() {
            reader.assign(partitions)?;
            return Ok(reader);
        }
        if awaits_first_run(config.reading.start, &reader.taken()?) {
            // Recorded now, so that a restart does not skip what came in between.
            extents
                .iter()
                .for_each(|(partition, extent)| _ = reader.batch.open(*partition, extent.end));
            reader.flush()?;
        }
        reader.topic.join_group()?;
        Ok(reader)
    }

    pub fn read(mut self) -> Result<()> {
        while !self.worker.is_stopping() {
            self.fill()?;
            let config = &self.worker.pipeline.config;
            if self.batch.is_full(config.reading.batch_size)
                || self.batch_began.elapsed() >= config.reading.batch_window
            {
                self.dispatch()?;
            }
            while self.in_flight.front().is_some_and(JoinHandle::is_finished) {
                self.settle()?;
            }
            if std::mem::take(&mut self.must_reposition) && !self.assigned.is_empty() {
                self.assign(self.assigned.keys().copied().collect())?;
            }
            let own_share_done =
                self.is_assigned && self.assigned.values().all(|partition| partition.finished);
            if self.worker.options.has_end() && own_share_done && self.all_is_taken()? {
                return Ok(());
            }
        }
        self.flush()
    }

    fn fill(&mut self) -> Result<()> {
        if self.inbox.is_empty() {
            let topic = self.topic.clone();
            let polled = topic.poll(if self.assigned.is_empty() { TICK } else { Duration::ZERO });
            if let Some(assignment) = topic.take_rebalance() {
                return self.rebalance(assignment);
            }
            match polled {
                Some(Ok(_)) => bail!("librdkafka has delivered a record out of turn"),
                Some(Err(error)) => return self.weather(error),
                None if self.assigned.is_empty() => return Ok(()),
                None => {}
            }
            self.inbox.refill(TICK);
        }
        let size = self.worker.pipeline.config.reading.batch_size;
        while !self.batch.is_full(size)
            && let Some(fetched) = self.inbox.next()
        {
            match fetched {
                Ok(message) => self.accept(message.raw()),
                Err(KafkaError::PartitionEOF(partition)) => self.reach_end_of_log(partition)?,
                Err(error) => return self.weather(error),
            }
            self.failing_since = None;
        }
        Ok(())
    }

    fn accept(&mut self, message: Raw) {
        let (number, offset) = (message.partition(), message.offset());
        let Some(partition) =
            self.assigned.get_mut(&number).filter(|partition| offset >= partition.next)
        else {
            return;
        };
        let end = partition.wanted.end;
        if offset < end {
            if self.batch.partitions.is_empty() {
                self.batch_began = Instant::now();
            }
            if offset > partition.next {
                self.batch.open(number, partition.next);
            }
            kafka::push(&mut self.batch, message);
            partition.next = offset + 1;
        }
        if offset + 1 >= end {
            self.finish(number);
        }
    }

    /// A lagging replica ends early, so this counts only if the consumer has got to the end.
    fn reach_end_of_log(&mut self, number: i32) -> Result<()> {
        let end = self.assigned.get(&number).map_or(ENDLESS, |partition| partition.wanted.end);
        if end != ENDLESS && self.topic.position(number)? >= Some(end) {
            self.finish(number);
        }
        Ok(())
    }

    /// Whatever lies between the last record and the end is a transaction marker or was aborted.
    fn finish(&mut self, number: i32) {
        let Some(partition) = self.assigned.get_mut(&number) else {
            return;
        };
        if partition.next < partition.wanted.end {
            self.batch.open(number, partition.next).covers.end = partition.wanted.end;
            partition.next = partition.wanted.end;
        }
        partition.finished = true;
    }

    fn weather(&mut self, error: KafkaError) -> Result<()> {
        use RDKafkaErrorCode::*;
        let failing_for = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        let message = format!(
            "reading {}: {error} {}",
            self.worker.pipeline.config.topic,
            self.topic.last_error()
        );
        match error.rdkafka_error_code() {
            Some(AutoOffsetReset) => self.must_reposition = true,
            Some(TopicAuthorizationFailed | GroupAuthorizationFailed | Fatal) => bail!(message),
            _ if kafka::skips_records(&error) => bail!(message),
            _ if self.worker.options.has_end() && failing_for > PATIENCE => bail!(message),
            _ => tracing::warn!("{message}"),
        }
        Ok(())
    }

    fn rebalance(&mut self, assignment: Option<Vec<i32>>) -> Result<()> {
        self.flush()?;
        self.inbox.clear();
        self.assigned.clear();
        self.is_assigned = false;
        assignment.map_or(Ok(()), |partitions| self.assign(partitions))
    }

    fn dispatch(&mut self) -> Result<()> {
        if self.batch.partitions.is_empty() {
            return Ok(());
        }
        let most = if self.worker.pipeline.config.takes_changes() { 1 } else { MAX_IN_FLIGHT };
        if self.in_flight.len() >= self.runtime.metrics().num_workers().min(most) {
            self.settle()?;
        }
        let spare = self.spares.pop().unwrap_or_else(|| empty_batch(&self.worker.pipeline.config));
        let mut turn = self.turn.take();
        turn.seems_new = self.batch.partitions.iter().all(|(number, of)| {
            self.assigned
                .get(number)
                .is_some_and(|known| known.taken_below <= Some(of.covers.start))
        });
        let (worker, batch) = (self.worker.clone(), std::mem::replace(&mut self.batch, spare));
        self.in_flight.push_back(self.runtime.spawn(async move {
            let ingest = || worker.pipeline.ingest_in_turn(&batch, Deadline::NONE, &turn);
            let receipt = worker.persevere(ingest).await;
            (batch, receipt)
        }));
        Ok(())
    }

    /// Waits for the oldest batch in flight.
    fn settle(&mut self) -> Result<()> {
        let Some(in_flight) = self.in_flight.pop_front() else { return Ok(()) };
        let (mut batch, receipt) = self.runtime.block_on(in_flight)?;
        let receipt = receipt?;
        self.worker.tally.add_ingest(receipt.counts);
        for (number, taken) in &receipt.progress {
            if let Some(partition) = self.assigned.get_mut(number) {
                partition.taken_below = taken.spans.end();
                // A hole behind the batch means that the ledger was lost with results pending.
                let is_behind = taken.spans.next_missing(partition.wanted.start)
                    < batch.partitions[number].covers.end;
                self.must_reposition |= is_behind
                    || resume_at(&partition.wanted, taken) > partition.next + WORTH_SKIPPING;
            }
        }
        if self.worker.options.from.is_none() {
            self.topic.report_offsets(
                batch.partitions.iter().map(|(number, of)| (*number, of.covers.end)),
            );
        }
        batch.clear();
        self.spares.push(batch);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.dispatch()?;
        (0..self.in_flight.len()).try_for_each(|_| self.settle())
    }
}
