//! Reads an upsert's changes again, from a hole or from where a backfill begins.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use frazil_pipeline::batch::Batch;
use rdkafka::Message;

use super::{Reader, retryable};
use crate::kafka::{self, Ranges, Topic};

/// Offsets read at a time from each partition.
const STEP: i64 = 20_000;

impl Reader<'_> {
    pub(super) fn reapply(&mut self, extents: &Ranges) -> Result<()> {
        let (taken, config) = (self.taken()?, &self.worker.pipeline.config);
        let is_asked =
            self.worker.options.from.is_some() && !std::mem::replace(&mut self.has_reapplied, true);
        let start = |(partition, wanted): (i32, Range<i64>)| {
            (
                partition,
                if is_asked {
                    wanted.start
                } else {
                    taken.of(partition).spans.next_missing(wanted.start)
                },
            )
        };
        let mut from: BTreeMap<_, _> =
            self.wanted(extents, &taken)?.into_iter().map(start).collect();
        // Offsets past the topic's end are for the check that it is the same topic.
        from.retain(|partition, offset| {
            taken
                .of(*partition)
                .spans
                .end()
                .is_some_and(|end| (*offset + 1..=extents[partition].end).contains(&end))
        });
        if from.is_empty() {
            return Ok(());
        }
        tracing::warn!("{}: applying changes again, in order, from {from:?}", config.name);
        let topic = Topic::of(&self.worker.cluster, config)?;
        let read = |next: &BTreeMap<i32, i64>| read_on(&topic, config, next).map_err(retryable);
        self.worker
            .tally
            .add_ingest(self.runtime.block_on(self.worker.pipeline.reapply(from, read))?);
        Ok(())
    }
}

fn read_on(
    topic: &Topic,
    config: &frazil_config::Pipeline,
    next: &BTreeMap<i32, i64>,
) -> Result<(Batch, bool)> {
    let extents = topic.extents(&Vec::from_iter(next.keys().copied()))?;
    let step = |(partition, next): (&i32, &i64)| {
        (*partition, *next..extents[partition].end.clamp(*next, next + STEP))
    };
    let (mut ranges, mut batch): (Ranges, _) =
        (next.iter().map(step).collect(), Batch::new(&config.topic, 0));
    ranges.iter().for_each(|(partition, range)| _ = batch.open(*partition, range.start));
    topic.read(ranges.clone(), |message| {
        let range = ranges.get_mut(&message.partition()).expect("only these are read");
        match batch.is_full(config.reading.batch_size) {
            true => range.end = range.end.min(message.offset()),
            false => kafka::push(&mut batch, message),
        }
    })?;
    ranges
        .iter()
        .for_each(|(partition, range)| batch.open(*partition, range.start).covers.end = range.end);
    Ok((batch, ranges.iter().all(|(partition, range)| range.end >= extents[partition].end)))
}
