//! Reads a container by the schema that it carries.

use std::collections::HashMap;

use apache_avro::Codec;
use serde_json::Value as Json;

use super::{MAGIC, SYNC};
use crate::numbers::decimal_from_bytes;
use crate::{Error, Result};

#[derive(Clone)]
enum Shape {
    Null,
    Boolean,
    Long,
    Float,
    Double,
    Text,
    Bytes { size: Option<usize>, decimal: bool },
    Union(Vec<Shape>),
    Array(Box<Shape>),
    Record(Vec<(i64, Shape)>),
}

impl Shape {
    fn parse(json: &Json, named: &mut HashMap<String, Shape>) -> Option<Self> {
        let decimal = json["logicalType"] == "decimal";
        let kind = if json.is_object() { &json["type"] } else { json };
        let shape = match kind {
            Json::Array(branches) => Self::Union(
                branches.iter().map(|branch| Self::parse(branch, named)).collect::<Option<_>>()?,
            ),
            Json::Object(_) => Self::parse(kind, named)?,
            _ => match kind.as_str()? {
                "null" => Self::Null,
                "boolean" => Self::Boolean,
                "int" | "long" | "enum" => Self::Long,
                "float" => Self::Float,
                "double" => Self::Double,
                "string" => Self::Text,
                "bytes" => Self::Bytes { size: None, decimal },
                "fixed" => Self::Bytes { size: Some(json["size"].as_u64()? as usize), decimal },
                "array" => Self::Array(Self::parse(&json["items"], named)?.into()),
                "map" => Self::Array(
                    Self::Record(vec![(0, Self::Text), (1, Self::parse(&json["values"], named)?)])
                        .into(),
                ),
                "record" => {
                    let field = |field: &Json| {
                        Some((
                            field["field-id"].as_i64().unwrap_or(-1),
                            Self::parse(&field["type"], named)?,
                        ))
                    };
                    Self::Record(
                        json["fields"].as_array()?.iter().map(field).collect::<Option<_>>()?,
                    )
                }
                name => named.get(name.rsplit('.').next()?)?.clone(),
            },
        };
        if let Some(name) = json["name"].as_str() {
            named.insert(name.rsplit('.').next()?.into(), shape.clone());
        }
        Some(shape)
    }
}

pub(crate) enum Value<'a> {
    Null,
    Boolean(bool),
    Long(i64),
    Double(f64),
    Decimal(i128),
    Text(&'a str),
    Bytes(&'a [u8]),
    Array(Vec<Value<'a>>),
    Record(Vec<(i64, Value<'a>)>),
}

impl<'a> Value<'a> {
    pub fn fields(&self) -> &[(i64, Value<'a>)] {
        if let Self::Record(fields) = self { fields } else { &[] }
    }

    /// Null where the record has no such field.
    pub fn field(&self, id: i64) -> &Self {
        self.fields()
            .iter()
            .find(|(field_id, _)| *field_id == id)
            .map_or(&Self::Null, |(_, value)| value)
    }

    pub fn required<T>(&self, id: i64, read: impl FnOnce(&Self) -> Option<T>) -> Result<T> {
        read(self.field(id)).ok_or_else(|| Error::Invalid(format!("a record lacks field {id}")))
    }

    pub fn boolean(&self) -> Option<bool> {
        if let Self::Boolean(value) = self { Some(*value) } else { None }
    }

    pub fn long(&self) -> Option<i64> {
        if let Self::Long(value) = self { Some(*value) } else { None }
    }

    pub fn count(&self) -> Option<u64> {
        self.long()?.try_into().ok()
    }

    pub fn text(&self) -> Option<String> {
        if let Self::Text(value) = self { Some((*value).into()) } else { None }
    }

    pub fn bytes(&self) -> Option<Vec<u8>> {
        if let Self::Bytes(value) = self { Some(value.to_vec()) } else { None }
    }

    pub fn items(&self) -> Option<&[Value<'a>]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }
}

pub(crate) struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn long(&mut self) -> Option<i64> {
        let mut zigzag = 0u64;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        None
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.long()?.try_into().ok()?;
        self.take(length)
    }

    pub fn array<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let count = self.long()?;
            if count == 0 {
                return Some(items);
            }
            if count < 0 {
                // The block's size in bytes.
                self.long()?;
            }
            let count = usize::try_from(count.unsigned_abs())
                .ok()
                .filter(|count| *count <= self.0.len())?;
            items.reserve(count);
            for _ in 0..count {
                items.push(item(self)?);
            }
        }
    }

    fn value(&mut self, shape: &Shape) -> Option<Value<'a>> {
        Some(match shape {
            Shape::Null => Value::Null,
            Shape::Boolean => Value::Boolean(self.take(1)? != [0]),
            Shape::Long => Value::Long(self.long()?),
            Shape::Float => {
                Value::Double(f32::from_le_bytes(self.take(4)?.try_into().ok()?).into())
            }
            Shape::Double => Value::Double(f64::from_le_bytes(self.take(8)?.try_into().ok()?)),
            Shape::Text => Value::Text(str::from_utf8(self.bytes()?).ok()?),
            Shape::Bytes { size, decimal } => {
                let bytes = if let Some(size) = size { self.take(*size)? } else { self.bytes()? };
                if *decimal {
                    Value::Decimal(decimal_from_bytes(bytes))
                } else {
                    Value::Bytes(bytes)
                }
            }
            Shape::Union(branches) => {
                let branch = branches.get(usize::try_from(self.long()?).ok()?)?;
                self.value(branch)?
            }
            Shape::Array(item) => Value::Array(self.array(|decoder| decoder.value(item))?),
            Shape::Record(fields) => {
                let mut values = Vec::with_capacity(fields.len());
                for (id, shape) in fields {
                    values.push((*id, self.value(shape)?));
                }
                Value::Record(values)
            }
        })
    }
}

pub(crate) fn read_container<T>(
    bytes: &[u8],
    mut convert: impl FnMut(&Value) -> Result<T>,
) -> Result<Vec<T>> {
    let damaged = || Error::Invalid("the Avro file is damaged".into());
    let mut file = Decoder(bytes.strip_prefix(MAGIC).ok_or_else(damaged)?);
    let header = file.array(|file| Some((file.bytes()?, file.bytes()?))).ok_or_else(damaged)?;
    let setting = |key: &str| {
        header.iter().find(|(name, _)| *name == key.as_bytes()).map(|(_, value)| *value)
    };
    let schema = serde_json::from_slice(setting("avro.schema").ok_or_else(damaged)?)?;
    let shape = Shape::parse(&schema, &mut HashMap::new()).ok_or_else(damaged)?;
    let codec = String::from_utf8_lossy(setting("avro.codec").unwrap_or(b"null"));
    let codec: Codec = codec
        .parse()
        .map_err(|_| Error::Invalid(format!("the Avro codec {codec} is not supported")))?;
    let sync = file.take(SYNC.len()).ok_or_else(damaged)?;

    let mut records = Vec::new();
    while !file.0.is_empty() {
        let (count, packed) = file.long().zip(file.bytes()).ok_or_else(damaged)?;
        file.take(SYNC.len()).filter(|marker| *marker == sync).ok_or_else(damaged)?;
        let mut block = packed.to_vec();
        codec.decompress(&mut block)?;
        let mut block = Decoder(&block);
        for _ in 0..count {
            records.push(convert(&block.value(&shape).ok_or_else(damaged)?)?);
        }
    }
    Ok(records)
}
