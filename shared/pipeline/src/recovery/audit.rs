//! Holds a table's rows against its spans, and against what Kafka has.

use std::collections::BTreeSet;
use std::ops::Range;

use frazil_ledger::{Spans, StreamId};
use serde::Serialize;

use super::held::spans_of;
use crate::committed::Committed;
use crate::deadline::retrying;
use crate::{Pipeline, Result};

#[derive(Debug, Serialize)]
pub struct Audit {
    pub pipeline: String,
    pub topic: String,
    /// The topic's current one.
    pub generation: i32,
    pub streams: Vec<Findings>,
}

/// A record counts as held if it is a row or a dead letter.
#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub generation: i32,
    pub partition: i32,
    pub held: u64,
    /// Held more than once.
    pub doubled: Spans,
    /// Held, but outside the spans, and so liable to be taken again.
    pub unrecorded: Spans,
    /// Inside the spans and not held. Where Kafka was asked, only what it has a record for.
    pub missing: Spans,
    /// Between the spans and not pending. Where Kafka was asked, only what it has a record for.
    pub holes: Spans,
    /// Missing or in a hole, but too old for Kafka to say whether there was a record.
    pub beyond_retention: Spans,
    /// Held, though Kafka has no committed record there: aborted, or since compacted away.
    pub not_in_kafka: Spans,
    pub compared_with_kafka: bool,
    #[serde(skip)]
    offsets: Spans,
    /// From the first offset that Frazil answers for to the last committed.
    #[serde(skip)]
    pub extent: Range<i64>,
}

impl Findings {
    pub fn is_sound(&self) -> bool {
        [&self.doubled, &self.unrecorded, &self.missing].iter().all(|spans| spans.is_empty())
            && (self.holes.is_empty() || !self.compared_with_kafka)
    }

    /// `records` are the offsets of all the committed records that Kafka has in `read`.
    pub fn compare_with_kafka(&mut self, read: Range<i64>, records: &Spans) {
        let too_old = Spans::from(0..read.start);
        for spans in [&mut self.missing, &mut self.holes] {
            self.beyond_retention.extend(&spans.within(&too_old));
            *spans = spans.within(records);
        }
        self.not_in_kafka = self.offsets.within(&read.into()).without(records);
        self.compared_with_kafka = true;
    }
}

impl Pipeline {
    /// Reads the offset columns of every row. Changes nothing.
    pub async fn audit(&self) -> Result<Audit> {
        retrying(&*self.lake.host, || self.try_audit()).await.map_err(|error| self.blame(error))
    }

    async fn try_audit(&self) -> Result<Audit> {
        let topic = &self.config.topic;
        let table = self.existing_table().await?;
        let committed = Committed::read(&table)?;
        let held = self.held(&table, &committed, topic).await?;
        // Read last, so that dead letters committed during the scan do not seem unrecorded.
        let taken = self.trusted_cursors(&table, &committed).await?;

        let recorded = committed
            .streams
            .keys()
            .filter(|stream| stream.source == *topic)
            .map(|stream| (stream.generation, stream.partition));
        let findings = |(generation, partition): (i32, i32)| {
            let id = StreamId { source: topic.clone(), generation, partition };
            let (progress, held) = (
                committed.streams.get(&id).cloned().unwrap_or_default(),
                held.of(generation, partition),
            );
            let later = taken
                .iter()
                .find(|(stream, _)| *stream == id)
                .map(|(_, cursor)| cursor.value.progress.spans.clone())
                .unwrap_or_default();
            let offsets = spans_of(&held.all);
            // Retention removes the oldest rows on purpose.
            let oldest_kept =
                self.config.maintenance.retain.map(|_| offsets.start().unwrap_or(i64::MAX));
            let first = progress.origin.into_iter().chain(progress.spans.start()).min();
            let start = first.max(progress.adopted_below).max(oldest_kept).unwrap_or(0);
            let extent = start..progress.spans.end().unwrap_or(0).max(start);
            Findings {
                generation,
                partition,
                held: held.all.len(),
                // One that moves a row to another key leaves two, if deletes are soft.
                doubled: if self.config.upsert.is_some() {
                    Spans::default()
                } else {
                    spans_of(&held.doubled)
                },
                unrecorded: offsets.without(&progress.spans).without(&later),
                // A change need not leave a row.
                missing: if self.config.takes_changes() {
                    Spans::default()
                } else {
                    progress.spans.within(&extent.clone().into()).without(&offsets)
                },
                holes: progress.holes().without(&later),
                offsets,
                extent,
                ..Findings::default()
            }
        };
        let streams: BTreeSet<_> = recorded.chain(held.streams.keys().copied()).collect();
        Ok(Audit {
            pipeline: self.config.name.clone(),
            topic: topic.clone(),
            generation: committed.generation(topic),
            streams: streams.into_iter().map(findings).collect(),
        })
    }
}
