//! The data files for one snapshot: pending files as they are, or their rows rewritten.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use frazil_ledger::{PendingFile, Spans};
use frazil_table::manifest::DataFile;
use frazil_table::parquet::{FileFormat, FileReader, conform, read_footer};
use frazil_table::writer::TableWriter;
use frazil_table::{Lake, Table, in_parallel};

use super::select::{Selection, Taken};
use crate::ingest::{DEAD_LETTER_FORMAT, write_pending};
use crate::{Result, columns};

pub(super) struct Prepared {
    pub files: Vec<Arc<DataFile>>,
    /// All of the round's dead letters.
    pub outbox: Option<PendingFile>,
    pub started: i64,
}

impl Prepared {
    pub async fn make(lake: &Lake, table: &Table, selection: &Selection) -> Result<Self> {
        let started = lake.host.now();
        let writer = TableWriter::new(lake, table)?;
        let row_files = selection
            .taken
            .iter()
            .flat_map(|taken| taken.result.rows.iter().map(move |file| (taken, file)));
        let (kept, rewritten): (Vec<_>, Vec<_>) =
            row_files.partition(|(taken, file)| taken.keeps(file, table));
        let mut files =
            in_parallel(kept.iter().map(|(_, file)| describe(lake, &writer, file))).await?;
        files.extend(writer.regroup(&read_all(lake, rewritten, &writer.format).await?).await?);

        let dead_letters = selection
            .taken
            .iter()
            .filter_map(|taken| Some((taken, taken.result.dead_letters.as_ref()?)));
        let dead_letters = read_all(lake, dead_letters.collect(), &DEAD_LETTER_FORMAT).await?;
        let dead_letters = concat_batches(&DEAD_LETTER_FORMAT.arrow, &dead_letters)?;
        let outbox = match dead_letters.num_rows() {
            0 => None,
            _ => Some(write_pending(lake, table, &DEAD_LETTER_FORMAT, &dead_letters, None).await?),
        };
        Ok(Self { files, outbox, started })
    }
}

/// Reading the footer also proves that the file is still there.
async fn describe(
    lake: &Lake,
    writer: &TableWriter<'_>,
    file: &PendingFile,
) -> Result<Arc<DataFile>> {
    let footer = read_footer(&*lake.storage, &file.path, file.size, file.footer_size).await?;
    let (spec_id, partition) = file.placement.clone().expect("only placed files are kept");
    Ok(writer.describer.describe(file.path.clone(), file.size, spec_id, partition, &footer).into())
}

async fn read_all(
    lake: &Lake,
    files: Vec<(&Taken, &PendingFile)>,
    format: &FileFormat,
) -> Result<Vec<RecordBatch>> {
    let reads =
        files.into_iter().map(|(taken, file)| read_pending(lake, file, &taken.leave_out, format));
    Ok(in_parallel(reads).await?.concat())
}

pub(crate) async fn read_pending(
    lake: &Lake,
    file: &PendingFile,
    leave_out: &BTreeMap<i32, Spans>,
    format: &FileFormat,
) -> Result<Vec<RecordBatch>> {
    let mut reader = FileReader::open(&lake.storage, &file.path, file.size, None).await?;
    let mut batches = Vec::new();
    while let Some(mut rows) = reader.next().await? {
        if !leave_out.is_empty() {
            let is_new = |(partition, offset)| {
                !leave_out.get(&partition).is_some_and(|spans| spans.contains(offset))
            };
            let keep = BooleanArray::new(columns::positions(&rows)?.map(is_new).collect(), None);
            rows = filter_record_batch(&rows, &keep)?;
        }
        batches.push(conform(&rows, format)?);
    }
    Ok(batches)
}
