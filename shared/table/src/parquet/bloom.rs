//! Asks a column chunk's bloom filter for one value, by reading only the block that would hold it.

use std::ops::Range;

use parquet::basic::Type as Physical;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::ColumnChunkMetaData;
use xxhash_rust::xxh64::xxh64;

use crate::Scalar;
use crate::numbers::FixedDecimal;

const BLOCK_BYTES: u64 = 32;

pub(super) struct Probe {
    /// The value in Parquet's plain encoding, without a length.
    plain: Vec<u8>,
    /// In the file.
    pub block: Range<u64>,
}

impl Probe {
    /// `None` if the chunk has no filter that could tell.
    pub fn new(chunk: &ColumnChunkMetaData, value: &Scalar) -> Option<Self> {
        let (start, length) =
            (chunk.bloom_filter_offset()? as u64, chunk.bloom_filter_length()? as u64);
        let number = match value {
            Scalar::Long(number) => Some(i128::from(*number)),
            Scalar::Decimal(units) => Some(*units),
            _ => None,
        };
        let plain = match (chunk.column_type(), value) {
            (Physical::INT32, _) => i32::try_from(number?).ok()?.to_le_bytes().into(),
            (Physical::INT64, _) => i64::try_from(number?).ok()?.to_le_bytes().into(),
            (Physical::BYTE_ARRAY, Scalar::Text(text)) => text.as_bytes().into(),
            (Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY, Scalar::Bytes(bytes)) => {
                bytes.clone()
            }
            (Physical::FIXED_LEN_BYTE_ARRAY, Scalar::Decimal(units)) => {
                let width = chunk.column_descr().type_length() as usize;
                (width <= 16).then(|| FixedDecimal::new(*units, width))?.as_ref().into()
            }
            _ => return None,
        };
        // The header before the blocks is shorter than one.
        let (blocks, header) = (length / BLOCK_BYTES, length % BLOCK_BYTES);
        let first = start + header + (((xxh64(&plain, 0) >> 32) * blocks) >> 32) * BLOCK_BYTES;
        (blocks > 0 && header > 0).then_some(Self { plain, block: first..first + BLOCK_BYTES })
    }

    pub fn may_be_in(&self, block: &[u8]) -> bool {
        Sbbf::new(block).check(&self.plain)
    }
}
