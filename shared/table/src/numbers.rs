//! Varints and decimals, whose bytes are the same in Avro and in Parquet.

use iceberg::spec::Type;

#[inline]
pub(crate) fn push_varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Reads a big-endian two's complement number of up to 16 bytes.
pub(crate) fn decimal_from_bytes(bytes: &[u8]) -> i128 {
    let sign = if bytes.first().is_some_and(|byte| *byte >= 0x80) { -1 } else { 0 };
    bytes.iter().fold(sign, |sum, byte| sum << 8 | i128::from(*byte))
}

/// In bytes.
pub(crate) fn decimal_width(precision: u32) -> usize {
    Type::decimal_required_bytes(precision).map_or(16, |bytes| bytes as usize)
}

/// A decimal's units, big-endian in a width of up to 16 bytes.
#[derive(Clone, Copy)]
pub(crate) struct FixedDecimal([u8; 16], usize);

impl FixedDecimal {
    #[inline]
    pub fn new(units: i128, width: usize) -> Self {
        Self(units.to_be_bytes(), width)
    }
}

impl AsRef<[u8]> for FixedDecimal {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.0[16 - self.1..]
    }
}
