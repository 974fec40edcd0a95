//! A table's record of its retyped columns, by which files of an older schema are converted.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;

use frazil_config::Declared;
use frazil_decode::Notation;
use frazil_ledger::{PendingFile, format};
use frazil_table::manifest::DataFile;
use frazil_table::{Table, schema};
use iceberg::spec::{NestedFieldRef, Schema};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::committed::stored_property;

const RETYPED: &str = "frazil.retyped";

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    columns: Vec<Retyped>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    fills: Vec<Fill>,
}

/// A column's id, and the JSON value that it has in rows written before it was added.
pub(super) type Fill = (i32, String);

impl format::Stored for Stored {
    fn format(&self) -> u32 {
        2
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Retyped {
    pub from: i32,
    /// The column's present id, however often it has been retyped since.
    pub to: i32,
    /// The type as the user spelled it, which may name a notation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    spelling: Option<String>,
}

#[derive(Default)]
pub(crate) struct Retypes {
    /// Each with the field that it was.
    pub(super) columns: Vec<(Retyped, NestedFieldRef)>,
    pub(super) fills: Vec<Fill>,
    pub folded: AtomicU64,
    pub set_aside: AtomicU64,
}

impl Retypes {
    pub fn of(table: &Table) -> Result<Self> {
        let stored = stored_property::<Stored>(table, RETYPED)?;
        let with_field = |retyped: Retyped| {
            let old = table.newest_schema_with(&[retyped.from])?.field_by_id(retyped.from)?.clone();
            Some((retyped, old))
        };
        let Stored { columns, fills } = stored.unwrap_or_default();
        let columns = columns.into_iter().filter_map(with_field).collect();
        Ok(Self { columns, fills, folded: 0.into(), set_aside: 0.into() })
    }

    pub(super) fn made(&self, id: i32, spelling: &str) -> bool {
        self.columns.iter().any(|(retyped, _)| {
            retyped.to == id
                && retyped.spelling.as_ref().is_some_and(|made| {
                    made == spelling
                        || !made.contains('%') && made.eq_ignore_ascii_case(spelling.trim())
                })
        })
    }

    /// The property after one more.
    pub(super) fn property_with(
        self,
        from: i32,
        to: i32,
        spelling: Option<&str>,
    ) -> (String, String) {
        let newest = Retyped { from, to, spelling: spelling.map(String::from) };
        let follow = |(retyped, _): (Retyped, _)| {
            if retyped.to == from {
                Retyped { from: retyped.from, ..newest.clone() }
            } else {
                retyped
            }
        };
        let columns = self.columns.into_iter().map(follow).chain([newest.clone()]).collect();
        (RETYPED.into(), format::encode(&Stored { columns, fills: self.fills }))
    }

    pub(super) fn property_with_fill(mut self, fill: Fill) -> (String, String) {
        self.fills.push(fill);
        let columns = self.columns.into_iter().map(|(retyped, _)| retyped).collect();
        (RETYPED.into(), format::encode(&Stored { columns, fills: self.fills }))
    }

    /// The fills by their columns' names.
    pub fn defaults(&self, schema: &Schema) -> Vec<(String, String)> {
        let present = |id: i32| {
            let retyped = self.columns.iter().find(|(retyped, _)| retyped.from == id);
            retyped.map_or(id, |(retyped, _)| retyped.to)
        };
        self.fills
            .iter()
            .filter_map(|(id, json)| {
                Some((schema.name_by_field_id(present(*id))?.into(), json.clone()))
            })
            .collect()
    }

    /// Producers go on writing as they did, so a retyped column takes what its old values became.
    pub fn notations(&self, schema: &Schema) -> HashMap<i32, Notation> {
        let mut notations = HashMap::new();
        for (retyped, _) in &self.columns {
            let declared =
                retyped.spelling.as_ref().and_then(|spelling| spelling.parse::<Declared>().ok());
            let (Some(declared), Some(field), Some(name)) =
                (declared, schema.field_by_id(retyped.to), schema.name_by_field_id(retyped.to))
            else {
                continue;
            };
            let leaves = schema
                .field_id_to_fields()
                .values()
                .filter(|leaf| leaf.field_type.is_primitive() && schema::contains(field, leaf.id));
            notations.extend(leaves.map(|leaf| (leaf.id, Notation::Lenient)));
            let named = |(rest, notation): (String, _)| {
                Some((
                    schema.field_by_name_case_insensitive(&format!("{name}{rest}"))?.id,
                    notation,
                ))
            };
            notations.extend(declared.notations.into_iter().filter_map(named));
        }
        notations
    }

    /// What a pending file must record to be known as newer than the table's retypes.
    pub fn mark(table: &Table) -> Option<i32> {
        table.property(RETYPED).map(|_| table.last_field_id())
    }

    pub fn are_the_same(table: &Table, other: &Table) -> bool {
        table.property(RETYPED) == other.property(RETYPED)
    }

    pub fn outdate_pending(&self, file: &PendingFile) -> bool {
        self.columns.iter().any(|(retyped, _)| file.last_field_id < Some(retyped.to))
    }

    /// Only a rollback brings such a file back into the table.
    pub fn outdate(&self, file: &DataFile) -> bool {
        self.columns.iter().any(|(retyped, _)| file.metrics.column(retyped.from).values.is_some())
    }
}
