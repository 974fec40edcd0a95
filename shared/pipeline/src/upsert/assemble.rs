//! Writes the rows that a round's keys end with, fetching the values that they keep from before.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_select::interleave::interleave;
use frazil_table::manifest::DataFile;
use frazil_table::parquet::FileFormat;
use frazil_table::scan::fetch;
use frazil_table::writer::TableWriter;
use frazil_table::{Lake, Table, schema};
use roaring::RoaringTreemap;

use super::fold::{Origin, Version};
use crate::{Result, columns};

/// Fetched values can be far larger than the changes, so rows are written once they take this much.
const MAX_MEMORY: usize = 128 << 20;

/// Each with whether it is a soft delete.
pub(super) type Versions<'a> = Vec<(&'a Version, bool)>;

/// `files` are those that the versions' places count.
pub(super) async fn write_rows(
    lake: &Lake,
    table: &Table,
    staged: &RecordBatch,
    files: &[Arc<DataFile>],
    versions: Versions<'_>,
) -> Result<Vec<Arc<DataFile>>> {
    let writer = TableWriter::new(lake, table)?;
    let (mut written, mut batches, mut memory) = (Vec::new(), Vec::new(), 0);
    for (file, versions) in by_file(files, versions) {
        let rows = assemble(lake, &writer.format, staged, file, &versions).await?;
        memory += rows.get_array_memory_size();
        batches.push(rows);
        if memory >= MAX_MEMORY {
            written.extend(writer.regroup(&std::mem::take(&mut batches)).await?);
            memory = 0;
        }
    }
    written.extend(writer.regroup(&batches).await?);
    Ok(written)
}

/// The same rows, in memory.
pub(super) async fn rows(
    lake: &Lake,
    table: &Table,
    staged: &RecordBatch,
    files: &[Arc<DataFile>],
    versions: Versions<'_>,
) -> Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    for (file, versions) in by_file(files, versions) {
        let format = FileFormat::new(table.schema(), table.metadata.properties())?;
        batches.push(assemble(lake, &format, staged, file, &versions).await?);
    }
    Ok(batches)
}

/// By the file that they take values from.
fn by_file<'f, 'v>(
    files: &'f [Arc<DataFile>],
    versions: Versions<'v>,
) -> Vec<(Option<&'f DataFile>, Versions<'v>)> {
    let mut groups: BTreeMap<_, Versions> = BTreeMap::new();
    for version in versions {
        groups.entry(version.0.stored().map(|(file, _)| file)).or_default().push(version);
    }
    groups.into_iter().map(|(file, group)| (file.map(|file| &*files[file]), group)).collect()
}

async fn assemble(
    lake: &Lake,
    format: &FileFormat,
    staged: &RecordBatch,
    file: Option<&DataFile>,
    versions: &Versions<'_>,
) -> Result<RecordBatch> {
    let fields = format.schema.as_struct().fields();
    let positions: RoaringTreemap =
        versions.iter().filter_map(|(version, _)| Some(version.stored()?.1)).collect();
    let is_stored = |column: &usize| {
        versions.iter().any(|(version, _)| matches!(version.origin(*column), Origin::Stored(_)))
    };
    let (mut wanted, mut stored) = (Vec::new(), Vec::new());
    if let Some(file) = file {
        wanted = (0..fields.len()).filter(is_stored).collect();
        let ids = Vec::from_iter(wanted.iter().map(|column| fields[*column].id));
        stored =
            fetch(lake, file, &positions, &FileFormat::of_fields(schema::keep_only(fields, &ids))?)
                .await?
                .columns()
                .to_vec();
    }
    let fetched = Vec::from_iter(&positions);
    let column = |index: usize| -> Result<ArrayRef> {
        if fields[index].name.eq_ignore_ascii_case(columns::TOMBSTONE) {
            return Ok(Arc::new(BooleanArray::new(
                versions.iter().map(|(_, is_deleted)| *is_deleted).collect(),
                None,
            )));
        }
        let pick = |(version, _): &(&Version, bool)| match version.origin(index) {
            Origin::Staged(row) => (0, row),
            Origin::Stored((_, position)) => {
                (1, fetched.partition_point(|other| *other < position))
            }
        };
        let old = wanted.iter().position(|column| *column == index).map(|at| &*stored[at]);
        let sources: Vec<&dyn Array> = [&**staged.column(index)].into_iter().chain(old).collect();
        Ok(interleave(&sources, &Vec::from_iter(versions.iter().map(pick)))?)
    };
    Ok(RecordBatch::try_new(
        format.arrow.clone(),
        (0..fields.len()).map(column).collect::<Result<_>>()?,
    )?)
}
