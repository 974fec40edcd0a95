//! How the schemas of a pipeline's tables have changed, as far as the tables still have them.

use std::collections::BTreeMap;

use frazil_table::Table;
use frazil_table::schema::type_name;
use iceberg::spec::{Schema, SchemaRef};
use itertools::Itertools;
use serde::Serialize;

use crate::{Pipeline, Result};

#[derive(Serialize)]
pub struct SchemaVersion {
    id: i32,
    /// The time of its oldest snapshot that is left, in milliseconds since the epoch.
    since: Option<i64>,
    /// From the one before, in words.
    changes: Vec<String>,
}

impl Pipeline {
    /// By table, oldest first.
    pub async fn schema_histories(&self) -> Result<BTreeMap<String, Vec<SchemaVersion>>> {
        let mut histories = BTreeMap::new();
        for name in self.tables().await?.iter().filter_map(|name| self.config.table_named(name)) {
            let table = self.lake.catalog.load(&name).await?;
            histories.extend(table.map(|table| (name, history(&table))));
        }
        Ok(histories)
    }
}

fn history(table: &Table) -> Vec<SchemaVersion> {
    let mut before: Option<SchemaRef> = None;
    let version = |schema: &SchemaRef| {
        let id = schema.schema_id();
        let snapshots =
            table.metadata.snapshots().filter(|snapshot| snapshot.schema_id() == Some(id));
        let changes = match before.replace(schema.clone()) {
            Some(before) => changes(&before, schema),
            None => vec![format!("{} columns", schema.as_struct().fields().len())],
        };
        SchemaVersion {
            id,
            since: snapshots.map(|snapshot| snapshot.timestamp_ms()).min(),
            changes,
        }
    };
    table.metadata.schemas_iter().sorted_by_key(|schema| schema.schema_id()).map(version).collect()
}

fn changes(before: &Schema, after: &Schema) -> Vec<String> {
    let leaves = |schema: &Schema| -> BTreeMap<i32, (String, String)> {
        let primitives =
            schema.field_id_to_fields().values().filter(|field| field.field_type.is_primitive());
        primitives
            .filter_map(|field| {
                Some((
                    field.id,
                    (schema.name_by_field_id(field.id)?.into(), type_name(&field.field_type)),
                ))
            })
            .collect()
    };
    let (mut old, new, mut changes) = (leaves(before), leaves(after), Vec::new());
    for (id, (name, of)) in new {
        // A retype gives the column a new id.
        let same = || old.iter().find(|(_, (other, _))| *other == name).map(|(id, _)| *id);
        changes.extend(
            match old.contains_key(&id).then_some(id).or_else(same).and_then(|id| old.remove(&id)) {
                None => Some(format!("added {name} ({of})")),
                Some((former, _)) if former != name => Some(format!("renamed {former} to {name}")),
                Some((_, former)) if former != of => {
                    Some(format!("changed {name} from {former} to {of}"))
                }
                Some(_) => None,
            },
        );
    }
    changes.extend(old.into_values().map(|(name, _)| format!("dropped {name}")));
    changes
}
