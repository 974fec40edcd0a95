//! What a decoder needs to know of its table.

use std::collections::HashMap;

use arrow_schema::Fields;
use iceberg::spec::{NestedFieldRef, SchemaRef, Transform};

use crate::{Exclusions, Notation};

pub struct Layout {
    /// The whole table, for the names that are taken.
    pub schema: SchemaRef,
    /// The top-level columns that records fill.
    pub fields: Vec<NestedFieldRef>,
    /// The same columns in Arrow.
    pub arrow_fields: Fields,
    /// Columns in which a misfit rejects the record, besides the required ones.
    pub essential_ids: Vec<i32>,
    /// Columns whose type no writer's schema may widen.
    pub declared_ids: Vec<i32>,
    /// Long columns that will be retyped if they get a fraction.
    pub widenable_ids: Vec<i32>,
    pub notations: HashMap<i32, Notation>,
    pub excluded: Exclusions,
    /// Full names that no new column may take.
    pub reserved_names: Vec<String>,
    /// Partition sources that the table lacks, by full name. Each is inferred as a type that its
    /// transform takes, or not at all, and the column cap does not hold it back.
    pub awaited: Vec<(String, Transform)>,
    /// Whether inference lists the names that it has seen.
    pub notes_names: bool,
    /// No columns are inferred past this many leaves.
    pub max_columns: usize,
    /// Nothing in the schema may change.
    pub is_frozen: bool,
    pub tolerance: Tolerance,
    /// Whether new columns are named in lower case.
    pub lower_case: bool,
}

impl Layout {
    /// Records fill all of the schema's columns, and it gets no others.
    pub fn frozen(schema: SchemaRef, tolerance: Tolerance) -> iceberg::Result<Self> {
        Ok(Self {
            fields: schema.as_struct().fields().to_vec(),
            arrow_fields: iceberg::arrow::schema_to_arrow_schema(&schema)?.fields,
            schema,
            essential_ids: Vec::new(),
            declared_ids: Vec::new(),
            widenable_ids: Vec::new(),
            notations: HashMap::new(),
            excluded: Exclusions::default(),
            reserved_names: Vec::new(),
            awaited: Vec::new(),
            notes_names: false,
            max_columns: 0,
            is_frozen: true,
            tolerance,
            lower_case: false,
        })
    }

    /// Within one top-level column, or with `None` within the record.
    pub(crate) fn exclusions_under(&self, column: Option<&str>) -> Option<&Exclusions> {
        let all = (!self.excluded.is_empty()).then_some(&self.excluded)?;
        column.map_or(Some(all), |name| all.under(name))
    }
}

/// Which values may be rescued. A record with any other is rejected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tolerance {
    All,
    /// Only times whose column holds all but their last digits, and fractions that await a retype.
    FineDigits,
    Nothing,
    /// The columns are only a few that are being looked at. Other values are skipped.
    Projection,
}
