//! Records that come with a schema. Each format only says how to step through its bytes; filling
//! columns, rescuing values and growing the table are the same for all.

pub(crate) mod avro;
pub(crate) mod connect;
pub(crate) mod fill;
pub(crate) mod follow;
pub(crate) mod plan;
pub(crate) mod protobuf;
pub(crate) mod render;
pub(crate) mod shape;

use self::plan::Slot;
use self::shape::{Field, Leaf, Record, Shape};
use crate::column::Column;
use crate::fault::{Fault, Scanned};
use crate::{Datum, Rejection, SchemaId};

/// Far above any real schema, with all that it refers to.
pub const MAX_SCHEMA_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub struct WriterSchema {
    pub(crate) records: Vec<Record>,
    pub(crate) root: Shape,
    pub(crate) encoding: Encoding,
}

#[derive(Debug)]
pub(crate) enum Encoding {
    Avro,
    Protobuf(protobuf::Messages),
    /// Kafka Connect's JSON.
    Connect,
}

/// One record's bytes, and the part of a schema that describes them.
#[derive(Clone, Copy)]
pub struct Message<'s, 'a> {
    pub(crate) schema: &'s WriterSchema,
    pub(crate) shape: &'s Shape,
    pub(crate) bytes: &'a [u8],
    /// Whatever the schema's own encoding, as in the headers that Connect writes.
    pub(crate) is_json: bool,
}

impl WriterSchema {
    /// `framed_by` is the registry's header that the bytes had, if they had one.
    #[inline]
    pub fn message<'s, 'a>(
        &'s self,
        bytes: &'a [u8],
        framed_by: Option<SchemaId>,
    ) -> Result<Message<'s, 'a>, Rejection> {
        let (shape, bytes) = match (&self.encoding, framed_by) {
            (Encoding::Protobuf(messages), Some(id)) => {
                messages.choose(id, bytes).ok_or(Rejection::UnknownMessage)?
            }
            _ => (&self.root, bytes),
        };
        Ok(Message {
            schema: self,
            shape,
            bytes,
            is_json: matches!(self.encoding, Encoding::Connect),
        })
    }

    /// Confluent's serializers write such a value as it is, without Avro's length.
    pub fn is_plain_bytes(&self) -> bool {
        matches!((&self.encoding, &self.root), (Encoding::Avro, Shape::Leaf(leaf)) if *leaf == shape::Wire::Bytes.into())
    }

    pub(crate) fn format_name(&self) -> &'static str {
        match self.encoding {
            Encoding::Avro => "Avro",
            Encoding::Protobuf(_) => "Protobuf",
            Encoding::Connect => "JSON",
        }
    }
}

pub(crate) enum Member<'a> {
    /// The index of the field whose value comes next.
    Known(usize),
    /// A field that the schema lacks, already read.
    Unknown(&'a str, Datum<'a>),
}

/// Steps through one record. Each call reads the value that comes next, which has that shape.
pub(crate) trait Reader<'a>: Sized {
    /// Whether a map's key may come again, to replace its value.
    const MERGES_REPEATS: bool = false;

    /// Whether a record is all its fields, one after another.
    const HAS_FIELDS_IN_ORDER: bool = false;

    fn leaf<'d>(&mut self, leaf: &'d Leaf, scratch: &'d mut String) -> Scanned<Datum<'d>>
    where
        'a: 'd;

    /// Which of a union's branches follows.
    fn branch(&mut self, branches: &[(String, Shape)]) -> Scanned<usize>;

    /// May come before `record`, which then reads the rest. Offers the first fields, for as long as
    /// they are simple and `place` takes them, in a loop that is tighter than the general one.
    #[inline(always)]
    fn leading_scalars(
        &mut self,
        _: &Record,
        _place: impl FnMut(usize, Datum) -> Scanned<bool>,
    ) -> Scanned<()> {
        Ok(())
    }

    /// For fields in order: takes the first ones for as long as they are scalars that fit their
    /// columns, and counts them.
    #[inline(always)]
    fn usual_fields(&mut self, _: &[Field], _: &[Slot], _: &mut [Column], _row: usize) -> usize {
        0
    }

    fn record(
        &mut self,
        record: &Record,
        each: impl FnMut(&mut Self, Member) -> Scanned<()>,
    ) -> Scanned<()>;

    fn list(&mut self, element: &Shape, each: impl FnMut(&mut Self) -> Scanned<()>) -> Scanned<()>;

    /// `each` gets the key, and reads the value.
    fn map(&mut self, key: &Leaf, each: impl FnMut(&mut Self, Datum) -> Scanned<()>)
    -> Scanned<()>;

    /// After the whole record.
    fn end(&mut self) -> Scanned<()>;
}

#[inline(always)]
pub(crate) fn take<'a>(bytes: &mut &'a [u8], length: usize) -> Scanned<&'a [u8]> {
    bytes.split_off(..length).ok_or(Fault::EndsEarly)
}

#[inline(always)]
pub(crate) fn take_array<const N: usize>(bytes: &mut &[u8]) -> Scanned<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk().ok_or(Fault::EndsEarly)?;
    *bytes = rest;
    Ok(*first)
}

#[inline(always)]
pub(crate) fn varint(bytes: &mut &[u8]) -> Scanned<u64> {
    let [first] = take_array(bytes)?;
    let mut number = u64::from(first & 0x7f);
    if first < 0x80 {
        return Ok(number);
    }
    for index in 1..10 {
        let [byte] = take_array(bytes)?;
        number |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return if index == 9 && byte > 1 { Err(Fault::OutOfRange) } else { Ok(number) };
        }
    }
    Err(Fault::BadVarint)
}

#[inline(always)]
pub(crate) fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

#[inline(always)]
pub(crate) fn text(bytes: &[u8]) -> Scanned<Datum<'_>> {
    simdutf8::basic::from_utf8(bytes).map(Datum::Text).map_err(|_| Fault::NotUtf8)
}
