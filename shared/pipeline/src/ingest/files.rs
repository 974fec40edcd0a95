//! Writes an attempt's files.

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;
use frazil_ledger::PendingFile;
use frazil_table::parquet::FileFormat;
use frazil_table::partition::Partition;
use frazil_table::{Lake, Scalar, Table, writer};
use futures::future::{OptionFuture, try_join_all};

use super::Target;
use super::rows::{DEAD_LETTER_FORMAT, Rows};
use crate::Result;

/// Rows that spread over more partitions go into one staged file, for the committer to regroup.
const MAX_FILES: usize = 4;
/// Longer partition values are kept out of the ledger in the same way.
const MAX_VALUE_BYTES: usize = 256;

/// The files of the rows, and that of the dead letters.
pub(super) async fn write(
    lake: &Lake,
    target: &Target,
    rows: &Rows,
) -> Result<(Vec<PendingFile>, Option<PendingFile>)> {
    let parts = split(target, &rows.rows)?;
    let row_files = parts.iter().map(|(partition, rows)| {
        let placement =
            partition.clone().map(|partition| (target.table.spec().spec_id(), partition));
        write_pending(lake, &target.table, &target.writer.format, rows, placement)
    });
    let dead_letters = rows
        .dead_letters
        .as_ref()
        .map(|rows| write_pending(lake, &target.table, &DEAD_LETTER_FORMAT, rows, None));
    let (row_files, dead_letters) =
        tokio::join!(try_join_all(row_files), OptionFuture::from(dead_letters));
    Ok((row_files?, dead_letters.transpose()?))
}

fn split(target: &Target, rows: &RecordBatch) -> Result<Vec<(Option<Partition>, RecordBatch)>> {
    let groups = target.partitioner.group(rows)?;
    let is_long = |value: &Scalar| match value {
        Scalar::Text(text) => text.len() > MAX_VALUE_BYTES,
        Scalar::Bytes(bytes) => bytes.len() > MAX_VALUE_BYTES,
        _ => false,
    };
    if groups.len() > MAX_FILES || groups.keys().flatten().flatten().any(is_long) {
        return Ok(vec![(None, rows.clone())]);
    }
    let part = |(partition, indices): (Partition, Vec<u32>)| match indices.len() == rows.num_rows()
    {
        true => Ok((Some(partition), rows.clone())),
        false => Ok((Some(partition), take_record_batch(rows, &UInt32Array::from(indices))?)),
    };
    groups.into_iter().map(part).collect()
}

pub(crate) async fn write_pending(
    lake: &Lake,
    table: &Table,
    format: &FileFormat,
    rows: &RecordBatch,
    placement: Option<(i32, Partition)>,
) -> Result<PendingFile> {
    let file = format.encode(rows)?;
    Ok(PendingFile {
        path: writer::store(lake, table, &file).await?,
        size: file.size,
        footer_size: file.footer_size,
        rows: rows.num_rows() as u64,
        memory: rows.get_array_memory_size() as u64,
        placement,
    })
}
