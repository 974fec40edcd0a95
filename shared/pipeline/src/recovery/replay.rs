//! Takes saved events again: batches that Lambda gave up on, and records that it never delivered.

use std::borrow::Cow;
use std::collections::BTreeMap;

use frazil_ledger::{Spans, StreamId};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::held::{Held, spans_of};
use crate::batch::{Batch, Source};
use crate::committed::Committed;
use crate::ingest::Ingested;
use crate::{Deadline, Error, Pipeline, Result};

/// The event inside what Lambda writes to a failure destination. Any other text is left as it is.
pub fn unwrap_failure(json: &[u8]) -> Result<Cow<'_, [u8]>> {
    #[derive(Deserialize)]
    struct Failure<'a> {
        #[serde(rename = "KafkaBatchInfo")]
        batch_info: Option<IgnoredAny>,
        #[serde(borrow)]
        payload: Option<&'a RawValue>,
    }
    match serde_json::from_slice(json) {
        // S3 gets the event as a string, and a Kafka topic as an object.
        Ok(Failure { payload: Some(payload), .. }) => {
            Ok(serde_json::from_str::<String>(payload.get())
                .map_or(payload.get().as_bytes().into(), |event| event.into_bytes().into()))
        }
        Ok(Failure { batch_info: Some(_), .. }) => Err(Error::configure(
            "this failure record names offsets but holds no records; take them from Kafka with `frazil run --from`",
        )),
        _ => Ok(json.into()),
    }
}

/// One run of `frazil replay` on one pipeline.
#[derive(Default)]
pub struct Replayed {
    /// In a dry run, `rows` counts all that would be taken.
    pub counts: Ingested,
    /// By partition, offsets that count as taken, are not in the tables, and were not named.
    pub absent: BTreeMap<i32, Spans>,
    /// The tables' state, read when it is first needed.
    tables: Option<(Committed, Option<Held>)>,
}

impl Pipeline {
    /// Records outside the spans are taken like any others. One inside them may have been deleted
    /// on purpose, so it is taken only if it is `named` and in neither table.
    pub async fn replay(
        &self,
        batch: &mut Batch,
        named: &BTreeMap<i32, Spans>,
        dry_run: bool,
        so_far: &mut Replayed,
    ) -> Result<()> {
        batch.source = Source::Replay;
        self.check_generation(batch).await.map_err(|error| self.blame(error))?;
        let mut counts = match dry_run {
            true => self.count_fresh(batch).await?,
            false => self.ingest(batch, Deadline::NONE).await?.counts,
        };
        if counts.duplicates > 0 && self.config.upsert.is_none() {
            for (partition, absent) in
                self.absent_from_tables(batch, so_far).await.map_err(|error| self.blame(error))?
            {
                let wanted =
                    named.get(&partition).map(|named| absent.within(named)).unwrap_or_default();
                so_far.absent.entry(partition).or_default().extend(&absent.without(&wanted));
                for range in wanted.ranges() {
                    let piece = batch.extract(partition, range.clone(), Source::Named);
                    let taken = match dry_run {
                        true => {
                            Ingested { rows: piece.record_count() as u64, ..Ingested::default() }
                        }
                        false => Ingested {
                            duplicates: 0,
                            ..self.ingest(&piece, Deadline::NONE).await?.counts
                        },
                    };
                    counts.duplicates -= taken.rows + taken.dead_letters;
                    counts += taken;
                }
            }
            so_far.absent.retain(|_, offsets| !offsets.is_empty());
        }
        so_far.counts += counts;
        Ok(())
    }

    /// An event says nothing of its generation, and one from before a reset would be taken for
    /// the new topic's records at the same offsets.
    async fn check_generation(&self, batch: &Batch) -> Result<()> {
        let Some(table) = self.load_table().await? else { return Ok(()) };
        let committed = Committed::read(&table)?;
        let earlier = committed.streams.iter().filter(|(stream, _)| {
            stream.source == batch.topic && stream.generation < committed.generation(&batch.topic)
        });
        let newest = earlier.filter_map(|(_, progress)| progress.newest).max();
        if newest.is_some()
            && batch
                .partitions
                .values()
                .flat_map(|of| &of.records)
                .any(|record| record.timestamp <= newest)
        {
            return Err(Error::configure(
                "its records are from before the topic was re-created, so their offsets would be taken for the new topic's",
            ));
        }
        Ok(())
    }

    async fn count_fresh(&self, batch: &Batch) -> Result<Ingested> {
        let taken = self.taken().await?.partitions;
        let is_taken = |partition, offset| {
            taken.get(partition).is_some_and(|progress| progress.spans.contains(offset))
        };
        let repeats = batch.partitions.iter().map(|(partition, of)| {
            of.records.iter().filter(|record| is_taken(partition, record.offset)).count()
        });
        let duplicates = repeats.sum::<usize>() as u64;
        Ok(Ingested {
            rows: batch.record_count() as u64 - duplicates,
            duplicates,
            ..Ingested::default()
        })
    }

    /// Only offsets inside the committed spans: for those the tables have the last word, since
    /// the committer leaves out any pending row there.
    async fn absent_from_tables(
        &self,
        batch: &Batch,
        so_far: &mut Replayed,
    ) -> Result<Vec<(i32, Spans)>> {
        if so_far.tables.is_none() {
            let table = self.existing_table().await?;
            let committed = Committed::read(&table)?;
            let has_offsets =
                table.schema().field_by_name_case_insensitive(crate::columns::OFFSET).is_some();
            let held = if has_offsets {
                Some(self.held(&table, &committed, &batch.topic).await?)
            } else {
                None
            };
            so_far.tables = Some((committed, held));
        }
        let Some((committed, Some(held))) = &so_far.tables else { return Ok(Vec::new()) };
        let generation = committed.generation(&batch.topic);
        let absent = batch.partitions.iter().filter_map(|(partition, of)| {
            let progress = committed.streams.get(&StreamId {
                source: batch.topic.clone(),
                generation,
                partition: *partition,
            })?;
            let delivered: roaring::RoaringTreemap =
                of.records.iter().map(|record| record.offset as u64).collect();
            let own = progress.spans.without(&(0..progress.adopted_below.unwrap_or(0)).into());
            Some((
                *partition,
                spans_of(&(delivered - held.of(generation, *partition).all)).within(&own),
            ))
        });
        Ok(absent.collect())
    }
}
