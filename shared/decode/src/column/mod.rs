//! Arrow builders that are written by slot.
//!
//! A column that a record leaves out costs nothing until its next value, when the slots between
//! become nulls. A rejected record is undone by truncation.

mod arrays;
mod planner;

use std::hash::BuildHasher;
use std::ops::Range;

use arrow_buffer::ToByteSlice;
use foldhash::HashSet;
use foldhash::quality::FixedState;
use iceberg::spec::PrimitiveType;

pub(crate) use self::arrays::finish_all;
pub(crate) use self::planner::{Planner, StructPlace, cells};
use crate::Notation;
use crate::json::scalar::{self, Fit};

pub(crate) struct Column {
    pub id: i32,
    pub required: bool,
    /// A misfit here rejects the record.
    pub essential: bool,
    /// A fraction here is rescued only until the column is retyped.
    pub may_widen: bool,
    pub notation: Option<Box<Notation>>,
    pub values: Values,
    /// Slots written so far.
    pub len: usize,
    nulls: Vec<Range<usize>>,
}

pub(crate) enum Values {
    Boolean(Vec<bool>),
    Int(Vec<i32>),
    Long(Vec<i64>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Decimal { values: Vec<i128>, scale: u32, limit: u128 },
    Date(Vec<i32>),
    Time(Vec<i64>),
    Timestamp { values: Vec<i64>, zoned: bool, in_nanos: bool },
    String(VarBytes),
    Binary(VarBytes),
    Uuid(Vec<u8>),
    Fixed { data: Vec<u8>, width: usize },
    Struct(Box<Members>),
    List(Box<Repeated>),
    Map(Box<Repeated>),
}

pub(crate) struct VarBytes {
    offsets: Vec<i32>,
    data: Vec<u8>,
}

impl VarBytes {
    fn new() -> Self {
        Self { offsets: vec![0], data: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        self.data.extend_from_slice(bytes);
        self.offsets.push(self.data.len() as i32);
    }
}

/// The columns of a struct, or of the record itself.
pub(crate) struct Members {
    /// Counts the structs of one decoder, so that it can keep state of its own for each.
    pub ordinal: usize,
    pub columns: Vec<Column>,
    pub required: Vec<usize>,
}

/// A list's elements, or a map's keys and values.
pub(crate) struct Repeated {
    pub offsets: Vec<i32>,
    pub columns: Vec<Column>,
    pub cells_per_item: usize,
}

impl Repeated {
    /// Adds a map's key, unless it does not fit or is among those of the same map with these
    /// hashes. Two keys with one hash only get the second rescued, so nothing is lost.
    pub fn add_key(&mut self, slot: usize, hashes: &mut HashSet<u64>, text: &str) -> bool {
        let keys = &mut self.columns[0];
        let fit = scalar::append_quoted(&mut keys.values, text);
        keys.len += usize::from(fit != Fit::Misfit);
        let is_added = fit == Fit::Exact
            && hashes.insert(FixedState::default().hash_one(keys.values.bytes_at(slot)));
        if !is_added {
            keys.truncate(slot);
        }
        is_added
    }

    pub fn items(&self) -> usize {
        *self.offsets.last().expect("offsets start with 0") as usize
    }
}

impl Values {
    fn new(primitive: &PrimitiveType) -> Self {
        let timestamp = |zoned, in_nanos| Self::Timestamp { values: Vec::new(), zoned, in_nanos };
        match *primitive {
            PrimitiveType::Boolean => Self::Boolean(Vec::new()),
            PrimitiveType::Int => Self::Int(Vec::new()),
            PrimitiveType::Long => Self::Long(Vec::new()),
            PrimitiveType::Float => Self::Float(Vec::new()),
            PrimitiveType::Double => Self::Double(Vec::new()),
            PrimitiveType::Decimal { precision, scale } => {
                Self::Decimal { values: Vec::new(), scale, limit: 10u128.pow(precision) }
            }
            PrimitiveType::Date => Self::Date(Vec::new()),
            PrimitiveType::Time => Self::Time(Vec::new()),
            PrimitiveType::Timestamp => timestamp(false, false),
            PrimitiveType::Timestamptz => timestamp(true, false),
            PrimitiveType::TimestampNs => timestamp(false, true),
            PrimitiveType::TimestamptzNs => timestamp(true, true),
            PrimitiveType::String => Self::String(VarBytes::new()),
            PrimitiveType::Binary => Self::Binary(VarBytes::new()),
            PrimitiveType::Uuid => Self::Uuid(Vec::new()),
            PrimitiveType::Fixed(width) => Self::Fixed { data: Vec::new(), width: width as usize },
        }
    }

    /// Grows by blank slots, or shrinks.
    fn resize(&mut self, len: usize) {
        let resize_offsets = |offsets: &mut Vec<i32>| {
            offsets.resize(len + 1, offsets[offsets.len() - 1]);
            offsets[len] as usize
        };
        match self {
            Self::Boolean(values) => values.resize(len, false),
            Self::Int(values) | Self::Date(values) => values.resize(len, 0),
            Self::Long(values) | Self::Time(values) | Self::Timestamp { values, .. } => {
                values.resize(len, 0)
            }
            Self::Float(values) => values.resize(len, 0.0),
            Self::Double(values) => values.resize(len, 0.0),
            Self::Decimal { values, .. } => values.resize(len, 0),
            Self::String(bytes) | Self::Binary(bytes) => {
                bytes.data.truncate(resize_offsets(&mut bytes.offsets))
            }
            Self::Uuid(data) => data.resize(len * 16, 0),
            Self::Fixed { data, width } => data.resize(len * *width, 0),
            Self::Struct(_) => {}
            Self::List(repeated) | Self::Map(repeated) => _ = resize_offsets(&mut repeated.offsets),
        }
    }

    /// Does not look into lists and maps.
    pub fn reserve(&mut self, slots: usize) {
        match self {
            Self::Boolean(values) => values.reserve_exact(slots),
            Self::Int(values) | Self::Date(values) => values.reserve_exact(slots),
            Self::Long(values) | Self::Time(values) | Self::Timestamp { values, .. } => {
                values.reserve_exact(slots)
            }
            Self::Float(values) => values.reserve_exact(slots),
            Self::Double(values) => values.reserve_exact(slots),
            Self::Decimal { values, .. } => values.reserve_exact(slots),
            Self::String(bytes) | Self::Binary(bytes) => bytes.offsets.reserve_exact(slots),
            Self::Uuid(_) | Self::Fixed { .. } => {}
            Self::Struct(members) => {
                members.columns.iter_mut().for_each(|column| column.values.reserve(slots))
            }
            Self::List(repeated) | Self::Map(repeated) => repeated.offsets.reserve_exact(slots),
        }
    }

    /// The stored form of a primitive slot.
    pub fn bytes_at(&self, slot: usize) -> &[u8] {
        match self {
            Self::Boolean(values) => &[0, 1][usize::from(values[slot])..],
            Self::Int(values) | Self::Date(values) => values[slot].to_byte_slice(),
            Self::Long(values) | Self::Time(values) | Self::Timestamp { values, .. } => {
                values[slot].to_byte_slice()
            }
            Self::Float(values) => values[slot].to_byte_slice(),
            Self::Double(values) => values[slot].to_byte_slice(),
            Self::Decimal { values, .. } => values[slot].to_byte_slice(),
            Self::String(bytes) | Self::Binary(bytes) => {
                &bytes.data[bytes.offsets[slot] as usize..bytes.offsets[slot + 1] as usize]
            }
            Self::Uuid(data) => &data[slot * 16..][..16],
            Self::Fixed { data, width } => &data[slot * width..][..*width],
            Self::Struct(_) | Self::List(_) | Self::Map(_) => &[],
        }
    }
}

impl Column {
    /// Makes nulls of the unwritten slots before `slot`.
    #[inline]
    pub fn skip_to(&mut self, slot: usize) {
        if self.len < slot {
            self.add_nulls(slot);
        }
    }

    #[inline(never)]
    fn add_nulls(&mut self, end: usize) {
        self.nulls.push(self.len..end);
        self.values.resize(end);
        self.len = end;
    }

    /// Forgets `slot` and all after it, half-written ones included.
    pub fn truncate(&mut self, slot: usize) {
        if self.len > slot {
            while self.nulls.pop_if(|nulls| nulls.start >= slot).is_some() {}
            if let Some(last) = self.nulls.last_mut() {
                last.end = last.end.min(slot);
            }
            self.values.resize(slot);
            self.len = slot;
        }
        let (children, kept) = match &mut self.values {
            Values::Struct(members) => (&mut members.columns, slot),
            Values::List(repeated) | Values::Map(repeated) => {
                let items = repeated.items();
                (&mut repeated.columns, items)
            }
            _ => return,
        };
        children.iter_mut().for_each(|child| child.truncate(kept));
    }
}
