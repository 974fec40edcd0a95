//! Holds declared columns against a table's.

use frazil_decode::NewField;
use frazil_table::schema::{children, type_name};
use iceberg::spec::{NestedField, NestedFieldRef, Schema, Type};

use crate::{Error, Result};

/// The declared fields that the schema lacks. One that it has with another type is an error.
pub(crate) fn missing_fields(
    schema: &Schema,
    declared: &[NestedFieldRef],
) -> Result<Vec<NewField>> {
    let mut found = Differences::default();
    compare_members(schema, None, schema.as_struct().fields(), declared, &mut found);
    found.first_conflict.map_or(Ok(found.missing), Err)
}

/// The same, but the schema's types stand.
pub(crate) fn missing_fields_of_any_type(
    schema: &Schema,
    wanted: &[NestedFieldRef],
) -> Vec<NewField> {
    let mut found = Differences::default();
    compare_members(schema, None, schema.as_struct().fields(), wanted, &mut found);
    found.missing
}

#[derive(Default)]
struct Differences {
    missing: Vec<NewField>,
    first_conflict: Option<Error>,
}

fn compare_members(
    schema: &Schema,
    parent_id: Option<i32>,
    existing: &[NestedFieldRef],
    declared: &[NestedFieldRef],
    differences: &mut Differences,
) {
    let by_name: std::collections::HashMap<_, _> =
        existing.iter().map(|field| (field.name.to_lowercase(), field)).collect();
    for field in declared {
        match by_name.get(&field.name.to_lowercase()) {
            Some(found) => compare(schema, found, field, differences),
            None => differences.missing.push(NewField { parent_id, field: field.clone() }),
        }
    }
}

fn compare(
    schema: &Schema,
    found: &NestedField,
    declared: &NestedField,
    differences: &mut Differences,
) {
    match (&*found.field_type, &*declared.field_type) {
        (Type::Struct(existing), Type::Struct(wanted)) => {
            compare_members(schema, Some(found.id), existing.fields(), wanted.fields(), differences)
        }
        (existing @ Type::List(_), wanted @ Type::List(_))
        | (existing @ Type::Map(_), wanted @ Type::Map(_)) => children(existing)
            .into_iter()
            .zip(children(wanted))
            .for_each(|(found, declared)| compare(schema, found, declared, differences)),
        (existing, wanted) if existing == wanted => {}
        (existing, wanted) => _ = differences.first_conflict.get_or_insert(Error::configure(format!(
            "the column `{}` must be {}, but the table has it as {}; change `columns`, or the table with `frazil retype`",
            schema.name_by_field_id(found.id).unwrap_or(&found.name),
            type_name(wanted),
            type_name(existing),
        ))),
    }
}
