//! What a table must gain or loosen to hold a writer's schema.

use std::collections::HashMap;

use iceberg::spec::{
    ListType, MapType, NestedField, NestedFieldRef, PrimitiveType, StructType, Type,
};

use super::shape::{Record, Shape};
use crate::growth::{Growth, MAX_DEPTH};
use crate::{Exclusions, NewField, same_name};

/// A record's field or a union's branch, with what is excluded under it.
#[derive(Clone, Copy)]
pub(crate) struct SchemaPart<'a> {
    pub name: &'a str,
    pub shape: &'a Shape,
    pub is_optional: bool,
    pub excluded: Option<&'a Exclusions>,
}

pub(crate) struct Follower<'a, 'g> {
    records: &'a [Record],
    growth: &'a mut Growth<'g>,
    /// The records that lead here. One that comes again is recursive.
    open: Vec<usize>,
    /// Records can share others so as to stand for more fields than there is time to visit.
    visits_left: usize,
}

impl<'a, 'g> Follower<'a, 'g> {
    pub fn new(records: &'a [Record], growth: &'a mut Growth<'g>) -> Self {
        Self { records, growth, open: Vec::new(), visits_left: 200_000 }
    }

    fn parts(&self, shape: &'a Shape, excluded: Option<&'a Exclusions>) -> Vec<SchemaPart<'a>> {
        let mut parts: Vec<_> = match shape {
            Shape::Record(index) => {
                let part = |field: &'a super::shape::Field| SchemaPart {
                    name: &field.name,
                    shape: &field.shape,
                    is_optional: field.has_presence || field.shape.is_nullable(),
                    excluded: excluded.and_then(|node| node.under(&field.name)),
                };
                self.records[*index].fields.iter().map(part).collect()
            }
            Shape::Union(branches) => branches
                .iter()
                .map(|(name, shape)| SchemaPart {
                    name,
                    shape,
                    is_optional: true,
                    excluded: excluded.map(|node| node.through(name)),
                })
                .collect(),
            _ => Vec::new(),
        };
        parts.retain(|part| !part.excluded.is_some_and(Exclusions::is_whole));
        parts
    }

    /// Runs `work` on the parts of a record or a union.
    fn inside<T>(
        &mut self,
        shape: &'a Shape,
        excluded: Option<&'a Exclusions>,
        work: impl FnOnce(&mut Self, &[SchemaPart<'a>]) -> T,
    ) -> T {
        let (parts, depth) = (self.parts(shape, excluded), self.open.len());
        self.open.extend(if let Shape::Record(index) = shape { Some(*index) } else { None });
        let result = work(self, &parts);
        self.open.truncate(depth);
        result
    }

    /// A record whose fields are the table's own columns.
    pub fn spread(
        &mut self,
        shape: &'a Shape,
        excluded: Option<&'a Exclusions>,
        columns: &[NestedFieldRef],
    ) {
        self.inside(shape, excluded, |follower, parts| follower.members(parts, None, columns, 1));
    }

    pub fn members(
        &mut self,
        parts: &[SchemaPart<'a>],
        parent_id: Option<i32>,
        columns: &[NestedFieldRef],
        depth: usize,
    ) {
        let layout = self.growth.layout;
        let parent = parent_id.and_then(|id| layout.schema.name_by_field_id(id));
        let by_name: HashMap<_, _> =
            columns.iter().map(|column| (column.name.to_lowercase(), column)).collect();
        for part in parts {
            match by_name.get(&part.name.to_lowercase()) {
                Some(column) => self.compare(*part, column, depth),
                None => {
                    let new = self
                        .new_type(*part, parent, depth)
                        .map(|of| NewField { parent_id, field: self.growth.field(part.name, of) });
                    self.growth.inferred.fields.extend(new);
                }
            }
        }
    }

    fn compare(&mut self, part: SchemaPart<'a>, column: &NestedField, depth: usize) {
        let layout = self.growth.layout;
        let may_change = !layout.is_frozen && !layout.declared_ids.contains(&column.id);
        let is_key = layout.schema.identifier_field_ids().any(|id| id == column.id);
        if column.required && part.is_optional && !layout.is_frozen && !is_key {
            self.growth
                .inferred
                .changed
                .push(NestedField { required: false, ..column.clone() }.into());
            return;
        }
        let item =
            |shape: &'a Shape| SchemaPart { shape, is_optional: shape.is_nullable(), ..part };
        match (part.shape.without_null(), &*column.field_type) {
            (Shape::Leaf(leaf), Type::Primitive(narrow))
                if may_change && is_promotion(narrow, &leaf.column_type()) =>
            {
                self.growth.inferred.changed.push(
                    NestedField {
                        field_type: Box::new(leaf.column_type().into()),
                        ..column.clone()
                    }
                    .into(),
                );
            }
            // Iceberg has no way from int to double, but the committer has one from long.
            (Shape::Leaf(leaf), Type::Primitive(PrimitiveType::Int))
                if may_change
                    && !is_key
                    && matches!(
                        leaf.column_type(),
                        PrimitiveType::Float | PrimitiveType::Double
                    ) =>
            {
                let long = NestedField {
                    field_type: Box::new(PrimitiveType::Long.into()),
                    ..column.clone()
                };
                self.growth.inferred.changed.push(long.into());
            }
            (shape @ Shape::Union(branches), Type::Struct(inner))
                if !branches.iter().any(|(name, _)| {
                    inner.fields().iter().any(|field| same_name(&field.name, name))
                }) =>
            {
                let parts = self.parts(shape, part.excluded);
                parts.into_iter().for_each(|branch| {
                    self.compare(SchemaPart { is_optional: false, ..branch }, column, depth)
                });
            }
            (shape @ (Shape::Record(_) | Shape::Union(_)), Type::Struct(inner)) => {
                self.inside(shape, part.excluded, |follower, parts| {
                    follower.members(parts, Some(column.id), inner.fields(), depth + 1)
                });
            }
            (Shape::List(element), Type::List(list)) => {
                self.compare(item(element), &list.element_field, depth + 1)
            }
            (Shape::Map(_, value), Type::Map(map)) => {
                self.compare(item(value), &map.value_field, depth + 1)
            }
            _ => {}
        }
    }

    fn new_type(
        &mut self,
        part: SchemaPart<'a>,
        parent: Option<&str>,
        depth: usize,
    ) -> Option<Type> {
        self.visits_left = self.visits_left.checked_sub(1)?;
        let full_name = self.growth.claim_name(parent, part.name, depth)?;
        let found = self.type_of(part, &full_name, depth);
        self.growth.settle(full_name, found)
    }

    /// What has no finite or no lawful type is JSON text: recursive, empty and very deep parts.
    fn type_of(&mut self, part: SchemaPart<'a>, full_name: &str, depth: usize) -> Option<Type> {
        let mut item = |name, shape| {
            self.new_type(SchemaPart { name, shape, ..part }, Some(full_name), depth + 1)
        };
        Some(match part.shape.without_null() {
            Shape::Null => return None,
            Shape::Leaf(leaf) => leaf.column_type().into(),
            _ if depth >= MAX_DEPTH => PrimitiveType::String.into(),
            Shape::List(element) => {
                ListType::new(NestedField::list_element(0, item("element", element)?, false).into())
                    .into()
            }
            Shape::Map(key, value) => {
                Type::Map(MapType::optional(0, key.column_type().into(), 0, item("value", value)?))
            }
            Shape::Record(index) if self.open.contains(index) => PrimitiveType::String.into(),
            shape => self.inside(shape, part.excluded, |follower, parts| {
                let field = |part: &SchemaPart<'a>| {
                    follower
                        .new_type(*part, Some(full_name), depth + 1)
                        .map(|of| follower.growth.field(part.name, of))
                };
                let fields: Vec<_> = parts.iter().filter_map(field).collect();
                if fields.is_empty() {
                    PrimitiveType::String.into()
                } else {
                    StructType::new(fields).into()
                }
            }),
        })
    }
}

/// The changes that Iceberg makes without rewriting a file.
fn is_promotion(narrow: &PrimitiveType, wide: &PrimitiveType) -> bool {
    use PrimitiveType::*;
    match (narrow, wide) {
        (Decimal { precision, scale }, Decimal { precision: wider, scale: same }) => {
            wider > precision && same == scale
        }
        _ => matches!((narrow, wide), (Int, Long) | (Float, Double)),
    }
}
