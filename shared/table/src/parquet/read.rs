//! Reads a Parquet file's rows as they were written, one row group at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use bytes::Bytes;
use iceberg::spec::NestedField;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::bloom::Probe;
use super::row_group::RowGroup;
use super::source::{CHEAP_BYTES, Source};
use crate::filter::{Filter, Test, only_value};
use crate::storage::Storage;
use crate::{Result, Scalar};

/// Batches hold about this many values, whatever the table's width.
const BATCH_CELLS: usize = 1 << 19;
/// For one row group. Each is a request.
const MAX_PROBES: usize = 64;

pub struct FileReader {
    source: Source,
    footer: ParquetMetaData,
    levels: FieldLevels,
    leaves: Vec<usize>,
    batch_rows: usize,
    /// Those still to be read, each with its first row's position.
    row_groups: VecDeque<(usize, u64)>,
    position: u64,
    batches: Option<ParquetRecordBatchReader>,
}

impl FileReader {
    /// `columns` are the ids of the top-level columns to read; `None` reads all.
    pub async fn open(
        storage: &Arc<dyn Storage>,
        path: &str,
        size: u64,
        columns: Option<&[i32]>,
    ) -> Result<Self> {
        Self::of(Source::open(storage, path, size, CHEAP_BYTES).await?, columns, BATCH_CELLS).await
    }

    /// Reads no more than the footer, for a file that is likely to hold nothing that is wanted.
    pub(crate) async fn open_sparingly(
        storage: &Arc<dyn Storage>,
        path: &str,
        size: u64,
        columns: Option<&[i32]>,
    ) -> Result<Self> {
        let source = Source::open(storage, path, size, parquet::file::FOOTER_SIZE as u64).await?;
        Self::of(source, columns, BATCH_CELLS).await
    }

    pub(crate) async fn in_memory(bytes: Bytes, batch_cells: usize) -> Result<Self> {
        Self::of(Source::in_memory(bytes), None, batch_cells).await
    }

    async fn of(source: Source, columns: Option<&[i32]>, batch_cells: usize) -> Result<Self> {
        let footer = source.footer().await?;
        let schema = footer.file_metadata().schema_descr();
        let wanted = |leaf: &usize| {
            let root = schema.get_column_root(*leaf).get_basic_info();
            columns.is_none_or(|ids| !root.has_id() || ids.contains(&root.id()))
        };
        let leaves: Vec<usize> = (0..schema.num_columns()).filter(wanted).collect();
        let levels = parquet_to_arrow_field_levels(
            schema,
            ProjectionMask::leaves(schema, leaves.clone()),
            None,
        );
        let (levels, batch_rows) = (
            levels.map_err(|error| source.damaged(error))?,
            (batch_cells / leaves.len().max(1)).max(1),
        );
        let starts = footer
            .row_groups()
            .iter()
            .scan(0, |end, group| Some(std::mem::replace(end, *end + group.num_rows() as u64)));
        let row_groups = starts.enumerate().collect();
        Ok(Self {
            source,
            footer,
            levels,
            leaves,
            batch_rows,
            row_groups,
            position: 0,
            batches: None,
        })
    }

    /// Leaves out the row groups in whose range of positions nothing is wanted.
    pub(crate) fn keep_positions(&mut self, is_wanted: impl Fn(Range<u64>) -> bool) {
        let groups = self.footer.row_groups();
        self.row_groups
            .retain(|(index, start)| is_wanted(*start..start + groups[*index].num_rows() as u64));
    }

    /// Leaves out the row groups in whose bounds for a top-level column nothing is wanted.
    pub(crate) fn keep_values(
        &mut self,
        field: &NestedField,
        is_wanted: impl Fn(&(Scalar, Scalar)) -> bool,
    ) {
        self.row_groups.retain(|(index, _)| {
            bounds(&self.footer, *index, field).as_ref().is_none_or(&is_wanted)
        });
    }

    /// Leaves out the row groups that a filter rules out, by bounds and bloom filters.
    pub(crate) async fn keep_matching(&mut self, filter: &Filter) -> Result<()> {
        let (footer, source) = (&self.footer, &self.source);
        let check = async |(index, start): (usize, u64)| -> Result<_> {
            let mut absent = Vec::new();
            let may_hold = |absent: &[&ArrayRef]| {
                filter.may_hold(&mut |field, test| {
                    !matches!(test, Test::Compare(_, value) if absent.iter().any(|other| std::ptr::eq(*other, value)))
                        && test.may_hold_within(bounds(footer, index, field))
                })
            };
            let lookups = filter.lookups();
            if lookups.len() <= MAX_PROBES && may_hold(&[]) {
                for (field, value) in lookups {
                    if let Some(probe) = chunk(footer, index, field)
                        .and_then(|chunk| Probe::new(chunk, &only_value(value)))
                        && !probe.may_be_in(&source.fetch(probe.block.clone()).await?)
                    {
                        absent.push(value);
                    }
                }
            }
            Ok(may_hold(&absent).then_some((index, start)))
        };
        let kept = crate::in_parallel(self.row_groups.iter().copied().map(check)).await?;
        self.row_groups = kept.into_iter().flatten().collect();
        Ok(())
    }

    /// Keeps only one of so many shares of the row groups.
    pub(crate) fn keep_share(&mut self, share: usize, shares: usize) {
        self.row_groups.retain(|(index, _)| index % shares == share);
    }

    /// With the position in the file of the first of them.
    pub(crate) async fn next_placed(&mut self) -> Result<Option<(u64, RecordBatch)>> {
        Ok(self.next().await?.map(|rows| (self.position - rows.num_rows() as u64, rows)))
    }

    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(rows) = self.batches.as_mut().and_then(Iterator::next) {
                let rows = rows.map_err(|error| self.source.damaged(error))?;
                self.position += rows.num_rows() as u64;
                return Ok(Some(rows));
            }
            self.batches = None;
            let Some((index, start)) = self.row_groups.pop_front() else { return Ok(None) };
            let description = self.footer.row_group(index);
            self.position = start;
            let ranges = self.leaves.iter().map(|leaf| description.column(*leaf).byte_range());
            let chunks = self
                .source
                .fetch_all(ranges.map(|(start, length)| start..start + length).collect())
                .await?;
            let row_group = RowGroup {
                footer: &self.footer,
                description,
                chunks: self.leaves.iter().copied().zip(chunks).collect(),
            };
            let batch_rows = self.batch_rows.min(description.num_rows() as usize).max(1);
            let batches = ParquetRecordBatchReader::try_new_with_row_groups(
                &self.levels,
                &row_group,
                batch_rows,
                None,
            );
            self.batches = Some(batches.map_err(|error| self.source.damaged(error))?);
        }
    }
}

fn chunk<'a>(
    footer: &'a ParquetMetaData,
    row_group: usize,
    field: &NestedField,
) -> Option<&'a ColumnChunkMetaData> {
    footer.row_group(row_group).columns().iter().find(|chunk| {
        let info = chunk.column_descr().self_type().get_basic_info();
        info.has_id() && info.id() == field.id
    })
}

fn bounds(
    footer: &ParquetMetaData,
    row_group: usize,
    field: &NestedField,
) -> Option<(Scalar, Scalar)> {
    super::footer::range(
        chunk(footer, row_group, field)?.statistics()?,
        field.field_type.as_primitive_type()?,
    )
}
