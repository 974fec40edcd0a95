//! JSON objects into columns, with no value tree between.

mod infer;
mod keys;
mod number;
mod rescue;
mod scalar;
mod scanner;
mod walk;

use arrow_array::ArrayRef;

use self::infer::ObjectShape;
use self::keys::KeyTable;
use self::rescue::Path;
use self::scanner::{Fault, Scanner};
use self::walk::Walker;
use crate::column::{self, Members, Planner, StructPlace};
use crate::growth::{Growth, full_name};
use crate::{Inferred, Layout, MAX_RECORD_BYTES, NewField, Rejection};

/// Decodes one batch of records. A rejected record leaves no trace in the columns.
pub struct JsonDecoder<'l> {
    layout: &'l Layout,
    root: Members,
    walker: Walker<'l>,
    /// By struct ordinal, with the values that had no column there.
    structs: Vec<(StructPlace, ObjectShape)>,
    room_for_columns: usize,
    cells_per_row: usize,
    item_cells: usize,
    rows: usize,
}

impl<'l> JsonDecoder<'l> {
    pub fn new(layout: &'l Layout) -> Self {
        let mut planner =
            Planner { essential_ids: &layout.essential_ids, structs: Vec::new(), leaves: 0 };
        let root = planner.members(None, &layout.fields, 0);
        let keys = planner.structs.iter().map(|place| KeyTable::new(&place.fields)).collect();
        Self {
            layout,
            cells_per_row: column::cells(&root.columns),
            root,
            walker: Walker::new(layout, keys),
            structs: planner
                .structs
                .into_iter()
                .map(|place| (place, ObjectShape::default()))
                .collect(),
            room_for_columns: layout.max_columns.saturating_sub(planner.leaves),
            item_cells: 0,
            rows: 0,
        }
    }

    /// Adds a row, and returns its rescued values as a JSON object.
    pub fn push(&mut self, record: &[u8]) -> Result<Option<&str>, Rejection> {
        if let Err(rejection) = self.walk(record) {
            self.root.columns.iter_mut().for_each(|column| column.truncate(self.rows));
            return Err(rejection);
        }
        self.rows += 1;
        self.item_cells += self.walker.item_cells;
        Ok(self.walker.rescued.json())
    }

    /// Adds a row of nulls.
    pub fn push_blank(&mut self) -> Result<(), Rejection> {
        self.push(b"{}").map(|_| ())
    }

    fn walk(&mut self, record: &[u8]) -> Result<(), Rejection> {
        if record.len() > MAX_RECORD_BYTES {
            return Err(Rejection::TooLarge);
        }
        let text = simdutf8::basic::from_utf8(record).map_err(|_| Rejection::NotUtf8)?;
        let mut scanner = Scanner::new(text);
        scanner.eat("\u{feff}".as_bytes());
        if scanner.end().is_ok() {
            return Err(Rejection::Empty);
        }
        self.walker.start_record(record.len());
        let is_object = scanner.peek() == b'{';
        let walked = if is_object {
            self.walker.object(&mut scanner, &mut self.root, self.rows, &Path::Root, 0)
        } else {
            scanner.skip_value(0).map(|_| ())
        };
        walked
            .and_then(|()| scanner.end())
            .map_err(|fault| self.explain(fault, scanner.position))?;
        if !is_object {
            return Err(Rejection::NotAnObject);
        }
        self.observe_unplaced(text);
        self.walker.intolerable.take().map_or(Ok(()), |path| Err(Rejection::Misfit { path }))
    }

    fn observe_unplaced(&mut self, text: &str) {
        if self.room_for_columns > 0 || !self.layout.awaited.is_empty() {
            for member in &self.walker.unplaced {
                let shape = &mut self.structs[member.struct_ordinal].1;
                shape
                    .observe_member(&mut Scanner::new(&text[member.span.clone()]))
                    .expect("already validated");
            }
        }
    }

    fn explain(&mut self, fault: Fault, position: usize) -> Rejection {
        let problem = match fault {
            Fault::Rejected => return self.walker.rejection.take().expect("set with the fault"),
            Fault::TooDeep => return Rejection::TooDeep,
            Fault::ExpectedValue => "expected a value",
            Fault::ExpectedKey => "expected a key in double quotes",
            Fault::ExpectedColon => "expected a colon",
            Fault::ExpectedSeparator => "expected a comma or a closing bracket",
            Fault::BadNumber => "a malformed number",
            Fault::BadEscape => "a malformed escape, or half of a surrogate pair",
            Fault::BadString => "a string that is not closed, or holds a control character",
            Fault::TrailingText => "text after the end of the value",
        };
        Rejection::InvalidJson { position, problem }
    }

    /// The cells that the columns will hold, which is what their memory grows with.
    pub fn cells(&self) -> usize {
        self.rows * self.cells_per_row + self.item_cells
    }

    /// Columns for the values that had none. Add them to the table, and decode again.
    pub fn infer(&self) -> Inferred {
        if self.layout.awaited.is_empty() && self.structs.iter().all(|(_, shape)| shape.is_empty())
        {
            return Inferred::default();
        }
        let mut growth = Growth::new(self.layout, self.room_for_columns);
        for ((place, shape), keys) in self.structs.iter().zip(&self.walker.keys) {
            let parent = place.id.and_then(|id| self.layout.schema.name_by_field_id(id));
            let fields = shape.fields(parent, place.depth + 1, &mut growth);
            growth
                .inferred
                .fields
                .extend(fields.into_iter().map(|field| NewField { parent_id: place.id, field }));
            if !self.layout.awaited.is_empty() {
                growth
                    .inferred
                    .names_seen
                    .extend(keys.keys_seen().map(|key| full_name(parent, key)));
            }
        }
        growth.inferred
    }

    /// One array for each of the layout's fields.
    pub fn finish(self) -> Vec<ArrayRef> {
        column::finish_all(self.root.columns, self.rows, &self.layout.arrow_fields)
    }
}
