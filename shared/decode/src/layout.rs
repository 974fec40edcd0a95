//! What a decoder needs to know of its table.

use arrow_schema::Fields;
use iceberg::spec::{NestedFieldRef, SchemaRef, Transform};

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
    /// Partition sources that the table lacks, by full name. Each is inferred as a type that its
    /// transform takes, or not at all, and the column cap does not hold it back.
    pub awaited: Vec<(String, Transform)>,
    /// No columns are inferred past this many leaves.
    pub max_columns: usize,
    pub tolerance: Tolerance,
    /// Whether new columns are named in lower case.
    pub lower_case: bool,
}

/// Which values may be rescued. A record with any other is rejected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tolerance {
    All,
    /// Only times whose column holds all but their last digits.
    FineDigits,
    Nothing,
}
