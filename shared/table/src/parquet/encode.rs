//! Arrow rows to the bytes of a Parquet file.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bytes::Bytes;
use iceberg::spec::{NestedFieldRef, Schema};
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::TypePtr;

use crate::Result;

const DEFAULT_ZSTD_LEVEL: i32 = 3;

/// How one table's files are written.
#[derive(Clone)]
pub struct FileFormat {
    pub schema: Arc<Schema>,
    pub arrow: SchemaRef,
    parquet: TypePtr,
    properties: Arc<WriterProperties>,
}

impl FileFormat {
    pub fn new(schema: &Arc<Schema>, table_properties: &HashMap<String, String>) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_compression(compression(table_properties)?)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        Ok(Self {
            schema: schema.clone(),
            arrow: iceberg::arrow::schema_to_arrow_schema(schema)?.into(),
            parquet: super::schema::descriptor(schema)?.root_schema_ptr(),
            properties: properties.build().into(),
        })
    }

    /// For reading some columns only.
    pub fn of_fields(fields: Vec<NestedFieldRef>) -> Result<Self> {
        Self::new(&Schema::builder().with_fields(fields).build()?.into(), &HashMap::new())
    }

    pub fn encode(&self, rows: &RecordBatch) -> Result<EncodedFile> {
        let mut encoder = FileEncoder::new(self)?;
        encoder.write(rows)?;
        encoder.finish()
    }
}

fn compression(properties: &HashMap<String, String>) -> Result<Compression> {
    let codec = properties.get("write.parquet.compression-codec").map(|codec| codec.to_lowercase());
    let level =
        properties.get("write.parquet.compression-level").and_then(|level| level.parse().ok());
    Ok(match codec.as_deref() {
        Some("uncompressed") => Compression::UNCOMPRESSED,
        Some("snappy") => Compression::SNAPPY,
        Some("gzip") => Compression::GZIP(Default::default()),
        _ => Compression::ZSTD(ZstdLevel::try_new(level.unwrap_or(DEFAULT_ZSTD_LEVEL))?),
    })
}

pub struct FileEncoder {
    writer: SerializedFileWriter<Vec<u8>>,
    columns: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    buffered: Vec<RecordBatch>,
    buffered_memory: usize,
}

pub struct EncodedFile {
    /// Those not taken before.
    pub bytes: Bytes,
    pub size: u64,
    pub footer: ParquetMetaData,
    /// From the footer's first byte to the end of the file.
    pub footer_size: u64,
}

impl FileEncoder {
    pub fn new(format: &FileFormat) -> Result<Self> {
        let writer = SerializedFileWriter::new(
            Vec::new(),
            format.parquet.clone(),
            format.properties.clone(),
        )?;
        let columns = ArrowRowGroupWriterFactory::new(&writer, format.arrow.clone());
        Ok(Self {
            writer,
            columns,
            schema: format.arrow.clone(),
            buffered: Vec::new(),
            buffered_memory: 0,
        })
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.buffered_memory += rows.get_array_memory_size();
        self.buffered.extend((rows.num_rows() > 0).then(|| rows.clone()));
        if self.buffered_memory >= 96 << 20 { self.close_row_group() } else { Ok(()) }
    }

    /// Encodes one column at a time, so that only its dictionary and compressor take memory.
    fn close_row_group(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.buffered);
        self.buffered_memory = 0;
        if batches.is_empty() {
            return Ok(());
        }
        let mut writers =
            self.columns.create_column_writers(self.writer.flushed_row_groups().len())?.into_iter();
        let mut row_group = self.writer.next_row_group()?;
        for (index, field) in self.schema.fields().iter().enumerate() {
            let leaves = batches.iter().map(|batch| compute_leaves(field, batch.column(index)));
            let leaves = leaves.collect::<parquet::errors::Result<Vec<_>>>()?;
            for (leaf, mut writer) in (0..leaves[0].len()).zip(&mut writers) {
                leaves.iter().try_for_each(|leaves| writer.write(&leaves[leaf]))?;
                writer.close()?.append_to_row_group(&mut row_group)?;
            }
        }
        row_group.close()?;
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
