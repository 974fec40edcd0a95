//! From the types that SQL computes to those of a table.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray, new_null_array};
use arrow_schema::{DataType, Field};
use iceberg::spec::{ListType, MapType, NestedField, PrimitiveType, StructType, Type};

/// `None` where there are only nulls, so that there is no column yet. An error is the type, at
/// whatever depth, that Iceberg lacks.
pub(super) fn table_type(of: &DataType, lower_case: bool) -> Result<Option<Type>, DataType> {
    use DataType::*;
    let inner = |field: &Field| table_type(field.data_type(), lower_case);
    let primitive = match of {
        Null => return Ok(None),
        Dictionary(_, values) => return table_type(values, lower_case),
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            let list = |of| ListType::new(NestedField::list_element(0, of, false).into()).into();
            return Ok(inner(item)?.map(list));
        }
        Map(entries, _) if let Struct(pair) = entries.data_type() => {
            let map = |(key, value)| MapType::optional(0, key, 0, value).into();
            return Ok(inner(&pair[0])?.zip(inner(&pair[1])?).map(map));
        }
        Struct(members) => {
            let mut fields = Vec::new();
            for member in members {
                let name =
                    if lower_case { member.name().to_lowercase() } else { member.name().clone() };
                fields.extend(inner(member)?.map(|of| NestedField::optional(0, name, of).into()));
            }
            return Ok((!fields.is_empty()).then(|| StructType::new(fields).into()));
        }
        Boolean => PrimitiveType::Boolean,
        Int8 | Int16 | Int32 | UInt8 | UInt16 => PrimitiveType::Int,
        Int64 | UInt32 | UInt64 => PrimitiveType::Long,
        Float16 | Float32 => PrimitiveType::Float,
        Float64 => PrimitiveType::Double,
        Decimal32(precision, scale @ 0..)
        | Decimal64(precision, scale @ 0..)
        | Decimal128(precision, scale @ 0..) => {
            PrimitiveType::Decimal { precision: (*precision).into(), scale: *scale as u32 }
        }
        Date32 | Date64 => PrimitiveType::Date,
        Time32(_) | Time64(_) => PrimitiveType::Time,
        Timestamp(_, None) => PrimitiveType::Timestamp,
        Timestamp(_, Some(_)) => PrimitiveType::Timestamptz,
        Utf8 | LargeUtf8 | Utf8View => PrimitiveType::String,
        Binary | LargeBinary | BinaryView => PrimitiveType::Binary,
        FixedSizeBinary(16) => PrimitiveType::Uuid,
        FixedSizeBinary(length) => PrimitiveType::Fixed(*length as u64),
        other => return Err(other.clone()),
    };
    Ok(Some(primitive.into()))
}

/// `None` if any value would change. Members are matched by name.
pub(super) fn fit(values: &ArrayRef, wanted: &DataType) -> Option<ArrayRef> {
    use DataType::*;
    let nulls = || values.nulls().cloned();
    Some(match (values.data_type(), wanted) {
        (found, _) if found == wanted => values.clone(),
        _ if values.logical_null_count() == values.len() => new_null_array(wanted, values.len()),
        (Struct(found), Struct(members)) => {
            let member = |field: &Arc<Field>| {
                let is_it =
                    |other: &Arc<Field>| frazil_config::same_name(other.name(), field.name());
                match found.iter().position(is_it) {
                    Some(index) => fit(values.as_struct().column(index), field.data_type()),
                    None => Some(new_null_array(field.data_type(), values.len())),
                }
            };
            let columns = members.iter().map(member).collect::<Option<_>>()?;
            Arc::new(StructArray::try_new(members.clone(), columns, nulls()).ok()?)
        }
        (LargeList(item) | FixedSizeList(item, _), List(_)) => {
            fit(&cast(values, &List(item.clone()))?, wanted)?
        }
        (List(_), List(item)) => {
            // A slice of a list still holds the other rows' items, which may not fit.
            let own = without_others(values)?;
            let items = fit(own.as_list::<i32>().values(), item.data_type())?;
            Arc::new(
                ListArray::try_new(item.clone(), own.as_list().offsets().clone(), items, nulls())
                    .ok()?,
            )
        }
        (Map(..), Map(entry, _)) if let Struct(pair) = entry.data_type() => {
            let own = without_others(values)?;
            let map = own.as_map();
            let columns = vec![
                fit(map.keys(), pair[0].data_type())?,
                fit(map.values(), pair[1].data_type())?,
            ];
            let entries = StructArray::try_new(pair.clone(), columns, None).ok()?;
            Arc::new(
                MapArray::try_new(entry.clone(), map.offsets().clone(), entries, nulls(), false)
                    .ok()?,
            )
        }
        (found, _) if found.is_nested() || wanted.is_nested() => return None,
        (Utf8View | LargeUtf8, Utf8) | (Binary | BinaryView, LargeBinary) => cast(values, wanted)?,
        (found, _) => {
            let converted = cast(values, wanted)?;
            (*cast(&converted, found)? == **values).then_some(converted)?
        }
    })
}

fn without_others(values: &ArrayRef) -> Option<ArrayRef> {
    let all = arrow_array::UInt32Array::from_iter_values(0..values.len() as u32);
    arrow_select::take::take(values, &all, None).ok()
}

fn cast(values: &dyn Array, wanted: &DataType) -> Option<ArrayRef> {
    frazil_table::parquet::cast(values, wanted).ok()
}
