//! The single pass over one record, directed by the table's columns.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::keys::KeyTable;
use super::rescue::{Path, Rescued};
use super::scalar::{self, Fit};
use super::scanner::{Fault, Scanned, Scanner};
use crate::column::{Column, Members, Repeated, Values};
use crate::{Layout, MAX_RECORD_BYTES, MAX_RECORD_CELLS, MAX_RESCUE_GROWTH, Rejection, Tolerance};

/// A member of an object that has no column for it.
pub(super) struct Unplaced {
    pub struct_ordinal: usize,
    /// Its key and value in the record.
    pub span: Range<usize>,
}

/// What a walk leaves behind besides the columns.
pub(super) struct Walker<'l> {
    layout: &'l Layout,
    /// By struct ordinal.
    pub keys: Vec<KeyTable>,
    pub rescued: Rescued,
    pub unplaced: Vec<Unplaced>,
    pub item_cells: usize,
    pub rejection: Option<Rejection>,
    /// The path of the first rescued value that the layout does not tolerate.
    pub intolerable: Option<String>,
    rescue_limit: usize,
    scratch: String,
}

impl<'l> Walker<'l> {
    pub fn new(layout: &'l Layout, keys: Vec<KeyTable>) -> Self {
        Self {
            layout,
            keys,
            rescued: Rescued::default(),
            unplaced: Vec::new(),
            item_cells: 0,
            rejection: None,
            intolerable: None,
            rescue_limit: 0,
            scratch: String::new(),
        }
    }

    pub fn start_record(&mut self, size: usize) {
        self.rescue_limit = (size * MAX_RESCUE_GROWTH).clamp(1 << 20, 2 * MAX_RECORD_BYTES);
        self.intolerable = None;
        self.rescued.clear();
        self.unplaced.clear();
        self.item_cells = 0;
    }

    #[inline(never)]
    pub fn object(
        &mut self,
        outer: &mut Scanner,
        members: &mut Members,
        slot: usize,
        path: &Path,
        depth: usize,
    ) -> Scanned<()> {
        // A copy that never escapes, so that the position stays in a register.
        let mut scanner = *outer;
        let result = self.members(&mut scanner, members, slot, path, depth);
        *outer = scanner;
        result?;
        self.check_required(members, slot)
    }

    #[inline(always)]
    fn members(
        &mut self,
        scanner: &mut Scanner,
        members: &mut Members,
        slot: usize,
        path: &Path,
        depth: usize,
    ) -> Scanned<()> {
        let mut previous = KeyTable::START;
        let mut more = scanner.open(b'}', depth)?;
        while more {
            scanner.peek();
            let start = scanner.position;
            let column = self.keys[members.ordinal].column(scanner, &mut previous)?;
            let key = scanner.bytes_since(start);
            scanner.colon()?;
            if scanner.peek() == b'n' {
                scanner.word(b"null")?;
            } else if let Some(column) = column {
                self.value(
                    scanner,
                    &mut members.columns[column],
                    slot,
                    || Path::Key(path, key),
                    depth + 1,
                )?;
            } else {
                scanner.lend(|scanner| self.rescue(scanner, &Path::Key(path, key), depth + 1))?;
                self.unplaced.push(Unplaced {
                    struct_ordinal: members.ordinal,
                    span: start..scanner.position,
                });
            }
            more = scanner.next_item(b'}')?;
        }
        Ok(())
    }

    fn check_required(&mut self, members: &Members, slot: usize) -> Scanned<()> {
        match members
            .required
            .iter()
            .map(|index| &members.columns[*index])
            .find(|column| column.len <= slot)
        {
            Some(column) => Err(self.missing(column)),
            None => Ok(()),
        }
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
            fit = match scanner.peek() {
                b'-' | b'0'..=b'9' => scalar::append_number(&mut column.values, scanner.number()?),
                b'"' => scalar::append_text(
                    &mut column.values,
                    scanner.string()?.text(&mut self.scratch),
                ),
                b't' | b'f' => scalar::append_boolean(&mut column.values, scanner.boolean()?),
                _ => scanner.lend(|scanner| {
                    self.nested(scanner, &mut column.values, slot, &path(), depth)
                })?,
            };
            column.len += usize::from(fit != Fit::Misfit);
        }
        if fit == Fit::Exact {
            return Ok(());
        }
        scanner.position = start;
        let essential = column.essential;
        scanner.lend(|scanner| self.misfit(scanner, fit, essential, &path(), depth))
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
            (b'{', Values::Struct(members)) => self.object(scanner, members, slot, path, depth)?,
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
        let mut more = scanner.open(b']', depth)?;
        while more {
            self.item(scanner, list, slot, &Path::Index(path, slot - first), depth + 1)?;
            slot += 1;
            more = scanner.next_item(b']')?;
        }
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
        // Two keys with one hash only get the second rescued, so nothing is lost.
        let mut key_hashes = HashSet::default();
        let mut more = scanner.open(b'}', depth)?;
        while more {
            scanner.peek();
            let start = scanner.position;
            let keys = &mut map.columns[0];
            let fit =
                scalar::append_map_key(&mut keys.values, scanner.key()?.text(&mut self.scratch));
            keys.len += usize::from(fit != Fit::Misfit);
            let entry_path = Path::Key(path, scanner.bytes_since(start));
            scanner.colon()?;
            if fit == Fit::Exact
                && key_hashes.insert(FixedState::default().hash_one(keys.values.bytes_at(slot)))
            {
                self.item(scanner, map, slot, &entry_path, depth + 1)?;
                slot += 1;
            } else {
                keys.truncate(slot);
                self.rescue(scanner, &entry_path, depth + 1)?;
            }
            more = scanner.next_item(b'}')?;
        }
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
        self.item_cells += repeated.cells_per_item;
        if self.item_cells > MAX_RECORD_CELLS {
            return Err(self.reject(Rejection::TooManyCells));
        }
        let column = repeated.columns.last_mut().expect("lists and maps have a value column");
        match scanner.peek() {
            b'n' if column.required => Err(self.missing(column)),
            b'n' => scanner.word(b"null"),
            _ => self.value(scanner, column, slot, || *path, depth),
        }
    }

    #[cold]
    fn misfit(
        &mut self,
        scanner: &mut Scanner,
        fit: Fit,
        essential: bool,
        path: &Path,
        depth: usize,
    ) -> Scanned<()> {
        if fit == Fit::Partial && self.layout.tolerance != Tolerance::Nothing {
            return self.keep(scanner, path, depth);
        }
        self.rescue(scanner, path, depth)?;
        if essential {
            Err(self.reject(Rejection::EssentialMisfit { path: path.to_text() }))
        } else {
            Ok(())
        }
    }

    /// A value that is not tolerated does not end the walk: a new column may yet hold it.
    #[inline(never)]
    fn rescue(&mut self, scanner: &mut Scanner, path: &Path, depth: usize) -> Scanned<()> {
        if self.layout.tolerance != Tolerance::All {
            self.intolerable.get_or_insert_with(|| path.to_text());
        }
        self.keep(scanner, path, depth)
    }

    fn keep(&mut self, scanner: &mut Scanner, path: &Path, depth: usize) -> Scanned<()> {
        self.rescued.add(path, scanner.skip_value(depth)?);
        if self.rescued.len() > self.rescue_limit {
            Err(self.reject(Rejection::TooManyMisfits))
        } else {
            Ok(())
        }
    }

    #[cold]
    fn missing(&mut self, column: &Column) -> Fault {
        let column = self.layout.schema.name_by_field_id(column.id).unwrap_or_default().to_owned();
        self.reject(Rejection::Missing { column })
    }

    fn reject(&mut self, rejection: Rejection) -> Fault {
        self.rejection = Some(rejection);
        Fault::Rejected
    }
}
