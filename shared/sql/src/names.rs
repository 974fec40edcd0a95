//! How a statement's tables spell their columns, which DataFusion is shown in lower case.

use std::collections::HashMap;

use arrow_schema::{Field, Schema};

/// By the name in lower case.
#[derive(Default)]
pub struct Names(HashMap<String, String>);

impl Names {
    /// Gives the schema that DataFusion is to see.
    pub fn add(&mut self, schema: &Schema) -> Schema {
        let lowered = |field: &std::sync::Arc<Field>| {
            let lower = field.name().to_lowercase();
            self.0.entry(lower.clone()).or_insert(field.name().clone());
            Field::new(lower, field.data_type().clone(), true)
        };
        Schema::new(Vec::from_iter(schema.fields().iter().map(lowered)))
    }

    pub(crate) fn column(&self, lower: &str) -> Option<&str> {
        self.0.get(lower).map(String::as_str)
    }
}
