//! Reads a Parquet file's rows as they were written, one row group at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};

use super::bloom::Probe;
use super::row_group::RowGroup;
use crate::filter::{Filter, Test, only_value};
use crate::storage::Storage;
use crate::{Error, Result, Scalar};
use iceberg::spec::NestedField;

/// Batches hold about this many values, whatever the table's width.
const BATCH_CELLS: usize = 1 << 19;
/// Fetching this many unwanted bytes costs less than another request.
const CHEAP_BYTES: u64 = 1 << 20;
/// For one row group. Each is a request.
const MAX_PROBES: usize = 64;

pub struct FileReader {
    source: Source,
    footer: ParquetMetaData,
    levels: FieldLevels,
    leaves: Vec<usize>,
    batch_rows: usize,
    /// Those still to be read, each with its first row's position.
    row_groups: std::vec::IntoIter<(usize, u64)>,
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
        Self::open_with_tail(storage, path, size, columns, CHEAP_BYTES).await
    }

    /// Reads no more than the footer, for a file that is likely to hold nothing that is wanted.
    pub(crate) async fn open_sparingly(
        storage: &Arc<dyn Storage>,
        path: &str,
        size: u64,
        columns: Option<&[i32]>,
    ) -> Result<Self> {
        Self::open_with_tail(storage, path, size, columns, parquet::file::FOOTER_SIZE as u64).await
    }

    async fn open_with_tail(
        storage: &Arc<dyn Storage>,
        path: &str,
        size: u64,
        columns: Option<&[i32]>,
        tail_bytes: u64,
    ) -> Result<Self> {
        let tail_start = size.saturating_sub(tail_bytes);
        let tail = storage.get(path, (tail_start > 0).then_some(tail_start..size)).await?;
        if tail_start + tail.len() as u64 != size {
            return Err(Error::Invalid(format!(
                "{path} is not of its recorded size, {size} bytes"
            )));
        }
        Self::of(
            Source { storage: Some(storage.clone()), path: path.into(), tail_start, tail },
            columns,
            BATCH_CELLS,
        )
        .await
    }

    pub(crate) async fn in_memory(bytes: Bytes, batch_cells: usize) -> Result<Self> {
        Self::of(
            Source { storage: None, path: "a sorted run".into(), tail_start: 0, tail: bytes },
            None,
            batch_cells,
        )
        .await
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
        let row_groups = Vec::from_iter(starts.enumerate()).into_iter();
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
    pub fn keep_positions(&mut self, is_wanted: impl Fn(Range<u64>) -> bool) {
        let groups = self.footer.row_groups();
        let kept = self
            .row_groups
            .by_ref()
            .filter(|(index, start)| is_wanted(*start..start + groups[*index].num_rows() as u64));
        self.row_groups = Vec::from_iter(kept).into_iter();
    }

    /// Leaves out the row groups in whose bounds for a top-level column nothing is wanted.
    pub fn keep_values(
        &mut self,
        field: &NestedField,
        is_wanted: impl Fn(&(Scalar, Scalar)) -> bool,
    ) {
        let kept = self.row_groups.by_ref().filter(|(index, _)| {
            bounds(&self.footer, *index, field).as_ref().is_none_or(&is_wanted)
        });
        self.row_groups = Vec::from_iter(kept).into_iter();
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
        let kept = crate::in_parallel(self.row_groups.clone().map(check)).await?;
        self.row_groups = Vec::from_iter(kept.into_iter().flatten()).into_iter();
        Ok(())
    }

    /// Keeps only one of so many shares of the row groups.
    pub(crate) fn keep_share(&mut self, share: usize, shares: usize) {
        let kept = self.row_groups.by_ref().filter(|(index, _)| index % shares == share);
        self.row_groups = Vec::from_iter(kept).into_iter();
    }

    /// With the position in the file of the first of them.
    pub async fn next_placed(&mut self) -> Result<Option<(u64, RecordBatch)>> {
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
            let Some((index, start)) = self.row_groups.next() else { return Ok(None) };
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

struct Source {
    storage: Option<Arc<dyn Storage>>,
    path: String,
    tail_start: u64,
    /// Nearly always holds the footer, and holds the whole of a small file.
    tail: Bytes,
}

impl Source {
    fn size(&self) -> u64 {
        self.tail_start + self.tail.len() as u64
    }

    fn damaged(&self, error: impl std::fmt::Display) -> Error {
        Error::Invalid(format!("{}: {error}", self.path))
    }

    async fn footer(&self) -> Result<ParquetMetaData> {
        let mut reader = ParquetMetaDataReader::new();
        let parsed = match reader.try_parse_sized(&self.tail, self.size()) {
            Err(ParquetError::NeedMoreData(size)) => reader.try_parse_sized(
                &self.fetch(self.size() - size as u64..self.size()).await?,
                self.size(),
            ),
            parsed => parsed,
        };
        parsed.and_then(|()| reader.finish()).map_err(|error| self.damaged(error))
    }

    async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        let in_tail = |position: u64| (position - self.tail_start) as usize;
        match self.storage.as_ref().filter(|_| range.start < self.tail_start) {
            _ if range.end > self.size() => {
                Err(self.damaged("the footer points past the end of the file"))
            }
            Some(storage) => storage.get(&self.path, Some(range)).await,
            None => Ok(self.tail.slice(in_tail(range.start)..in_tail(range.end))),
        }
    }

    async fn fetch_all(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let mut parts = Vec::new();
        for near in ranges.chunk_by(|a, b| (a.end..=a.end + CHEAP_BYTES).contains(&b.start)) {
            let start = near[0].start;
            let bytes = self.fetch(start..near[near.len() - 1].end).await?;
            parts.extend(near.iter().map(|range| {
                bytes.slice((range.start - start) as usize..(range.end - start) as usize)
            }));
        }
        Ok(parts)
    }
}
