//! An Iceberg schema in the Parquet types that the specification prescribes.

use std::sync::Arc;

use iceberg::spec::{NestedField, PrimitiveType, Schema, Type};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{SchemaDescriptor, Type as Node, TypePtr};

use crate::numbers::decimal_width;
use crate::schema::children;

pub(super) fn descriptor(schema: &Schema) -> Result<SchemaDescriptor> {
    let fields =
        schema.as_struct().fields().iter().map(|field| node(field)).collect::<Result<_>>()?;
    Ok(SchemaDescriptor::new(Arc::new(
        Node::group_type_builder("table").with_fields(fields).build()?,
    )))
}

fn node(field: &NestedField) -> Result<TypePtr> {
    let repetition = if field.required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let members = children(&field.field_type)
        .into_iter()
        .map(|child| node(child))
        .collect::<Result<Vec<_>>>()?;
    let repeated = |name, members| {
        Node::group_type_builder(name)
            .with_repetition(Repetition::REPEATED)
            .with_fields(members)
            .build()
    };
    let group =
        Node::group_type_builder(&field.name).with_repetition(repetition).with_id(Some(field.id));
    let node = match &*field.field_type {
        Type::Primitive(primitive) => leaf(field, primitive, repetition),
        Type::Struct(_) => group.with_fields(members).build(),
        Type::List(_) => group
            .with_logical_type(Some(LogicalType::List))
            .with_fields(vec![repeated("list", members)?.into()])
            .build(),
        Type::Map(_) => group
            .with_logical_type(Some(LogicalType::Map))
            .with_fields(vec![repeated("key_value", members)?.into()])
            .build(),
        Type::Variant(_) => Err(ParquetError::NYI("variant columns".into())),
    };
    node.map(Arc::new)
}

fn leaf(field: &NestedField, primitive: &PrimitiveType, repetition: Repetition) -> Result<Node> {
    let of = |physical| {
        Node::primitive_type_builder(&field.name, physical)
            .with_repetition(repetition)
            .with_id(Some(field.id))
    };
    let logical = |physical, logical| of(physical).with_logical_type(Some(logical));
    let timestamp = |is_adjusted_to_u_t_c, unit| {
        logical(Physical::INT64, LogicalType::Timestamp { is_adjusted_to_u_t_c, unit })
    };
    let builder = match *primitive {
        PrimitiveType::Boolean => of(Physical::BOOLEAN),
        PrimitiveType::Int => of(Physical::INT32),
        PrimitiveType::Long => of(Physical::INT64),
        PrimitiveType::Float => of(Physical::FLOAT),
        PrimitiveType::Double => of(Physical::DOUBLE),
        PrimitiveType::Date => logical(Physical::INT32, LogicalType::Date),
        PrimitiveType::Time => logical(
            Physical::INT64,
            LogicalType::Time { is_adjusted_to_u_t_c: false, unit: TimeUnit::MICROS },
        ),
        PrimitiveType::Timestamp => timestamp(false, TimeUnit::MICROS),
        PrimitiveType::Timestamptz => timestamp(true, TimeUnit::MICROS),
        PrimitiveType::TimestampNs => timestamp(false, TimeUnit::NANOS),
        PrimitiveType::TimestamptzNs => timestamp(true, TimeUnit::NANOS),
        PrimitiveType::String => logical(Physical::BYTE_ARRAY, LogicalType::String),
        PrimitiveType::Binary => of(Physical::BYTE_ARRAY),
        PrimitiveType::Uuid => {
            logical(Physical::FIXED_LEN_BYTE_ARRAY, LogicalType::Uuid).with_length(16)
        }
        PrimitiveType::Fixed(length) => {
            of(Physical::FIXED_LEN_BYTE_ARRAY).with_length(length as i32)
        }
        PrimitiveType::Decimal { precision, scale } => {
            let (physical, length) = match precision {
                ..=9 => (Physical::INT32, -1),
                10..=18 => (Physical::INT64, -1),
                _ => (Physical::FIXED_LEN_BYTE_ARRAY, decimal_width(precision) as i32),
            };
            let (precision, scale) = (precision as i32, scale as i32);
            logical(physical, LogicalType::Decimal { precision, scale })
                .with_precision(precision)
                .with_scale(scale)
                .with_length(length)
        }
    };
    builder.build()
}
