//! Arrow builders that are written by slot.
//!
//! A column that a record leaves out costs nothing until its next value, when the slots between
//! become nulls. A rejected record is undone by truncation.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, OffsetBuffer, ToByteSlice};
use arrow_schema::{DataType, Fields};
use foldhash::HashSet;
use foldhash::quality::FixedState;
use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, Type};

use crate::json::scalar::Fit;
use crate::{Layout, Notation};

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
        let fit = crate::json::scalar::append_map_key(&mut keys.values, text);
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

/// Where a struct is in the table.
pub(crate) struct StructPlace {
    /// `None` for the record itself.
    pub id: Option<i32>,
    pub depth: usize,
    pub fields: Vec<NestedFieldRef>,
}

pub(crate) struct Planner<'a> {
    pub layout: &'a Layout,
    /// By ordinal.
    pub structs: Vec<StructPlace>,
    pub leaves: usize,
}

impl Planner<'_> {
    pub fn members(&mut self, id: Option<i32>, fields: &[NestedFieldRef], depth: usize) -> Members {
        let ordinal = self.structs.len();
        self.structs.push(StructPlace { id, depth, fields: fields.to_vec() });
        Members {
            ordinal,
            columns: fields.iter().map(|field| self.column(field, depth + 1)).collect(),
            required: (0..fields.len()).filter(|index| fields[*index].required).collect(),
        }
    }

    fn repeated(&mut self, fields: &[&NestedFieldRef], depth: usize) -> Box<Repeated> {
        let columns: Vec<Column> =
            fields.iter().map(|field| self.column(field, depth + 1)).collect();
        Box::new(Repeated { offsets: vec![0], cells_per_item: cells(&columns), columns })
    }

    fn column(&mut self, field: &NestedField, depth: usize) -> Column {
        let values = match &*field.field_type {
            Type::Primitive(primitive) => {
                self.leaves += 1;
                Values::new(primitive)
            }
            Type::Struct(inner) => {
                Values::Struct(Box::new(self.members(Some(field.id), inner.fields(), depth)))
            }
            Type::List(list) => Values::List(self.repeated(&[&list.element_field], depth)),
            Type::Map(map) => {
                Values::Map(self.repeated(&[&map.key_field, &map.value_field], depth))
            }
            Type::Variant(_) => unreachable!("tables with variant columns are refused when loaded"),
        };
        Column {
            id: field.id,
            required: field.required,
            essential: field.required
                || self.layout.essential_ids.iter().any(|id| contains(field, *id)),
            may_widen: self.layout.widenable_ids.contains(&field.id),
            notation: self.layout.notations.get(&field.id).cloned().map(Box::new),
            values,
            len: 0,
            nulls: Vec::new(),
        }
    }
}

fn contains(field: &NestedField, id: i32) -> bool {
    field.id == id
        || matches!(&*field.field_type, Type::Struct(inner) if inner.fields().iter().any(|child| contains(child, id)))
}

/// The cells that one slot takes, not counting the items of lists and maps.
pub(crate) fn cells(columns: &[Column]) -> usize {
    let of = |column: &Column| match &column.values {
        Values::Struct(members) => cells(&members.columns),
        _ => 1,
    };
    columns.iter().map(of).sum()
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

    fn null_buffer(&self) -> Option<NullBuffer> {
        self.nulls.first()?;
        let mut valid = BooleanBufferBuilder::new(self.len);
        for nulls in &self.nulls {
            valid.append_n(nulls.start - valid.len(), true);
            valid.append_n(nulls.len(), false);
        }
        valid.append_n(self.len - valid.len(), true);
        Some(NullBuffer::new(valid.finish()))
    }

    pub fn finish(mut self, len: usize, data_type: &DataType) -> ArrayRef {
        self.skip_to(len);
        let nulls = self.null_buffer();
        let offsets = |offsets: Vec<i32>| OffsetBuffer::new(offsets.into());
        match (self.values, data_type) {
            (Values::Boolean(values), _) => Arc::new(BooleanArray::new(values.into(), nulls)),
            (Values::Int(values), _) => primitive::<Int32Type>(values, nulls, data_type),
            (Values::Long(values), _) => primitive::<Int64Type>(values, nulls, data_type),
            (Values::Float(values), _) => primitive::<Float32Type>(values, nulls, data_type),
            (Values::Double(values), _) => primitive::<Float64Type>(values, nulls, data_type),
            (Values::Decimal { values, .. }, _) => {
                primitive::<Decimal128Type>(values, nulls, data_type)
            }
            (Values::Date(values), _) => primitive::<Date32Type>(values, nulls, data_type),
            (Values::Time(values), _) => {
                primitive::<Time64MicrosecondType>(values, nulls, data_type)
            }
            (Values::Timestamp { values, in_nanos: true, .. }, _) => {
                primitive::<TimestampNanosecondType>(values, nulls, data_type)
            }
            (Values::Timestamp { values, .. }, _) => {
                primitive::<TimestampMicrosecondType>(values, nulls, data_type)
            }
            (Values::String(text), _) => {
                Arc::new(StringArray::new(offsets(text.offsets), text.data.into(), nulls))
            }
            (Values::Binary(bytes), _) => {
                let offsets = OffsetBuffer::new(bytes.offsets.into_iter().map(i64::from).collect());
                Arc::new(LargeBinaryArray::new(offsets, bytes.data.into(), nulls))
            }
            (Values::Uuid(data) | Values::Fixed { data, .. }, DataType::FixedSizeBinary(width)) => {
                Arc::new(FixedSizeBinaryArray::new(*width, data.into(), nulls))
            }
            (Values::Struct(members), DataType::Struct(fields)) => {
                Arc::new(structure(members.columns, len, fields, nulls))
            }
            (Values::List(mut list), DataType::List(element)) => {
                let items = list.items();
                let elements = list.columns.remove(0).finish(items, element.data_type());
                Arc::new(ListArray::new(element.clone(), offsets(list.offsets), elements, nulls))
            }
            (Values::Map(map), DataType::Map(entry, _))
                if let DataType::Struct(fields) = entry.data_type() =>
            {
                let items = map.items();
                let entries = structure(map.columns, items, fields, None);
                Arc::new(MapArray::new(entry.clone(), offsets(map.offsets), entries, nulls, false))
            }
            _ => unreachable!("the Arrow fields are made from the same Iceberg fields"),
        }
    }
}

pub(crate) fn finish_all(columns: Vec<Column>, len: usize, fields: &Fields) -> Vec<ArrayRef> {
    columns
        .into_iter()
        .zip(fields)
        .map(|(column, field)| column.finish(len, field.data_type()))
        .collect()
}

fn structure(
    columns: Vec<Column>,
    len: usize,
    fields: &Fields,
    nulls: Option<NullBuffer>,
) -> StructArray {
    StructArray::try_new_with_length(fields.clone(), finish_all(columns, len, fields), nulls, len)
        .expect("records that lack a required member are rejected")
}

fn primitive<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type.clone()))
}
