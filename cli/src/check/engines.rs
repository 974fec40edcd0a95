//! What Athena and Snowflake cannot read, by their own documentation.

use frazil_config::Pipeline;
use frazil_table::Table;
use frazil_table::catalog::NewTable;
use frazil_table::schema::{children, path_to, type_name};
use iceberg::spec::{FormatVersion, PrimitiveType, Schema, Type};
use itertools::Itertools;

use super::Findings;

const SNOWFLAKE_MAX_MEMBERS: usize = 1000;

pub(super) fn check_new(findings: &mut Findings, pipeline: &Pipeline, table: &NewTable) {
    let sources = table.spec.fields().iter().map(|field| field.source_id).collect();
    check(findings, &pipeline.table, &table.schema, sources, table.format_version);
}

pub(super) fn check_existing(findings: &mut Findings, table: &Table) {
    let sources = table.spec().fields().iter().map(|field| field.source_id).collect();
    check(findings, &table.name, table.schema(), sources, table.metadata.format_version());
    if table.total("total-equality-deletes") > Some(0) {
        findings.warn(&table.name, "Snowflake and PyIceberg cannot read the equality deletes that another writer left. `frazil compact` removes them");
    }
}

fn check(
    findings: &mut Findings,
    table: &str,
    schema: &Schema,
    partition_sources: Vec<i32>,
    version: FormatVersion,
) {
    if version >= FormatVersion::V3 {
        findings.warn(
            table,
            "Athena cannot read Iceberg format 3. Create the table with `format_version = 2`",
        );
    }
    let name = |id| schema.name_by_field_id(id).unwrap_or_default().escape_debug();
    for field in schema.field_id_to_fields().values().sorted_by_key(|field| field.id) {
        if let Some((problem, instead)) = unreadable(&field.field_type) {
            findings.warn(table, format!("`{}`: {problem}. Make it {instead}", name(field.id)));
        }
    }
    for id in partition_sources {
        if path_to(schema.as_struct().fields(), id).is_some_and(|path| path.len() > 1) {
            findings.warn(table, format!("Athena cannot read a table partitioned by the nested field `{}`. Partition by a top-level column", name(id)));
        }
    }
}

/// The problem, and a type without it.
fn unreadable(of: &Type) -> Option<(String, &'static str)> {
    use PrimitiveType::*;
    let (problem, instead) = match of {
        Type::Primitive(Fixed(_)) => ("Athena cannot read", "binary"),
        Type::Primitive(Time) => ("Spark cannot read, and Athena does not list,", "string"),
        Type::Primitive(Uuid) => ("Athena does not list", "string"),
        Type::Primitive(TimestampNs | TimestamptzNs) => {
            ("Athena cannot read", "timestamp or timestamptz")
        }
        Type::Struct(_) if leaves(of) > SNOWFLAKE_MAX_MEMBERS => {
            return Some((
                format!("Snowflake cannot read a column of over {SNOWFLAKE_MAX_MEMBERS} fields"),
                "a map, or json",
            ));
        }
        Type::Map(map)
            if !matches!(
                &*map.key_field.field_type,
                Type::Primitive(String | Int | Long | Decimal { scale: 0, .. })
            ) =>
        {
            ("Snowflake cannot read", "a map with string keys")
        }
        _ => return None,
    };
    Some((format!("{problem} {}", type_name(of)), instead))
}

fn leaves(of: &Type) -> usize {
    children(of).iter().map(|child| leaves(&child.field_type)).sum::<usize>().max(1)
}
