//! Mends a hole in an upsert's stream. Its changes alone could undo newer ones, so all that
//! follow them are applied again too.

use std::collections::BTreeMap;

use crate::batch::{Batch, Source};
use crate::ingest::Ingested;
use crate::{Deadline, Pipeline, Result};

impl Pipeline {
    /// `read` gives the next batch from these offsets on, and says whether it reaches the topic's
    /// present end. Partitions that have not been taken past their offset are left alone.
    pub async fn reapply(
        &self,
        mut from: BTreeMap<i32, i64>,
        mut read: impl FnMut(&BTreeMap<i32, i64>) -> Result<(Batch, bool)>,
    ) -> Result<Ingested> {
        let mut taken = self.taken().await?;
        from.retain(|partition, offset| taken.of(*partition).spans.end() > Some(*offset));
        let (source, mut next, mut counts) =
            (Source::Again(self.lake.host.uuid()), from.clone(), Ingested::default());
        if from.is_empty() {
            return Ok(counts);
        }
        self.commit(Deadline::NONE).await?;
        let mut newest = BTreeMap::new();
        // Only what the live pipeline takes after the last commit here is sure to be applied after it.
        while next
            .iter()
            .any(|(partition, offset)| taken.of(*partition).spans.end() > Some(*offset))
        {
            let mut is_at_end = false;
            while !is_at_end {
                let mut batch;
                (batch, is_at_end) = read(&next)?;
                batch.source = source.clone();
                counts += self.ingest(&batch, Deadline::NONE).await?.counts;
                for (partition, of) in &batch.partitions {
                    next.insert(*partition, of.covers.end);
                    let newest = newest.entry(*partition).or_insert(None);
                    *newest =
                        of.records.iter().map(|record| record.timestamp).fold(*newest, Option::max);
                }
                self.commit(Deadline::NONE).await?;
            }
            taken = self.taken().await?;
        }
        let mut holes = Batch::new(&self.config.topic, 0);
        holes.source = Source::Replay;
        for (partition, offset) in from {
            let of = holes.open(partition, offset);
            of.covers.end = taken.of(partition).spans.end().unwrap_or(offset).max(offset);
            // Or else one that comes again would seem to be from another topic.
            of.newest_absent = newest.get(&partition).copied().flatten();
        }
        self.ingest(&holes, Deadline::NONE).await?;
        self.commit(Deadline::NONE).await.map(|_| counts)
    }
}
