//! Creating a table, and changing its schema and partitioning. Each change is a commit of its own.

mod declared;
mod layout;
mod spec;

use std::collections::HashMap;

use frazil_config::PartitionTerm;
use frazil_decode::{Inferred, NewField};
use frazil_table::catalog::{Change, NewTable, Outcome};
use frazil_table::{Lake, Table, schema};
use iceberg::spec::{FormatVersion, NestedFieldRef, Schema, UnboundPartitionSpec};
use iceberg::{TableRequirement, TableUpdate};

pub(crate) use self::declared::{missing_fields, missing_fields_of_any_type};
pub(crate) use self::layout::{bloom_filters, layout_updates};
pub(crate) use self::spec::{PARTITION_BY, source_of, unapplied};
use crate::Result;

/// Tells the metadata file of a lost race to create a table from another table's.
pub(crate) const CREATED_AS: &str = "frazil.created-as";

/// A schema of these fields alone.
pub(crate) fn schema_of(fields: Vec<NestedFieldRef>) -> Result<Schema> {
    Ok(schema::with_fields(
        &Schema::builder().build()?,
        0,
        fields.into_iter().map(|field| (None, field)),
    )?)
}

pub(crate) fn grown(
    schema: &Schema,
    last_id: i32,
    fields: Vec<NewField>,
    changed: &[NestedFieldRef],
) -> Result<Schema> {
    let changed: Vec<_> = changed.iter().map(|field| (field.id, field.clone())).collect();
    let fields = fields.into_iter().map(|new| (new.parent_id, new.field));
    Ok(schema::with_fields(&schema::with_replaced(schema, &changed)?, last_id, fields)?)
}

/// For a new table that is appended to, unless the config says otherwise.
pub(crate) fn by_day() -> [PartitionTerm; 1] {
    [PartitionTerm {
        transform: iceberg::spec::Transform::Day,
        column: crate::columns::TIMESTAMP.into(),
    }]
}

/// The table is left unpartitioned while a term's column does not exist.
pub(crate) fn new_table(
    name: &str,
    schema: Schema,
    terms: &[PartitionTerm],
    format_version: FormatVersion,
) -> Result<NewTable> {
    let mut properties = HashMap::from([
        ("write.parquet.compression-codec".into(), "zstd".into()),
        (CREATED_AS.into(), name.into()),
    ]);
    let mut spec = UnboundPartitionSpec::builder();
    if let Some(fields) = spec::fields(terms, &schema, None)? {
        spec = spec.add_partition_fields(fields)?;
        properties.insert(PARTITION_BY.into(), spec::describe(terms));
    }
    Ok(NewTable { schema, spec: spec.build(), format_version, properties })
}

/// Changes the schema, and applies the terms if their columns exist by then. Returns `None` if that
/// would change nothing.
pub(crate) async fn alter(
    lake: &Lake,
    table: &Table,
    wanted: &Inferred,
    terms: Option<&[PartitionTerm]>,
) -> Result<Option<Outcome>> {
    let metadata = &table.metadata;
    if wanted.changes_nothing() && terms.is_none() {
        return Ok(None);
    }
    let schema =
        grown(table.schema(), table.last_field_id(), wanted.fields.clone(), &wanted.changed)?;
    let mut change = if wanted.changes_nothing() {
        Change::on_schema_of(table)
    } else {
        schema::adopt(table, schema.clone())
    };
    change.requirements.extend([
        TableRequirement::DefaultSpecIdMatch {
            default_spec_id: metadata.default_partition_spec_id(),
        },
        TableRequirement::LastAssignedPartitionIdMatch {
            last_assigned_partition_id: metadata.last_partition_id(),
        },
    ]);
    let longs = crate::retype::note_inferred_longs(Some(table), table.schema(), &schema)
        .filter(|_| wanted.is_from_records);
    change
        .updates
        .extend(longs.map(|property| TableUpdate::SetProperties { updates: [property].into() }));
    if let Some(terms) = terms {
        change.updates.extend(spec::updates(terms, &schema, metadata)?);
    }
    if change.updates.is_empty() {
        return Ok(None);
    }
    Ok(Some(lake.catalog.commit(table, change).await?))
}

/// Each schema is a whole copy, so their history grows with the square of the columns. A failure
/// here harms nothing, and older REST catalogs lack the operation. Says whether it tried.
pub(crate) async fn prune_schemas(lake: &Lake, table: &Table) -> bool {
    let Some(update) = schema::prune_history(table) else { return false };
    let mut change = Change::on_refs_of(table).with_same_schema(table);
    change.updates.push(update);
    if let Err(error) = lake.catalog.commit(table, change).await {
        tracing::warn!(table = table.name, %error, "old schemas were not removed");
    }
    true
}
