//! Looks at several bytes of JSON text at once.

use std::hint::cold_path;

use wide::u8x32;

use super::scanner::Scanner;

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES << 7;

/// Keys are short, so comparing words inline beats a call to `memcmp`.
#[inline(always)]
pub(super) fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    fn ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        (left.first_chunk::<N>() == right.first_chunk::<N>())
            & (left.last_chunk::<N>() == right.last_chunk::<N>())
    }
    match right.len() {
        8..=16 => ends::<8>(left, right),
        17..=32 => ends::<16>(left, right),
        4..8 => ends::<4>(left, right),
        _ => left == right,
    }
}

/// Text that is looked for again and again. Unlike `same_bytes`, this does not branch on its length.
pub(super) struct Literal {
    start: [u8; 32],
    /// A bit for each byte of `start` that does not count.
    past_end: u32,
    bytes: Box<[u8]>,
}

impl Literal {
    pub fn new(bytes: &[u8]) -> Self {
        let (mut start, length) = ([0; 32], bytes.len().min(32));
        start[..length].copy_from_slice(&bytes[..length]);
        Self { start, past_end: u32::MAX.unbounded_shl(length as u32), bytes: bytes.into() }
    }

    /// Consumes it if it comes next.
    #[inline(always)]
    pub fn is_eaten(&self, scanner: &mut Scanner) -> bool {
        if let Some(start) = scanner.ahead() {
            let same =
                u8x32::from_array(*start).simd_eq(u8x32::from_array(self.start)).to_bitmask();
            if same | self.past_end != u32::MAX {
                return false;
            }
            if self.bytes.len() <= 32 {
                scanner.position += self.bytes.len();
                return true;
            }
        }
        cold_path();
        scanner.eat(&self.bytes)
    }
}

/// A quick and weak hash of the text's first key and the white space before it.
#[inline(always)]
pub(super) fn key_hash(text: &[u8; 32]) -> u64 {
    let quotes = u8x32::from_array(*text).simd_eq(u8x32::splat(b'"')).to_bitmask();
    let end = (quotes & quotes.wrapping_sub(1) | 1 << 31).trailing_zeros() as usize;
    let word = |start: usize| u64::from_le_bytes(*text[start..].first_chunk().expect("inside"));
    let inside = !u64::MAX.unbounded_shl(8 * end as u32);
    let ends = (word(0) & inside).rotate_left(29) ^ word(end.saturating_sub(8)) & inside;
    (ends ^ ends >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40
}

/// How many bytes come before the next quote, backslash or control character.
#[inline(always)]
pub(super) fn plain_bytes(block: &[u8; 32]) -> usize {
    let block = u8x32::from_array(*block);
    let is_control = block.min(u8x32::splat(b' ' - 1)).simd_eq(block);
    let stops = block.simd_eq(u8x32::splat(b'"')) | block.simd_eq(u8x32::splat(b'\\')) | is_control;
    stops.to_bitmask().trailing_zeros() as usize
}

/// The same for any length.
#[inline(always)]
pub(super) fn plain_run(bytes: &[u8]) -> usize {
    let (blocks, tail) = bytes.as_chunks();
    for (index, block) in blocks.iter().enumerate() {
        if let plain @ ..32 = plain_bytes(block) {
            return index * 32 + plain;
        }
    }
    blocks.len() * 32
        + tail.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count()
}

/// The digits that eight bytes begin with. A loop over them would be mispredicted whenever a
/// number's length differs from the last record's.
#[derive(Clone, Copy)]
pub(super) struct Digits {
    values: u64,
    /// The high bit of each byte that is no digit.
    stops: u64,
}

impl Digits {
    #[inline(always)]
    pub fn new(bytes: &[u8; 8]) -> Self {
        let values = u64::from_le_bytes(*bytes) ^ (ONES * u64::from(b'0'));
        Self { values, stops: (values.wrapping_add(ONES * (0x80 - 10)) | values) & HIGH_BITS }
    }

    #[inline(always)]
    pub fn count(self) -> usize {
        self.stops.trailing_zeros() as usize / 8
    }

    /// The byte after them, or the first of eight digits.
    #[inline(always)]
    pub fn stop(self, bytes: &[u8; 8]) -> u8 {
        bytes[self.count() % 8]
    }

    /// Whether there are any, and no zero leads others.
    #[inline(always)]
    pub fn is_whole_part(self) -> bool {
        ((self.values as u8) | (self.count() == 1) as u8).wrapping_sub(1) < 9
    }

    /// Goes on past the first stop.
    #[inline(always)]
    pub fn with_fraction(self) -> Self {
        Self { stops: self.stops & self.stops.wrapping_sub(1), ..self }
    }

    /// Leaves out the stop after `whole`.
    #[inline(always)]
    pub fn value_without(self, whole: Self) -> u64 {
        let moved = whole.stops ^ whole.stops.wrapping_sub(1);
        Self { values: self.values << 8 & moved | self.values & !moved, ..self }.value()
    }

    #[inline(always)]
    pub fn value(self) -> u64 {
        let digits = self.values.unbounded_shl(64 - 8 * self.count() as u32);
        let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
        fours.wrapping_mul(10_000 << 32 | 1) >> 32
    }
}
