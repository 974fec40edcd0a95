//! Gives an upsert's table its key, and refuses a table that cannot be upserted into.

use frazil_config::{Upsert, same_name};
use frazil_table::catalog::Outcome;
use frazil_table::{Table, schema};
use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, Type};

use super::Rows;
use super::awaited::CONVINCING_ROWS;
use super::changes::Rules;
use crate::columns::same_names;
use crate::{Error, Pipeline, Result, columns};

pub(super) fn check_keyed(upsert: &Upsert, table: &Table) -> Result<()> {
    let key: Vec<_> = Rules::key_of(table.schema()).into_iter().map(|(name, _)| name).collect();
    let why: &str = match &upsert.key {
        _ if key.len() < table.schema().identifier_field_ids().count() => {
            "its key has a nested column"
        }
        _ if key.is_empty() && table.total("total-data-files") != Some(0) => {
            "it has rows, but no identifier fields to find them by"
        }
        Some(named) if !key.is_empty() && !same_names(named, &key) => {
            return Err(Error::configure(format!(
                "the table's key is {key:?}, and `key` is {named:?}. Correct `key`, or write to a new table"
            )));
        }
        _ => return Ok(()),
    };
    Err(Error::configure(format!(
        "this table cannot take these upserts: {why}. Write to a new table"
    )))
}

/// A delete has no more than its key, so no other column can be required.
pub(super) fn loosened(table: &Table) -> Vec<NestedFieldRef> {
    let schema = table.schema();
    let is_key = |id| schema.identifier_field_ids().any(|key| key == id);
    let required = schema
        .as_struct()
        .fields()
        .iter()
        .filter(|field| field.required && !is_key(field.id) && !columns::is_own(&field.name));
    required.map(|field| NestedField { required: false, ..(**field).clone() }.into()).collect()
}

/// The column's id, and its field as a key needs it. Or why it cannot be part of one.
fn key_column(table: &Table, name: &str) -> std::result::Result<(i32, NestedFieldRef), String> {
    let mut fields = table.schema().as_struct().fields().iter();
    let field = fields.find(|field| same_name(&field.name, name));
    let field = field.ok_or(format!("no record has had a value for the key's column `{name}`"))?;
    match *field.field_type {
        Type::Primitive(ref of) if !matches!(of, PrimitiveType::Float | PrimitiveType::Double) => {
            Ok((field.id, NestedField { required: true, ..(**field).clone() }.into()))
        }
        _ => Err(format!(
            "`{name}` is a {}, which Iceberg does not allow in a key; declare another type in `columns`",
            schema::type_name(&field.field_type)
        )),
    }
}

impl Pipeline {
    /// For a table without a key, once it has the columns that the rows call for. If they name no
    /// key, they are rejected, unless there is reason to blame the settings.
    pub(super) async fn settle_key(
        &self,
        table: &Table,
        rows: &mut Rows<'_>,
    ) -> Result<Option<Outcome>> {
        let has_none = !table.has_key();
        let Some(upsert) =
            self.config.upsert.as_ref().filter(|_| has_none && !rows.accepted.is_empty())
        else {
            return Ok(None);
        };
        let key = match upsert.key.as_ref().or(rows.changes.key.as_ref()).filter(|names| !names.is_empty()) {
            Some(names) => names.iter().map(|name| key_column(table, name)).collect::<std::result::Result<Vec<_>, _>>(),
            None => Err("the records have no key, as when a source table has no primary key. Name unique columns in `key`, or keep a change log with `mode = \"append\"`".into()),
        };
        match key {
            Ok(key) => {
                let keyed = schema::with_replaced(table.schema(), &key)?
                    .into_builder()
                    .with_identifier_field_ids(key.iter().map(|(id, _)| *id));
                Ok(Some(
                    self.lake.catalog.commit(table, schema::adopt(table, keyed.build()?)).await?,
                ))
            }
            Err(why) if self.config.is_debezium() || rows.counts.rows >= CONVINCING_ROWS => {
                Err(Error::configure(why))
            }
            Err(why) => {
                rows.rejected.extend(rows.accepted.drain(..).map(|record| (record, why.clone())));
                (rows.rows, rows.changes) = (rows.rows.slice(0, 0), Default::default());
                rows.counts = super::Ingested {
                    dead_letters: rows.rejected.len() as u64,
                    ..Default::default()
                };
                Ok(None)
            }
        }
    }
}
