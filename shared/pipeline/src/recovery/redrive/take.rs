//! Takes the chosen dead letters out of their table.

use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use frazil_table::Table;
use frazil_table::manifest::{Content, Entry};
use frazil_table::scan::scan;
use frazil_table::snapshot::NewSnapshot;
use frazil_table::writer::{TableWriter, runs};
use iceberg::spec::Operation;

use super::{InTransit, Redrive};
use crate::batch::Source;
use crate::columns::by_names;
use crate::commit::Arrival;
use crate::deadline::{check_not_stale, require_committed};
use crate::ingest::{DEAD_LETTER_FORMAT, Ingested, write_pending};
use crate::{Error, Pipeline, Remedy, Result, columns};

/// The stored bytes of the files that are read together. Dead letters compress well.
const GROUP_BYTES: u64 = 8 << 20;
/// The decoded bytes of one batch to be ingested.
const PIECE_BYTES: usize = 32 << 20;

/// Some of the table's dead letters, parted.
struct Parted {
    /// In the format of pending files, each of a size to be one batch.
    chosen: Vec<RecordBatch>,
    /// In the table's own.
    others: Vec<RecordBatch>,
}

/// Groups of data files, each with all the delete files.
fn groups(live: &[Entry]) -> Vec<Vec<Entry>> {
    let (data, deletes): (Vec<_>, Vec<_>) =
        live.iter().cloned().partition(|entry| entry.file.content == Content::Data);
    runs(&data, GROUP_BYTES, |entry| entry.file.size)
        .into_iter()
        .map(|group| [group, &deletes].concat())
        .collect()
}

impl Pipeline {
    async fn part(&self, table: &Table, files: &[Entry], request: &Redrive<'_>) -> Result<Parted> {
        let ids: Vec<_> =
            table.schema().as_struct().fields().iter().map(|field| field.id).collect();
        let mut batches = Vec::new();
        scan(&self.lake, table, files, &ids, |rows| batches.push(rows)).await?;
        let (mut chosen, mut others) = (Vec::new(), Vec::new());
        for rows in batches {
            let letters = by_names(&rows, &DEAD_LETTER_FORMAT)?;
            let has_position = letters[columns::OFFSET].logical_nulls();
            let causes = letters[columns::ERROR].as_string::<i32>().iter().enumerate();
            let is_chosen = |(row, cause): (usize, Option<&str>)| {
                has_position.as_ref().is_none_or(|valid| valid.is_valid(row))
                    && cause.unwrap_or_default().contains(request.cause)
            };
            let wanted = BooleanArray::new(causes.map(is_chosen).collect(), None);
            others.push(filter_record_batch(&rows, &BooleanArray::new(!wanted.values(), None))?);
            chosen.push(filter_record_batch(&letters, &wanted)?);
        }
        let all = concat_batches(&DEAD_LETTER_FORMAT.arrow, &chosen)?;
        let piece =
            (all.num_rows() / all.get_array_memory_size().div_ceil(PIECE_BYTES).max(1)).max(1);
        let chosen = (0..all.num_rows())
            .step_by(piece)
            .map(|start| all.slice(start, piece.min(all.num_rows() - start)));
        Ok(Parted { chosen: chosen.collect(), others })
    }

    /// Takes none while others are in transit.
    pub(super) async fn take_dead_letters(
        &self,
        request: &Redrive<'_>,
    ) -> Result<(Table, InTransit)> {
        let (lake, started) = (&self.lake, self.now());
        let table = self
            .load_dead_letters()
            .await?
            .ok_or_else(|| Error::new(Remedy::Retry, "the table has just been dropped"))?;
        let mut transit = InTransit::of(&table)?;
        if !transit.files.is_empty() {
            return Ok((table, transit));
        }
        let (manifests, writer) = (lake.manifests(), TableWriter::new(lake, &table)?);
        let mut snapshot = NewSnapshot::new(lake, Operation::Overwrite);
        for group in groups(&manifests.live(&table).await?) {
            let parted = self.part(&table, &group, request).await?;
            for rows in &parted.chosen {
                // What would fail the ingest, such as a wrong registry, must fail before they leave.
                self.preview_letters(rows, request).await?;
                transit
                    .files
                    .push(write_pending(lake, &table, &DEAD_LETTER_FORMAT, rows, None).await?);
            }
            if !parted.chosen.is_empty() {
                let others = parted
                    .others
                    .iter()
                    .map(|rows| by_names(rows, &writer.format))
                    .collect::<Result<Vec<_>>>()?;
                snapshot.added.extend(writer.regroup(&others).await?);
                snapshot.removed.extend(
                    group
                        .iter()
                        .filter(|entry| entry.file.content == Content::Data)
                        .map(|entry| entry.file.clone()),
                );
            }
        }
        if !transit.files.is_empty() {
            transit.record_in(&mut snapshot);
            check_not_stale(&*lake.host, started)?;
            require_committed(snapshot.commit(lake, &table, &manifests).await?)?;
        }
        Ok((table, transit))
    }

    async fn preview_letters(&self, rows: &RecordBatch, request: &Redrive<'_>) -> Result<Ingested> {
        let batch =
            self.letters_as_batch(std::slice::from_ref(rows), Source::Replay, 0, request.fetch)?;
        let tables = self.try_preview(&batch).await?;
        Ok(tables.iter().filter(|table| !table.is_derived).map(|table| table.counts).sum())
    }

    pub(super) async fn rehearse(&self, table: &Table, request: &Redrive<'_>) -> Result<Ingested> {
        let (transit, mut counts) = (InTransit::of(table)?, Ingested::default());
        for file in &transit.files {
            for rows in Arrival::whole(file).read_dead_letters(&self.lake).await? {
                counts += self.preview_letters(&rows, request).await?;
            }
        }
        if !transit.files.is_empty() {
            return Ok(counts);
        }
        for group in groups(&self.lake.manifests().live(table).await?) {
            for rows in self.part(table, &group, request).await?.chosen {
                counts += self.preview_letters(&rows, request).await?;
            }
        }
        Ok(counts)
    }
}
