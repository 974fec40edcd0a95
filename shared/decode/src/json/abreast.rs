//! Reads flat records side by side: one member of each, and then the next.
//!
//! Within a record, each value's place depends on the one before, and each has a type of its own.
//! Across records neither holds, so the processor works on several values at once.

use std::hint::cold_path;

use super::keys::KeyTable;
use super::scalar::{self, Fit};
use super::scanner::Scanner;
use super::usual;
use super::words::Literal;
use crate::MAX_RECORD_BYTES;
use crate::column::Column;

/// So many records of a usual size fit in the first-level cache.
pub(crate) const WIDTH: usize = 32;
/// A scanner's position once its record has been read to the end. No key is found there.
const DONE: usize = MAX_RECORD_BYTES + 1;

/// At the first key, if the record is an object that has one.
#[inline]
pub(crate) fn open(record: &[u8]) -> Option<Scanner<'_>> {
    (record.first() == Some(&b'{') && record.len() <= MAX_RECORD_BYTES).then_some(())?;
    let mut scanner = Scanner::new(simdutf8::basic::from_utf8(record).ok()?);
    scanner.open(b'}', 0).ok()?.then_some(scanner)
}

/// Says how many of the first records it has read. In those, the keys are in the order last seen,
/// though any may be missing, and each value is null or a scalar that fits its column exactly.
pub(crate) fn read(
    mut records: &mut [Scanner],
    keys: &KeyTable,
    columns: &mut [Column],
    first_slot: usize,
) -> usize {
    let offered = records.len();
    // Short records must not pay for all the keys of one that was long.
    let bytes: usize = records.iter().map(|record| record.rest().len()).sum();
    let mut scratch = String::new();
    for (key, column) in keys.last_order().take(bytes / offered.max(1) / 2) {
        if records.iter().all(|record| record.position == DONE) {
            break;
        }
        let fitting = match columns.get_mut(column) {
            Some(column) if column.len > first_slot => break,
            Some(column) => member(records, key, first_slot, |scanner, slot| {
                usual::append(scanner, column, slot).or_else(|| {
                    scanner.lend(|scanner| append_any(scanner, column, slot, &mut scratch))
                })
            }),
            None => member(records, key, first_slot, |_, _| None),
        };
        records = &mut records[..fitting];
    }
    let whole = records.iter().take_while(|record| record.position == DONE).count();
    if whole < offered {
        columns.iter_mut().for_each(|column| column.truncate(first_slot + whole));
    }
    whole
}

/// Reads it in each record where it comes next, and says how many came before one that failed.
#[inline(never)]
fn member(
    records: &mut [Scanner],
    key: &Literal,
    first_slot: usize,
    mut append: impl FnMut(&mut Scanner, usize) -> Option<()>,
) -> usize {
    for (index, record) in records.iter_mut().enumerate() {
        let mut scanner = *record;
        if !key.is_eaten(&mut scanner) {
            continue;
        }
        let is_read = scanner.eat(b"null") || append(&mut scanner, first_slot + index).is_some();
        if !is_read || end_member(&mut scanner).is_none() {
            cold_path();
            return index;
        }
        record.position = scanner.position;
    }
    records.len()
}

#[inline(always)]
fn end_member(scanner: &mut Scanner) -> Option<()> {
    if !scanner.next_member().ok()? {
        scanner.end().ok()?;
        scanner.position = DONE;
    }
    Some(())
}

#[inline(never)]
fn append_any(
    scanner: &mut Scanner,
    column: &mut Column,
    slot: usize,
    scratch: &mut String,
) -> Option<()> {
    column.notation.is_none().then_some(())?;
    let fit = scalar::append_next(scanner, &mut column.values, scratch).ok()??;
    column.len = slot + usize::from(fit != Fit::Misfit);
    (fit == Fit::Exact).then_some(())
}

/// How long to go on one record at a time, after too few could be read side by side.
#[derive(Default)]
pub(crate) struct Pause {
    until_row: usize,
    length: usize,
}

impl Pause {
    /// With fewer, the work that is thrown away outweighs the gain.
    const FEWEST: usize = WIDTH / 2;
    const LONGEST: usize = 1024;

    /// The first record shows the order of the keys.
    #[inline]
    pub fn holds(&self, row: usize) -> bool {
        row <= self.until_row
    }

    /// `row` is the next.
    pub fn note(&mut self, read: usize, row: usize) {
        if read < Self::FEWEST {
            self.length = (2 * self.length + 1).min(Self::LONGEST);
            self.until_row = row + self.length;
        } else if read < WIDTH {
            self.until_row = row;
        } else {
            self.length /= 2;
        }
    }
}
