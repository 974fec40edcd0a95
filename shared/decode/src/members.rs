//! Takes a record apart without decoding it, as change events need.

use std::borrow::Cow;

use elsa::FrozenVec;

use crate::fault::Scanned;
use crate::json::scanner::{JsonMember, Scanner};
use crate::typed::avro::AvroReader;
use crate::typed::fill::most_values;
use crate::typed::render::Renderer;
use crate::typed::shape::{Record, Shape};
use crate::typed::{Encoding, Reader, connect::ConnectReader};
use crate::{Datum, Message, Payload, Rejection};

pub struct Member<'l, 'a> {
    pub name: Cow<'a, str>,
    /// `None` for a null.
    pub value: Option<Payload<'l, 'a>>,
}

pub struct FieldName<'a> {
    pub name: Cow<'a, str>,
    /// Whether the schema gives it a default, or lets it hold no null.
    pub is_always_set: bool,
}

/// `None` if it does not begin as an object.
pub(crate) fn split_json(bytes: &[u8]) -> Result<Option<Vec<JsonMember<'_>>>, Rejection> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if !bytes.trim_ascii_start().starts_with(b"{") {
        return Ok(None);
    }
    let mut scanner =
        Scanner::new(simdutf8::basic::from_utf8(bytes).map_err(|_| Rejection::NotUtf8)?);
    scanner.peek();
    scanner.members(1).map(Some).map_err(|fault| {
        fault.rejection(|problem| Rejection::InvalidJson { position: scanner.position, problem })
    })
}

/// Whether it is the JSON of one member's value, with nothing after it.
pub(crate) fn is_one_value(bytes: &[u8]) -> bool {
    simdutf8::basic::from_utf8(bytes).is_ok_and(|text| Scanner::new(text).is_one_value(1))
}

impl<'l: 'a, 'a> Payload<'l, 'a> {
    /// `None` if it is not a record of JSON or Avro.
    pub fn members(self) -> Result<Option<Vec<Member<'l, 'a>>>, Rejection> {
        match self {
            Self::Json(bytes) => {
                let member = |(name, text): (_, &'a str)| Member {
                    name,
                    value: (text != "null").then_some(Self::Json(text.as_bytes())),
                };
                Ok(split_json(bytes)?.map(|members| members.into_iter().map(member).collect()))
            }
            Self::Typed(message) => match (message.record(), &message.schema.encoding) {
                (Some(record), _) if message.is_json => message.json_members(record),
                (Some(record), Encoding::Avro) => {
                    message.avro_members(record).map(Some).map_err(|fault| {
                        fault.rejection(|problem| Rejection::Invalid { format: "Avro", problem })
                    })
                }
                _ => Ok(None),
            },
            Self::Single(_) | Self::Text(_) => Ok(None),
        }
    }

    /// `None` if it is not a record.
    pub fn field_names(self) -> Result<Option<Vec<FieldName<'a>>>, Rejection> {
        if let Self::Typed(message) = self {
            let names = |record: &'l Record| {
                record
                    .fields
                    .iter()
                    .map(|field| FieldName {
                        name: Cow::from(&field.name),
                        is_always_set: field.is_always_set,
                    })
                    .collect()
            };
            return Ok(message.record().map(names));
        }
        let name = |member: Member<'l, 'a>| FieldName { name: member.name, is_always_set: false };
        Ok(self.members()?.map(|members| members.into_iter().map(name).collect()))
    }

    /// A text, a number or a flag, as text.
    pub fn scalar(self) -> Option<String> {
        let spell = |datum: Datum| datum.to_text();
        let (decoded, mut scratch) = (FrozenVec::new(), String::new());
        let text = crate::typed::shape::Wire::Text.into();
        let (bytes, leaf, is_json) = match self {
            Self::Json(bytes) => (bytes, &text, true),
            Self::Typed(Message { shape: Shape::Leaf(leaf), bytes, is_json, .. }) => {
                (bytes, leaf, is_json)
            }
            _ => return None,
        };
        match is_json {
            true => {
                ConnectReader::new(bytes, &decoded).ok()?.leaf(leaf, &mut scratch).ok().map(spell)
            }
            false => AvroReader(bytes).leaf(leaf, &mut scratch).ok().map(spell),
        }
    }

    /// JSON that is of the same schema as this, if this has one.
    pub fn like<'b>(self, json: &'b [u8]) -> Payload<'l, 'b> {
        match self {
            Self::Typed(message) => Payload::Typed(Message {
                bytes: json,
                is_json: true,
                schema: message.schema,
                shape: message.shape,
            }),
            _ => Payload::Json(json),
        }
    }
}

impl<'l: 'a, 'a> Message<'l, 'a> {
    fn record(&self) -> Option<&'l Record> {
        let Shape::Record(index) = self.shape else { return None };
        Some(&self.schema.records[*index])
    }

    fn part(self, shape: &'l Shape, bytes: &'a [u8]) -> Option<Payload<'l, 'a>> {
        (!matches!(shape, Shape::Null)).then_some(Payload::Typed(Self { shape, bytes, ..self }))
    }

    fn json_members(self, record: &'l Record) -> Result<Option<Vec<Member<'l, 'a>>>, Rejection> {
        let member = |(index, (name, text)): (usize, (Cow<'a, str>, &'a str))| {
            let value = match record.find(&name, index) {
                _ if text == "null" => None,
                Some(index) => {
                    self.part(record.fields[index].shape.without_null(), text.as_bytes())
                }
                None => Some(Payload::Json(text.as_bytes())),
            };
            Member { name, value }
        };
        Ok(split_json(self.bytes)?
            .map(|members| members.into_iter().enumerate().map(member).collect()))
    }

    fn avro_members(self, record: &'l Record) -> Scanned<Vec<Member<'l, 'a>>> {
        let mut reader = AvroReader(self.bytes);
        let mut skipper = Renderer {
            records: &self.schema.records,
            json: None,
            scratch: &mut String::new(),
            values_left: &mut most_values(self.bytes.len()),
        };
        let mut members = Vec::with_capacity(record.fields.len());
        for field in &record.fields {
            let shape = match &field.shape {
                Shape::Union(branches)
                    if !matches!(field.shape.without_null(), Shape::Union(_)) =>
                {
                    &branches[reader.branch(branches)?].1
                }
                shape => shape,
            };
            let start = reader.0;
            skipper.skip(&mut reader, shape, 1)?;
            let value = self.part(shape, &start[..start.len() - reader.0.len()]);
            members.push(Member { name: Cow::from(&field.name), value });
        }
        reader.end().map(|()| members)
    }
}
