//! Partition tuples in a manifest.

use iceberg::spec::{PartitionSpec, PrimitiveType, SchemaRef};
use itertools::Itertools;

use super::avro::schema::{optional, record};
use super::avro::{Encoder, Value};
use super::list::FieldSummary;
use crate::numbers::{FixedDecimal, decimal_width};
use crate::partition::Partition;
use crate::{Error, Result, Scalar, Table};

pub(super) struct TupleType<'a> {
    pub spec: &'a PartitionSpec,
    /// The newest schema that has all of the spec's source columns.
    pub schema: &'a SchemaRef,
    types: Vec<PrimitiveType>,
}

impl<'a> TupleType<'a> {
    pub fn of(table: &'a Table, spec_id: i32) -> Result<Self> {
        let unusable =
            || Error::Invalid(format!("partition spec {spec_id} is missing, or fits no schema"));
        let spec = table.metadata.partition_spec_by_id(spec_id).ok_or_else(unusable)?;
        let sources: Vec<_> = spec.fields().iter().map(|field| field.source_id).collect();
        let schema = table.newest_schema_with(&sources).ok_or_else(unusable)?;
        let tuple = spec.partition_type(schema)?;
        let types =
            tuple.fields().iter().map(|field| field.field_type.as_primitive_type().cloned());
        Ok(Self { spec, schema, types: types.collect::<Option<_>>().ok_or_else(unusable)? })
    }

    pub fn avro_schema(&self) -> String {
        let fields = self.spec.fields().iter().zip(&self.types);
        let fields = fields.map(|(field, of)| {
            optional(field.field_id, &avro_name(&field.name), &avro_type(of, field.field_id))
        });
        record("r102", &fields.collect::<Vec<_>>())
    }

    pub fn check(&self, partition: &Partition) -> Result<()> {
        let fits = partition.len() == self.types.len();
        fits.then_some(()).ok_or_else(|| {
            Error::Invalid(format!("a file's partition does not fit spec {}", self.spec.spec_id()))
        })
    }

    pub fn encode(&self, encoder: &mut Encoder, partition: &Partition) {
        for (value, of) in partition.iter().zip(&self.types) {
            encoder.optional(value.as_ref(), |encoder, value| match (value, of) {
                (Scalar::Long(number), _) => encoder.long(*number),
                (Scalar::Decimal(units), PrimitiveType::Decimal { precision, .. }) => {
                    encoder.0.extend(FixedDecimal::new(*units, decimal_width(*precision)).as_ref());
                }
                (_, PrimitiveType::String | PrimitiveType::Binary) => {
                    encoder.bytes(value.to_bytes(of))
                }
                _ => encoder.0.extend(value.to_bytes(of)),
            });
        }
    }

    pub fn summarise<'p>(
        &self,
        partitions: impl Iterator<Item = &'p Partition> + Clone,
    ) -> Vec<FieldSummary> {
        let is_nan = |value: &&Scalar| value.as_double().is_some_and(f64::is_nan);
        let summary = |(index, of)| {
            let values =
                partitions.clone().map(move |partition: &'p Partition| -> Option<&Scalar> {
                    Option::as_ref(&partition[index])
                });
            let range =
                values.clone().flatten().filter(|value| !is_nan(value)).minmax().into_option();
            FieldSummary {
                contains_null: values.clone().any(|value| value.is_none()),
                contains_nan: Some(values.flatten().any(|value| is_nan(&value))),
                lower: range.map(|(lower, _)| lower.to_bytes(of)),
                upper: range.map(|(_, upper)| upper.to_bytes(of)),
            }
        };
        self.types.iter().enumerate().map(summary).collect()
    }
}

pub(super) fn decode(tuple: &Value) -> Partition {
    let scalar = |(_, value): &(i64, Value)| match *value {
        Value::Boolean(value) => Some(Scalar::Boolean(value)),
        Value::Long(value) => Some(Scalar::Long(value)),
        Value::Double(value) => Some(Scalar::double(value)),
        Value::Decimal(value) => Some(Scalar::Decimal(value)),
        Value::Text(value) => Some(Scalar::Text(value.into())),
        Value::Bytes(value) => Some(Scalar::Bytes(value.into())),
        Value::Null | Value::Array(_) | Value::Record(_) => None,
    };
    tuple.fields().iter().map(scalar).collect()
}

/// Escapes what Avro forbids in a name, in the way of the reference implementation.
fn avro_name(name: &str) -> String {
    let escape = |(index, c): (usize, char)| match c {
        '0'..='9' if index == 0 => format!("_{c}"),
        _ if c.is_ascii_alphanumeric() || c == '_' => c.to_string(),
        _ => format!("_x{:X}", u32::from(c)),
    };
    name.char_indices().map(escape).collect()
}

fn avro_type(of: &PrimitiveType, field_id: i32) -> String {
    let logical = |base: &str, name: &str| format!(r#"{{"type":"{base}","logicalType":"{name}"}}"#);
    let timestamp = |unit: &str, zoned: bool| {
        format!(r#"{{"type":"long","logicalType":"timestamp-{unit}","adjust-to-utc":{zoned}}}"#)
    };
    let fixed = |size: usize, rest: &str| {
        format!(r#"{{"type":"fixed","name":"fixed_{field_id}","size":{size}{rest}}}"#)
    };
    match *of {
        PrimitiveType::Date => logical("int", "date"),
        PrimitiveType::Time => logical("long", "time-micros"),
        PrimitiveType::Timestamp => timestamp("micros", false),
        PrimitiveType::Timestamptz => timestamp("micros", true),
        PrimitiveType::TimestampNs => timestamp("nanos", false),
        PrimitiveType::TimestamptzNs => timestamp("nanos", true),
        PrimitiveType::Uuid => fixed(16, r#","logicalType":"uuid""#),
        PrimitiveType::Fixed(size) => fixed(size as usize, ""),
        PrimitiveType::Decimal { precision, scale } => fixed(
            decimal_width(precision),
            &format!(r#","logicalType":"decimal","precision":{precision},"scale":{scale}"#),
        ),
        PrimitiveType::Binary => r#""bytes""#.into(),
        _ => format!(r#""{of}""#),
    }
}
