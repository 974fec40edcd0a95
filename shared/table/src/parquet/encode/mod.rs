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

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use bytes::Bytes;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use self::chunk::Chunk;
use self::levels::{Slots, Visit};
use self::pages::Compressor;
use super::FileFormat;
use crate::Result;

/// Sizes are checked after each so many rows.
const STEP_ROWS: usize = 16_384;
/// Enough to use much of zstd's tables.
const MANY_ROWS: usize = 1024;
/// Over all columns, how much may wait for its page to fill.
const MAX_OPEN_PAGES_BYTES: usize = 16 << 20;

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
        let mut unwritten = 0..rows.num_rows();
        while !unwritten.is_empty() {
            let step = unwritten.start..unwritten.end.min(unwritten.start + self.room());
            unwritten.start = step.end;
            self.open_row_group(step.len());
            let mut chunks = self.chunks.iter_mut();
            each_leaf(&self.format, rows, step, &mut |slots, leaf| {
                chunks.next().expect("one for each leaf").write(slots, leaf, &mut self.compressor)
            })?;
            self.bound_memory()?;
        }
        Ok(())
    }

    /// Writes the last rows, with small pages left as they are. Each column is finished in turn,
    /// while it is in the processor's cache.
    pub(super) fn finish_with(mut self, rows: &RecordBatch) -> Result<EncodedFile> {
        self.compressor.stores_small_pages = true;
        if rows.num_rows() >= MANY_ROWS {
            pages::renew_zstd();
        }
        let mut last_step = 0..rows.num_rows();
        while last_step.len() > self.room() {
            let length = self.room();
            self.write(&rows.slice(last_step.start, length))?;
            last_step.start += length;
        }
        if !last_step.is_empty() {
            self.open_row_group(last_step.len());
            let (mut row_group, count) = (self.writer.next_row_group()?, take(&mut self.rows));
            let mut chunks = self.chunks.drain(..);
            each_leaf(&self.format, rows, last_step, &mut |slots, leaf| {
                let mut chunk = chunks.next().expect("one for each leaf");
                chunk.write(slots, leaf, &mut self.compressor)?;
                chunk.finish(count, &mut self.compressor, &mut row_group)
            })?;
            row_group.close()?;
        }
        self.finish()
    }

    /// The most rows of the next step.
    fn room(&self) -> usize {
        STEP_ROWS.min(self.format.row_group_rows() - self.rows)
    }

    /// Unless one is open. Either way it gets so many more rows.
    fn open_row_group(&mut self, rows: usize) {
        if self.chunks.is_empty() {
            let chunk = |column: &parquet::schema::types::ColumnDescPtr| {
                let bloom_rate =
                    self.format.bloom_filters.get(&column.self_type().get_basic_info().id());
                Chunk::new(column.clone(), bloom_rate.copied())
            };
            self.chunks = self.writer.schema_descr().columns().iter().map(chunk).collect();
        }
        self.rows += rows;
    }

    fn bound_memory(&mut self) -> Result<()> {
        let open_pages: usize = self.chunks.iter().map(Chunk::open_page_memory).sum();
        if open_pages > MAX_OPEN_PAGES_BYTES {
            let mean = open_pages / self.chunks.len();
            let mut large = self.chunks.iter_mut().filter(|chunk| chunk.open_page_memory() >= mean);
            large.try_for_each(|chunk| chunk.close_page(&mut self.compressor))?;
        }
        if self.rows >= self.format.row_group_rows()
            || self.chunks.iter().map(Chunk::memory).sum::<usize>() >= self.format.row_group_bytes
        {
            self.close_row_group()?;
        }
        Ok(())
    }

    fn close_row_group(&mut self) -> Result<()> {
        if self.rows > 0 {
            let (mut row_group, count) = (self.writer.next_row_group()?, take(&mut self.rows));
            for chunk in self.chunks.drain(..) {
                chunk.finish(count, &mut self.compressor, &mut row_group)?;
            }
            row_group.close()?;
        }
        Ok(())
    }

    /// Hands over the bytes written since the last time, if there are at least `fewest`.
    pub(crate) fn take_bytes(&mut self, fewest: usize) -> Option<Bytes> {
        (self.writer.inner().len() >= fewest).then(|| take(self.writer.inner_mut()).into())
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

fn each_leaf(
    format: &FileFormat,
    rows: &RecordBatch,
    step: Range<usize>,
    visit: &mut Visit,
) -> Result<()> {
    let (slots, mut columns) =
        (Slots::rows(step), format.arrow.fields().iter().zip(rows.columns()));
    columns.try_for_each(|(field, array)| slots.descend(field, array, visit))
}
