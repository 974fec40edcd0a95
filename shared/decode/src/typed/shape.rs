//! A writer's schema, in terms that do not depend on its format.

use iceberg::spec::PrimitiveType;
use num_bigint::BigInt;

use super::avro::usual::Usual;
use crate::Datum;
use crate::datum::spell_decimal;
use crate::time::Unit;

/// Turning a longer number into digits takes time with the square of its length.
const MAX_DECIMAL_BYTES: usize = 1024;
/// Of a decimal column.
pub const MAX_PRECISION: u32 = 38;

#[derive(Debug, Clone)]
pub(crate) enum Shape {
    Null,
    Leaf(Leaf),
    /// An index into the schema's records, which may contain themselves.
    Record(usize),
    List(Box<Shape>),
    Map(Leaf, Box<Shape>),
    /// Each branch with the name of its column.
    Union(Vec<(String, Shape)>),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Leaf {
    pub wire: Wire,
    pub meaning: Meaning,
}

#[derive(Debug, Default)]
pub(crate) struct Record {
    pub fields: Vec<Field>,
}

#[derive(Debug)]
pub(crate) struct Field {
    pub name: String,
    pub shape: Shape,
    /// Whether it has a default or cannot be null, and so has a value in rows older than itself.
    pub is_always_set: bool,
    /// For Avro.
    pub usual: Option<Usual>,
    /// The rest is Protobuf's.
    pub number: u32,
    /// Whether leaving it out means null, and not the default.
    pub has_presence: bool,
    /// The index of the first field of its oneof, or its own.
    pub group: usize,
}

impl Record {
    /// Fields nearly always come in their order.
    pub fn find(&self, name: &str, expected: usize) -> Option<usize> {
        match self.fields.get(expected) {
            Some(field) if field.name == name => Some(expected),
            _ => self.fields.iter().position(|field| field.name == name),
        }
    }
}

impl Field {
    pub fn new(name: &str, shape: Shape) -> Self {
        Self {
            name: name.into(),
            usual: Usual::of(&shape),
            shape,
            is_always_set: false,
            number: 0,
            has_presence: false,
            group: 0,
        }
    }
}

/// How a value is encoded.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Wire {
    Boolean,
    /// Zigzag, as all of Avro's whole numbers and Protobuf's `sint`.
    Int,
    Long,
    Float,
    Double,
    Text,
    Bytes,
    Fixed(usize),
    /// The symbols by number.
    Enum(std::sync::Arc<[(i32, String)]>),
    Int32,
    Int64,
    Uint32,
    Uint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
    Timestamp,
    /// A message whose field 1 is the value.
    Wrapper(Box<Leaf>),
    /// A record of a scale and the bytes of a decimal.
    ScaledDecimal,
    Struct,
    Value,
    ListValue,
}

/// What a number or a string of bytes stands for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Meaning {
    Plain,
    Decimal { precision: u32, scale: i32 },
    Uuid,
    Date,
    Time(Unit),
    Timestamp { unit: Unit, zoned: bool },
}

impl From<Wire> for Leaf {
    fn from(wire: Wire) -> Self {
        Self { wire, meaning: Meaning::Plain }
    }
}

impl From<Wire> for Shape {
    fn from(wire: Wire) -> Self {
        Self::Leaf(wire.into())
    }
}

impl Shape {
    /// The one branch besides null, if this is such a union.
    pub fn without_null(&self) -> &Self {
        let Self::Union(branches) = self else { return self };
        let mut others = branches
            .iter()
            .map(|(_, branch)| branch)
            .filter(|branch| !matches!(branch, Self::Null));
        match (others.next(), others.next()) {
            (None, _) => &Self::Null,
            (Some(only), None) => only,
            _ => self,
        }
    }

    pub fn is_nullable(&self) -> bool {
        match self {
            Self::Union(branches) => {
                branches.iter().any(|(_, branch)| matches!(branch, Self::Null))
            }
            other => matches!(other, Self::Null),
        }
    }
}

impl Leaf {
    pub fn is_json(&self) -> bool {
        matches!(self.wire, Wire::Struct | Wire::Value | Wire::ListValue)
    }

    /// Only types that every engine reads: Spark has no `time`, and Athena no `uuid` or `fixed`.
    pub fn column_type(&self) -> PrimitiveType {
        use PrimitiveType as Column;
        match (self.meaning, &self.wire) {
            (Meaning::Decimal { precision, scale: scale @ 0.. }, _)
                if precision.max(scale as u32) <= MAX_PRECISION =>
            {
                Column::Decimal { precision: precision.max(scale as u32), scale: scale as u32 }
            }
            (Meaning::Decimal { .. } | Meaning::Uuid | Meaning::Time(_), _) => Column::String,
            (Meaning::Date, _) => Column::Date,
            (Meaning::Timestamp { zoned: true, .. }, _) | (_, Wire::Timestamp) => {
                Column::Timestamptz
            }
            (Meaning::Timestamp { .. }, _) => Column::Timestamp,
            (_, Wire::Boolean) => Column::Boolean,
            (_, Wire::Int | Wire::Int32 | Wire::Sfixed32) => Column::Int,
            (_, Wire::Long | Wire::Int64 | Wire::Sfixed64 | Wire::Uint32 | Wire::Fixed32) => {
                Column::Long
            }
            (_, Wire::Uint64 | Wire::Fixed64) => Column::Decimal { precision: 20, scale: 0 },
            (_, Wire::Float) => Column::Float,
            (_, Wire::Double) => Column::Double,
            (_, Wire::Bytes | Wire::Fixed(_)) => Column::Binary,
            (_, Wire::Wrapper(inner)) => inner.column_type(),
            (
                _,
                Wire::Text
                | Wire::Enum(_)
                | Wire::ScaledDecimal
                | Wire::Struct
                | Wire::Value
                | Wire::ListValue,
            ) => Column::String,
        }
    }
}

impl Meaning {
    #[inline(always)]
    pub fn apply<'a>(self, raw: Datum<'a>, scratch: &'a mut String) -> Datum<'a> {
        match (self, raw) {
            (Self::Plain, _) => raw,
            // As Debezium spells PostgreSQL's.
            (Self::Timestamp { .. }, Datum::Long(9_223_372_036_825_200_000)) => {
                Datum::Text("infinity")
            }
            (Self::Timestamp { .. }, Datum::Long(-9_223_372_036_832_400_000)) => {
                Datum::Text("-infinity")
            }
            (Self::Timestamp { unit, zoned }, Datum::Long(count)) => {
                Datum::Timestamp { nanos: i128::from(count) * unit.nanos(), zoned }
            }
            (Self::Time(unit), Datum::Long(count)) => {
                Datum::Time { nanos: i128::from(count) * unit.nanos() }
            }
            (Self::Date, Datum::Long(days)) => Datum::Date(days),
            (Self::Decimal { scale, .. }, Datum::Bytes(bytes)) => decimal(bytes, scale, scratch),
            (Self::Uuid, Datum::Bytes(bytes)) => bytes.try_into().map_or(raw, Datum::Uuid),
            _ => raw,
        }
    }
}

/// From big-endian two's complement. One that is too long stays bytes, and so is a misfit.
pub(crate) fn decimal<'a>(bytes: &'a [u8], scale: i32, scratch: &'a mut String) -> Datum<'a> {
    match (bytes.len(), scale) {
        (..=16, 0..) if scale as u32 <= MAX_PRECISION => {
            let sign = -i128::from(bytes.first().is_some_and(|first| *first >= 0x80));
            Datum::Decimal {
                units: bytes.iter().fold(sign, |units, byte| units << 8 | i128::from(*byte)),
                scale: scale as u32,
            }
        }
        (..=MAX_DECIMAL_BYTES, _) => {
            *scratch = spell_decimal(BigInt::from_signed_bytes_be(bytes).to_string(), scale.into());
            Datum::Number(scratch)
        }
        _ => Datum::Bytes(bytes),
    }
}
