//! Avro schemas. They are read here because `apache-avro` drops the attributes by which Kafka
//! Connect marks its types, and refuses schemas that producers do write, such as those with a
//! default of the wrong type.

use std::collections::HashMap;

use serde_json::Value;

use crate::same_name;
use crate::time::Unit;
use crate::typed::shape::{Field, Leaf, Meaning, Record, Shape, Wire};
use crate::typed::{Encoding, MAX_SCHEMA_BYTES, WriterSchema, connect};

#[derive(Default)]
struct Parser {
    records: Vec<Record>,
    /// By full name.
    named: HashMap<String, Shape>,
}

impl WriterSchema {
    /// `references` define the named types that `text` uses, each after those that it uses itself.
    pub fn avro(text: &str, references: &[&str]) -> Result<Self, String> {
        let (mut parser, mut root) = (Parser::default(), Shape::Null);
        for text in references.iter().chain([&text]) {
            if text.len() > MAX_SCHEMA_BYTES {
                return Err(format!("the schema is larger than {} MiB", MAX_SCHEMA_BYTES >> 20));
            }
            let json = serde_json::from_str(text.trim_start_matches('\u{feff}'));
            root = parser
                .shape(&json.map_err(|error| format!("the schema is not JSON: {error}"))?, "")?;
        }
        Ok(Self { records: parser.records, root, encoding: Encoding::Avro })
    }
}

fn member<'a, T>(
    json: &'a Value,
    key: &str,
    read: fn(&'a Value) -> Option<T>,
) -> Result<T, String> {
    read(&json[key]).ok_or_else(|| format!("a type or field in the schema lacks `{key}`"))
}

fn qualified(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.into()
    } else {
        format!("{namespace}.{name}")
    }
}

impl Parser {
    fn shape(&mut self, json: &Value, namespace: &str) -> Result<Shape, String> {
        let kind = match if json.is_object() { &json["type"] } else { json } {
            Value::String(kind) => kind,
            Value::Array(branches) => return self.union(branches, namespace),
            inner @ Value::Object(_) => return self.shape(inner, namespace),
            _ => return Err("a type in the schema is not a name, an object or a list".into()),
        };
        let wire = match &**kind {
            "null" => return Ok(Shape::Null),
            "boolean" => Wire::Boolean,
            "int" => Wire::Int,
            "long" => Wire::Long,
            "float" => Wire::Float,
            "double" => Wire::Double,
            "string" => Wire::Text,
            "bytes" => Wire::Bytes,
            "array" => return Ok(Shape::List(self.shape(&json["items"], namespace)?.into())),
            "map" => {
                return Ok(Shape::Map(
                    Wire::Text.into(),
                    self.shape(&json["values"], namespace)?.into(),
                ));
            }
            "record" | "error" | "enum" | "fixed" if json.is_object() => {
                return self.define(kind, json, namespace);
            }
            name => {
                let found = self.named.get(&qualified(name, namespace)).or(self.named.get(name));
                return found
                    .cloned()
                    .ok_or(format!("the schema uses the type `{name}`, but does not define it"));
            }
        };
        Ok(leaf(wire, json))
    }

    fn define(&mut self, kind: &str, json: &Value, outer: &str) -> Result<Shape, String> {
        let name = qualified(
            member(json, "name", Value::as_str)?,
            json["namespace"].as_str().unwrap_or(outer),
        );
        let shape = match kind {
            "fixed" => leaf(Wire::Fixed(member(json, "size", Value::as_u64)? as usize), json),
            "enum" => {
                let symbols = member(json, "symbols", Value::as_array)?
                    .iter()
                    .map(|symbol| symbol.as_str().unwrap_or_default().into());
                Wire::Enum((0..).zip(symbols).collect()).into()
            }
            _ if connect::is_scaled_decimal(&name, json, "name") => Wire::ScaledDecimal.into(),
            _ => return self.record(name, json),
        };
        self.named.insert(name, shape.clone());
        Ok(shape)
    }

    fn record(&mut self, name: String, json: &Value) -> Result<Shape, String> {
        let index = self.records.len();
        self.records.push(Record::default());
        self.named.insert(name.clone(), Shape::Record(index));
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        let field = |field: &Value| {
            let shape = self.shape(&field["type"], namespace)?;
            let is_always_set = !shape.is_nullable() || !field["default"].is_null();
            Ok(Field { is_always_set, ..Field::new(member(field, "name", Value::as_str)?, shape) })
        };
        let fields = member(json, "fields", Value::as_array)?
            .iter()
            .map(field)
            .collect::<Result<_, String>>()?;
        self.records[index] = Record { fields };
        Ok(Shape::Record(index))
    }

    fn union(&mut self, branches: &[Value], namespace: &str) -> Result<Shape, String> {
        let mut named: Vec<(String, Shape)> = Vec::new();
        for json in branches {
            let shape = self.shape(json, namespace)?;
            if matches!(shape, Shape::Union(_)) {
                return Err("a union in the schema holds another".into());
            }
            let full_name = [&json["name"], &json["type"], json]
                .into_iter()
                .find_map(Value::as_str)
                .unwrap_or("value");
            let short_name = full_name.rsplit('.').next().unwrap_or(full_name);
            let is_taken = named.iter().any(|(name, _)| same_name(name, short_name));
            named.push((
                if is_taken { format!("{short_name}_{}", named.len()) } else { short_name.into() },
                shape,
            ));
        }
        Ok(Shape::Union(named))
    }
}

/// A logical type that does not suit its encoding is ignored, as the specification says.
fn leaf(wire: Wire, json: &Value) -> Shape {
    let timestamp = |unit, zoned| Meaning::Timestamp { unit, zoned };
    let number = |key| {
        json[key]
            .as_i64()
            .or_else(|| json[key].as_str()?.parse().ok())
            .and_then(|number| i32::try_from(number).ok())
    };
    let meaning = match (json["logicalType"].as_str().unwrap_or_default(), &wire) {
        ("decimal", Wire::Bytes | Wire::Fixed(_))
            if let Some(precision @ 1..) = number("precision") =>
        {
            Meaning::Decimal { precision: precision as u32, scale: number("scale").unwrap_or(0) }
        }
        ("uuid", Wire::Fixed(16)) => Meaning::Uuid,
        ("date", Wire::Int) => Meaning::Date,
        ("time-millis", Wire::Int) => Meaning::Time(Unit::Millis),
        ("time-micros", Wire::Long) => Meaning::Time(Unit::Micros),
        ("timestamp-millis", Wire::Long) => timestamp(Unit::Millis, true),
        ("timestamp-micros", Wire::Long) => timestamp(Unit::Micros, true),
        ("timestamp-nanos", Wire::Long) => timestamp(Unit::Nanos, true),
        ("local-timestamp-millis", Wire::Long) => timestamp(Unit::Millis, false),
        ("local-timestamp-micros", Wire::Long) => timestamp(Unit::Micros, false),
        ("local-timestamp-nanos", Wire::Long) => timestamp(Unit::Nanos, false),
        _ => connect::meaning(
            json["connect.name"].as_str().unwrap_or_default(),
            &wire,
            &json["connect.parameters"],
        ),
    };
    Shape::Leaf(Leaf { wire, meaning })
}
