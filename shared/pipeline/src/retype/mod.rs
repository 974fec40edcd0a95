//! Changes a column's type. The column gets a new field id, and every file is rewritten in the
//! commit that changes the schema, so that no snapshot shows it half done.

mod auto;
mod convert;
mod fill;
mod job;
mod record;

use frazil_config::{Declared, nearest, same_name};
use frazil_table::{Table, schema};
use iceberg::spec::{FormatVersion, NestedField, NestedFieldRef, Type};

pub(crate) use self::auto::{note_inferred_longs, widenable_ids};
use self::job::{Edit, Job};
pub(crate) use self::record::Retypes;
use crate::committed::Committed;
use crate::deadline::retrying;
use crate::recovery::check_adopted;
use crate::{Error, Pipeline, Result, columns, evolve};

/// The new field's id leaves room for the columns that ingest adds meanwhile.
const ID_GAP: i32 = 1000;

#[derive(Debug, Default, Clone)]
pub struct RetypeReport {
    pub from: String,
    pub files: u64,
    pub bytes: u64,
    /// Rescued values that went into the column.
    pub folded: u64,
    /// Values of the column that the new type cannot hold, and that went to `_rescued`.
    pub set_aside: u64,
    pub was_done_before: bool,
}

impl Pipeline {
    /// `name` is the pipeline's main table, or one that it routes to or derives.
    pub async fn retype(
        &self,
        name: &str,
        column: &str,
        spelling: &str,
        dry_run: bool,
    ) -> Result<RetypeReport> {
        let declared: Declared = spelling.parse().map_err(Error::configure)?;
        retrying(&*self.lake.host, || self.try_retype(name, column, spelling, &declared, dry_run))
            .await
            .map_err(|error| error.within(format!("table {name}")))
    }

    async fn try_retype(
        &self,
        name: &str,
        column: &str,
        spelling: &str,
        declared: &Declared,
        dry_run: bool,
    ) -> Result<RetypeReport> {
        let table = self.lake.catalog.load(name).await?;
        let table = table.ok_or_else(|| Error::configure("the table does not exist"))?;
        let old = self.check_retype(&table, column, declared)?;
        if Retypes::of(&table)?.made(old.id, spelling) {
            return Ok(RetypeReport { was_done_before: true, ..RetypeReport::default() });
        }
        let new = replacement(&table, &old, declared);
        Job::new(self, table, new, Edit::Retype { old, spelling: Some(spelling) })
            .run(dry_run)
            .await
    }

    fn sorts_by(&self, table: &Table, column: &str) -> bool {
        let derive = self.config.derived.iter().find(|derive| derive.table == table.name);
        let settings = derive.map_or(&self.config.maintenance, |derive| &derive.maintenance);
        settings.sort_by.iter().flatten().any(|name| same_name(name, column))
    }

    fn check_retype(
        &self,
        table: &Table,
        column: &str,
        declared: &Declared,
    ) -> Result<NestedFieldRef> {
        table.check_writable()?;
        let (schema, committed) = (table.schema(), Committed::read(table)?);
        if table.name == self.config.table {
            check_adopted(table, &committed)?;
        }
        let old = schema.field_by_name_case_insensitive(column).ok_or_else(|| {
            let hint = nearest(column, schema.field_id_to_name_map().values().map(String::as_str))
                .unwrap_or_default();
            Error::configure(format!("there is no column `{column}`; the nearest is `{hint}`"))
        })?;
        let refusal = match obstacle(table, old.id) {
            None if declared.has_nanoseconds()
                && table.metadata.format_version() < FormatVersion::V3 =>
            {
                Some("in nanoseconds needs Iceberg format 3")
            }
            None if !declared.of.is_primitive() && self.sorts_by(table, column) => {
                Some("is in `sort_by`; change that first")
            }
            obstacle => obstacle,
        };
        if let Some(why) = refusal {
            return Err(Error::configure(format!("`{column}` {why}")));
        }
        let retyped =
            schema::with_replaced(schema, &[(old.id, replacement(table, old, declared))])?;
        let is_derived = self.config.derives(&table.name);
        let agrees = evolve::missing_fields(
            &retyped,
            if is_derived { &[] } else { &self.config.columns.fields },
        );
        agrees.map_err(|_| {
            Error::configure(format!(
                "`columns` declares another type for `{column}`; change that first"
            ))
        })?;
        Ok(old.clone())
    }
}

/// Why a column cannot get a new id.
pub(crate) fn obstacle(table: &Table, id: i32) -> Option<&'static str> {
    let schema = table.schema();
    let holds = |outer: i32, inner: i32| {
        schema.field_by_id(outer).is_some_and(|field| schema::contains(field, inner))
    };
    let mut own = schema.as_struct().fields().iter().filter(|field| columns::is_own(&field.name));
    let mut sorted = table.metadata.default_sort_order().fields.iter().map(|field| field.source_id);
    let is_key_of = |field: &NestedFieldRef| matches!(&*field.field_type, Type::Map(map) if map.key_field.id == id);
    if own.any(|own| holds(own.id, id)) {
        Some("is one of Frazil's own columns")
    } else if partition_sources(table).any(|source| holds(id, source)) {
        Some("is or was a partition column, whose type the table's manifests depend on")
    } else if schema.identifier_field_ids().any(|key| holds(id, key)) {
        Some("is part of the table's key")
    } else if sorted.any(|source| source != id && holds(id, source)) {
        Some("holds a column that the table is sorted by; change `sort_by` first")
    } else {
        schema
            .field_id_to_fields()
            .values()
            .any(is_key_of)
            .then_some("is a map's key; retype the whole map")
    }
}

/// Of all the specs that the table has had.
fn partition_sources(table: &Table) -> impl Iterator<Item = i32> {
    let fields = table.metadata.partition_specs_iter().flat_map(|spec| spec.fields());
    fields.map(|field| field.source_id)
}

fn replacement(table: &Table, old: &NestedField, declared: &Declared) -> NestedFieldRef {
    let field = NestedField {
        doc: old.doc.clone(),
        ..NestedField::optional(0, &old.name, declared.of.clone())
    };
    schema::numbered(&field, &mut (table.last_field_id() + ID_GAP))
}
