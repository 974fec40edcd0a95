//! One record of an event, straight into its batch.

use frazil_decode::{Scanner, SchemaId};

use super::batches::Batches;
use super::syntax::{
    Flaw, Read, each_item, each_member, is_null, name, optional, skip, text, whole,
};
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

impl Field {
    fn named(name: &str) -> Self {
        match name {
            "topic" => Self::Topic,
            "partition" => Self::Partition,
            "offset" => Self::Offset,
            "timestamp" => Self::Timestamp,
            "key" => Self::Key,
            "value" => Self::Value,
            "headers" => Self::Headers,
            "keySchemaMetadata" => Self::KeySchema,
            "valueSchemaMetadata" => Self::ValueSchema,
            _ => Self::Other,
        }
    }
}

#[derive(Default)]
struct Fields {
    /// A bit for each.
    seen: u16,
    partition: Option<i32>,
    offset: Option<i64>,
    timestamp: Option<i64>,
    /// The inner `None` is for text that is not base64.
    key: Option<Option<Slice>>,
    value: Option<Option<Slice>>,
    key_schema: Option<SchemaId>,
    value_schema: Option<SchemaId>,
}

#[inline(always)]
pub(super) fn read(scanner: &mut Scanner, batches: &mut Batches) -> Read<()> {
    if !scanner.eat(br#"{"topic":"#) {
        return scanner.lend(|scanner| read_in_any_order(scanner, batches));
    }
    let batch = batches.of(&text(scanner)?);
    let mut fields = Fields { seen: 1 << Field::Topic as u16, ..Fields::default() };
    // As Lambda writes them, which spares looking up each name.
    fields.read_after(br#","partition":"#, Field::Partition, scanner, batch)?;
    fields.read_after(br#","offset":"#, Field::Offset, scanner, batch)?;
    fields.read_after(br#","timestamp":"#, Field::Timestamp, scanner, batch)?;
    fields.read_after(br#","timestampType":"#, Field::Other, scanner, batch)?;
    fields.read_after(br#","key":"#, Field::Key, scanner, batch)?;
    fields.read_after(br#","value":"#, Field::Value, scanner, batch)?;
    fields.read_after(br#","headers":"#, Field::Headers, scanner, batch)?;
    while scanner.next_item(b'}')? {
        let field = Field::named(&scanner.lend(name)?);
        fields.read(field, scanner, batch)?;
    }
    fields.push(batch)
}

/// Looks ahead for the topic, which says where the rest goes.
#[inline(never)]
fn read_in_any_order(scanner: &mut Scanner, batches: &mut Batches) -> Read<()> {
    let start = *scanner;
    let batch = batches.of(&member(scanner, "topic", text)?.ok_or(Flaw::Missing("topic"))?);
    let mut fields = Fields::default();
    *scanner = start;
    each_member(scanner, |scanner, name| fields.read(Field::named(name), scanner, batch))?;
    fields.push(batch)
}

impl Fields {
    /// Does nothing unless `start` comes next.
    #[inline(always)]
    fn read_after(
        &mut self,
        start: &[u8],
        field: Field,
        scanner: &mut Scanner,
        batch: &mut Batch,
    ) -> Read<()> {
        if scanner.eat(start) { self.read(field, scanner, batch) } else { Ok(()) }
    }

    #[inline(always)]
    fn read(&mut self, field: Field, scanner: &mut Scanner, batch: &mut Batch) -> Read<()> {
        if self.seen & 1 << field as u16 != 0 && !matches!(field, Field::Other) {
            return Err(Flaw::Repeated);
        }
        self.seen |= 1 << field as u16;
        match field {
            Field::Partition => self.partition = Some(whole(scanner)?),
            Field::Offset => self.offset = Some(whole(scanner)?),
            Field::Timestamp | Field::Key | Field::Value if is_null(scanner)? => {}
            Field::Timestamp => self.timestamp = Some(whole(scanner)?),
            Field::Key => self.key = Some(base64(scanner, batch)?),
            Field::Value => self.value = Some(base64(scanner, batch)?),
            Field::Headers if scanner.eat(b"[]") => {}
            Field::Headers => scanner.lend(|scanner| headers(scanner, batch))?,
            Field::KeySchema => self.key_schema = scanner.lend(schema_id)?,
            Field::ValueSchema => self.value_schema = scanner.lend(schema_id)?,
            Field::Topic | Field::Other if scanner.unescaped_string().is_some() => {}
            Field::Topic | Field::Other => scanner.lend(skip)?,
        }
        Ok(())
    }

    #[inline(always)]
    fn push(self, batch: &mut Batch) -> Read<()> {
        let Self { key, value, key_schema, value_schema, .. } = self;
        let partition = self.partition.ok_or(Flaw::Missing("partition"))?;
        let offset = self.offset.ok_or(Flaw::Missing("offset"))?;
        let flaw = |problem| Err(Flaw::Record { partition, offset, problem });
        if partition < 0 || !(0..i64::MAX).contains(&offset) {
            return flaw("no record of Kafka's has such a position");
        }
        if matches!(key, Some(None)) || matches!(value, Some(None)) {
            return flaw("its key or value is not base64");
        }
        batch.push(partition, offset, self.timestamp, key.flatten(), value.flatten());
        if key_schema.is_some() || value_schema.is_some() {
            batch.annotate_last(partition, Extra { key_schema, value_schema, origin: None });
        }
        Ok(())
    }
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

/// `None` for other text.
#[inline(always)]
fn base64(scanner: &mut Scanner, batch: &mut Batch) -> Read<Option<Slice>> {
    let stored = scanner.plain_string(
        #[inline(always)]
        |text| batch.store_base64(text),
    );
    match stored {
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
