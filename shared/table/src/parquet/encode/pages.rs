//! Compressed pages, and the column chunk that they make.

use std::cell::RefCell;
use std::io::{self, Read};

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, PageType};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::metadata::{ColumnChunkMetaData, ColumnChunkMetaDataBuilder, PageEncodingStats};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use crate::{Error, Result};

thread_local! {
    /// Setting one up costs more than compressing a small file.
    static ZSTD: RefCell<zstd::zstd_safe::CCtx<'static>> = RefCell::new(zstd::zstd_safe::CCtx::create());
}

/// For after other work has pushed its tables out of the processor's cache: clearing new ones takes
/// far less time than fetching the old ones back an entry at a time.
pub(super) fn renew_zstd() {
    ZSTD.set(zstd::zstd_safe::CCtx::create());
}

/// Below this, setting up zstd's tables takes most of its time, and it saves a quarter of a page.
const SMALL_PAGE_BYTES: usize = 1024;

/// A zstd frame of one block that is not compressed.
fn stored_frame(page: &[u8]) -> Bytes {
    const MAGIC: [u8; 4] = 0xfd2f_b528u32.to_le_bytes();
    /// One segment, whose size follows in four bytes.
    const DESCRIPTOR: u8 = 0b1010_0000;
    let (size, last_raw_block) = (page.len() as u32, (page.len() as u32) << 3 | 1);
    [&MAGIC[..], &[DESCRIPTOR], &size.to_le_bytes(), &last_raw_block.to_le_bytes()[..3], page]
        .concat()
        .into()
}

pub(super) struct Compressor {
    codec: Compression,
    /// Whether zstd leaves them uncompressed.
    pub stores_small_pages: bool,
    /// The page being put together.
    pub page: Vec<u8>,
}

impl Compressor {
    pub fn new(codec: Compression) -> Self {
        Self { codec, stores_small_pages: false, page: Vec::new() }
    }

    fn compress(&self, page: &[u8]) -> Result<Bytes> {
        let mut packed = Vec::new();
        let outcome = match self.codec {
            Compression::ZSTD(_) if self.stores_small_pages && page.len() < SMALL_PAGE_BYTES => {
                return Ok(stored_frame(page));
            }
            Compression::ZSTD(level) => ZSTD.with_borrow_mut(|context| {
                packed.reserve(zstd::zstd_safe::compress_bound(page.len()));
                context
                    .compress(&mut packed, page, level.compression_level())
                    .map_err(|code| io::Error::other(zstd::zstd_safe::get_error_name(code)))
            }),
            Compression::SNAPPY => snap::raw::Encoder::new()
                .compress_vec(page)
                .map(|bytes| packed = bytes)
                .map(|()| 0)
                .map_err(Into::into),
            Compression::GZIP(_) => {
                flate2::read::GzEncoder::new(page, Default::default()).read_to_end(&mut packed)
            }
            _ => (&*page).read_to_end(&mut packed),
        };
        outcome.map_err(|error| Error::Invalid(format!("compressing a page: {error}")))?;
        Ok(Bytes::copy_from_slice(&packed))
    }
}

#[derive(Default)]
pub(super) struct Pages {
    pages: Vec<CompressedPage>,
    pub memory: usize,
}

impl Pages {
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    pub fn use_dictionary(&self) -> bool {
        self.pages.iter().any(|page| page.encoding() == Encoding::RLE_DICTIONARY)
    }

    /// Takes the compressor's page.
    pub fn add_data(
        &mut self,
        compressor: &mut Compressor,
        slots: usize,
        encoding: Encoding,
    ) -> Result<()> {
        let buf = compressor.compress(&compressor.page)?;
        self.memory += buf.len();
        let page = Page::DataPage {
            buf,
            num_values: slots as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages.push(CompressedPage::new(page, compressor.page.len()));
        compressor.page.clear();
        Ok(())
    }

    pub fn add_dictionary(
        &mut self,
        compressor: &Compressor,
        plain: &[u8],
        entries: usize,
    ) -> Result<()> {
        let page = Page::DictionaryPage {
            buf: compressor.compress(plain)?,
            num_values: entries as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        self.memory += page.buffer().len();
        self.pages.insert(0, CompressedPage::new(page, plain.len()));
        Ok(())
    }

    /// The chunk's bytes, and its description with offsets into them.
    pub fn finish(
        self,
        column: ColumnDescPtr,
        compressor: &Compressor,
    ) -> Result<(Bytes, ColumnChunkMetaDataBuilder)> {
        let mut sink = TrackedWrite::new(Vec::with_capacity(self.memory + 32 * self.pages.len()));
        let mut writer = SerializedPageWriter::new(&mut sink);
        let mut kinds: Vec<PageEncodingStats> = Vec::new();
        let (mut slots, mut uncompressed, mut data_offset) = (0, 0, 0);
        for page in self.pages {
            let (page_type, encoding) = (page.page_type(), page.encoding());
            match kinds.last_mut() {
                Some(kind) if (kind.page_type, kind.encoding) == (page_type, encoding) => {
                    kind.count += 1
                }
                _ => kinds.push(PageEncodingStats { page_type, encoding, count: 1 }),
            }
            let written = writer.write_page(page)?;
            uncompressed += written.uncompressed_size as i64;
            match page_type {
                PageType::DICTIONARY_PAGE => data_offset = written.bytes_written as i64,
                _ => slots += i64::from(written.num_values),
            }
        }
        let bytes = Bytes::from(sink.into_inner()?);
        let description = ColumnChunkMetaData::builder(column)
            .set_compression(compressor.codec)
            .set_encodings(kinds.iter().map(|kind| kind.encoding).chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(kinds)
            .set_num_values(slots)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed)
            .set_dictionary_page_offset((data_offset > 0).then_some(0))
            .set_data_page_offset(data_offset);
        Ok((bytes, description))
    }
}
