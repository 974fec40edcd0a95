//! The rules that a new column must meet.

use std::collections::HashSet;

use iceberg::spec::{NestedField, NestedFieldRef, Transform, Type};

use crate::Layout;

/// Deeper values are rescued: engines and the table's metadata file have limits of their own.
pub const MAX_DEPTH: usize = 16;
/// Glue's limit.
const MAX_NAME_BYTES: usize = 255;

/// A field to add to the table. Its ids are placeholders.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NewField {
    /// The struct that gets it; `None` for a top-level column.
    pub parent_id: Option<i32>,
    pub field: NestedFieldRef,
}

/// What the values without a column call for.
#[derive(Debug, Default)]
pub struct Inferred {
    pub fields: Vec<NewField>,
    /// As opposed to being declared.
    pub is_from_records: bool,
    /// Existing fields, made wider or optional.
    pub changed: Vec<NestedFieldRef>,
    /// Awaited columns whose values were all of a type that their transform does not take.
    pub unusable: Vec<(String, Type)>,
    /// If the layout asks: the full name of every key seen, null-valued ones included.
    pub names_seen: Vec<String>,
}

impl Inferred {
    pub fn changes_nothing(&self) -> bool {
        self.fields.is_empty() && self.changed.is_empty()
    }
}

pub(crate) struct Growth<'a> {
    pub layout: &'a Layout,
    /// Iceberg indexes columns by dotted name in any case, so `a.b` and `a` → `b` collide.
    taken: HashSet<String>,
    room: usize,
    pub inferred: Inferred,
}

/// In any letter case.
pub fn same_name(left: &str, right: &str) -> bool {
    if left.is_ascii() && right.is_ascii() {
        return left.eq_ignore_ascii_case(right);
    }
    left.to_lowercase() == right.to_lowercase()
}

/// Java's idea of the same letters, which is the widest among the engines: `ı`, `i` and `İ` are one.
fn folded(name: &str) -> String {
    let fold = |c: char| {
        c.to_uppercase()
            .flat_map(char::to_lowercase)
            .filter(|c| *c != '\u{307}')
            .collect::<Vec<_>>()
    };
    if name.is_ascii() { name.to_ascii_lowercase() } else { name.chars().flat_map(fold).collect() }
}

pub(crate) fn full_name(parent: Option<&str>, name: &str) -> String {
    parent.map_or(name.to_owned(), |parent| format!("{parent}.{name}"))
}

impl<'a> Growth<'a> {
    pub fn new(layout: &'a Layout, room: usize) -> Self {
        let names = layout.schema.field_id_to_name_map().values().chain(&layout.reserved_names);
        Self {
            layout,
            taken: names.map(|name| folded(name)).collect(),
            room,
            inferred: Inferred { is_from_records: true, ..Inferred::default() },
        }
    }

    /// Takes the full name of `name` inside `parent`, if a column may have it.
    pub fn claim_name(&mut self, parent: Option<&str>, name: &str, depth: usize) -> Option<String> {
        let full_name = full_name(parent, name);
        if self.layout.notes_names {
            self.inferred.names_seen.push(full_name.clone());
        }
        let usable = (1..=MAX_NAME_BYTES).contains(&name.len())
            && !name.contains(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'))
            && depth <= MAX_DEPTH
            && (self.room > 0 || self.awaited_at(&full_name).next().is_some());
        let is_excluded = self.layout.excluded.excludes(&full_name);
        (usable && !is_excluded && self.taken.insert(folded(&full_name))).then_some(full_name)
    }

    /// A new column under a name that has been claimed.
    pub fn field(&self, name: &str, of: Type) -> NestedFieldRef {
        NestedField::optional(
            0,
            if self.layout.lower_case { name.to_lowercase() } else { name.into() },
            of,
        )
        .into()
    }

    /// The transforms that await this column, and `None` for each that awaits one inside it.
    fn awaited_at(&self, full_name: &str) -> impl Iterator<Item = Option<Transform>> {
        self.layout.awaited.iter().filter_map(|(name, transform)| {
            match folded(name).strip_prefix(&folded(full_name))? {
                "" => Some(Some(*transform)),
                rest => rest.starts_with('.').then_some(None),
            }
        })
    }

    /// Whether the partitioning could use a column of this name and type.
    pub fn suits(&self, full_name: &str, of: &Type) -> bool {
        let takes = |transform: Transform| of.is_primitive() && transform.result_type(of).is_ok();
        self.awaited_at(full_name).all(|awaited| awaited.map_or(of.is_struct(), takes))
    }

    /// Gives the type if the column may have it, and else gives back the name.
    pub fn settle(&mut self, full_name: String, found: Option<Type>) -> Option<Type> {
        if let Some(of) = found.as_ref().filter(|of| self.suits(&full_name, of)) {
            self.room = self.room.saturating_sub(of.is_primitive().into());
            return found;
        }
        self.taken.remove(&folded(&full_name));
        self.inferred.unusable.extend(found.map(|of| (full_name, of)));
        None
    }
}
