//! The loop in which most of a record's time is spent: scalars that fit their columns.
//!
//! It is kept apart from the walk so that all it needs stays in registers.

use std::hint::cold_path;

use super::keys::{KeyTable, Trail};
use super::number::Number;
use super::scanner::Scanner;
use crate::column::{Column, Values};
use crate::fault::Scanned;
use crate::time;

/// A member whose key has been read, and whose value is left to the walk.
pub(super) struct Unusual {
    /// Of its key in the record, or of the white space before that.
    pub start: usize,
    pub column: usize,
}

/// Reads from a member to the end of its object, unless one is unusual.
#[inline(never)]
pub(super) fn members(
    outer: &mut Scanner,
    keys: &mut KeyTable,
    outer_trail: &mut Trail,
    columns: &mut [Column],
    slot: usize,
) -> Scanned<Option<Unusual>> {
    let (mut scanner, mut trail) = (*outer, *outer_trail);
    let outcome = loop {
        let start = scanner.position;
        let column = match keys.column(&mut scanner, &mut trail) {
            Ok(column) => column,
            Err(fault) => break Err(fault),
        };
        if !scanner.eat(b"null")
            && columns
                .get_mut(column)
                .and_then(|column| append(&mut scanner, column, slot))
                .is_none()
        {
            cold_path();
            break Ok(Some(Unusual { start, column }));
        }
        match scanner.next_member() {
            Ok(true) => {}
            end => break end.map(|_| None),
        }
    };
    (outer.position, *outer_trail) = (scanner.position, trail);
    outcome
}

/// Going by the column's type spares a second decision, on the value's first byte.
#[inline(always)]
pub(super) fn append(scanner: &mut Scanner, column: &mut Column, slot: usize) -> Option<()> {
    if column.len != slot {
        cold_path();
        if column.len > slot {
            return None;
        }
        column.skip_to(slot);
    }
    if column.notation.is_some() {
        return None;
    }
    let mut ahead = *scanner;
    match &mut column.values {
        Values::Long(values) => values.push(match ahead.short_whole() {
            Some(whole) => whole,
            None => ahead.lend(|ahead| other_number(ahead, Number::to_long))?,
        }),
        Values::Double(values) => values.push(match ahead.short_fraction() {
            Some(number) => number.short_double(),
            None => ahead.lend(|ahead| other_number(ahead, Number::to_double))?,
        }),
        Values::String(strings) => strings.push(ahead.unescaped_string()?),
        Values::Boolean(values) => values.push(ahead.boolean().ok()?),
        Values::Timestamp { values, zoned, in_nanos } => {
            let moment = time::timestamp(ahead.unescaped_string()?)?;
            let (ticks, is_exact) = moment.ticks(*in_nanos)?;
            (is_exact && moment.zoned == *zoned).then(|| values.push(ticks))?
        }
        _ => return None,
    }
    (scanner.position, column.len) = (ahead.position, slot + 1);
    Some(())
}

#[cold]
#[inline(never)]
fn other_number<'a, T>(
    scanner: &mut Scanner<'a>,
    convert: impl Fn(Number<'a>) -> Option<T>,
) -> Option<T> {
    convert(scanner.number().ok()?)
}
