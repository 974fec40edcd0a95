//! What Athena and Snowflake cannot read, by their own documentation.

use frazil_config::Pipeline;
use frazil_table::Table;
use frazil_table::catalog::NewTable;
use frazil_table::schema::{path_to, type_name};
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
        if let Some((engines, instead)) = unreadable(&field.field_type) {
            let of = if field.field_type.is_struct() {
                "a struct that wide".into()
            } else {
                type_name(&field.field_type)
            };
            findings.warn(
                table,
                format!(
                    "{engines} cannot read `{}`, which is {of}. Make it {instead}",
                    name(field.id)
                ),
            );
        }
    }
    for id in partition_sources {
        if path_to(schema.as_struct().fields(), id).is_some_and(|path| path.len() > 1) {
            findings.warn(table, format!("Athena cannot read a table partitioned by the nested field `{}`. Partition by a top-level column", name(id)));
        }
    }
}

/// The engines, and a type that they do read.
fn unreadable(of: &Type) -> Option<(&'static str, &'static str)> {
    use PrimitiveType::*;
    match of {
        Type::Primitive(Fixed(_)) => Some(("Athena", "binary")),
        Type::Primitive(Time) => Some(("Athena and Spark", "string")),
        Type::Primitive(Uuid) => Some(("Athena", "string")),
        Type::Primitive(TimestampNs | TimestamptzNs) => {
            Some(("Athena", "timestamp or timestamptz"))
        }
        Type::Struct(inner) if inner.fields().len() > SNOWFLAKE_MAX_MEMBERS => {
            Some(("Snowflake", "a map"))
        }
        _ => None,
    }
}
