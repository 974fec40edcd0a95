//! The `columns` table: declared types by column path.

use frazil_decode::Notation;
use iceberg::spec::{
    ListType, MapType, NestedField, NestedFieldRef, PrimitiveType, StructType, Type,
};
use toml::de::DeTable;

use crate::section::Section;
use crate::{CatalogTraits, Declared, own_names, same_name};

#[derive(Debug, Clone, Default)]
pub struct Columns {
    /// Their field ids are placeholders.
    pub fields: Vec<NestedFieldRef>,
    /// By full name.
    pub notations: Vec<(String, Notation)>,
    /// The types as they were written, by full name.
    pub spellings: Vec<(String, String)>,
}

pub(crate) fn read(section: &mut Section, catalog: CatalogTraits) -> Columns {
    let meaning = "[Types](configuration.md#types) by column. Other columns are [inferred](data.md#inference).";
    let mut columns = Columns::default();
    if let Some(table) = section.key("columns", meaning).table("{ fare = \"decimal(10,2)\" }") {
        read_table(section, table, &[], &mut columns);
    }
    if catalog.lower_case_columns {
        columns.fields.iter_mut().for_each(|field| *field = in_lower_case(field));
    }
    columns
}

fn in_lower_case(field: &NestedField) -> NestedFieldRef {
    let field_type = match &*field.field_type {
        Type::Struct(inner) => {
            StructType::new(inner.fields().iter().map(|field| in_lower_case(field)).collect())
                .into()
        }
        Type::List(list) => ListType::new(in_lower_case(&list.element_field)).into(),
        Type::Map(map) => {
            MapType::new(map.key_field.clone(), in_lower_case(&map.value_field)).into()
        }
        other => other.clone(),
    };
    NestedField {
        name: field.name.to_lowercase(),
        field_type: Box::new(field_type),
        ..field.clone()
    }
    .into()
}

fn read_table(section: &Section, table: &DeTable, parent: &[String], columns: &mut Columns) {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    for (name, value) in entries {
        let path = match split_path(name.get_ref()) {
            Ok(path) => [parent, &path].concat(),
            Err(why) => {
                section.context.problems.add(name.span().start, format!("`columns`: {why}"));
                continue;
            }
        };
        if let Some(inner) = value.get_ref().as_table() {
            read_table(section, inner, &path, columns);
            continue;
        }
        section.context.convert_text(&path.join("."), value, |text| {
            if own_names::RESERVED.iter().any(|name| name.eq_ignore_ascii_case(&path[0])) {
                return Err(
                    "the name is reserved; a record's value of that name goes to `_rescued`".into(),
                );
            }
            let declared = Declared::parse(text, path.len())?;
            columns.notations.extend(
                declared
                    .notations
                    .into_iter()
                    .map(|(rest, notation)| (path.join(".") + &rest, notation)),
            );
            columns.spellings.push((path.join("."), text.into()));
            insert(&mut columns.fields, &path, declared.of)
        });
    }
}

pub(crate) fn has_nanoseconds(of: &Type) -> bool {
    match of {
        Type::Struct(inner) => {
            inner.fields().iter().any(|field| has_nanoseconds(&field.field_type))
        }
        Type::List(list) => has_nanoseconds(&list.element_field.field_type),
        Type::Map(map) => {
            has_nanoseconds(&map.key_field.field_type)
                || has_nanoseconds(&map.value_field.field_type)
        }
        other => matches!(
            other,
            Type::Primitive(PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs)
        ),
    }
}

/// A column's full name as Iceberg spells it.
pub(crate) fn column_name(text: &str) -> Result<String, String> {
    Ok(split_path(text)?.join("."))
}

/// Splits at dots, except inside backticks, where two backticks stand for one.
pub(crate) fn split_path(text: &str) -> Result<Vec<String>, String> {
    let (mut path, mut name, mut quoted) = (Vec::new(), String::new(), false);
    let mut characters = text.trim().chars().peekable();
    while let Some(c) = characters.next() {
        match c {
            '`' if quoted && characters.next_if_eq(&'`').is_some() => name.push(c),
            '`' => quoted = !quoted,
            '.' if !quoted => path.push(std::mem::take(&mut name)),
            _ => name.push(c),
        }
    }
    path.push(name);
    if quoted || path.iter().any(String::is_empty) {
        return Err(format!("\"{text}\" is not a column's name"));
    }
    Ok(path)
}

pub(crate) fn insert(
    fields: &mut Vec<NestedFieldRef>,
    path: &[String],
    declared: Type,
) -> Result<(), String> {
    let (name, rest) = path.split_first().expect("a path has a name");
    let existing = fields.iter().position(|field| same_name(&field.name, name));
    let mut children = match existing.map(|index| &*fields[index].field_type) {
        None => Vec::new(),
        Some(Type::Struct(inner)) if !rest.is_empty() => inner.fields().to_vec(),
        Some(_) => return Err(format!("`{name}` is declared twice")),
    };
    let field_type = if rest.is_empty() {
        declared
    } else {
        insert(&mut children, rest, declared)?;
        Type::Struct(StructType::new(children))
    };
    let field = NestedField::optional(0, name, field_type).into();
    match existing {
        Some(index) => fields[index] = field,
        None => fields.push(field),
    }
    Ok(())
}
