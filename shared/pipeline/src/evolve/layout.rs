//! `sort_by`, `bloom_filter` and `retain_by`, as settings of the table itself, which other engines
//! honour too.

use std::collections::HashMap;

use frazil_config::Maintenance;
use frazil_table::Table;
use frazil_table::parquet::BLOOM_FILTER_PREFIX;
use frazil_table::schema::path_to;
use iceberg::TableUpdate;
use iceberg::spec::{NullOrder, SortDirection, SortField, Transform};
use itertools::Itertools;

use crate::{Error, Result};

/// The order last applied. While the config still says the same, another engine may change it.
const SORT_BY: &str = "frazil.sort-by";

/// Leaves out a setting whose column the table does not have yet.
pub(crate) fn layout_updates(
    config: &Maintenance,
    retain_by: &str,
    by_key: bool,
    table: &Table,
) -> Result<Vec<TableUpdate>> {
    for name in &config.bloom_filter {
        column(table, "bloom_filter", name)?;
    }
    let mut properties = bloom_filters(config, table.schema());
    if config.retain.is_some() {
        properties.extend(
            column(table, "retain_by", retain_by)?
                .map(|(_, name)| (format!("write.metadata.metrics.column.{name}"), "full".into())),
        );
    }
    let mut updates = Vec::new();
    let key = key_order(table).filter(|_| by_key);
    let wanted = config
        .sort_by
        .as_ref()
        .or(key.as_ref())
        .filter(|names| table.property(SORT_BY) != Some(&format!("{names:?}")));
    if let Some(names) = wanted {
        let columns = names
            .iter()
            .map(|name| column(table, "sort_by", name))
            .collect::<Result<Option<Vec<_>>>>()?;
        if let Some(columns) = columns {
            updates = sort_order(table, columns.iter().map(|(id, _)| *id));
            properties.insert(SORT_BY.into(), format!("{names:?}"));
        }
    }
    properties.retain(|key, value| table.property(key) != Some(value));
    updates.extend(
        (!properties.is_empty()).then_some(TableUpdate::SetProperties { updates: properties }),
    );
    Ok(updates)
}

/// In the order of its key, a file's bounds rule out most lookups. `None` if the table has no key,
/// or an order that another engine gave it.
fn key_order(table: &Table) -> Option<Vec<String>> {
    let schema = table.schema();
    let key = schema.identifier_field_ids().sorted().filter_map(|id| schema.name_by_field_id(id));
    let is_ours_to_order =
        table.metadata.default_sort_order().is_unsorted() || table.property(SORT_BY).is_some();
    Some(key.map(String::from).collect_vec()).filter(|key| is_ours_to_order && !key.is_empty())
}

/// The properties for those of the columns that exist.
pub(crate) fn bloom_filters(
    config: &Maintenance,
    schema: &iceberg::spec::Schema,
) -> HashMap<String, String> {
    let fields =
        config.bloom_filter.iter().filter_map(|name| schema.field_by_name_case_insensitive(name));
    let names = fields
        .filter(|field| field.field_type.is_primitive())
        .filter_map(|field| schema.name_by_field_id(field.id));
    names.map(|name| (format!("{BLOOM_FILTER_PREFIX}{name}"), "true".into())).collect()
}

/// The column's id, and its name as the table spells it.
fn column<'a>(table: &'a Table, setting: &str, name: &str) -> Result<Option<(i32, &'a str)>> {
    let schema = table.schema();
    let Some(field) = schema.field_by_name_case_insensitive(name) else {
        tracing::warn!(
            table = table.name,
            column = name,
            "`{setting}` names a column that the table does not have yet"
        );
        return Ok(None);
    };
    if !field.field_type.is_primitive() || path_to(schema.as_struct().fields(), field.id).is_none()
    {
        return Err(Error::configure(format!(
            "`{setting}` names `{name}`, which is a struct, list or map, or lies inside a list or map"
        )));
    }
    Ok(schema.name_by_field_id(field.id).map(|name| (field.id, name)))
}

fn sort_order(table: &Table, ids: impl Iterator<Item = i32>) -> Vec<TableUpdate> {
    let ascending = |source_id| SortField {
        source_id,
        transform: Transform::Identity,
        direction: SortDirection::Ascending,
        null_order: NullOrder::First,
    };
    table.sort_by(ids.map(ascending).collect())
}
