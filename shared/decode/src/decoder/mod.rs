//! One batch of records into columns.

mod infer;
mod json;
mod typed;

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::ArrayRef;
use iceberg::spec::PrimitiveType;

use self::typed::Plan;
use crate::column::{self, Members, Planner, StructPlace};
use crate::json::abreast::Pause;
use crate::json::infer::ObjectShape;
use crate::json::keys::KeyTable;
use crate::rescue::Path;
use crate::walker::Walker;
use crate::{Datum, Layout, MAX_RECORD_BYTES, Message, Rejection};

/// The column of a value that is not a record.
const VALUE_COLUMN: &str = "value";

#[derive(Clone, Copy)]
pub enum Payload<'l, 'a> {
    Json(&'a [u8]),
    Typed(Message<'l, 'a>),
    Single(Datum<'a>),
    /// For a column of text, whether or not it is UTF-8.
    Text(&'a [u8]),
}

/// A record's key or its value.
#[derive(Clone, Copy)]
pub struct Part<'l, 'a> {
    pub payload: Payload<'l, 'a>,
    /// `None` makes a column of each of its fields.
    pub column: Option<&'l str>,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Value,
    /// These two leave alone the columns that an earlier part has filled.
    Key,
    Default,
}

pub struct Row<'a> {
    /// A JSON object.
    pub rescued: Option<&'a str>,
    /// Whether any of it will stay rescued.
    pub has_misfit: bool,
}

/// A rejected record leaves no trace in the columns.
pub struct Decoder<'l> {
    layout: &'l Layout,
    root: Members,
    walker: Walker<'l>,
    /// By struct ordinal, with the JSON values that had no column there.
    structs: Vec<(StructPlace, ObjectShape)>,
    room_for_columns: usize,
    rows: usize,
    plans: Vec<Plan<'l>>,
    last_plan: usize,
    /// Memory for the Protobuf reader, kept between records.
    protobuf_seen: Vec<bool>,
    /// The columns that single values found missing.
    singles: BTreeMap<&'l str, PrimitiveType>,
    fractions: BTreeSet<i32>,
    cells_per_row: usize,
    item_cells: usize,
    pause: Pause,
}

impl<'l> Decoder<'l> {
    pub fn new(layout: &'l Layout) -> Self {
        let mut planner = Planner { layout, structs: Vec::new(), leaves: 0 };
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
            room_for_columns: if layout.is_frozen {
                0
            } else {
                layout.max_columns.saturating_sub(planner.leaves)
            },
            rows: 0,
            plans: Vec::new(),
            last_plan: 0,
            protobuf_seen: Vec::new(),
            singles: BTreeMap::new(),
            fractions: BTreeSet::new(),
            item_cells: 0,
            pause: Pause::default(),
        }
    }

    /// Spares the columns from growing step by step.
    pub fn expect_rows(&mut self, rows: usize) {
        self.root.columns.iter_mut().for_each(|column| column.values.reserve(rows));
    }

    /// The cells that each row takes, not counting the items of lists and maps.
    pub fn cells_per_row(&self) -> usize {
        self.cells_per_row
    }

    /// Adds one row. Without parts it is all nulls.
    #[inline]
    pub fn push(&mut self, parts: &[Part<'l, '_>]) -> Result<Row<'_>, Rejection> {
        match self.read(parts) {
            Ok(()) => {}
            Err(Rejection::Scattered) => self.read_merged(parts)?,
            Err(rejection) => return Err(rejection),
        }
        self.rows += 1;
        self.item_cells += self.walker.item_cells;
        if !self.walker.fractions.is_empty() {
            self.fractions.extend(&self.walker.fractions);
        }
        Ok(Row { rescued: self.walker.rescued.json(), has_misfit: self.walker.has_misfit })
    }

    #[inline]
    fn read(&mut self, parts: &[Part<'l, '_>]) -> Result<(), Rejection> {
        let size = |part: &Part| match part.payload {
            Payload::Json(bytes)
            | Payload::Typed(Message { bytes, .. })
            | Payload::Text(bytes)
            | Payload::Single(Datum::Bytes(bytes)) => bytes.len(),
            Payload::Single(Datum::Text(text) | Datum::Json(text)) => text.len(),
            Payload::Single(_) => 0,
        };
        let size: usize = parts.iter().map(size).sum();
        if size > MAX_RECORD_BYTES {
            return Err(Rejection::TooLarge);
        }
        self.walker.start_record(size);
        // Handing on a whole result, even a good one, would stall the processor for each record.
        for part in parts {
            self.read_part(part).map_err(|rejection| self.undo_row(rejection))?;
        }
        self.check_row().map_err(|rejection| self.undo_row(rejection))?;
        Ok(())
    }

    #[cold]
    fn undo_row(&mut self, rejection: Rejection) -> Rejection {
        self.root.columns.iter_mut().for_each(|column| column.truncate(self.rows));
        rejection
    }

    #[inline]
    fn check_row(&mut self) -> Result<(), Rejection> {
        let complete = self.walker.check_required(&self.root, self.rows);
        complete.map_err(|fault| {
            self.walker.explain(fault, |_| unreachable!("the walker has the reason"))
        })?;
        match &self.walker.intolerable {
            Some(path) => Err(Rejection::Misfit { path: path.clone() }),
            None => Ok(()),
        }
    }

    #[inline]
    fn read_part(&mut self, part: &Part<'l, '_>) -> Result<(), Rejection> {
        self.walker.has_skipped = false;
        self.place_part(part)?;
        if part.role == Role::Key && self.walker.has_skipped {
            self.check_same_key(part)
        } else {
            Ok(())
        }
    }

    /// The value has filled a column that the key has too, so the key is read into a row of its
    /// own for a moment.
    fn check_same_key(&mut self, key: &Part<'l, '_>) -> Result<(), Rejection> {
        let (row, schema) = (self.rows, &self.layout.schema);
        if schema.identifier_field_ids().next().is_none() {
            return Ok(());
        }
        self.rows += 1;
        let placed = self.place_part(key);
        self.rows = row;
        let mut differing = None;
        for column in self.root.columns.iter_mut().filter(|column| column.len > row + 1) {
            if column.required && column.values.bytes_at(row) != column.values.bytes_at(row + 1) {
                differing = schema.name_by_field_id(column.id);
            }
            column.truncate(row + 1);
        }
        placed.and(
            differing.map_or(Ok(()), |column| Err(Rejection::KeyDiffers { column: column.into() })),
        )
    }

    #[inline]
    fn place_part(&mut self, part: &Part<'l, '_>) -> Result<(), Rejection> {
        self.walker.fills_gaps = part.role != Role::Value;
        self.walker.row = self.rows;
        let name = part.column.unwrap_or(VALUE_COLUMN);
        let outcome = match part.payload {
            Payload::Json(bytes) => self.read_json(bytes, part.column),
            Payload::Typed(message) => self.read_typed(message, part.column),
            Payload::Single(datum @ Datum::Bytes(_)) => {
                self.read_single(datum, name, PrimitiveType::Binary)
            }
            Payload::Single(datum) => self.read_single(datum, name, PrimitiveType::String),
            Payload::Text(bytes) => {
                let datum = str::from_utf8(bytes).map_or(Datum::Bytes(bytes), Datum::Text);
                self.read_single(datum, name, PrimitiveType::String)
            }
        };
        outcome.map_err(|rejection| match rejection {
            Rejection::Scattered | Rejection::EssentialMisfit { .. } => rejection,
            _ if part.role == Role::Key => Rejection::InKey(rejection.into()),
            _ => rejection,
        })
    }

    /// `of` is the type of a column made for it.
    fn read_single(
        &mut self,
        datum: Datum,
        name: &'l str,
        of: PrimitiveType,
    ) -> Result<(), Rejection> {
        let column =
            self.walker.keys[0].column_named(name).map(|index| &mut self.root.columns[index]);
        let path = Path::Name(&Path::Root, name);
        let placed = match (datum, column) {
            (Datum::Null, _) => Ok(()),
            _ if self.layout.exclusions_under(Some(name)).is_some() => Ok(()),
            (_, Some(column)) if column.len > self.rows => {
                self.walker.has_skipped = true;
                Ok(())
            }
            (Datum::Json(json), Some(column)) => {
                self.walker.place_json(json, column, self.rows, &path, 0)
            }
            (_, Some(column)) => self.walker.place(datum, column, self.rows, &path),
            (_, None) => {
                self.singles.insert(name, of);
                self.walker.rescue(&path, &datum.to_json())
            }
        };
        placed.map_err(|fault| {
            self.walker.explain(fault, |problem| Rejection::Invalid { format: "JSON", problem })
        })
    }

    /// The cells that the columns will hold, which is what their memory grows with.
    #[inline]
    pub fn cells(&self) -> usize {
        self.rows * self.cells_per_row + self.item_cells
    }

    /// The ids of the columns that the rows' rescued fractions belong in.
    pub fn fractions(&self) -> Vec<i32> {
        self.fractions.iter().copied().collect()
    }

    /// The id of the first column whose misfit has rejected a record.
    pub fn essential_misfit(&self) -> Option<i32> {
        self.walker.essential_misfit
    }

    /// One array for each of the layout's fields.
    pub fn finish(self) -> Vec<ArrayRef> {
        column::finish_all(self.root.columns, self.rows, &self.layout.arrow_fields)
    }
}
