//! The events that Lambda delivers from MSK and from self-managed Kafka.
//!
//! `aws_lambda_events` has a type for them, but it reads half of all timestamps a millisecond
//! early, and fails a whole batch on a missing timestamp or a null header.

mod encode;

use std::borrow::Cow;
use std::collections::BTreeMap;

use frazil_decode::SchemaId;
use serde::Deserialize;

pub use self::encode::encode;
use crate::batch::{Batch, Extra};
use crate::{Error, Result};

/// Lambda's own limit is 6 MiB.
pub const MAX_EVENT_BYTES: usize = 256 << 20;

/// Borrows from the event unless it has escapes, which `Option<Cow<str>>` alone would not.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
    event_source_arn: Option<String>,
    #[serde(borrow)]
    records: BTreeMap<Text<'a>, Vec<EventRecord<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EventRecord<'a> {
    #[serde(borrow)]
    topic: Text<'a>,
    partition: i32,
    offset: i64,
    timestamp: Option<i64>,
    key: Option<Text<'a>>,
    value: Option<Text<'a>>,
    headers: Option<Vec<BTreeMap<Text<'a>, Option<HeaderValue>>>>,
    key_schema_metadata: Option<SchemaMetadata<'a>>,
    value_schema_metadata: Option<SchemaMetadata<'a>>,
}

/// Added by Lambda's own registry integration.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchemaMetadata<'a> {
    #[serde(borrow)]
    schema_id: Option<Text<'a>>,
}

struct HeaderValue(Vec<u8>);

impl<'de> Deserialize<'de> for HeaderValue {
    fn deserialize<D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(HeaderValue(Vec::new()))
    }
}

impl<'de> serde::de::Visitor<'de> for HeaderValue {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a list of bytes")
    }

    /// Lambda writes Java's signed bytes.
    fn visit_seq<A: serde::de::SeqAccess<'de>>(
        mut self,
        mut bytes: A,
    ) -> std::result::Result<Self, A::Error> {
        while let Some(byte) = bytes.next_element::<i16>()? {
            let byte = (-128..=255).contains(&byte).then_some(byte as u8);
            self.0.push(byte.ok_or_else(|| serde::de::Error::custom("not a byte"))?);
        }
        Ok(self)
    }

    /// AWS's Java library writes base64 when it saves an event.
    fn visit_str<E: serde::de::Error>(self, text: &str) -> std::result::Result<Self, E> {
        base64_simd::STANDARD.decode_to_vec(text).map(Self).map_err(E::custom)
    }
}

/// One batch for each topic in the event; Lambda sends one topic at a time.
pub fn parse(event: &[u8]) -> Result<Vec<Batch>> {
    if event.len() > MAX_EVENT_BYTES {
        return Err(malformed(format!("it is larger than {} MiB", MAX_EVENT_BYTES >> 20)));
    }
    let json = event.strip_prefix("\u{feff}".as_bytes()).unwrap_or(event);
    let event: Event = sonic_rs::from_slice(json).map_err(unparsable)?;
    let mut records: Vec<&EventRecord> = event.records.values().flatten().collect();
    records.sort_by_key(|record| record.position());
    records.dedup_by_key(|record| record.position());
    let topics = records.chunk_by(|a, b| a.topic == b.topic);
    topics.map(|records| to_batch(records, event.event_source_arn.clone())).collect()
}

impl EventRecord<'_> {
    fn position(&self) -> (&str, i32, i64) {
        (&self.topic.0, self.partition, self.offset)
    }
}

fn to_batch(records: &[&EventRecord], cluster: Option<String>) -> Result<Batch> {
    let encoded = records.iter().flat_map(|record| record.key.iter().chain(&record.value));
    let mut batch = Batch::new(&records[0].topic.0, encoded.map(|text| text.0.len() / 4 * 3).sum());
    batch.cluster = cluster;
    for record in records {
        let problem = |problem| {
            malformed(format!(
                "partition {}, offset {}: {problem}",
                record.partition, record.offset
            ))
        };
        if record.partition < 0 || !(0..i64::MAX).contains(&record.offset) {
            return Err(problem("no record of Kafka's has such a position"));
        }
        let mut store = |text: &Option<Text>| {
            let stored = text.as_ref().map(|text| batch.store_base64(&text.0));
            stored
                .map(|slice| slice.ok_or_else(|| problem("its key or value is not base64")))
                .transpose()
        };
        let (key, value) = (store(&record.key)?, store(&record.value)?);
        for (name, value) in record.headers.iter().flatten().flatten() {
            batch.add_header(name.0.as_bytes(), value.as_ref().map(|value| &*value.0));
        }
        batch.push(record.partition, record.offset, record.timestamp, key, value);
        let id = |metadata: &Option<SchemaMetadata>| {
            SchemaId::parse(&metadata.as_ref()?.schema_id.as_ref()?.0)
        };
        let (key_schema, value_schema) =
            (id(&record.key_schema_metadata), id(&record.value_schema_metadata));
        if key_schema.or(value_schema).is_some() {
            batch.annotate_last(record.partition, Extra { key_schema, value_schema, origin: None });
        }
    }
    Ok(batch)
}

/// The parser's own message quotes the input, which must stay out of logs.
fn unparsable(error: sonic_rs::Error) -> Error {
    let message = error.to_string();
    let missing = message.strip_prefix("missing field `").and_then(|rest| rest.split_once('`'));
    let problem = match missing {
        Some((field, _)) => format!("`{field}` is missing"),
        None if error.is_eof() => "the text ends early".into(),
        None if error.is_syntax() => "it is not valid JSON".into(),
        None => "a field has the wrong type".into(),
    };
    malformed(format!("{problem} (line {}, column {})", error.line(), error.column()))
}

fn malformed(problem: String) -> Error {
    Error::configure(format!("not a Kafka event of Lambda's: {problem}"))
}
