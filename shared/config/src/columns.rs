//! The `columns` table: declared types by column path.

use iceberg::spec::{
    ListType, MapType, NestedField, NestedFieldRef, PrimitiveType, StructType, Type,
};
use toml::de::DeTable;

use crate::CatalogTraits;
use crate::problem::nearest;
use crate::section::Section;

const MAX_DEPTH: usize = 16;

/// No column of a record may have these names. The first are Frazil's own. Engines give the others
/// to metadata columns, and would read those in a column's place.
pub const RESERVED_NAMES: [&str; 19] = [
    "_kafka_topic",
    "_kafka_partition",
    "_kafka_offset",
    "_kafka_generation",
    "_kafka_timestamp",
    "_kafka_key",
    "_kafka_headers",
    "_kafka_tombstone",
    "_rescued",
    "_file",
    "_pos",
    "_deleted",
    "_spec_id",
    "_partition",
    "_row_id",
    "_last_updated_sequence_number",
    "_change_type",
    "_change_ordinal",
    "_commit_snapshot_id",
];

const PRIMITIVES: &[(&str, PrimitiveType)] = &[
    ("boolean", PrimitiveType::Boolean),
    ("bool", PrimitiveType::Boolean),
    ("int", PrimitiveType::Int),
    ("integer", PrimitiveType::Int),
    ("long", PrimitiveType::Long),
    ("bigint", PrimitiveType::Long),
    ("float", PrimitiveType::Float),
    ("double", PrimitiveType::Double),
    ("date", PrimitiveType::Date),
    ("time", PrimitiveType::Time),
    ("timestamp", PrimitiveType::Timestamp),
    ("timestamptz", PrimitiveType::Timestamptz),
    ("timestamp_ns", PrimitiveType::TimestampNs),
    ("timestamptz_ns", PrimitiveType::TimestamptzNs),
    ("string", PrimitiveType::String),
    ("text", PrimitiveType::String),
    ("varchar", PrimitiveType::String),
    ("uuid", PrimitiveType::Uuid),
    ("binary", PrimitiveType::Binary),
];

pub(crate) fn read(section: &mut Section, catalog: CatalogTraits) -> Vec<NestedFieldRef> {
    let meaning = "[Types](configuration.md#types) by column. Other columns are [inferred](data.md#inference).";
    let mut fields = Vec::new();
    if let Some(table) = section.key("columns", meaning).table("{ fare = \"decimal(10,2)\" }") {
        read_table(section, table, &[], &mut fields);
    }
    if catalog.lower_case_columns {
        fields.iter().map(|field| in_lower_case(field)).collect()
    } else {
        fields
    }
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

fn read_table(
    section: &Section,
    table: &DeTable,
    parent: &[String],
    fields: &mut Vec<NestedFieldRef>,
) {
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
            read_table(section, inner, &path, fields);
            continue;
        }
        section.context.convert_text(&path.join("."), value, |text| {
            if RESERVED_NAMES.iter().any(|name| name.eq_ignore_ascii_case(&path[0])) {
                return Err(
                    "the name is reserved; a record's value of that name goes to `_rescued`".into(),
                );
            }
            let mut parser = TypeParser { rest: text };
            let declared = parser.any(path.len())?;
            match parser.rest.trim() {
                "" => insert(fields, &path, declared),
                rest => Err(format!("unexpected \"{rest}\" after the type")),
            }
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

/// Splits at dots, except inside backticks.
fn split_path(text: &str) -> Result<Vec<String>, String> {
    let (mut path, mut name, mut quoted) = (Vec::new(), String::new(), false);
    for c in text.trim().chars() {
        match c {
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

fn insert(fields: &mut Vec<NestedFieldRef>, path: &[String], declared: Type) -> Result<(), String> {
    let (name, rest) = path.split_first().expect("a path has a name");
    let existing = fields.iter().position(|field| field.name.to_lowercase() == name.to_lowercase());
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

struct TypeParser<'a> {
    rest: &'a str,
}

impl<'a> TypeParser<'a> {
    fn any(&mut self, depth: usize) -> Result<Type, String> {
        if depth > MAX_DEPTH {
            return Err(format!("columns nest at most {MAX_DEPTH} levels deep"));
        }
        match self.word().to_lowercase().as_str() {
            "decimal" => self.decimal(),
            "fixed" => {
                self.expect('(')?;
                let length = self.number(1, 1024, "length")?;
                self.expect(')')?;
                Ok(PrimitiveType::Fixed(length.into()).into())
            }
            "list" | "array" => {
                self.expect('<')?;
                let element = NestedField::list_element(0, self.any(depth + 1)?, false);
                self.expect('>')?;
                Ok(Type::List(ListType::new(element.into())))
            }
            "map" => self.map(depth),
            "struct" => self.structure(depth),
            word => primitive(word),
        }
    }

    fn decimal(&mut self) -> Result<Type, String> {
        self.expect('(')
            .map_err(|_| "decimal needs a precision and a scale, such as decimal(10,2)")?;
        let precision = self.number(1, 38, "precision")?;
        let scale = if self.eat(',') { self.number(0, precision, "scale")? } else { 0 };
        self.expect(')')?;
        Ok(PrimitiveType::Decimal { precision, scale }.into())
    }

    fn map(&mut self, depth: usize) -> Result<Type, String> {
        self.expect('<')?;
        let key = self.any(depth + 1)?;
        if !key.is_primitive() {
            return Err("a map's keys cannot be structs, lists or maps".into());
        }
        self.expect(',')?;
        let value = self.any(depth + 1)?;
        self.expect('>')?;
        Ok(Type::Map(MapType::optional(0, key, 0, value)))
    }

    fn structure(&mut self, depth: usize) -> Result<Type, String> {
        self.expect('<')?;
        let mut fields = Vec::new();
        loop {
            let (name, rest) =
                self.rest.split_once(':').ok_or("expected fields such as struct<x: double>")?;
            self.rest = rest;
            let path = split_path(name)?;
            insert(&mut fields, &path, self.any(depth + path.len())?)?;
            if !self.eat(',') {
                self.expect('>')?;
                return Ok(Type::Struct(StructType::new(fields)));
            }
        }
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        self.rest = &text[end..];
        &text[..end]
    }

    fn number(&mut self, least: u32, most: u32, what: &str) -> Result<u32, String> {
        let number = self.word().parse().ok().filter(|number| (least..=most).contains(number));
        number.ok_or(format!("the {what} must be from {least} to {most}"))
    }

    fn eat(&mut self, symbol: char) -> bool {
        let rest = self.rest.trim_start().strip_prefix(symbol);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn expect(&mut self, symbol: char) -> Result<(), String> {
        self.eat(symbol).then_some(()).ok_or(format!("expected `{symbol}` in the type"))
    }
}

fn primitive(word: &str) -> Result<Type, String> {
    if let Some((_, found)) = PRIMITIVES.iter().find(|(name, _)| *name == word) {
        return Ok(found.clone().into());
    }
    let names = PRIMITIVES
        .iter()
        .map(|(name, _)| *name)
        .chain(["decimal", "fixed", "list", "map", "struct"]);
    Err(format!(
        "unknown type `{word}`; the nearest is `{}`",
        nearest(word, names).unwrap_or_default()
    ))
}
