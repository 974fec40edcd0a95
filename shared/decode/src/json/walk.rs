//! The single pass over one record, directed by the table's columns.

use std::ops::Range;

use foldhash::HashSet;

use super::number::Number;
use super::scalar::{self, Fit};
use super::scanner::Scanner;
use super::usual::{self, Unusual};
use crate::Datum;
use crate::column::{Column, Members, Repeated, Values};
use crate::fault::Scanned;
use crate::rescue::Path;
use crate::walker::Walker;

/// A member of an object that has no column for it.
pub(crate) struct Unplaced {
    pub struct_ordinal: usize,
    /// Its key and value in the record, with any white space before them.
    pub span: Range<usize>,
}

impl Walker<'_> {
    #[inline(never)]
    pub fn object(
        &mut self,
        scanner: &mut Scanner,
        members: &mut Members,
        slot: usize,
        path: &Path,
        depth: usize,
    ) -> Scanned<()> {
        let mut trail = self.keys[members.ordinal].start();
        let mut more = scanner.open(b'}', depth)?;
        while more {
            let (keys, columns) = (&mut self.keys[members.ordinal], &mut members.columns);
            let Some(Unusual { start, column }) =
                usual::members(scanner, keys, &mut trail, columns, slot)?
            else {
                break;
            };
            let key = scanner.bytes_since(start).trim_ascii_start();
            let path = || {
                let end = key.iter().rposition(|byte| *byte == b'"').expect("a key has quotes");
                Path::Key(path, &key[..=end])
            };
            match columns.get_mut(column) {
                _ if scanner.peek() == b'n' => scanner.word(b"null")?,
                Some(column) => self.value(scanner, column, slot, path, depth + 1)?,
                None => {
                    self.rescue_next(scanner, &path(), depth + 1)?;
                    self.unplaced.push(Unplaced {
                        struct_ordinal: members.ordinal,
                        span: start..scanner.position,
                    });
                }
            }
            more = scanner.next_item(b'}')?;
        }
        Ok(())
    }

    /// A whole JSON text, which is not part of the record's own.
    pub fn place_json(
        &mut self,
        json: &str,
        column: &mut Column,
        slot: usize,
        path: &Path,
        depth: usize,
    ) -> Scanned<()> {
        let mut scanner = Scanner::new(json);
        if scanner.peek() != b'n' {
            self.value(&mut scanner, column, slot, || *path, depth)?;
        }
        Ok(())
    }

    /// Any value but null, whose first byte `peek` showed.
    #[inline(always)]
    fn value<'p>(
        &mut self,
        scanner: &mut Scanner,
        column: &mut Column,
        slot: usize,
        path: impl Fn() -> Path<'p>,
        depth: usize,
    ) -> Scanned<()> {
        let start = scanner.position;
        let mut fit = Fit::Misfit;
        if column.len <= slot {
            column.skip_to(slot);
            fit = if column.notation.is_some()
                && let Some(fit) = scanner.lend(|scanner| self.noted(scanner, column, depth))?
            {
                fit
            } else if let Some(fit) =
                scalar::append_next(scanner, &mut column.values, &mut self.scratch)?
            {
                fit
            } else {
                scanner.lend(|scanner| {
                    self.nested(scanner, &mut column.values, slot, &path(), depth)
                })?
            };
            column.len += usize::from(fit != Fit::Misfit);
        }
        if fit == Fit::Exact {
            return Ok(());
        }
        scanner.position = start;
        scanner.lend(|scanner| self.json_misfit(scanner, fit, column, slot, &path(), depth))
    }

    /// Consumes the value only if the column's notation has something to say of it.
    #[inline(never)]
    fn noted(
        &mut self,
        scanner: &mut Scanner,
        column: &mut Column,
        depth: usize,
    ) -> Scanned<Option<Fit>> {
        let (notation, start) =
            (column.notation.as_ref().expect("checked by the caller"), scanner.position);
        let datum = match scanner.peek() {
            b'"' => Datum::Text(scanner.string()?.text(&mut self.scratch)),
            b'-' | b'0'..=b'9' => Datum::Number(scanner.skip_value(depth)?),
            _ if notation.takes_any_value(&column.values) => {
                Datum::Json(scanner.skip_value(depth)?)
            }
            _ => return Ok(None),
        };
        let fit = notation.append(datum, &mut column.values);
        if fit.is_none() {
            scanner.position = start;
        }
        Ok(fit)
    }

    #[inline(never)]
    fn nested(
        &mut self,
        scanner: &mut Scanner,
        values: &mut Values,
        slot: usize,
        path: &Path,
        depth: usize,
    ) -> Scanned<Fit> {
        match (scanner.peek(), values) {
            (b'{', Values::Struct(members)) => {
                self.object(scanner, members, slot, path, depth)?;
                self.check_required(members, slot)?
            }
            (b'{', Values::Map(entries)) => self.map(scanner, entries, path, depth)?,
            (b'[', Values::List(elements)) => self.list(scanner, elements, path, depth)?,
            _ => return Ok(Fit::Misfit),
        }
        Ok(Fit::Exact)
    }

    fn list(
        &mut self,
        scanner: &mut Scanner,
        list: &mut Repeated,
        path: &Path,
        depth: usize,
    ) -> Scanned<()> {
        let first = list.items();
        let mut slot = first;
        scanner.each_item(b']', depth, |scanner| {
            self.item(scanner, list, slot, &Path::Index(path, slot - first), depth + 1)?;
            slot += 1;
            Ok(())
        })?;
        list.offsets.push(slot as i32);
        Ok(())
    }

    fn map(
        &mut self,
        scanner: &mut Scanner,
        map: &mut Repeated,
        path: &Path,
        depth: usize,
    ) -> Scanned<()> {
        let mut slot = map.items();
        let mut key_hashes = HashSet::default();
        scanner.each_item(b'}', depth, |scanner| {
            scanner.peek();
            let start = scanner.position;
            let is_added =
                map.add_key(slot, &mut key_hashes, scanner.key()?.text(&mut self.scratch));
            let entry_path = Path::Key(path, scanner.bytes_since(start));
            scanner.colon()?;
            if is_added {
                self.item(scanner, map, slot, &entry_path, depth + 1)?;
                slot += 1;
            } else {
                self.rescue_next(scanner, &entry_path, depth + 1)?;
            }
            Ok(())
        })?;
        map.offsets.push(slot as i32);
        Ok(())
    }

    /// A list's element or a map's value.
    fn item(
        &mut self,
        scanner: &mut Scanner,
        repeated: &mut Repeated,
        slot: usize,
        path: &Path,
        depth: usize,
    ) -> Scanned<()> {
        let column = self.begin_item(repeated)?;
        match scanner.peek() {
            b'n' if column.required => Err(self.missing(column)),
            b'n' => scanner.word(b"null"),
            _ => self.value(scanner, column, slot, || *path, depth),
        }
    }

    #[cold]
    fn json_misfit(
        &mut self,
        scanner: &mut Scanner,
        fit: Fit,
        column: &Column,
        slot: usize,
        path: &Path,
        depth: usize,
    ) -> Scanned<()> {
        let json = scanner.skip_value(depth)?;
        let is_fraction = || {
            Number::parse(json)
                .is_some_and(|number| !number.is_whole() && number.to_double().is_some())
        };
        self.misfit(
            json,
            fit,
            column.may_widen && column.len <= slot && is_fraction(),
            column,
            path,
        )
    }

    #[inline(never)]
    fn rescue_next(&mut self, scanner: &mut Scanner, path: &Path, depth: usize) -> Scanned<()> {
        self.rescue(path, scanner.skip_value(depth)?)
    }
}
