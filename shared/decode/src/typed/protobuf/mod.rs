//! Protobuf's binary encoding.

mod schema;
mod well_known;
mod wire;

pub(crate) use self::schema::Messages;
use self::wire::Raw;
use super::shape::{Leaf, Record, Shape, Wire};
use super::{Member, Reader, take_array, text, varint};
use crate::Datum;
use crate::fault::{Fault, Scanned};

pub(crate) struct ProtobufReader<'a> {
    /// The field that is to be read, and what follows it in its message.
    number: u32,
    current: Raw<'a>,
    rest: &'a [u8],
    /// For each open message, which of its fields have come.
    pub seen: Vec<bool>,
    /// The index of the next field of a message whose first ones have been read.
    resume_at: Option<usize>,
}

impl<'a> ProtobufReader<'a> {
    /// `seen` only lends its memory.
    pub fn new(message: &'a [u8], mut seen: Vec<bool>) -> Self {
        seen.clear();
        Self { number: 0, current: Raw::Bytes(message), rest: &[], seen, resume_at: None }
    }

    /// Visits the current field and each repetition that follows it at once.
    fn repetitions(
        &mut self,
        mut each: impl FnMut(&mut Self, Raw<'a>) -> Scanned<()>,
    ) -> Scanned<()> {
        let (number, mut raw, mut rest) = (self.number, self.current, self.rest);
        while !matches!(raw, Raw::Absent) {
            each(self, raw)?;
            let mut ahead = rest;
            (raw, rest) = match (!ahead.is_empty()).then(|| wire::field(&mut ahead)).transpose()? {
                Some((next, raw)) if next == number => (raw, ahead),
                _ => (Raw::Absent, rest),
            };
        }
        self.rest = rest;
        Ok(())
    }
}

impl<'a> Reader<'a> for ProtobufReader<'a> {
    const MERGES_REPEATS: bool = true;

    #[inline(always)]
    fn leaf<'d>(&mut self, leaf: &'d Leaf, scratch: &'d mut String) -> Scanned<Datum<'d>>
    where
        'a: 'd,
    {
        self.current.read(leaf, scratch)
    }

    fn branch(&mut self, _: &[(String, Shape)]) -> Scanned<usize> {
        unreachable!("a oneof's members are plain fields")
    }

    #[inline(always)]
    fn leading_scalars(
        &mut self,
        record: &Record,
        mut place: impl FnMut(usize, Datum) -> Scanned<bool>,
    ) -> Scanned<()> {
        let (base, mut rest, mut next) = (self.seen.len(), self.current.bytes()?, 0);
        self.seen.resize(base + record.fields.len(), false);
        let seen = &mut self.seen[base..];
        for (index, field) in record.fields.iter().enumerate() {
            let mut ahead = rest;
            let (Shape::Leaf(leaf), Ok(tag)) = (&field.shape, varint(&mut ahead)) else { break };
            if tag >> 3 > field.number.into() {
                continue;
            } else if tag >> 3 < field.number.into() || field.group != index {
                break;
            }
            let is_placed = match (&leaf.wire, tag & 7) {
                (Wire::Int64, 0) => place(index, Datum::Long(varint(&mut ahead)? as i64))?,
                (Wire::Int32, 0) => place(index, Datum::Long(wire::int32(varint(&mut ahead)?)))?,
                (Wire::Double, 1) => {
                    place(index, Datum::Double(f64::from_le_bytes(take_array(&mut ahead)?)))?
                }
                (Wire::Text, 2) => place(index, text(wire::value(&mut ahead, 2)?.bytes()?)?)?,
                (Wire::Timestamp, 2) => {
                    place(index, well_known::timestamp(wire::value(&mut ahead, 2)?)?)?
                }
                (_, wire_type @ (0 | 1 | 5)) => place(
                    index,
                    wire::value(&mut ahead, wire_type)?.read(leaf, &mut String::new())?,
                )?,
                _ => false,
            };
            if !is_placed {
                break;
            }
            (seen[index], rest, next) = (true, ahead, index + 1);
        }
        (self.current, self.resume_at) = (Raw::Bytes(rest), Some(next));
        Ok(())
    }

    #[inline(always)]
    fn record(
        &mut self,
        record: &Record,
        mut each: impl FnMut(&mut Self, Member) -> Scanned<()>,
    ) -> Scanned<()> {
        let (fields, outer_rest, resume_at) = (&record.fields, self.rest, self.resume_at.take());
        let base = self.seen.len() - resume_at.map_or(0, |_| fields.len());
        self.seen.resize(base + fields.len(), false);
        self.rest = self.current.bytes()?;
        let (mut expected, mut absent_from) = (resume_at.unwrap_or(0), 0);
        // One loop, so that `each` is called in one place and can be inlined.
        loop {
            let name;
            let member = if self.rest.is_empty() {
                let is_default =
                    |index: &usize| !self.seen[base + index] && !fields[*index].has_presence;
                let Some(index) = (absent_from..fields.len()).find(is_default) else { break };
                (absent_from, self.current) = (index + 1, Raw::Absent);
                Member::Known(index)
            } else {
                (self.number, self.current) = wire::field(&mut self.rest)?;
                let found = match fields.get(expected) {
                    Some(field) if field.number == self.number => Ok(expected),
                    _ => fields.binary_search_by_key(&self.number, |field| field.number),
                };
                match found {
                    Ok(index)
                        if std::mem::replace(&mut self.seen[base + fields[index].group], true) =>
                    {
                        return Err(Fault::Scattered);
                    }
                    Ok(index) => {
                        expected = index + 1;
                        Member::Known(index)
                    }
                    Err(_) => {
                        name = self.number.to_string();
                        Member::Unknown(&name, self.current.guess())
                    }
                }
            };
            each(self, member)?;
        }
        self.seen.truncate(base);
        self.rest = outer_rest;
        Ok(())
    }

    fn list(
        &mut self,
        element: &Shape,
        mut each: impl FnMut(&mut Self) -> Scanned<()>,
    ) -> Scanned<()> {
        let packed_type =
            if let Shape::Leaf(leaf) = element { wire::packed_type(&leaf.wire) } else { None };
        self.repetitions(|reader, raw| {
            let (Raw::Bytes(mut packed), Some(wire_type)) = (raw, packed_type) else {
                reader.current = raw;
                return each(reader);
            };
            while !packed.is_empty() {
                reader.current = wire::value(&mut packed, wire_type)?;
                each(reader)?;
            }
            Ok(())
        })
    }

    fn map(
        &mut self,
        key: &Leaf,
        mut each: impl FnMut(&mut Self, Datum) -> Scanned<()>,
    ) -> Scanned<()> {
        self.repetitions(|reader, entry| {
            let [raw_key, value] = wire::fields(entry)?;
            reader.current = value;
            each(reader, raw_key.read(key, &mut String::new())?)
        })
    }

    fn end(&mut self) -> Scanned<()> {
        Ok(())
    }
}
