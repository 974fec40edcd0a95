//! Arrow rows to the bytes of a Parquet file.
//!
//! The `parquet` crate writes page headers and the footer. The pages are encoded here: its Arrow
//! writer takes half of ingest's time, and gives each column a compressor of its own, which on a
//! wide table comes to gigabytes. Only the encodings that every engine reads are used.

mod chunk;
mod dictionary;
mod hybrid;
mod levels;
mod pages;
mod statistics;

use std::sync::Arc;

use arrow_array::RecordBatch;
use bytes::Bytes;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use self::chunk::Chunk;
use self::levels::Slots;
use self::pages::Compressor;
use super::FileFormat;
use crate::Result;

/// Sizes are checked after each so many rows.
const STEP_ROWS: usize = 16_384;
/// Over all columns, how many values may wait for their page to fill.
const UNPAGED_VALUES: usize = 4 << 20;

pub struct FileEncoder {
    writer: SerializedFileWriter<Vec<u8>>,
    format: FileFormat,
    compressor: Compressor,
    /// One for each leaf column while a row group is open.
    chunks: Vec<Chunk>,
    rows: usize,
}

pub struct EncodedFile {
    /// Those not taken before.
    pub bytes: Bytes,
    pub size: u64,
    pub footer: ParquetMetaData,
    /// From the end of the last row group to the end of the file.
    pub footer_size: u64,
}

impl FileEncoder {
    pub fn new(format: &FileFormat) -> Result<Self> {
        let properties =
            Arc::new(WriterProperties::builder().set_offset_index_disabled(true).build());
        Ok(Self {
            writer: SerializedFileWriter::new(
                Vec::new(),
                format.parquet.root_schema_ptr(),
                properties,
            )?,
            format: format.clone(),
            compressor: Compressor::new(format.compression),
            chunks: Vec::new(),
            rows: 0,
        })
    }

    /// The rows must be in the format's Arrow schema.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        for start in (0..rows.num_rows()).step_by(STEP_ROWS) {
            if self.chunks.is_empty() {
                self.open_row_group();
            }
            let slots = Slots::rows(start..rows.num_rows().min(start + STEP_ROWS));
            let mut chunks = self.chunks.iter_mut();
            for (field, array) in self.format.arrow.fields().iter().zip(rows.columns()) {
                slots.descend(field, array, &mut |slots, leaf| {
                    chunks.next().expect("one for each leaf").write(
                        slots,
                        leaf,
                        &mut self.compressor,
                    )
                })?;
            }
            self.rows += slots.len();
            if self.rows >= self.format.row_group_rows()
                || self.chunks.iter().map(Chunk::memory).sum::<usize>()
                    >= self.format.row_group_bytes
            {
                self.close_row_group()?;
            }
        }
        Ok(())
    }

    fn open_row_group(&mut self) {
        let columns = self.writer.schema_descr().columns();
        let page_values = (UNPAGED_VALUES / columns.len()).clamp(1024, 65_536);
        let chunk = |column: &parquet::schema::types::ColumnDescPtr| {
            let bloom_rate =
                self.format.bloom_filters.get(&column.self_type().get_basic_info().id());
            Chunk::new(column.clone(), page_values, bloom_rate.copied())
        };
        self.chunks = columns.iter().map(chunk).collect();
    }

    fn close_row_group(&mut self) -> Result<()> {
        if self.rows > 0 {
            let mut row_group = self.writer.next_row_group()?;
            for chunk in self.chunks.drain(..) {
                let (bytes, description) = chunk.finish(self.rows, &mut self.compressor)?;
                row_group.append_column(&bytes, description)?;
            }
            row_group.close()?;
            self.rows = 0;
        }
        Ok(())
    }

    /// Hands over the bytes written since the last time, if there are at least `fewest`.
    pub fn take_bytes(&mut self, fewest: usize) -> Option<Bytes> {
        (self.writer.inner().len() >= fewest)
            .then(|| std::mem::take(self.writer.inner_mut()).into())
    }

    pub fn finish(mut self) -> Result<EncodedFile> {
        self.close_row_group()?;
        let data_size = self.writer.bytes_written() as u64;
        let footer = self.writer.finish()?;
        let size = self.writer.bytes_written() as u64;
        Ok(EncodedFile {
            bytes: self.take_bytes(0).unwrap_or_default(),
            size,
            footer,
            footer_size: size - data_size,
        })
    }
}
