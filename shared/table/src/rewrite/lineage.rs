//! Row lineage in format 3: a rewritten row keeps the id and sequence number that it inherited.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use iceberg::metadata_columns::*;
use iceberg::spec::{FormatVersion, NestedField, PrimitiveType, SchemaRef};

use crate::manifest::Entry;
use crate::{Result, Table};

const COLUMNS: [(i32, &str); 2] = [
    (RESERVED_FIELD_ID_ROW_ID, RESERVED_COL_NAME_ROW_ID),
    (
        RESERVED_FIELD_ID_LAST_UPDATED_SEQUENCE_NUMBER,
        RESERVED_COL_NAME_LAST_UPDATED_SEQUENCE_NUMBER,
    ),
];

fn has_lineage(table: &Table) -> bool {
    table.metadata.format_version() >= FormatVersion::V3
}

/// The table's schema, and after it the lineage columns if it has lineage.
pub(super) fn file_schema(table: &Table) -> Result<SchemaRef> {
    if !has_lineage(table) {
        return Ok(table.schema().clone());
    }
    let fields = COLUMNS
        .map(|(id, name)| NestedField::optional(id, name, PrimitiveType::Long.into()).into());
    Ok((**table.schema()).clone().into_builder().with_fields(fields).build()?.into())
}

/// Writes out what the rows, from `first_position` of their file on, would otherwise inherit.
pub(super) fn fill(
    table: &Table,
    rows: RecordBatch,
    source: &Entry,
    first_position: u64,
) -> Result<RecordBatch> {
    let Some(first_row_id) = source.file.first_row_id.filter(|_| has_lineage(table)) else {
        return Ok(rows);
    };
    let or_inherited = |stored: &ArrayRef, inherited: &dyn Fn(i64) -> Option<i64>| -> ArrayRef {
        let values = stored.as_primitive::<Int64Type>().iter().zip(first_position as i64..);
        Arc::new(
            values
                .map(|(value, position)| value.or_else(|| inherited(position)))
                .collect::<Int64Array>(),
        )
    };
    let (schema, mut columns, _) = rows.into_parts();
    let [row_ids, sequence_numbers] = columns.last_chunk_mut().expect("the schema ends with them");
    *row_ids = or_inherited(row_ids, &|position| Some(first_row_id + position));
    *sequence_numbers = or_inherited(sequence_numbers, &|_| source.sequence_number);
    Ok(RecordBatch::try_new(schema, columns)?)
}
