//! Reads a Parquet file's rows as they were written, one row group at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::{
    AsyncFileReader, ParquetRecordBatchStream, ParquetRecordBatchStreamBuilder,
};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use crate::storage::Storage;
use crate::{Error, Result};

/// Batches hold about this many values, whatever the table's width.
const BATCH_CELLS: usize = 1 << 19;
/// Fetching this many unwanted bytes costs less than another request.
const CHEAP_BYTES: u64 = 1 << 20;

pub struct FileReader {
    path: String,
    batches: ParquetRecordBatchStream<Source>,
}

impl FileReader {
    /// `columns` are the ids of the top-level columns to read; `None` reads all.
    pub async fn open(
        storage: &Arc<dyn Storage>,
        path: &str,
        size: u64,
        columns: Option<&[i32]>,
    ) -> Result<Self> {
        let tail_start = size.saturating_sub(CHEAP_BYTES);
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
        let path = &source.path.clone();
        // An embedded Arrow schema would bring its writer's choice of types.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let builder = ParquetRecordBatchStreamBuilder::new_with_options(source, options).await;
        let builder = builder.map_err(|error| unreadable(path, error))?;

        let schema = builder.parquet_schema();
        let wanted = |leaf: &usize| {
            let root = schema.get_column_root(*leaf).get_basic_info();
            columns.is_none_or(|ids| !root.has_id() || ids.contains(&root.id()))
        };
        let leaves: Vec<usize> = (0..schema.num_columns()).filter(wanted).collect();
        let batch_rows = (batch_cells / leaves.len().max(1)).max(1);
        let projection = ProjectionMask::leaves(schema, leaves);
        let batches = builder.with_projection(projection).with_batch_size(batch_rows).build();
        Ok(Self { path: path.into(), batches: batches.map_err(|error| unreadable(path, error))? })
    }

    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.batches.try_next().await.map_err(|error| unreadable(&self.path, error))
    }
}

fn unreadable(path: &str, error: ParquetError) -> Error {
    match &error {
        ParquetError::External(cause) if let Some(own) = cause.downcast_ref::<Error>() => {
            own.clone()
        }
        _ => Error::Invalid(format!("{path}: {error}")),
    }
}

struct Source {
    storage: Option<Arc<dyn Storage>>,
    path: String,
    tail_start: u64,
    /// Holds the footer, and the whole of a small file.
    tail: Bytes,
}

impl Source {
    async fn fetch(&self, range: Range<u64>) -> ParquetResult<Bytes> {
        let in_tail = |position: u64| (position - self.tail_start) as usize;
        if range.end > self.tail_start + self.tail.len() as u64 {
            return Err(ParquetError::EOF("the footer points past the end of the file".into()));
        }
        match self.storage.as_ref().filter(|_| range.start < self.tail_start) {
            Some(storage) => storage
                .get(&self.path, Some(range))
                .await
                .map_err(|error| ParquetError::External(error.into())),
            None => Ok(self.tail.slice(in_tail(range.start)..in_tail(range.end))),
        }
    }

    async fn fetch_all(&self, ranges: Vec<Range<u64>>) -> ParquetResult<Vec<Bytes>> {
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

impl AsyncFileReader for Source {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.fetch(range).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        self.fetch_all(ranges).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let size = self.tail_start + self.tail.len() as u64;
        async move { ParquetMetaDataReader::new().load_and_finish(self, size).await.map(Arc::new) }
            .boxed()
    }
}
