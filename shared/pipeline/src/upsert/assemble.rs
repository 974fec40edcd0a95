//! Makes the rows that a round's keys end with, fetching the values that they keep from before.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_select::interleave::interleave;
use frazil_table::manifest::DataFile;
use frazil_table::parquet::FileFormat;
use frazil_table::scan::fetch;
use frazil_table::writer::TableWriter;
use frazil_table::{Lake, Table};
use roaring::RoaringTreemap;

use super::fold::{Origin, Version};
use crate::{Result, columns};

/// Fetched values can be far larger than the changes, so rows are written once they take this much.
const MAX_MEMORY: usize = 128 << 20;

/// Each with whether it is a soft delete.
type Versions<'a> = [(&'a Version, bool)];

pub(super) struct Assembler<'a> {
    pub lake: &'a Lake,
    pub table: &'a Table,
    pub staged: &'a RecordBatch,
    /// Those that the versions' places count.
    pub files: &'a [Arc<DataFile>],
}

impl Assembler<'_> {
    pub async fn write(&self, versions: &Versions<'_>) -> Result<Vec<Arc<DataFile>>> {
        let mut by_file: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for version in versions {
            by_file
                .entry(version.0.stored().next().map(|(file, _)| file))
                .or_default()
                .push(*version);
        }
        let writer = TableWriter::new(self.lake, self.table)?;
        let (mut written, mut batches, mut memory) = (Vec::new(), Vec::new(), 0);
        for versions in by_file.into_values() {
            let rows = self.rows(&versions).await?;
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

    pub async fn rows(&self, versions: &Versions<'_>) -> Result<RecordBatch> {
        let fields = self.table.schema().as_struct().fields();
        let mut positions: BTreeMap<usize, RoaringTreemap> = BTreeMap::new();
        for (file, position) in versions.iter().flat_map(|(version, _)| version.stored()) {
            positions.entry(file).or_default().insert(position);
        }
        let is_stored = |column: &usize| {
            versions.iter().any(|(version, _)| matches!(version.origin(*column), Origin::Stored(_)))
        };
        let wanted = Vec::from_iter(
            (0..fields.len()).filter(|column| !positions.is_empty() && is_stored(column)),
        );
        let (mut places, mut fetched) = (Vec::new(), Vec::new());
        for (file, positions) in &positions {
            let ids = Vec::from_iter(wanted.iter().map(|column| fields[*column].id));
            let format = FileFormat::of_columns(self.table, &ids)?;
            places.extend(
                (0..)
                    .zip(positions)
                    .map(|(row, position)| ((*file, position), (fetched.len() + 1, row))),
            );
            fetched.push(fetch(self.lake, &self.files[*file], positions, &format).await?);
        }
        let picks = |column: usize| {
            let pick = |(version, _): &(&Version, bool)| match version.origin(column) {
                Origin::Staged(row) => (0, row),
                Origin::Stored(place) => {
                    places[places.partition_point(|(other, _)| *other < place)].1
                }
            };
            Vec::from_iter(versions.iter().map(pick))
        };
        let (borrowed, unborrowed_picks) = (
            BTreeSet::from_iter(
                versions.iter().flat_map(|(version, _)| version.borrowed_columns()),
            ),
            OnceCell::new(),
        );
        let column = |index: usize| -> Result<ArrayRef> {
            if fields[index].name.eq_ignore_ascii_case(columns::TOMBSTONE) {
                return Ok(Arc::new(BooleanArray::new(
                    versions.iter().map(|(_, is_deleted)| *is_deleted).collect(),
                    None,
                )));
            }
            let at = wanted.iter().position(|column| *column == index);
            let old = fetched.iter().filter_map(|rows| Some(&**rows.column(at?)));
            let sources: Vec<&dyn Array> =
                [&**self.staged.column(index)].into_iter().chain(old).collect();
            Ok(match borrowed.contains(&index) {
                true => interleave(&sources, &picks(index))?,
                false => interleave(&sources, unborrowed_picks.get_or_init(|| picks(index)))?,
            })
        };
        Ok(RecordBatch::try_new(
            self.staged.schema(),
            (0..fields.len()).map(column).collect::<Result<_>>()?,
        )?)
    }
}
