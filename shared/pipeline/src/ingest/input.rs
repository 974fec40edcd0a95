//! Records with all that it takes to hand their keys and values to a decoder.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use frazil_config::{Codec, Conversion, Format, Pipeline};
use frazil_decode::{
    Datum, Decoder, Frame, Part, Payload, Rejection, Role, Row, SchemaId, WriterSchema,
};

use crate::batch::{Batch, Record, Slice};
use crate::columns::DECODED_KEY;
use crate::registry::Schemas;

#[derive(Clone)]
pub struct Input<'a> {
    pub config: &'a Pipeline,
    pub batch: &'a Batch,
    pub generation: i32,
    pub schemas: &'a Schemas,
    /// Each with its partition, in order.
    pub records: Vec<(i32, &'a Record)>,
    /// By partition, the end of what had been taken before.
    pub taken_below: &'a BTreeMap<i32, i64>,
}

/// A key or a value, without its header.
pub(super) struct Opened<'a> {
    format: Format,
    bytes: Cow<'a, [u8]>,
    schema: Option<&'a WriterSchema>,
    framed_by: Option<SchemaId>,
}

/// A key or a value as it came.
#[derive(Clone, Copy)]
struct Encoded<'a> {
    codec: &'a Codec,
    bytes: &'a [u8],
    /// The id in the header that Lambda took off.
    named: Option<SchemaId>,
}

impl<'a> Input<'a> {
    pub fn whole(config: &'a Pipeline, batch: &'a Batch, schemas: &'a Schemas) -> Self {
        let records = batch
            .partitions
            .iter()
            .flat_map(|(partition, of)| of.records.iter().map(|record| (*partition, record)));
        Self {
            config,
            batch,
            generation: 0,
            schemas,
            records: records.collect(),
            taken_below: const { &BTreeMap::new() },
        }
    }

    pub(crate) fn with(&self, records: Vec<(i32, &'a Record)>) -> Self {
        Self { records, ..*self }
    }

    /// The key, if it is to be decoded, and the value.
    #[inline(always)]
    fn encoded(&self, record: &Record) -> [Option<Encoded<'a>>; 2] {
        let (encoding, extra) = (&self.config.encoding, self.batch.extra(record));
        let encoded = |codec, slice: Option<Slice>, named| {
            Some(Encoded { codec, bytes: self.batch.bytes(slice?), named })
        };
        [
            encoding.key.as_ref().and_then(|codec| encoded(codec, record.key, extra.key_schema)),
            encoded(&encoding.value, record.value, extra.value_schema),
        ]
    }

    /// Whether Lambda has made JSON of it. A dead letter does not say, but no header begins so.
    #[inline(always)]
    fn was_converted(&self, part: Encoded) -> bool {
        self.config.encoding.through_lambda == Some(Conversion::Json)
            && (part.named.is_some() || part.bytes.starts_with(b"{"))
    }

    #[inline(always)]
    fn frame(&self, part: Encoded<'a>) -> Option<Frame<'a>> {
        part.named.map(|id| Frame::unwrapped(id, part.bytes)).or_else(|| Frame::of(part.bytes))
    }

    /// The ids to ask the registry for, and how many keys and values should have had one.
    pub(crate) fn schema_ids(&self) -> (BTreeSet<SchemaId>, usize) {
        let parts = self.records.iter().flat_map(|(_, record)| self.encoded(record)).flatten();
        let (mut ids, mut count, mut last) = (BTreeSet::new(), 0, None);
        for part in parts.filter(|part| part.codec.needs_registry() && !self.was_converted(*part)) {
            let id = self.frame(part).map(|frame| frame.id);
            if std::mem::replace(&mut last, id) != id {
                ids.extend(id);
            }
            count += usize::from(!part.codec.is_by_header());
        }
        (ids, count)
    }

    fn format_by_header(&self, part: Encoded<'a>) -> Result<Format, String> {
        let registered = self.frame(part).and_then(|frame| self.schemas.get(&frame.id));
        let is_named = self.config.named_key().is_some();
        let is_json = |bytes: &[u8]| {
            bytes
                .trim_ascii_start()
                .first()
                .is_some_and(|first| *first == b'{' || *first == b'"' && is_named)
        };
        let is_text = str::from_utf8(part.bytes).is_ok_and(|text| !text.contains('\0'));
        match registered.map(|schema| &**schema) {
            Some(Ok((format, _))) => Ok(*format),
            // JSON Schema's header.
            Some(Err(_)) if self.frame(part).is_some_and(holds_json) => Ok(Format::Json),
            // One of Java's longs begins as a header does.
            Some(Err(_)) if part.codec.format == Format::Any && part.bytes.len() == 8 => {
                Ok(Format::Raw)
            }
            Some(Err(why)) => Err(why.clone()),
            None if part.codec.format == Format::Debezium || is_json(part.bytes) => {
                Ok(Format::Json)
            }
            None => Ok(if is_text { Format::Text } else { Format::Raw }),
        }
    }

    #[inline(always)]
    fn open(&self, part: Encoded<'a>) -> Result<Opened<'a>, String> {
        let format = match part.codec.format {
            format
                if (format.has_schema() || part.codec.is_by_header())
                    && self.was_converted(part) =>
            {
                Format::Json
            }
            _ if part.codec.is_by_header() => self.format_by_header(part)?,
            format => format,
        };
        let frame = match format {
            // No JSON begins as a header does.
            Format::Json => Frame::of(part.bytes),
            Format::Avro | Format::Protobuf if self.config.encoding.is_framed => {
                Some(self.frame(part).ok_or(
                    "it lacks a schema registry's header; if none has one, set `framing = false`",
                )?)
            }
            _ => None,
        };
        let schema = match (&part.codec.schema, frame) {
            (Some(schema), _) => Some(&**schema),
            (None, Some(frame)) if format != Format::Json => match &*self.schemas[&frame.id] {
                Ok((found, schema)) if *found == format => Some(schema),
                Ok((found, _)) => {
                    return Err(format!(
                        "schema {} is {found:?}, and the format is {format:?}",
                        frame.id
                    ));
                }
                Err(why) => return Err(why.clone()),
            },
            _ => None,
        };
        let bytes = frame
            .map_or(Ok(part.bytes.into()), Frame::body)
            .map_err(|rejection| rejection.to_string())?;
        Ok(Opened { format, bytes, schema, framed_by: frame.map(|frame| frame.id) })
    }

    #[inline(always)]
    pub(super) fn key(&self, record: &Record) -> Result<Option<Opened<'a>>, String> {
        let [key, _] = self.encoded(record);
        key.map(|key| self.open(key).map_err(|why| format!("in the key: {why}"))).transpose()
    }

    #[inline(always)]
    pub(super) fn value(&self, record: &Record) -> Result<Option<Opened<'a>>, String> {
        let [_, value] = self.encoded(record);
        value.map(|value| self.open(value)).transpose()
    }

    /// The value, if it is all that there is to decode.
    #[inline(always)]
    pub(super) fn lone_value(&self, record: &Record) -> Option<&'a [u8]> {
        match self.encoded(record) {
            [None, Some(value)] => Some(value.bytes),
            _ => None,
        }
    }

    /// A tombstone gives a row of nulls, but for its key.
    #[inline(always)]
    pub(crate) fn push<'d>(
        &self,
        decoder: &'d mut Decoder<'a>,
        record: &Record,
    ) -> Result<Row<'d>, String> {
        let pushed = match self.encoded(record) {
            [None, Some(value)] => {
                let value = self.open(value)?;
                value.payload().and_then(|payload| decoder.push(&[value_part(payload)]))
            }
            _ => push_parts(decoder, self.key(record)?, self.value(record)?),
        };
        pushed.map_err(|rejection| rejection.to_string())
    }
}

#[inline(always)]
pub(super) fn value_part<'l, 'p>(payload: Payload<'l, 'p>) -> Part<'l, 'p> {
    Part { payload, column: None, role: Role::Value }
}

#[inline(always)]
pub(super) fn key_part<'l, 'p>(payload: Payload<'l, 'p>) -> Part<'l, 'p> {
    Part { payload, column: Some(DECODED_KEY), role: Role::Key }
}

#[inline(never)]
fn push_parts<'d, 'a>(
    decoder: &'d mut Decoder<'a>,
    key: Option<Opened<'a>>,
    value: Option<Opened<'a>>,
) -> Result<Row<'d>, Rejection> {
    let in_key = |why: Rejection| Rejection::InKey(why.into());
    let key = key.as_ref().map(|key| key.payload().map(key_part).map_err(in_key));
    let value = value.as_ref().map(|value| value.payload().map(value_part));
    decoder.push(&key.into_iter().chain(value).collect::<Result<Vec<_>, _>>()?)
}

impl<'a> Opened<'a> {
    #[inline(always)]
    pub fn payload(&self) -> Result<Payload<'a, '_>, Rejection> {
        let is_confluents = matches!(self.framed_by, Some(SchemaId::Confluent(_)));
        Ok(match (self.format, self.schema) {
            (Format::Json, _) => Payload::Json(&self.bytes),
            (_, Some(schema)) if !(is_confluents && schema.is_plain_bytes()) => {
                Payload::Typed(schema.message(&self.bytes, self.framed_by)?)
            }
            (Format::Text, _) => Payload::Text(&self.bytes),
            _ => Payload::Single(Datum::Bytes(&self.bytes)),
        })
    }
}

pub(super) fn holds_json(frame: Frame) -> bool {
    frame.body().is_ok_and(|body| body.starts_with(b"{\""))
}
