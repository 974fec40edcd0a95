//! JavaScript writes 10.0 as `10`, so a column that was inferred as long may turn out to hold
//! fractions. The commit that would bring the first retypes it to double.

use std::collections::BTreeSet;

use frazil_config::Declared;
use frazil_table::Table;
use frazil_table::catalog::Change;
use frazil_table::writer::TableWriter;
use iceberg::TableUpdate;
use iceberg::spec::{PrimitiveType, Schema, Type};

use super::{Edit, Job, Retypes, obstacle, partition_sources, replacement};
use crate::commit::Arrival;
use crate::deadline::require_committed;
use crate::{Pipeline, Result, columns};

/// A JSON list of full names.
const INFERRED_LONGS: &str = "frazil.inferred-longs";
/// A larger table would hold up its commits for too long.
const MAX_TABLE_BYTES: u64 = 1_000_000_000;
const LONG: Type = Type::Primitive(PrimitiveType::Long);

fn inferred_longs(table: &Table) -> BTreeSet<String> {
    table
        .property(INFERRED_LONGS)
        .and_then(|names| serde_json::from_str(names).ok())
        .unwrap_or_default()
}

fn property(names: &BTreeSet<String>) -> (String, String) {
    (INFERRED_LONGS.into(), serde_json::json!(names).to_string())
}

/// The property to set when a schema grows from `known` to `grown` by inference.
pub(crate) fn note_inferred_longs(
    table: Option<&Table>,
    known: &Schema,
    grown: &Schema,
) -> Option<(String, String)> {
    let names = grown.field_id_to_name_map().iter().filter(|(id, name)| {
        grown.field_by_id(**id).is_some_and(|field| *field.field_type == LONG)
            && known.field_by_name(name).is_none_or(|field| *field.field_type != LONG)
            && !columns::is_own(name)
    });
    let mut new: BTreeSet<_> = names.map(|(_, name)| name.clone()).collect();
    (!new.is_empty()).then(|| {
        new.extend(table.map(inferred_longs).unwrap_or_default());
        property(&new)
    })
}

pub(crate) fn widenable_ids(table: &Table) -> Vec<i32> {
    if table.total("total-files-size").is_none_or(|size| size > MAX_TABLE_BYTES) {
        return Vec::new();
    }
    let mut ids: Vec<_> = inferred_longs(table)
        .iter()
        .filter_map(|name| table.schema().field_by_name(name))
        .filter(|field| *field.field_type == LONG)
        .map(|field| field.id)
        .collect();
    let fixed =
        Vec::from_iter(partition_sources(table).chain(table.schema().identifier_field_ids()));
    ids.retain(|id| !fixed.contains(id));
    ids
}

impl Pipeline {
    /// Retypes one column that these files have fractions for, and says whether it changed the table.
    pub(crate) async fn widen_for(&self, table: &Table, arrivals: &[Arrival]) -> Result<bool> {
        let wanted: BTreeSet<i32> =
            arrivals.iter().flat_map(|arrival| arrival.file.fractions.iter().copied()).collect();
        self.widen(table, wanted, arrivals).await
    }

    /// The same for one of the columns with these ids, if any is a long that may be retyped.
    pub(crate) async fn widen(
        &self,
        table: &Table,
        wanted: BTreeSet<i32>,
        arrivals: &[Arrival],
    ) -> Result<bool> {
        let widenable = if wanted.is_empty() { Vec::new() } else { widenable_ids(table) };
        let Some(id) =
            wanted.into_iter().find(|id| widenable.contains(id) && obstacle(table, *id).is_none())
        else {
            return Ok(false);
        };
        let (old, name) = (
            table.schema().field_by_id(id).expect("it is widenable"),
            table.schema().name_by_field_id(id).unwrap_or_default(),
        );
        let double = Declared { of: PrimitiveType::Double.into(), notations: Vec::new() };
        let job = Job::new(
            self,
            table.clone(),
            replacement(table, old, &double),
            Edit::Retype { old: old.clone(), spelling: None },
        );
        let has_worked = match job.run_if_exact(arrivals).await {
            // A table without `_rescued` refuses a value that would go there.
            Err(error) if error.is_lossy => false,
            outcome => outcome?,
        };
        if has_worked {
            tracing::info!(table = table.name, column = name, "retyped a long column to double");
            return Ok(true);
        }
        tracing::warn!(
            table = table.name,
            column = name,
            "fractions stay rescued, because a double would change some of the column's values"
        );
        let (mut names, mut change) =
            (inferred_longs(table), Change::to(table).with_same_schema(table));
        names.remove(name);
        change.updates.push(TableUpdate::SetProperties { updates: [property(&names)].into() });
        require_committed(self.lake.catalog.commit(table, change).await?).map(|()| true)
    }
}

impl Job<'_> {
    /// Commits only if no value, in the table or in these files, would be set aside. Says whether it did.
    async fn run_if_exact(self, arrivals: &[Arrival]) -> Result<bool> {
        Ok(self.suits(arrivals).await? && self.run(false).await?.set_aside == 0)
    }

    /// Whether the new type holds every value that these files have in the column.
    async fn suits(&self, arrivals: &[Arrival]) -> Result<bool> {
        let (lake, future) =
            (&self.pipeline.lake, self.snapshot_for(&self.base)?.preview(&self.base)?);
        let (format, retypes) = (TableWriter::new(lake, &future)?.format, Retypes::of(&future)?);
        for arrival in arrivals {
            arrival.read(lake, &format, &retypes).await?;
        }
        Ok(retypes.set_aside.into_inner() == 0)
    }
}
