//! What Debezium sends in place of a large value that an update left unchanged.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;

const MARKER: &str = "__debezium_unavailable_value";
/// The marker itself, as bytes without a schema, as an hstore, and as an array's UUID.
const SPELLINGS: [&str; 4] = [
    MARKER,
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
];

/// The columns in which it occurs, each with its rows.
pub(super) fn find(rows: &RecordBatch) -> Vec<(usize, BooleanBuffer)> {
    let columns = rows.schema_ref().fields().iter().zip(rows.columns()).enumerate();
    let of_records = columns.filter(|(_, (field, _))| !crate::columns::is_own(field.name()));
    let marked = of_records.map(|(index, (_, column))| {
        (index, BooleanBuffer::collect_bool(column.len(), |row| is_marker(column, row)))
    });
    marked.filter(|(_, rows)| rows.count_set_bits() > 0).collect()
}

fn is_marker(array: &dyn Array, row: usize) -> bool {
    match array.data_type() {
        _ if array.is_null(row) => false,
        DataType::Utf8 => SPELLINGS.contains(&array.as_string::<i32>().value(row)),
        DataType::LargeBinary => array.as_binary::<i64>().value(row) == MARKER.as_bytes(),
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            entries.len() == 1 && is_marker(entries.column(0), 0)
        }
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            // An array of numbers has the marker's bytes.
            let bytes = MARKER.bytes().map(|byte| Some(i64::from(byte)));
            match items.data_type() {
                DataType::Int32 => items
                    .as_primitive::<Int32Type>()
                    .iter()
                    .map(|item| item.map(i64::from))
                    .eq(bytes),
                DataType::Int64 => items.as_primitive::<Int64Type>().iter().eq(bytes),
                _ => items.len() == 1 && is_marker(&items, 0),
            }
        }
        _ => false,
    }
}
