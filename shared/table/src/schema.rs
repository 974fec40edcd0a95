//! Changing a schema, and finding things in one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::{
    ListType, MapType, NestedField, NestedFieldRef, Schema, SchemaRef, StructType,
    TableMetadataBuilder, Type,
};
use itertools::Itertools;

use crate::catalog::Change;
use crate::{Result, Table};

/// Appends fields to the structs with the given ids (`None` is the top level), numbering them
/// from `last_id + 1`.
pub fn with_fields(
    schema: &Schema,
    last_id: i32,
    additions: impl IntoIterator<Item = (Option<i32>, NestedFieldRef)>,
) -> Result<Schema> {
    let mut last_id = last_id;
    let mut by_parent: HashMap<Option<i32>, Vec<NestedFieldRef>> = HashMap::new();
    for (parent, field) in additions {
        by_parent.entry(parent).or_default().push(numbered(&field, &mut last_id));
    }
    let mut fields: Vec<_> =
        schema.as_struct().fields().iter().map(|field| extended(field, &mut by_parent)).collect();
    fields.extend(by_parent.remove(&None).unwrap_or_default());
    with_key_of(schema, fields)
}

fn with_key_of(
    schema: &Schema,
    fields: impl IntoIterator<Item = NestedFieldRef>,
) -> Result<Schema> {
    Ok(Schema::builder()
        .with_fields(fields)
        .with_identifier_field_ids(schema.identifier_field_ids())
        .build()?)
}

/// Gives a field and those inside it the ids after `last_id`.
pub fn numbered(field: &NestedField, last_id: &mut i32) -> NestedFieldRef {
    *last_id += 1;
    let id = *last_id;
    Arc::new(NestedField { id, ..map_children(field, |child| numbered(child, last_id)) })
}

/// Puts other fields in the places of those with these ids, at any depth.
pub fn with_replaced(schema: &Schema, replacements: &[(i32, NestedFieldRef)]) -> Result<Schema> {
    fn replaced(field: &NestedField, replacements: &[(i32, NestedFieldRef)]) -> NestedFieldRef {
        let own = replacements.iter().find(|(id, _)| *id == field.id).map_or(field, |(_, new)| new);
        map_children(own, |child| replaced(child, replacements)).into()
    }
    let fields = schema.as_struct().fields().iter().map(|field| replaced(field, replacements));
    with_key_of(schema, fields)
}

/// Whether the field has this id, or holds one that has.
pub fn contains(field: &NestedField, id: i32) -> bool {
    field.id == id || children(&field.field_type).into_iter().any(|child| contains(child, id))
}

/// The updates that make a schema the current one, and what they need of the table.
pub fn adopt(table: &Table, schema: Schema) -> Change {
    let next_id =
        table.metadata.schemas_iter().map(|schema| schema.schema_id() + 1).max().unwrap_or(0);
    let mut change = Change::on_schema_of(table);
    change.updates = vec![
        TableUpdate::AddSchema {
            schema: schema.into_builder().with_schema_id(next_id).build().expect("it was valid"),
        },
        TableUpdate::SetCurrentSchema { schema_id: TableMetadataBuilder::LAST_ADDED },
    ];
    change
}

fn extended(
    field: &NestedField,
    by_parent: &mut HashMap<Option<i32>, Vec<NestedFieldRef>>,
) -> NestedFieldRef {
    let mut field = map_children(field, |child| extended(child, by_parent));
    if let (Type::Struct(inner), Some(added)) =
        (&mut *field.field_type, by_parent.remove(&Some(field.id)))
    {
        *inner = StructType::new([inner.fields(), &added].concat());
    }
    Arc::new(field)
}

fn map_children(
    field: &NestedField,
    mut change: impl FnMut(&NestedField) -> NestedFieldRef,
) -> NestedField {
    let field_type = match &*field.field_type {
        Type::Struct(inner) => Type::Struct(StructType::new(
            inner.fields().iter().map(|child| change(child)).collect(),
        )),
        Type::List(list) => Type::List(ListType::new(change(&list.element_field))),
        Type::Map(map) => Type::Map(MapType::new(change(&map.key_field), change(&map.value_field))),
        other => other.clone(),
    };
    NestedField { field_type: Box::new(field_type), ..field.clone() }
}

/// A struct's members, a list's element, or a map's key and value.
pub fn children(of: &Type) -> Vec<&NestedFieldRef> {
    match of {
        Type::Struct(inner) => inner.fields().iter().collect(),
        Type::List(list) => vec![&list.element_field],
        Type::Map(map) => vec![&map.key_field, &map.value_field],
        Type::Primitive(_) | Type::Variant(_) => Vec::new(),
    }
}

/// The positions that lead to a field through structs alone.
pub fn path_to(fields: &[NestedFieldRef], id: i32) -> Option<Vec<usize>> {
    fields.iter().enumerate().find_map(|(index, field)| match &*field.field_type {
        _ if field.id == id => Some(vec![index]),
        Type::Struct(inner) => Some([vec![index], path_to(inner.fields(), id)?].concat()),
        _ => None,
    })
}

/// The fields with these ids, and the structs around them. All become optional, since a file may
/// hold only some.
pub fn keep_only(fields: &[NestedFieldRef], ids: &[i32]) -> Vec<NestedFieldRef> {
    let kept = |field: &NestedFieldRef| {
        let field_type = match &*field.field_type {
            whole if ids.contains(&field.id) => whole.clone(),
            Type::Struct(inner) => Some(keep_only(inner.fields(), ids))
                .filter(|kept| !kept.is_empty())
                .map(StructType::new)?
                .into(),
            _ => return None,
        };
        Some(Arc::new(NestedField {
            field_type: field_type.into(),
            required: false,
            ..(**field).clone()
        }))
    };
    fields.iter().filter_map(kept).collect()
}

/// A type as `frazil.toml` spells it.
pub fn type_name(of: &Type) -> String {
    let primitive = |of: &Type| of.to_string().replace(' ', "").replace('[', "(").replace(']', ")");
    spell_type(of, primitive, quoted, "list")
}

/// A column's name as `frazil.toml` spells it in a path or a type.
pub fn quoted(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_plain { name.into() } else { format!("`{}`", name.replace('`', "``")) }
}

pub(crate) fn spell_type(
    of: &Type,
    primitive: fn(&Type) -> String,
    name: fn(&str) -> String,
    list_word: &str,
) -> String {
    let spell = |field: &NestedFieldRef| spell_type(&field.field_type, primitive, name, list_word);
    match of {
        Type::Struct(inner) => {
            let members = inner
                .fields()
                .iter()
                .map(|field| format!("{}:{}", name(&field.name), spell(field)));
            format!("struct<{}>", members.collect::<Vec<_>>().join(","))
        }
        Type::List(list) => format!("{list_word}<{}>", spell(&list.element_field)),
        Type::Map(map) => format!("map<{},{}>", spell(&map.key_field), spell(&map.value_field)),
        other => primitive(other),
    }
}

/// The update that drops old schemas, once there are many. Only those go that no snapshot names and
/// whose fields all live on; the newest stay, as another writer's commit may be about to name one.
pub fn prune_history(table: &Table) -> Option<TableUpdate> {
    const KEPT: usize = 8;
    let named: HashSet<_> =
        table.metadata.snapshots().filter_map(|snapshot| snapshot.schema_id()).collect();
    let is_spent = |schema: &&SchemaRef| {
        let lives_on = || {
            schema.field_id_to_fields().keys().all(|id| table.schema().field_by_id(*id).is_some())
        };
        schema.schema_id() != table.schema().schema_id()
            && !named.contains(&schema.schema_id())
            && lives_on()
    };
    let older =
        table.metadata.schemas_iter().sorted_by_key(|schema| -schema.schema_id()).skip(KEPT);
    let schema_ids: Vec<_> = older.filter(is_spent).map(|schema| schema.schema_id()).collect();
    (schema_ids.len() >= KEPT).then_some(TableUpdate::RemoveSchemas { schema_ids })
}
