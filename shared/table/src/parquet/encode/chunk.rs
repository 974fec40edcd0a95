//! One leaf column of one row group. It uses a dictionary for as long as that pays.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use arrow_schema::DataType;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::ColumnDescPtr;

use super::dictionary::{ByteArray, Dictionary, Value};
use super::hybrid;
use super::levels::{Indices, Levels, Slots};
use super::pages::{Compressor, Pages};
use super::statistics::Gatherer;
use crate::Result;
use crate::numbers::FixedDecimal;

const MAX_PAGE_BYTES: usize = 1 << 20;
const MAX_PAGE_SLOTS: usize = 1 << 16;
/// What a page's indices may come to, should the dictionary be given up.
const MAX_SPELLED_OUT_BYTES: usize = 16 << 20;
const MAX_DICTIONARY_BYTES: usize = 2 << 20;
/// The dictionary is judged after each so many values.
const BLOCK: usize = 1024;
/// About what one more page costs in headers.
const PAGE_OVERHEAD: usize = 48;

pub(super) struct Chunk {
    column: ColumnDescPtr,
    dictionary: Dictionary,
    uses_dictionary: bool,
    /// The open page. Its values are either `indices` or `plain`.
    slots: usize,
    definitions: Levels,
    repetitions: Levels,
    indices: Vec<u16>,
    plain: Vec<u8>,
    pages: Pages,
    nulls: usize,
    gatherer: Gatherer,
}

impl Chunk {
    pub fn new(column: ColumnDescPtr, bloom_rate: Option<f64>) -> Self {
        Self {
            uses_dictionary: column.physical_type() != Physical::BOOLEAN,
            dictionary: Dictionary::default(),
            slots: 0,
            definitions: Levels::new(column.max_def_level()),
            repetitions: Levels::new(column.max_rep_level()),
            column,
            indices: Vec::new(),
            plain: Vec::new(),
            pages: Pages::default(),
            nulls: 0,
            gatherer: Gatherer::new(bloom_rate),
        }
    }

    pub fn memory(&self) -> usize {
        self.pages.memory + self.dictionary.memory() + self.open_page_memory()
    }

    pub fn open_page_memory(&self) -> usize {
        self.definitions.memory()
            + self.repetitions.memory()
            + self.indices.len() * 2
            + self.plain.len()
    }

    /// The slots are those of whole rows, so a page never ends inside one.
    pub fn write(
        &mut self,
        slots: &Slots,
        array: &dyn Array,
        compressor: &mut Compressor,
    ) -> Result<()> {
        self.slots += slots.len();
        self.definitions.add(&slots.definitions);
        self.repetitions.add(&slots.repetitions);
        self.nulls += slots.len() - slots.indices.len();
        if slots.indices.len() > 0 {
            self.add_values(array, &slots.indices);
        }
        let spelled_out =
            self.indices.len() * self.dictionary.plain.len() / self.dictionary.len().max(1);
        if self.slots >= MAX_PAGE_SLOTS
            || self.plain.len() >= MAX_PAGE_BYTES
            || spelled_out >= MAX_SPELLED_OUT_BYTES
        {
            self.close_page(compressor)?;
        }
        Ok(())
    }

    fn add_values(&mut self, array: &dyn Array, at: &Indices) {
        match (array.data_type(), self.column.physical_type()) {
            (DataType::Decimal128(..), physical) => {
                let (units, length) = (
                    array.as_primitive::<Decimal128Type>().values(),
                    self.column.type_length() as usize,
                );
                match physical {
                    Physical::INT32 => self.add(at, |index| units[index] as u32),
                    Physical::INT64 => self.add(at, |index| units[index] as u64),
                    _ => self.add(at, |index| {
                        ByteArray::<_, true>(FixedDecimal::new(units[index], length))
                    }),
                }
            }
            (DataType::Boolean, _) => {
                let flags = array.as_boolean().values();
                self.add(at, |index| u8::from(flags.value(index)));
            }
            (DataType::Utf8, _) => {
                let texts = array.as_string::<i32>();
                self.add(at, |index| ByteArray::<_, false>(texts.value(index).as_bytes()));
            }
            (DataType::LargeBinary, _) => {
                let bytes = array.as_binary::<i64>();
                self.add(at, |index| ByteArray::<_, false>(bytes.value(index)));
            }
            (DataType::FixedSizeBinary(_), _) => {
                let bytes = array.as_fixed_size_binary();
                self.add(at, |index| ByteArray::<_, true>(bytes.value(index)));
            }
            (_, Physical::INT32 | Physical::FLOAT) => self.add_words::<u32>(array, at),
            _ => self.add_words::<u64>(array, at),
        }
    }

    /// Numbers, dates and times go by their bits.
    fn add_words<Word: ArrowNativeType + Value>(&mut self, array: &dyn Array, at: &Indices) {
        let data = array.to_data();
        let words: &[Word] =
            &ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len());
        self.add(at, |index| words[index]);
    }

    #[inline]
    fn add<V: Value>(&mut self, at: &Indices, value: impl Fn(usize) -> V + Copy) {
        match at {
            Indices::Run(run) => run
                .clone()
                .step_by(BLOCK)
                .for_each(|start| self.add_block((start..run.end.min(start + BLOCK)).map(value))),
            Indices::Picked(picked) => picked
                .chunks(BLOCK)
                .for_each(|block| self.add_block(block.iter().map(|index| value(*index as usize)))),
        }
    }

    #[inline]
    fn add_block<V: Value>(&mut self, values: impl ExactSizeIterator<Item = V>) {
        if !self.uses_dictionary {
            return values.for_each(|value| value.append_plain(&mut self.plain));
        }
        let dictionary = &mut self.dictionary;
        dictionary.reserve(values.len());
        self.indices.extend(values.map(|value| dictionary.index_of(value)));
        let is_full = dictionary.len() + BLOCK > Dictionary::MAX_ENTRIES
            || dictionary.plain.len() > MAX_DICTIONARY_BYTES;
        let hardly_repeats = self.pages.is_empty()
            && self.indices.len() >= BLOCK
            && dictionary.len() * 100 > self.indices.len() * 97;
        if is_full || hardly_repeats {
            self.give_up_dictionary();
        }
    }

    /// Earlier pages keep it.
    fn give_up_dictionary(&mut self) {
        self.uses_dictionary = false;
        self.indices
            .drain(..)
            .for_each(|index| self.plain.extend_from_slice(self.dictionary.entry(index.into())));
        if !self.pages.use_dictionary() {
            self.dictionary = Dictionary::default();
        }
    }

    fn index_width(&self) -> usize {
        hybrid::bit_width(self.dictionary.len().saturating_sub(1)).max(1)
    }

    /// Judged on the first page that has values.
    fn dictionary_pays(&self) -> bool {
        let (values, bytes) = (self.indices.len(), self.dictionary.plain.len());
        self.pages.use_dictionary()
            || PAGE_OVERHEAD + bytes + values * self.index_width() / 8
                < bytes * values / self.dictionary.len()
    }

    pub fn close_page(&mut self, compressor: &mut Compressor) -> Result<()> {
        if !self.indices.is_empty() && !self.dictionary_pays() {
            self.give_up_dictionary();
        }
        let page = &mut compressor.page;
        self.repetitions.drain_into(page);
        self.definitions.drain_into(page);
        let encoding =
            if self.indices.is_empty() { Encoding::PLAIN } else { Encoding::RLE_DICTIONARY };
        if encoding == Encoding::RLE_DICTIONARY {
            page.push(self.index_width() as u8);
            hybrid::encode(&self.indices, self.index_width(), page);
        } else if self.column.physical_type() == Physical::BOOLEAN {
            page.extend(
                self.plain
                    .chunks(8)
                    .map(|flags| flags.iter().rev().fold(0, |byte, flag| byte << 1 | flag)),
            );
        } else {
            page.extend_from_slice(&self.plain);
        }
        self.gatherer.add(&self.column, &self.plain);
        self.pages.add_data(compressor, std::mem::take(&mut self.slots), encoding)?;
        self.indices.clear();
        self.plain.clear();
        Ok(())
    }

    pub fn finish(
        mut self,
        rows: usize,
        compressor: &mut Compressor,
        row_group: &mut SerializedRowGroupWriter<Vec<u8>>,
    ) -> Result<()> {
        if self.slots > 0 {
            self.close_page(compressor)?;
        }
        if self.pages.use_dictionary() {
            self.gatherer.add(&self.column, &self.dictionary.plain);
            self.pages.add_dictionary(compressor, &self.dictionary.plain, self.dictionary.len())?;
        }
        let (statistics, bloom_filter) = self.gatherer.finish(&self.column, self.nulls as u64);
        let (bytes, description) = self.pages.finish(self.column, compressor)?;
        let metadata = description.set_statistics(statistics).build()?;
        let result = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter,
            column_index: None,
            offset_index: None,
        };
        Ok(row_group.append_column(&bytes, result)?)
    }
}
