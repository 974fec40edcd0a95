//! Where each field of a writer's schema goes in the table. Made once for each schema in a batch.

use super::shape::{Record, Shape};
use crate::column::{Column, Members, Values};
use crate::json::keys::KeyTable;
use crate::{Exclusions, Layout, Tolerance};

pub(crate) enum Slot<'l> {
    Column(usize, Target<'l>),
    /// Rescued, less what is excluded.
    Unplaced(Option<&'l Exclusions>),
    Dropped,
}

/// How a value gets into its column.
pub(crate) enum Target<'l> {
    Scalar,
    /// A slot for each field of a record, or for each branch of a union.
    Members(Vec<Slot<'l>>),
    Items(Box<Target<'l>>),
    /// For a map's values, but for those of the excluded keys.
    Entries(Box<Target<'l>>, Option<&'l Exclusions>),
    /// An excluded branch.
    Skipped,
    /// A union whose branches all go to the column itself.
    Branches(Vec<Target<'l>>),
    /// As its JSON text, into a string column.
    JsonText(Option<&'l Exclusions>),
    /// The shapes differ, so it is taken as the same JSON would be.
    ViaJson(Option<&'l Exclusions>),
}

pub(crate) struct Binder<'a, 'l> {
    pub layout: &'l Layout,
    pub records: &'a [Record],
    /// By struct ordinal.
    pub keys: &'a [KeyTable],
}

impl<'l> Binder<'_, 'l> {
    pub fn slot(
        &self,
        name: &str,
        shape: &Shape,
        members: &Members,
        excluded: Option<&'l Exclusions>,
    ) -> Slot<'l> {
        match (excluded, self.keys[members.ordinal].column_named(name)) {
            (Some(excluded), _) if excluded.is_whole() => Slot::Dropped,
            (_, Some(index)) => {
                Slot::Column(index, self.target(shape, &members.columns[index], excluded))
            }
            _ if self.layout.tolerance == Tolerance::Projection => Slot::Dropped,
            _ => Slot::Unplaced(excluded),
        }
    }

    pub fn fields(
        &self,
        record: usize,
        members: &Members,
        excluded: Option<&'l Exclusions>,
    ) -> Vec<Slot<'l>> {
        let fields = self.records[record].fields.iter();
        fields
            .map(|field| {
                self.slot(
                    &field.name,
                    &field.shape,
                    members,
                    excluded.and_then(|node| node.under(&field.name)),
                )
            })
            .collect()
    }

    fn target(
        &self,
        shape: &Shape,
        column: &Column,
        excluded: Option<&'l Exclusions>,
    ) -> Target<'l> {
        let is_choice = matches!(shape.without_null(), Shape::Union(_));
        match (shape, &column.values) {
            (Shape::Union(branches), Values::Struct(members))
                if is_choice && self.has_any(branches, members) =>
            {
                let slot = |(name, branch): &(String, Shape)| {
                    self.slot(name, branch, members, excluded.map(|node| node.through(name)))
                };
                Target::Members(branches.iter().map(slot).collect())
            }
            (Shape::Union(branches), _) => Target::Branches(
                branches
                    .iter()
                    .map(|(name, branch)| match excluded.map(|node| node.through(name)) {
                        Some(node) if node.is_whole() => Target::Skipped,
                        node => self.target(branch, column, node),
                    })
                    .collect(),
            ),
            (Shape::Null, _) => Target::Scalar,
            (Shape::Leaf(leaf), _) if !leaf.is_json() => Target::Scalar,
            (Shape::Record(index), Values::Struct(members)) => {
                Target::Members(self.fields(*index, members, excluded))
            }
            (Shape::List(element), Values::List(list)) => {
                Target::Items(self.target(element, &list.columns[0], excluded).into())
            }
            (Shape::Map(_, value), Values::Map(map))
                if excluded.is_none()
                    || matches!(value.without_null(), Shape::Leaf(leaf) if !leaf.is_json()) =>
            {
                Target::Entries(self.target(value, &map.columns[1], None).into(), excluded)
            }
            (_, Values::String(_)) => Target::JsonText(excluded),
            _ => Target::ViaJson(excluded),
        }
    }

    /// Tells a struct of branches from one that is the column of a single branch.
    fn has_any(&self, branches: &[(String, Shape)], members: &Members) -> bool {
        branches.iter().any(|(name, _)| self.keys[members.ordinal].column_named(name).is_some())
    }
}
