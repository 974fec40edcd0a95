//! A table's values out of Arrow again.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use iceberg::spec::{PrimitiveType, Type};

use crate::Datum;

/// `None` for a struct, a list or a map that is not null.
pub fn datum<'a>(array: &'a dyn Array, of: &Type, slot: usize) -> Option<Datum<'a>> {
    use PrimitiveType::*;
    if array.is_null(slot) {
        return Some(Datum::Null);
    }
    macro_rules! value {
        ($arrow:ty) => {
            array.as_primitive::<$arrow>().value(slot).into()
        };
    }
    let from_micros = |micros: i128| micros * 1000;
    Some(match of.as_primitive_type()? {
        Boolean => Datum::Boolean(array.as_boolean().value(slot)),
        Int => Datum::Long(value!(Int32Type)),
        Long => Datum::Long(array.as_primitive::<Int64Type>().value(slot)),
        Float => Datum::Float(array.as_primitive::<Float32Type>().value(slot)),
        Double => Datum::Double(array.as_primitive::<Float64Type>().value(slot)),
        Decimal { scale, .. } => Datum::Decimal {
            units: array.as_primitive::<Decimal128Type>().value(slot),
            scale: *scale,
        },
        Date => Datum::Date(value!(Date32Type)),
        Time => Datum::Time { nanos: from_micros(value!(Time64MicrosecondType)) },
        kind @ (Timestamp | Timestamptz) => Datum::Timestamp {
            nanos: from_micros(value!(TimestampMicrosecondType)),
            zoned: *kind == Timestamptz,
        },
        kind @ (TimestampNs | TimestamptzNs) => Datum::Timestamp {
            nanos: value!(TimestampNanosecondType),
            zoned: *kind == TimestamptzNs,
        },
        String => Datum::Text(array.as_string::<i32>().value(slot)),
        Uuid => Datum::Uuid(array.as_fixed_size_binary().value(slot).try_into().ok()?),
        Fixed(_) => Datum::Bytes(array.as_fixed_size_binary().value(slot)),
        Binary => Datum::Bytes(array.as_binary::<i64>().value(slot)),
    })
}

/// A struct's null members are left out.
pub fn write_json(array: &dyn Array, of: &Type, slot: usize, json: &mut String) {
    if let Some(datum) = datum(array, of, slot) {
        return datum.write_json(json);
    }
    let item = |json: &mut String, key: Option<Datum>, array: &dyn Array, of: &Type, slot| {
        crate::datum::begin_json_item(key, json);
        write_json(array, of, slot, json);
    };
    let range = |offsets: &[i32]| offsets[slot] as usize..offsets[slot + 1] as usize;
    json.push(if matches!(of, Type::List(_)) { '[' } else { '{' });
    match of {
        Type::Struct(inner) => {
            let members = inner
                .fields()
                .iter()
                .zip(array.as_struct().columns())
                .filter(|(_, member)| member.is_valid(slot));
            members.for_each(|(field, member)| {
                item(json, Some(Datum::Text(&field.name)), member, &field.field_type, slot)
            });
        }
        Type::List(inner) => {
            let list = array.as_list::<i32>();
            range(list.offsets()).for_each(|index| {
                item(json, None, list.values(), &inner.element_field.field_type, index)
            });
        }
        Type::Map(inner) => {
            let map = array.as_map();
            for index in range(map.offsets()) {
                item(
                    json,
                    datum(map.keys(), &inner.key_field.field_type, index),
                    map.values(),
                    &inner.value_field.field_type,
                    index,
                );
            }
        }
        Type::Primitive(_) | Type::Variant(_) => {}
    }
    json.push(if matches!(of, Type::List(_)) { ']' } else { '}' });
}
