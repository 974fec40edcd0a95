//! One row group's pages, for the `parquet` crate to decode.
//!
//! The crate sets up two zstd contexts for each column of each file, and each asks the processor
//! what it supports, which is slow in a virtual machine. On small files that would be most of
//! compaction's time, so zstd pages are unpacked here, with one context for each thread.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use zstd::zstd_safe::{DCtx, ResetDirective, get_frame_content_size};

/// A frame that claims more is given its memory only as it really unpacks.
const MAX_RESERVED_BYTES: u64 = 64 << 20;

thread_local! {
    static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

pub(super) struct RowGroup<'a> {
    pub footer: &'a ParquetMetaData,
    pub description: &'a RowGroupMetaData,
    /// By leaf column.
    pub chunks: BTreeMap<usize, Bytes>,
}

impl RowGroups for RowGroup<'_> {
    fn num_rows(&self) -> usize {
        self.description.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let (column, bytes) = (self.description.column(leaf), self.chunks[&leaf].clone());
        let is_zstd = matches!(column.compression(), Compression::ZSTD(_));
        let from_start = ColumnChunkMetaData::builder(column.column_descr_ptr())
            .set_compression(if is_zstd { Compression::UNCOMPRESSED } else { column.compression() })
            .set_total_compressed_size(bytes.len() as i64);
        let pages = SerializedPageReader::new(
            Arc::new(bytes),
            &from_start.build()?,
            self.num_rows(),
            None,
        )?;
        Ok(Box::new(OneChunk(Some(if is_zstd {
            Box::new(ZstdPages(pages))
        } else {
            Box::new(pages)
        }))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.description))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.footer
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

struct ZstdPages(SerializedPageReader<Bytes>);

impl Iterator for ZstdPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for ZstdPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let mut page = self.0.get_next_page()?;
        match &mut page {
            Some(Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. }) => {
                *buf = unpack(buf, 0)?
            }
            Some(Page::DataPageV2 {
                buf,
                is_compressed: true,
                def_levels_byte_len,
                rep_levels_byte_len,
                ..
            }) => {
                *buf = unpack(buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)?;
            }
            _ => {}
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.0.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.0.at_record_boundary()
    }
}

/// The first `plain` bytes are not compressed.
fn unpack(page: &[u8], plain: usize) -> std::io::Result<Bytes> {
    let (levels, packed) = page.split_at(plain.min(page.len()));
    let mut unpacked = levels.to_vec();
    if !packed.is_empty() {
        unpacked.reserve(
            get_frame_content_size(packed).ok().flatten().unwrap_or(0).min(MAX_RESERVED_BYTES)
                as usize,
        );
        ZSTD.with_borrow_mut(|context| {
            _ = context.reset(ResetDirective::SessionOnly);
            zstd::stream::read::Decoder::with_context(packed, context).read_to_end(&mut unpacked)
        })?;
    }
    Ok(unpacked.into())
}
