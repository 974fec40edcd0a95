//! From the terms of `partition_by` to a partition spec.

use frazil_config::{PartitionTerm, same_name};
use frazil_table::Table;
use frazil_table::schema::path_to;
use iceberg::TableUpdate;
use iceberg::spec::*;
use itertools::Itertools;

use crate::{Error, Result};

/// The terms last applied. While the config still says the same, another engine may repartition
/// the table without Frazil changing it back.
pub(crate) const PARTITION_BY: &str = "frazil.partition-by";
const FIRST_FIELD_ID: i32 = 1000;

pub(super) fn describe(terms: &[PartitionTerm]) -> String {
    format!("[{}]", terms.iter().join(", "))
}

/// The terms, unless they are those last applied to the table.
pub(crate) fn unapplied<'a>(
    terms: Option<&'a [PartitionTerm]>,
    table: &Table,
) -> Option<&'a [PartitionTerm]> {
    let applied = table.property(PARTITION_BY);
    terms.filter(|terms| applied != Some(&describe(terms)))
}

pub(crate) fn source_of<'a>(
    term: &PartitionTerm,
    schema: &'a Schema,
) -> Option<&'a NestedFieldRef> {
    schema
        .field_by_name(&term.column)
        .or_else(|| schema.field_by_name_case_insensitive(&term.column))
}

/// `None` while a term's column does not exist.
pub(super) fn fields(
    terms: &[PartitionTerm],
    schema: &Schema,
    table: Option<&TableMetadata>,
) -> Result<Option<Vec<UnboundPartitionField>>> {
    let specs = table
        .into_iter()
        .flat_map(TableMetadata::partition_specs_iter)
        .sorted_by_key(|spec| -spec.spec_id());
    let mut known: Vec<PartitionField> = specs.flat_map(|spec| spec.fields().to_vec()).collect();
    let mut last_id = table.map_or(0, TableMetadata::last_partition_id).max(FIRST_FIELD_ID - 1);
    let mut fields = Vec::new();
    for term in terms {
        let Some(source) = source_of(term, schema) else { return Ok(None) };
        check_source(term, source, schema)?;
        let reused = known
            .iter()
            .find(|field| field.source_id == source.id && field.transform == term.transform);
        let field = reused.cloned().unwrap_or_else(|| {
            last_id += 1;
            let name = free_name(term, source.id, schema, &known);
            PartitionField {
                source_id: source.id,
                field_id: last_id,
                name,
                transform: term.transform,
            }
        });
        known.push(field.clone());
        fields.push(field.into_unbound());
    }
    Ok(Some(fields))
}

fn check_source(term: &PartitionTerm, source: &NestedField, schema: &Schema) -> Result<()> {
    let in_list = path_to(schema.as_struct().fields(), source.id).is_none();
    let checked = if in_list {
        Err(format!("{term} names a column inside a list or a map"))
    } else {
        term.check_source(&source.field_type)
    };
    checked.map_err(|why| {
        Error::configure(format!(
            "`partition_by`: {why}; change it, or declare the column's type in `columns`"
        ))
    })
}

/// The name that Spark would give, unless a column or another partition field has it.
fn free_name(
    term: &PartitionTerm,
    source_id: i32,
    schema: &Schema,
    known: &[PartitionField],
) -> String {
    let column = schema.name_by_field_id(source_id).unwrap_or(&term.column);
    let usual = match term.transform {
        Transform::Identity => column.to_owned(),
        Transform::Bucket(_) => format!("{column}_bucket"),
        Transform::Truncate(_) => format!("{column}_trunc"),
        Transform::Void => format!("{column}_null"),
        transform => format!("{column}_{transform}"),
    };
    let free = |name: &String| {
        (name == column || schema.field_by_name_case_insensitive(name).is_none())
            && !known.iter().any(|field| same_name(&field.name, name))
    };
    let numbered = (2..).map(|number| format!("{usual}_{number}"));
    std::iter::once(usual.clone()).chain(numbered).find(free).expect("the names never run out")
}

pub(super) fn updates(
    terms: &[PartitionTerm],
    schema: &Schema,
    table: &TableMetadata,
) -> Result<Vec<TableUpdate>> {
    let Some(fields) = fields(terms, schema, Some(table))? else { return Ok(Vec::new()) };
    let mut updates = vec![TableUpdate::SetProperties {
        updates: [(PARTITION_BY.into(), describe(terms))].into(),
    }];
    let same = |spec: &&PartitionSpecRef| {
        spec.fields().iter().map(|field| field.clone().into_unbound()).eq(fields.iter().cloned())
    };
    let spec_id = match table.partition_specs_iter().find(same) {
        Some(existing) => existing.spec_id(),
        None => {
            let next_id =
                table.partition_specs_iter().map(|spec| spec.spec_id() + 1).max().unwrap_or(0);
            let spec = UnboundPartitionSpec::builder()
                .with_spec_id(next_id)
                .add_partition_fields(fields)?
                .build();
            updates.push(TableUpdate::AddSpec { spec });
            TableMetadataBuilder::LAST_ADDED
        }
    };
    updates.push(TableUpdate::SetDefaultSpec { spec_id });
    Ok(updates)
}
