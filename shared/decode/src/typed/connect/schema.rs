//! The schemas that Kafka Connect's JSON converter puts into each record, and the logical types of
//! Connect and Debezium.

use serde_json::Value;

use crate::time::Unit;
use crate::typed::shape::{Field, Leaf, MAX_PRECISION, Meaning, Record, Shape, Wire};
use crate::typed::{Encoding, MAX_SCHEMA_BYTES, WriterSchema};

impl WriterSchema {
    pub fn connect(text: &str) -> Result<Self, &'static str> {
        if text.len() > MAX_SCHEMA_BYTES {
            return Err("its schema is too large");
        }
        let json = serde_json::from_str(text).map_err(|_| "its schema cannot be read")?;
        let mut records = Vec::new();
        let root = shape(&json, &mut records).ok_or("its schema is not one of Kafka Connect's")?;
        Ok(Self { records, root, encoding: Encoding::Connect })
    }
}

/// The converter writes nulls whatever the schema says, and they must not become defaults.
fn nullable(json: &Value, records: &mut Vec<Record>) -> Option<Shape> {
    Some(Shape::Union(vec![("null".into(), Shape::Null), ("value".into(), shape(json, records)?)]))
}

fn shape(json: &Value, records: &mut Vec<Record>) -> Option<Shape> {
    let name = json["name"].as_str().unwrap_or_default();
    let wire = match json["type"].as_str()? {
        "boolean" => Wire::Boolean,
        "int8" | "int16" | "int32" => Wire::Int,
        "int64" => Wire::Long,
        "float" | "float32" => Wire::Float,
        "double" | "float64" => Wire::Double,
        "string" => Wire::Text,
        "bytes" => Wire::Bytes,
        "array" => return Some(Shape::List(nullable(&json["items"], records)?.into())),
        "map" => {
            let Shape::Leaf(key) = shape(&json["keys"], records)? else { return None };
            return Some(Shape::Map(key, nullable(&json["values"], records)?.into()));
        }
        "struct" if is_scaled_decimal(name, json, "field") => Wire::ScaledDecimal,
        "struct" => {
            let field = |field: &Value| {
                let is_always_set = field["optional"] != true || !field["default"].is_null();
                Some(Field {
                    is_always_set,
                    ..Field::new(field["field"].as_str()?, nullable(field, records)?)
                })
            };
            let fields = json["fields"].as_array()?.iter().map(field).collect::<Option<_>>()?;
            records.push(Record { fields });
            return Some(Shape::Record(records.len() - 1));
        }
        _ => return None,
    };
    Some(Shape::Leaf(Leaf { meaning: meaning(name, &wire, &json["parameters"]), wire }))
}

/// `label` is the member that names a field.
pub(crate) fn is_scaled_decimal(name: &str, json: &Value, label: &str) -> bool {
    let names = json["fields"].as_array().into_iter().flatten().map(|field| &field[label]);
    name == "io.debezium.data.VariableScaleDecimal" && names.eq(&["scale", "value"])
}

pub(crate) fn meaning(name: &str, wire: &Wire, parameters: &Value) -> Meaning {
    let local = |unit| Meaning::Timestamp { unit, zoned: false };
    let number = |key: &str| parameters[key].as_str()?.parse::<i32>().ok();
    let of_connect = name.strip_prefix("org.apache.kafka.connect.data.");
    match (of_connect.or(name.strip_prefix("io.debezium.time.")).unwrap_or_default(), wire) {
        ("Decimal", Wire::Bytes) if let Some(scale) = number("scale") => {
            let precision = number("connect.decimal.precision").filter(|digits| *digits > 0);
            Meaning::Decimal {
                precision: precision.map_or(MAX_PRECISION, |digits| digits as u32),
                scale,
            }
        }
        ("Date", Wire::Int) => Meaning::Date,
        ("Time", Wire::Int) => Meaning::Time(Unit::Millis),
        ("MicroTime", Wire::Long) => Meaning::Time(Unit::Micros),
        ("NanoTime", Wire::Long) => Meaning::Time(Unit::Nanos),
        ("Timestamp", Wire::Long) => {
            Meaning::Timestamp { unit: Unit::Millis, zoned: of_connect.is_some() }
        }
        ("MicroTimestamp", Wire::Long) => local(Unit::Micros),
        ("NanoTimestamp", Wire::Long) => local(Unit::Nanos),
        // Text, which its column reads.
        ("ZonedTimestamp", Wire::Text) => Meaning::Timestamp { unit: Unit::Micros, zoned: true },
        _ => Meaning::Plain,
    }
}
