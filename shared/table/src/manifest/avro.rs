//! As much of Avro's container format as manifests use, with record fields known by Iceberg id.

use std::collections::HashMap;

use apache_avro::{Codec, DeflateSettings};
use serde_json::Value as Json;

use crate::numbers::{decimal_from_bytes, push_varint};
use crate::{Error, Result};

const MAGIC: &[u8] = b"Obj\x01";
/// Ends each block. Manifests are never split, so nothing searches for it.
const SYNC: &[u8; 16] = b"frazil.manifest.";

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

pub(super) enum Value<'a> {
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

pub(super) struct Decoder<'a>(pub &'a [u8]);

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

pub(super) fn read_container<T>(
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

#[derive(Default)]
pub(super) struct Encoder(pub Vec<u8>);

impl Encoder {
    pub fn long(&mut self, value: i64) {
        let zigzag = (value << 1) ^ (value >> 63);
        push_varint(zigzag as u64, &mut self.0);
    }

    pub fn boolean(&mut self, value: bool) {
        self.0.push(value.into());
    }

    pub fn bytes(&mut self, value: impl AsRef<[u8]>) {
        self.long(value.as_ref().len() as i64);
        self.0.extend_from_slice(value.as_ref());
    }

    /// A union of null and one other type.
    pub fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.long(value.is_some().into());
        if let Some(value) = value {
            write(self, value);
        }
    }

    pub fn array<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) {
        if !items.is_empty() {
            self.long(items.len() as i64);
            items.iter().for_each(|item| write(self, item));
        }
        self.long(0);
    }
}

pub(super) fn write_container<T>(
    schema: &str,
    metadata: &[(&str, String)],
    records: &[T],
    mut write: impl FnMut(&mut Encoder, &T),
) -> Result<Vec<u8>> {
    const RECORDS_PER_BLOCK: usize = 1000;
    /// Smaller files gain less than it costs to set up the compressor.
    const FEWEST_TO_COMPRESS: usize = 16;
    let compress = records.len() >= FEWEST_TO_COMPRESS;
    let codec = if compress { Codec::Deflate(DeflateSettings::default()) } else { Codec::Null };
    let header = [("avro.schema", schema), ("avro.codec", codec.into())];
    let header: Vec<_> = header
        .into_iter()
        .chain(metadata.iter().map(|(key, value)| (*key, value.as_str())))
        .collect();
    let mut file = Encoder(MAGIC.into());
    file.array(&header, |file, (key, value)| {
        file.bytes(key);
        file.bytes(value);
    });
    file.0.extend(SYNC);
    for records in records.chunks(RECORDS_PER_BLOCK) {
        let mut block = Encoder::default();
        records.iter().for_each(|record| write(&mut block, record));
        codec.compress(&mut block.0)?;
        file.long(records.len() as i64);
        file.bytes(block.0);
        file.0.extend(SYNC);
    }
    Ok(file.0)
}

/// Pieces of a schema, as JSON text.
pub(super) mod schema {
    pub const INT: &str = r#""int""#;
    pub const LONG: &str = r#""long""#;
    pub const BOOLEAN: &str = r#""boolean""#;
    pub const STRING: &str = r#""string""#;
    pub const BYTES: &str = r#""bytes""#;

    pub fn required(id: i32, name: &str, of: &str) -> String {
        format!(r#"{{"name":"{name}","type":{of},"field-id":{id}}}"#)
    }

    pub fn optional(id: i32, name: &str, of: &str) -> String {
        format!(r#"{{"name":"{name}","type":["null",{of}],"default":null,"field-id":{id}}}"#)
    }

    pub fn record(name: &str, fields: &[String]) -> String {
        format!(r#"{{"type":"record","name":"{name}","fields":[{}]}}"#, fields.join(","))
    }

    pub fn list(element_id: i32, of: &str) -> String {
        format!(r#"{{"type":"array","items":{of},"element-id":{element_id}}}"#)
    }

    /// A map from field ids. The value's id follows the key's.
    pub fn map(key_id: i32, of: &str) -> String {
        let fields = [required(key_id, "key", INT), required(key_id + 1, "value", of)];
        let pair = record(&format!("k{key_id}_v{}", key_id + 1), &fields);
        format!(r#"{{"type":"array","items":{pair},"logicalType":"map"}}"#)
    }
}
