//! The rules that a new column must meet.

use std::collections::HashSet;

use iceberg::spec::NestedFieldRef;

use crate::Layout;

/// Deeper values are rescued: engines and the table's metadata file have limits of their own.
const MAX_DEPTH: usize = 16;
/// Glue's limit.
const MAX_NAME_BYTES: usize = 255;

/// A field to add to the table. Its ids are placeholders.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NewField {
    /// The struct that gets it; `None` for a top-level column.
    pub parent_id: Option<i32>,
    pub field: NestedFieldRef,
}

pub(crate) struct Growth<'a> {
    layout: &'a Layout,
    /// Iceberg indexes columns by dotted name in lower case, so `a.b` and `a` → `b` collide.
    taken: HashSet<String>,
    room: usize,
}

impl<'a> Growth<'a> {
    pub fn new(layout: &'a Layout, room: usize) -> Self {
        let names = layout.schema.field_id_to_name_map().values().chain(&layout.reserved_names);
        Self { layout, taken: names.map(|name| name.to_lowercase()).collect(), room }
    }

    /// Takes the full name of `name` inside `parent`, if a column may have it.
    pub fn claim_name(&mut self, parent: Option<&str>, name: &str, depth: usize) -> Option<String> {
        let usable = (1..=MAX_NAME_BYTES).contains(&name.len())
            && !name.contains(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'))
            && depth <= MAX_DEPTH
            && self.room > 0;
        let full_name = parent.map_or(name.to_owned(), |parent| format!("{parent}.{name}"));
        (usable && self.taken.insert(full_name.to_lowercase())).then_some(full_name)
    }

    /// Gives back a name for which no type was found.
    pub fn release_name(&mut self, full_name: &str) {
        self.taken.remove(&full_name.to_lowercase());
    }

    pub fn count_leaf(&mut self) {
        self.room -= 1;
    }

    pub fn wants_time(&self, full_name: &str) -> bool {
        self.layout.time_names.iter().any(|name| name.to_lowercase() == full_name.to_lowercase())
    }
}
