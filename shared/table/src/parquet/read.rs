//! Reads a Parquet file's rows as they were written.

use arrow_array::RecordBatch;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};

use crate::{Error, Result};

/// Batches hold about this many values, whatever the table's width.
const BATCH_CELLS: usize = 1 << 19;

pub struct FileReader {
    path: String,
    batches: ParquetRecordBatchReader,
}

impl FileReader {
    pub fn new(path: &str, bytes: Bytes) -> Result<Self> {
        // An embedded Arrow schema would bring its writer's choice of types.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let batches = ParquetRecordBatchReaderBuilder::try_new_with_options(bytes, options)
            .and_then(|builder| {
                let rows = BATCH_CELLS / builder.parquet_schema().num_columns().max(1);
                builder.with_batch_size(rows.max(1)).build()
            });
        Ok(Self {
            path: path.into(),
            batches: batches.map_err(|error| Error::Invalid(format!("{path}: {error}")))?,
        })
    }
}

impl Iterator for FileReader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(
            self.batches.next()?.map_err(|error| Error::Invalid(format!("{}: {error}", self.path))),
        )
    }
}
