//! Brings rows written under one schema into another, matching columns by field id at every depth.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, RecordBatch, StructArray, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Fields};
use iceberg::spec::{Literal, PrimitiveLiteral, Schema};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::FileFormat;
use crate::{Error, Result};

/// A way of bringing stored rows into a table's present schema.
pub trait Conform: Sync {
    fn conform(&self, stored: &RecordBatch, format: &FileFormat) -> Result<RecordBatch>;
}

/// By field id alone.
pub struct AsStored;

impl Conform for AsStored {
    fn conform(&self, stored: &RecordBatch, format: &FileFormat) -> Result<RecordBatch> {
        conform(stored, format)
    }
}

/// At any depth.
pub fn has_field(fields: &[Arc<Field>], id: i32) -> bool {
    fields.iter().any(|field| {
        field_id(field).ok() == Some(id)
            || match field.data_type() {
                DataType::Struct(members) => has_field(members, id),
                DataType::List(item) | DataType::Map(item, _) => {
                    has_field(std::slice::from_ref(item), id)
                }
                _ => false,
            }
    })
}

pub fn conform(batch: &RecordBatch, format: &FileFormat) -> Result<RecordBatch> {
    conform_as(batch.schema_ref().fields(), batch, format)
}

/// For reading only: a file that was imported without field ids is matched by its columns' names.
pub(crate) fn conform_loosely(batch: &RecordBatch, format: &FileFormat) -> Result<RecordBatch> {
    let with_id = |field: &Arc<Field>| {
        let id =
            field_id(field).ok().or(format.schema.field_id_by_name(field.name())).unwrap_or(-1);
        field
            .as_ref()
            .clone()
            .with_metadata([(PARQUET_FIELD_ID_META_KEY.into(), id.to_string())].into())
    };
    let fields: Fields = batch.schema_ref().fields().iter().map(with_id).collect();
    conform_as(&fields, batch, format)
}

/// `fields` give the ids of the batch's columns.
fn conform_as(fields: &Fields, batch: &RecordBatch, format: &FileFormat) -> Result<RecordBatch> {
    let columns =
        members(fields, batch.columns(), batch.num_rows(), format.arrow.fields(), &format.schema)?;
    Ok(RecordBatch::try_new(format.arrow.clone(), columns)?)
}

pub(crate) fn field_id(field: &Field) -> Result<i32> {
    let id = field.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok());
    id.ok_or_else(|| {
        Error::Invalid(format!("the column `{}` has no field id in its file", field.name()))
    })
}

fn members(
    fields: &Fields,
    arrays: &[ArrayRef],
    len: usize,
    wanted: &Fields,
    schema: &Schema,
) -> Result<Vec<ArrayRef>> {
    let by_id = fields.iter().zip(arrays).map(|(field, array)| Ok((field_id(field)?, array)));
    let by_id = by_id.collect::<Result<HashMap<_, _>>>()?;
    let member = |field: &Arc<Field>| {
        let id = field_id(field)?;
        match (
            by_id.get(&id),
            schema.field_by_id(id).and_then(|field| field.initial_default.as_ref()),
        ) {
            (Some(array), _) => column(array, field.data_type(), schema),
            (None, Some(default)) => constant(default, field, len),
            (None, None) => Ok(new_null_array(field.data_type(), len)),
        }
    };
    wanted.iter().map(member).collect()
}

fn column(array: &ArrayRef, wanted: &DataType, schema: &Schema) -> Result<ArrayRef> {
    Ok(match (array.data_type(), wanted) {
        (found, _) if found == wanted && !found.is_nested() => array.clone(),
        (DataType::Struct(fields), DataType::Struct(wanted)) => {
            let columns =
                members(fields, array.as_struct().columns(), array.len(), wanted, schema)?;
            Arc::new(StructArray::try_new(wanted.clone(), columns, array.nulls().cloned())?)
        }
        (DataType::List(_), DataType::List(element)) => {
            let list = array.as_list::<i32>();
            let elements = column(list.values(), element.data_type(), schema)?;
            Arc::new(ListArray::try_new(
                element.clone(),
                list.offsets().clone(),
                elements,
                list.nulls().cloned(),
            )?)
        }
        (DataType::Map(..), DataType::Map(entry, _))
            if let DataType::Struct(pair) = entry.data_type() =>
        {
            let map = array.as_map();
            let columns = vec![
                column(map.keys(), pair[0].data_type(), schema)?,
                column(map.values(), pair[1].data_type(), schema)?,
            ];
            let entries = StructArray::try_new(pair.clone(), columns, None)?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                map.offsets().clone(),
                entries,
                map.nulls().cloned(),
                false,
            )?)
        }
        _ => cast(array, wanted)?,
    })
}

/// Fails rather than make a null of a value.
pub fn cast(array: &dyn Array, wanted: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, wanted, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// What rows written before a column was added hold in it.
fn constant(default: &Literal, field: &Field, len: usize) -> Result<ArrayRef> {
    use arrow_array::*;
    let repeat = |bytes| std::iter::repeat_n(bytes, len);
    let array: ArrayRef = match (default.as_primitive_literal(), field.data_type()) {
        (Some(PrimitiveLiteral::Boolean(value)), _) => {
            Arc::new(BooleanArray::from(vec![value; len]))
        }
        (Some(PrimitiveLiteral::Int(value)), _) => Arc::new(Int32Array::from_value(value, len)),
        (Some(PrimitiveLiteral::Long(value)), _) => Arc::new(Int64Array::from_value(value, len)),
        (Some(PrimitiveLiteral::Float(value)), _) => {
            Arc::new(Float32Array::from_value(value.0, len))
        }
        (Some(PrimitiveLiteral::Double(value)), _) => {
            Arc::new(Float64Array::from_value(value.0, len))
        }
        (Some(PrimitiveLiteral::String(value)), _) => {
            Arc::new(StringArray::new_repeated(value, len))
        }
        (Some(PrimitiveLiteral::Binary(value)), _) => {
            Arc::new(LargeBinaryArray::from_iter_values(repeat(value)))
        }
        (Some(PrimitiveLiteral::UInt128(uuid)), _) => {
            Arc::new(LargeBinaryArray::from_iter_values(repeat(uuid.to_be_bytes().into())))
        }
        (Some(PrimitiveLiteral::Int128(units)), decimal) => {
            Arc::new(Decimal128Array::from_value(units, len).with_data_type(decimal.clone()))
        }
        _ => {
            return Err(Error::Invalid(format!(
                "the default of the nested column `{}` is not supported",
                field.name()
            )));
        }
    };
    cast(&array, field.data_type())
}
