//! Finds the rows in which SQL would take a rescued value for a null.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use frazil_decode::keys_of_path;
use serde_json::value::RawValue;

use crate::columns;

/// Each with its reason. `reads` are as in an outline.
pub(super) fn misreadings(rows: &RecordBatch, reads: &[Vec<String>]) -> Vec<(u32, String)> {
    let rescued =
        columns::by_name(rows, columns::RESCUED).and_then(|all| all.as_string_opt::<i32>());
    let Some(rescued) = rescued.filter(|all| all.null_count() < all.len()) else {
        return Vec::new();
    };
    let misreading = |(row, object): (u32, Option<&str>)| {
        let values: BTreeMap<String, &RawValue> = serde_json::from_str(object?).ok()?;
        let (path, _) = values.iter().find(|(path, value)| {
            let keys = Vec::from_iter(keys_of_path(path).iter().map(|key| key.to_lowercase()));
            let is_read =
                |read: &Vec<String>| read.iter().zip(&keys).all(|(left, right)| left == right);
            !keys.is_empty()
                && reads.iter().any(is_read)
                && is_lost(rows, row as usize, &keys, value)
        })?;
        Some((
            row,
            format!("the SQL reads `{path}`, whose value fits no column and is in `_rescued`"),
        ))
    };
    (0..).zip(rescued).filter_map(misreading).collect()
}

/// Not so a time that has only lost digits, a repeated key, or `[]` and `{}` that have no column.
fn is_lost(rows: &RecordBatch, row: usize, keys: &[String], value: &RawValue) -> bool {
    let is_empty = matches!(value.get(), "[]" | "{}");
    let (mut fields, mut columns) = (rows.schema_ref().fields(), rows.columns());
    for key in keys {
        let Some(index) =
            fields.iter().position(|field| frazil_config::same_name(field.name(), key))
        else {
            return !is_empty;
        };
        match columns[index].as_struct_opt() {
            _ if columns[index].is_null(row) => return true,
            Some(members) => (fields, columns) = (members.fields(), members.columns()),
            None => return columns[index].data_type().is_nested() && !is_empty,
        }
    }
    false
}
