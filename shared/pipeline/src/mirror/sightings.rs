//! What a batch shows of its source table that is not on record.

use std::collections::BTreeMap;

use frazil_decode::{Exclusions, FieldName};
use itertools::Itertools;

use super::{Question, SourceTable};
use crate::batch::Record;

#[derive(Default)]
pub(crate) struct Sightings {
    /// By the columns' names.
    shapes: BTreeMap<Vec<String>, Shape>,
    /// By id, the first Kafka timestamp.
    snapshots: BTreeMap<u64, i64>,
    first_timestamp: Option<i64>,
    /// Another key than the table's, and its Kafka timestamp.
    pub key: Option<(Vec<String>, i64)>,
}

struct Shape {
    always_set: Vec<bool>,
    latest: i64,
    order: usize,
}

impl Sightings {
    pub fn is_empty(&self) -> bool {
        self.shapes.is_empty() && self.snapshots.is_empty() && self.key.is_none()
    }

    pub fn see_columns(
        &mut self,
        known: &SourceTable,
        fields: &[FieldName],
        record: &Record,
        time: impl FnOnce() -> Option<i64>,
    ) {
        let names = || fields.iter().map(|field| &*field.name);
        if names().eq(&known.columns) {
            return;
        }
        let timestamp = record.timestamp.unwrap_or(0);
        let (time, order) = (time().unwrap_or(0), self.shapes.len());
        self.first_timestamp =
            Some(self.first_timestamp.map_or(timestamp, |first| first.min(timestamp)));
        let shape =
            self.shapes.entry(names().map(String::from).collect()).or_insert_with(|| Shape {
                always_set: fields.iter().map(|field| field.is_always_set).collect(),
                latest: time,
                order,
            });
        shape.latest = shape.latest.max(time);
    }

    /// Says whether the snapshot's rows count.
    pub fn see_snapshot(&mut self, known: &SourceTable, id: u64, record: &Record) -> bool {
        if let Some((_, counts)) = known.snapshots.iter().find(|(known, _)| *known == id) {
            return *counts;
        }
        let timestamp = record.timestamp.unwrap_or(0);
        self.snapshots
            .entry(id)
            .and_modify(|first| *first = timestamp.min(*first))
            .or_insert(timestamp);
        true
    }

    /// Takes in the changes that need no answer, up to the first that does. `type_of` knows the
    /// columns that the table is about to get, and those that are declared.
    pub(super) fn apply(
        &self,
        source: &mut SourceTable,
        excluded: &Exclusions,
        type_of: impl Fn(&str) -> Option<String>,
    ) -> Option<Question> {
        source.began = source.began.or(self.first_timestamp);
        for (names, shape) in
            self.shapes.iter().sorted_by_key(|(_, shape)| (shape.latest, shape.order))
        {
            let is_unknown =
                |name: &String| !source.columns.contains(name) && !source.former.contains_key(name);
            let is_reordered = names.len() == source.columns.len()
                && names.iter().all(|name| source.columns.contains(name));
            if is_reordered || shape.latest <= source.since && !names.iter().any(is_unknown) {
                continue;
            }
            let gone = source
                .columns
                .iter()
                .filter(|name| !names.contains(name) && !excluded.excludes(name))
                .cloned()
                .collect_vec();
            let new = names
                .iter()
                .zip(&shape.always_set)
                .filter(|(name, _)| !source.columns.contains(name));
            let unfilled =
                new.clone().filter(|(_, always_set)| **always_set && !source.columns.is_empty());
            let unfilled =
                unfilled.filter_map(|(name, _)| Some((name.clone(), type_of(name)?))).collect_vec();
            if !gone.is_empty() || !unfilled.is_empty() {
                let new = new.map(|(name, _)| name.clone()).collect();
                return Some(Question::Columns { gone, new, unfilled, time: shape.latest });
            }
            (source.columns, source.since) = (names.clone(), source.since.max(shape.latest));
        }
        if let Some((names, time)) = self.key.clone() {
            return Some(Question::Key { names, time });
        }
        for (id, time) in self.snapshots.iter().sorted_by_key(|(_, time)| **time) {
            let is_first =
                source.snapshots.is_empty() && source.began.is_none_or(|began| *time <= began);
            if !is_first {
                return Some(Question::Snapshot { id: *id, time: *time });
            }
            source.add_snapshot(*id);
        }
        None
    }
}
