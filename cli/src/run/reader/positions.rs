//! Where each partition is to be read from, by the ledger's and Kafka's account.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use frazil_ledger::Spans;
use frazil_pipeline::Taken;

use super::{Assigned, ENDLESS, Reader, retryable};
use crate::kafka::Ranges;
use crate::kafka::bounds::{self, resume_at};

const RECHECK_INTERVAL: Duration = Duration::from_millis(500);

impl Reader<'_> {
    pub(super) fn assign(&mut self, partitions: Vec<i32>) -> Result<()> {
        self.flush()?;
        (self.is_assigned, self.must_reposition) = (true, false);
        let control = self
            .runtime
            .block_on(self.worker.persevere(|| self.worker.pipeline.check_running()))?;
        if self.worker.pipeline.config.upsert.is_some() {
            self.reapply(&self.patiently(|| self.topic.extents(&partitions))?)?;
        }
        // In this order, and afresh after reapplying: older extents could end below what another
        // writer has taken since, which looks like a new topic.
        let (taken, extents) = (self.taken()?, self.patiently(|| self.topic.extents(&partitions))?);
        self.assigned.clear();
        for (number, wanted) in self.wanted(&extents, &taken)? {
            self.check_extent(number, &extents[&number], &taken, control)?;
            let next = resume_at(&wanted, &taken.of(number));
            let (finished, taken_below) = (next >= wanted.end, taken.of(number).spans.end());
            self.assigned.insert(number, Assigned { wanted, next, taken_below, finished });
        }
        self.inbox.assign(
            self.assigned.iter().map(|(number, partition)| (*number, partition.next)).collect(),
        )
    }

    pub(super) fn wanted(&self, extents: &Ranges, taken: &Taken) -> Result<Ranges> {
        let (options, start) = (&self.worker.options, self.worker.pipeline.config.reading.start);
        let starts = self.patiently(|| match options.from {
            Some(from) => from.resolve(&self.topic, extents),
            None => bounds::starts(&self.topic, start, extents, taken),
        })?;
        let end = |number| {
            self.ends.get(&number).copied().unwrap_or(if options.has_end() { 0 } else { ENDLESS })
        };
        Ok(starts.into_iter().map(|(number, start)| (number, start..end(number))).collect())
    }

    fn check_extent(
        &self,
        number: i32,
        extent: &Range<i64>,
        taken: &Taken,
        control: Option<u64>,
    ) -> Result<()> {
        let (pipeline, generation, taken) =
            (&self.worker.pipeline, taken.generation, taken.of(number));
        if let Some(end) = taken.spans.end().filter(|end| *end > extent.end)
            && self.patiently(|| self.topic.uncommitted_extents(&[number]))?[&number].end < end
        {
            let evidence = format!(
                "partition {number} ends at offset {}, but offset {} was taken",
                extent.end,
                end - 1
            );
            return Err(self
                .runtime
                .block_on(pipeline.stop_for_new_topic(control, generation, &evidence))
                .into());
        }
        let lost =
            Spans::from(taken.origin.unwrap_or(extent.start)..extent.start).without(&taken.spans);
        if !lost.is_empty() {
            tracing::warn!(
                "{} partition {number}: Kafka no longer holds offsets {lost}, which were never taken",
                pipeline.config.topic
            );
        }
        Ok(())
    }

    /// Waits out a broker's restart.
    fn patiently<T>(&self, request: impl Fn() -> Result<T>) -> Result<T> {
        let attempt = || std::future::ready(request().map_err(retryable));
        Ok(self.runtime.block_on(self.worker.persevere(attempt))?)
    }

    pub(super) fn taken(&self) -> Result<Taken> {
        Ok(self.runtime.block_on(self.worker.persevere(|| self.worker.pipeline.taken()))?)
    }

    /// Other members of the group may still be at work on their partitions.
    pub(super) fn all_is_taken(&mut self) -> Result<bool> {
        self.flush()?;
        if self.last_checked.is_some_and(|checked| checked.elapsed() < RECHECK_INTERVAL) {
            return Ok(false);
        }
        self.last_checked = Some(Instant::now());
        let taken = self.taken()?;
        let extents =
            self.patiently(|| self.topic.extents(&Vec::from_iter(self.ends.keys().copied())))?;
        let mut missing = self.wanted(&extents, &taken)?;
        missing.retain(|number, wanted| {
            taken.of(*number).spans.next_missing(wanted.start) < wanted.end
        });
        self.must_reposition = missing.keys().any(|number| self.assigned.contains_key(number));
        Ok(missing.is_empty())
    }
}
