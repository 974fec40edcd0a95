//! Makes the empty columns for a table's fields.

use iceberg::spec::{NestedField, NestedFieldRef, Type};

use super::{Column, Members, Repeated, Values};
use crate::Layout;

/// Where a struct is in the table.
pub(crate) struct StructPlace {
    /// `None` for the record itself.
    pub id: Option<i32>,
    pub depth: usize,
    pub fields: Vec<NestedFieldRef>,
}

pub(crate) struct Planner<'a> {
    pub layout: &'a Layout,
    /// By ordinal.
    pub structs: Vec<StructPlace>,
    pub leaves: usize,
}

impl Planner<'_> {
    pub fn members(&mut self, id: Option<i32>, fields: &[NestedFieldRef], depth: usize) -> Members {
        let ordinal = self.structs.len();
        self.structs.push(StructPlace { id, depth, fields: fields.to_vec() });
        Members {
            ordinal,
            columns: fields.iter().map(|field| self.column(field, depth + 1)).collect(),
            required: (0..fields.len()).filter(|index| fields[*index].required).collect(),
        }
    }

    fn repeated(&mut self, fields: &[&NestedFieldRef], depth: usize) -> Box<Repeated> {
        let columns: Vec<Column> =
            fields.iter().map(|field| self.column(field, depth + 1)).collect();
        Box::new(Repeated { offsets: vec![0], cells_per_item: cells(&columns), columns })
    }

    fn column(&mut self, field: &NestedField, depth: usize) -> Column {
        let values = match &*field.field_type {
            Type::Primitive(primitive) => {
                self.leaves += 1;
                Values::new(primitive)
            }
            Type::Struct(inner) => {
                Values::Struct(Box::new(self.members(Some(field.id), inner.fields(), depth)))
            }
            Type::List(list) => Values::List(self.repeated(&[&list.element_field], depth)),
            Type::Map(map) => {
                Values::Map(self.repeated(&[&map.key_field, &map.value_field], depth))
            }
            Type::Variant(_) => unreachable!("tables with variant columns are refused when loaded"),
        };
        Column {
            id: field.id,
            required: field.required,
            essential: field.required
                || self.layout.essential_ids.iter().any(|id| contains(field, *id)),
            may_widen: self.layout.widenable_ids.contains(&field.id),
            notation: self.layout.notations.get(&field.id).cloned().map(Box::new),
            values,
            len: 0,
            nulls: Vec::new(),
        }
    }
}

/// Does not look into lists and maps.
fn contains(field: &NestedField, id: i32) -> bool {
    field.id == id
        || matches!(&*field.field_type, Type::Struct(inner) if inner.fields().iter().any(|child| contains(child, id)))
}

/// The cells that one slot takes, not counting the items of lists and maps.
pub(crate) fn cells(columns: &[Column]) -> usize {
    let of = |column: &Column| match &column.values {
        Values::Struct(members) => cells(&members.columns),
        _ => 1,
    };
    columns.iter().map(of).sum()
}
