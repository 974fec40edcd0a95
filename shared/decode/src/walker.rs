//! What a pass over one record leaves behind besides the columns, whatever its format.

use crate::column::{Column, Members, Repeated, Values};
use crate::fault::{Fault, Scanned};
use crate::json::keys::KeyTable;
use crate::json::scalar::Fit;
use crate::json::walk::Unplaced;
use crate::rescue::{Path, Rescued};
use crate::{
    Datum, Layout, MAX_RECORD_BYTES, MAX_RECORD_CELLS, MAX_RESCUE_GROWTH, Rejection, Tolerance,
};

pub(crate) struct Walker<'l> {
    pub layout: &'l Layout,
    /// By struct ordinal.
    pub keys: Vec<KeyTable>,
    pub rescued: Rescued,
    /// Whether a rescued value will stay so. A fraction will not, once its column is retyped.
    pub has_misfit: bool,
    /// The ids of the columns that fractions were rescued from.
    pub fractions: Vec<i32>,
    pub unplaced: Vec<Unplaced>,
    pub item_cells: usize,
    pub rejection: Option<Rejection>,
    /// The path of the first rescued value that the layout does not tolerate.
    pub intolerable: Option<String>,
    /// Whether the part being read leaves alone the columns that `row` has a value in.
    pub fills_gaps: bool,
    pub row: usize,
    pub has_skipped: bool,
    /// Whether a Protobuf message's repeated fields have been merged.
    pub is_merged: bool,
    /// The first column whose misfit has rejected a record.
    pub essential_misfit: Option<i32>,
    rescue_limit: usize,
    pub scratch: String,
}

impl<'l> Walker<'l> {
    pub fn new(layout: &'l Layout, keys: Vec<KeyTable>) -> Self {
        Self {
            layout,
            keys,
            rescued: Rescued::default(),
            has_misfit: false,
            fractions: Vec::new(),
            unplaced: Vec::new(),
            item_cells: 0,
            rejection: None,
            intolerable: None,
            fills_gaps: false,
            row: 0,
            has_skipped: false,
            is_merged: false,
            essential_misfit: None,
            rescue_limit: 0,
            scratch: String::new(),
        }
    }

    #[inline]
    pub fn start_record(&mut self, size: usize) {
        self.rescue_limit = (size * MAX_RESCUE_GROWTH).clamp(1 << 20, 2 * MAX_RECORD_BYTES);
        (self.intolerable, self.has_misfit, self.item_cells) = (None, false, 0);
        self.rescued.clear();
        self.fractions.clear();
    }

    pub fn has_exclusions(&self) -> bool {
        !self.layout.excluded.is_empty()
    }

    /// Writes a typed value into an unwritten slot.
    #[inline(always)]
    pub fn place(
        &mut self,
        datum: Datum,
        column: &mut Column,
        slot: usize,
        path: &Path,
    ) -> Scanned<()> {
        column.skip_to(slot);
        let noted = column
            .notation
            .as_ref()
            .and_then(|notation| notation.append(datum, &mut column.values));
        let fit = match noted {
            Some(fit) => fit,
            None => datum.append_to(&mut column.values),
        };
        column.len += usize::from(fit != Fit::Misfit);
        if fit == Fit::Exact { Ok(()) } else { self.misplaced(datum, fit, column, path) }
    }

    #[cold]
    fn misplaced(&mut self, datum: Datum, fit: Fit, column: &Column, path: &Path) -> Scanned<()> {
        let json = datum.to_json();
        let is_fraction = datum.is_fraction() && !json.starts_with('"');
        self.misfit(&json, fit, is_fraction, column, path)
    }

    pub fn misfit(
        &mut self,
        json: &str,
        fit: Fit,
        is_fraction: bool,
        column: &Column,
        path: &Path,
    ) -> Scanned<()> {
        let is_top_level = matches!(path, Path::Key(Path::Root, _) | Path::Name(Path::Root, _));
        if self.fills_gaps && is_top_level && fit == Fit::Misfit && column.len > self.row {
            self.has_skipped = true;
            return Ok(());
        }
        if self.layout.tolerance != Tolerance::Nothing {
            if is_fraction && column.may_widen && matches!(column.values, Values::Long(_)) {
                self.fractions.push(column.id);
                return self.keep(path, json);
            }
            if fit == Fit::Partial {
                self.has_misfit = true;
                return self.keep(path, json);
            }
        }
        self.rescue(path, json)?;
        if column.essential {
            self.essential_misfit.get_or_insert(column.id);
            Err(self.reject(Rejection::EssentialMisfit { path: path.to_text() }))
        } else {
            Ok(())
        }
    }

    /// A value that is not tolerated does not end the walk: a new column may yet hold it.
    pub fn rescue(&mut self, path: &Path, json: &str) -> Scanned<()> {
        match self.layout.tolerance {
            Tolerance::Projection => return Ok(()),
            Tolerance::All => {}
            _ => _ = self.intolerable.get_or_insert_with(|| path.to_text()),
        }
        self.has_misfit = true;
        self.keep(path, json)
    }

    fn keep(&mut self, path: &Path, json: &str) -> Scanned<()> {
        self.rescued.add(path, json);
        if self.rescued.len() > self.rescue_limit {
            Err(self.reject(Rejection::TooManyMisfits))
        } else {
            Ok(())
        }
    }

    /// Without its name there is no telling whether it is one of those to be excluded.
    #[cold]
    pub fn unknown_field(&mut self, path: &Path, datum: Datum) -> Scanned<()> {
        if self.has_exclusions() {
            return Err(self.reject(Rejection::UnknownField { path: path.to_text() }));
        }
        self.rescue(path, &datum.to_json())
    }

    /// Gives the column of a list's next element or a map's next value.
    #[inline]
    pub fn begin_item<'c>(&mut self, repeated: &'c mut Repeated) -> Scanned<&'c mut Column> {
        self.item_cells += repeated.cells_per_item;
        if self.item_cells > MAX_RECORD_CELLS {
            return Err(self.reject(Rejection::TooManyCells));
        }
        Ok(repeated.columns.last_mut().expect("lists and maps have a value column"))
    }

    #[inline]
    pub fn check_required(&mut self, members: &Members, slot: usize) -> Scanned<()> {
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

    #[cold]
    pub fn missing(&mut self, column: &Column) -> Fault {
        let column = self.layout.schema.name_by_field_id(column.id).unwrap_or_default().to_owned();
        self.reject(Rejection::Missing { column })
    }

    pub fn reject(&mut self, rejection: Rejection) -> Fault {
        self.rejection = Some(rejection);
        Fault::Rejected
    }

    pub fn explain(
        &mut self,
        fault: Fault,
        invalid: impl FnOnce(&'static str) -> Rejection,
    ) -> Rejection {
        match fault {
            Fault::Rejected => self.rejection.take().expect("set with the fault"),
            other => other.rejection(invalid),
        }
    }
}
