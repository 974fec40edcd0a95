//! One record of an event, straight into its batch.

use std::borrow::Cow;

use frazil_decode::{Scanner, SchemaId};

use super::Batches;
use super::syntax::{Flaw, Read, each_item, each_member, name, optional, skip, text, whole};
use crate::batch::{Batch, Extra, Slice};

#[derive(Clone, Copy)]
enum Field {
    Topic,
    Partition,
    Offset,
    Timestamp,
    Key,
    Value,
    Headers,
    /// These two are added by Lambda's own registry integration.
    KeySchema,
    ValueSchema,
    Other,
}

/// As Lambda writes them and in its order, with quotes and colon.
const FIELDS: [(&str, Field); 10] = [
    (r#""topic":"#, Field::Topic),
    (r#""partition":"#, Field::Partition),
    (r#""offset":"#, Field::Offset),
    (r#""timestamp":"#, Field::Timestamp),
    (r#""timestampType":"#, Field::Other),
    (r#""key":"#, Field::Key),
    (r#""value":"#, Field::Value),
    (r#""headers":"#, Field::Headers),
    (r#""keySchemaMetadata":"#, Field::KeySchema),
    (r#""valueSchemaMetadata":"#, Field::ValueSchema),
];

#[inline(always)]
pub(super) fn read(scanner: &mut Scanner, batches: &mut Batches) -> Read<()> {
    let batch = batches.of(&topic(scanner)?);
    let (mut partition, mut offset, mut timestamp) = (None, None, None);
    let (mut key, mut value, mut key_schema, mut value_schema) = (None, None, None, None);
    let (mut expected, mut seen) = (&FIELDS[..], 0u16);
    each_item(
        scanner,
        b'{',
        #[inline(always)]
        |scanner| {
            let field = field(scanner, &mut expected)?;
            if seen & 1 << field as u16 != 0 && !matches!(field, Field::Other) {
                return Err(Flaw::Repeated);
            }
            seen |= 1 << field as u16;
            match field {
                Field::Partition => partition = Some(whole(scanner)?),
                Field::Offset => offset = Some(whole(scanner)?),
                Field::Timestamp => timestamp = optional(scanner, whole)?,
                Field::Key => key = optional(scanner, |scanner| base64(scanner, batch))?,
                Field::Value => value = optional(scanner, |scanner| base64(scanner, batch))?,
                Field::Headers if scanner.eat(b"[]") => {}
                Field::Headers => scanner.lend(|scanner| headers(scanner, batch))?,
                Field::KeySchema => key_schema = scanner.lend(schema_id)?,
                Field::ValueSchema => value_schema = scanner.lend(schema_id)?,
                Field::Topic | Field::Other if scanner.unescaped_string().is_some() => {}
                Field::Topic | Field::Other => scanner.lend(skip)?,
            }
            Ok(())
        },
    )?;
    let partition = partition.ok_or(Flaw::Missing("partition"))?;
    let offset = offset.ok_or(Flaw::Missing("offset"))?;
    let flaw = |problem| Err(Flaw::Record { partition, offset, problem });
    if partition < 0 || !(0..i64::MAX).contains(&offset) {
        return flaw("no record of Kafka's has such a position");
    }
    if matches!(key, Some(None)) || matches!(value, Some(None)) {
        return flaw("its key or value is not base64");
    }
    batch.push(partition, offset, timestamp, key.flatten(), value.flatten());
    if key_schema.is_some() || value_schema.is_some() {
        batch.annotate_last(partition, Extra { key_schema, value_schema, origin: None });
    }
    Ok(())
}

/// Looks ahead, since the topic says where the rest goes. Lambda puts it first.
#[inline(always)]
fn topic<'a>(scanner: &mut Scanner<'a>) -> Read<Cow<'a, str>> {
    let mut ahead = *scanner;
    let topic = match ahead.eat(br#"{"topic":"#) {
        true => text(&mut ahead),
        false => ahead.lend(|ahead| member(ahead, "topic", text)?.ok_or(Flaw::Missing("topic"))),
    };
    topic.inspect_err(|_| scanner.position = ahead.position)
}

/// Of the object that comes next.
#[inline(never)]
fn member<'a, T>(
    scanner: &mut Scanner<'a>,
    wanted: &str,
    read: impl Fn(&mut Scanner<'a>) -> Read<T>,
) -> Read<Option<T>> {
    let mut found = None;
    each_member(scanner, |scanner, name| match name == wanted {
        true => optional(scanner, &read).map(|value| found = value),
        false => skip(scanner),
    })?;
    Ok(found)
}

/// `expected` are those that Lambda would write after the last one.
#[inline(always)]
fn field(scanner: &mut Scanner, expected: &mut &[(&str, Field)]) -> Read<Field> {
    scanner.peek();
    while let Some((literal, field)) = expected.split_off_first() {
        if scanner.eat(literal.as_bytes()) {
            return Ok(*field);
        }
    }
    let name = scanner.lend(name)?;
    let known = FIELDS.iter().find(|(literal, _)| literal[1..literal.len() - 2] == name);
    Ok(known.map_or(Field::Other, |(_, field)| *field))
}

/// `None` for other text.
#[inline(always)]
fn base64(scanner: &mut Scanner, batch: &mut Batch) -> Read<Option<Slice>> {
    match scanner.plain_string(|text| batch.store_base64(text)) {
        None => Ok(batch.store_base64(scanner.lend(text)?.as_bytes())),
        stored => Ok(stored),
    }
}

fn schema_id(scanner: &mut Scanner) -> Read<Option<SchemaId>> {
    let id = optional(scanner, |scanner| member(scanner, "schemaId", text))?;
    Ok(id.flatten().and_then(|id| SchemaId::parse(&id)))
}

#[inline(never)]
fn headers(scanner: &mut Scanner, batch: &mut Batch) -> Read<()> {
    let mut bytes = Vec::new();
    let mut header = |scanner: &mut Scanner, name: &str| {
        bytes.clear();
        let value = optional(scanner, |scanner| header_value(scanner, &mut bytes))?;
        batch.add_header(name.as_bytes(), value.map(|()| &*bytes));
        Ok(())
    };
    optional(scanner, |scanner| {
        each_item(scanner, b'[', |scanner| each_member(scanner, &mut header))
    })
    .map(drop)
}

/// Lambda writes Java's signed bytes, and AWS's Java library base64 when it saves an event.
fn header_value(scanner: &mut Scanner, bytes: &mut Vec<u8>) -> Read<()> {
    if scanner.peek() == b'"' {
        let decoded = base64_simd::STANDARD.decode_append(&*text(scanner)?, bytes);
        return decoded.map_err(|_| Flaw::WrongType);
    }
    each_item(scanner, b'[', |scanner| match whole(scanner)? {
        byte @ -128..=255i16 => {
            bytes.push(byte as u8);
            Ok(())
        }
        _ => Err(Flaw::WrongType),
    })
}
