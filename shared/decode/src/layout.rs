//! What a decoder needs to know of its table.

use arrow_schema::Fields;
use iceberg::spec::{NestedFieldRef, SchemaRef};

pub struct Layout {
    /// The whole table, for the names that are taken.
    pub schema: SchemaRef,
    /// The top-level columns that records fill.
    pub fields: Vec<NestedFieldRef>,
    /// The same columns in Arrow.
    pub arrow_fields: Fields,
    /// Columns in which a misfit rejects the record, besides the required ones.
    pub essential_ids: Vec<i32>,
    /// Full names that no new column may take.
    pub reserved_names: Vec<String>,
    /// Full names to infer as dates or timestamps if any value is one.
    pub time_names: Vec<String>,
    /// No columns are inferred past this many leaves.
    pub max_columns: usize,
    /// Reject records that would otherwise have rescued values.
    pub reject_misfits: bool,
}
