//! The data files for one snapshot: pending files as they are, or their rows rewritten.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use frazil_ledger::{PendingFile, Spans, format};
use frazil_table::manifest::DataFile;
use frazil_table::parquet::{AsStored, Conform, FileFormat, FileReader, read_footer};
use frazil_table::writer::{TableWriter, runs};
use frazil_table::{Lake, Table, in_parallel};
use serde::{Deserialize, Serialize};

use super::owed::Owed;
use super::select::{MAX_REWRITE_MEMORY, Selection};
use crate::committed::{OwedList, outbox_key};
use crate::ingest::{DEAD_LETTER_FORMAT, write_pending};
use crate::retype::Retypes;
use crate::{Result, columns};

/// A pending file on its way into a table.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub file: PendingFile,
    /// By partition, offsets that the table already has. There are some only after the ledger was
    /// lost or restored.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub leave_out: BTreeMap<i32, Spans>,
    #[serde(skip)]
    pub too_old: bool,
}

impl Arrival {
    pub fn whole(file: &PendingFile) -> Self {
        Self { file: file.clone(), leave_out: BTreeMap::new(), too_old: false }
    }

    /// Whether the file can join the table as it is.
    pub(super) fn is_ready(&self, table: &Table, retypes: &Retypes) -> bool {
        let placed =
            self.file.placement.as_ref().is_some_and(|(spec_id, _)| {
                table.metadata.partition_spec_by_id(*spec_id).is_some()
            });
        placed && self.leave_out.is_empty() && !self.too_old && !retypes.outdate_pending(&self.file)
    }

    pub async fn read(
        &self,
        lake: &Lake,
        format: &FileFormat,
        conform: &dyn Conform,
    ) -> Result<Vec<RecordBatch>> {
        let mut reader =
            FileReader::open(&lake.storage, &self.file.path, self.file.size, None).await?;
        let mut batches = Vec::new();
        while let Some(mut rows) = reader.next().await? {
            if !self.leave_out.is_empty() {
                let is_new = |(partition, offset)| {
                    !self.leave_out.get(&partition).is_some_and(|spans| spans.contains(offset))
                };
                let keep = BooleanArray::new(
                    columns::positions(&rows)?.into_iter().map(is_new).collect(),
                    None,
                );
                rows = filter_record_batch(&rows, &keep)?;
            }
            batches.push(conform.conform(&rows, format)?);
        }
        Ok(batches)
    }

    pub async fn read_dead_letters(&self, lake: &Lake) -> Result<Vec<RecordBatch>> {
        self.read(lake, &DEAD_LETTER_FORMAT, &AsStored).await
    }
}

pub(super) struct Prepared {
    pub files: Vec<Arc<DataFile>>,
    /// All of the round's dead letters.
    pub outbox: Option<PendingFile>,
    /// What goes to routed and derived tables, and where that list is stored.
    pub owed: Option<(Owed, OwedList)>,
    pub started: i64,
}

impl Prepared {
    pub async fn make(lake: &Lake, table: &Table, selection: &Selection) -> Result<Self> {
        let started = lake.host.now();
        let files = if selection.has_changes() {
            Vec::new()
        } else {
            data_files(lake, table, &selection.rows()).await?
        };

        let dead_letters: Vec<_> = selection
            .taken
            .iter()
            .flat_map(|taken| taken.arrivals(taken.result.dead_letters.as_slice()))
            .collect();
        let dead_letters =
            in_parallel(dead_letters.iter().map(|arrival| arrival.read_dead_letters(lake)))
                .await?
                .concat();
        let dead_letters = concat_batches(&DEAD_LETTER_FORMAT.arrow, &dead_letters)?;
        let outbox = match dead_letters.num_rows() {
            0 => None,
            _ => Some(write_pending(lake, table, &DEAD_LETTER_FORMAT, &dead_letters, None).await?),
        };
        Ok(Self { files, outbox, owed: Owed::store_for(lake, table, selection).await?, started })
    }

    /// The properties in which the commit with this number names what it owes to other tables.
    pub fn debts(&self, sequence_number: i64) -> impl Iterator<Item = (String, String)> {
        let letters =
            self.outbox.as_ref().map(|file| (outbox_key(sequence_number), format::encode(file)));
        let rows = self.owed.as_ref().map(|(_, list)| list.property(sequence_number));
        letters.into_iter().chain(rows)
    }
}

pub(super) async fn data_files(
    lake: &Lake,
    table: &Table,
    arrivals: &[Arrival],
) -> Result<Vec<Arc<DataFile>>> {
    let (writer, retypes) = (TableWriter::new(lake, table)?, Retypes::of(table)?);
    let (ready, others): (Vec<_>, Vec<_>) =
        arrivals.iter().partition(|arrival| arrival.is_ready(table, &retypes));
    let mut files =
        in_parallel(ready.iter().map(|arrival| describe(lake, &writer, &arrival.file))).await?;
    for group in runs(&others, MAX_REWRITE_MEMORY, |arrival| arrival.file.memory) {
        let batches =
            in_parallel(group.iter().map(|arrival| arrival.read(lake, &writer.format, &retypes)))
                .await?;
        files.extend(writer.regroup(&batches.concat()).await?);
    }
    Ok(files)
}

/// Reading the footer also proves that the file is still there.
async fn describe(
    lake: &Lake,
    writer: &TableWriter<'_>,
    file: &PendingFile,
) -> Result<Arc<DataFile>> {
    let footer = read_footer(&*lake.storage, &file.path, file.size, file.footer_size).await?;
    let (spec_id, partition) = file.placement.clone().expect("only placed files are ready");
    Ok(writer.describer.describe(file.path.clone(), file.size, spec_id, partition, &footer).into())
}
