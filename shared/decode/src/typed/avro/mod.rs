//! Avro's binary encoding.

mod schema;
pub(super) mod usual;

use super::plan::Slot;
use super::shape::{self, Field, Leaf, Record, Shape, Wire};
use super::{Member, Reader, take, take_array, text, unzigzag, varint};
use crate::Datum;
use crate::column::Column;
use crate::fault::{Fault, Scanned};

pub(crate) struct AvroReader<'a>(pub &'a [u8]);

impl<'a> AvroReader<'a> {
    #[inline(always)]
    fn long(&mut self) -> Scanned<i64> {
        varint(&mut self.0).map(unzigzag)
    }

    #[inline(always)]
    fn int(&mut self) -> Scanned<i32> {
        self.long()?.try_into().map_err(|_| Fault::OutOfRange)
    }

    #[inline(always)]
    fn double(&mut self) -> Scanned<f64> {
        take_array(&mut self.0).map(f64::from_le_bytes)
    }

    #[inline(always)]
    fn bytes(&mut self) -> Scanned<&'a [u8]> {
        let length = self.long()?.try_into().map_err(|_| Fault::OutOfRange)?;
        take(&mut self.0, length)
    }

    #[inline(always)]
    fn index(&mut self, count: usize) -> Scanned<usize> {
        usize::try_from(self.long()?).ok().filter(|index| *index < count).ok_or(Fault::BadIndex)
    }

    fn blocks(&mut self, mut each: impl FnMut(&mut Self) -> Scanned<()>) -> Scanned<()> {
        loop {
            let count = self.long()?;
            match count {
                0 => return Ok(()),
                // The block's size in bytes follows.
                ..0 => _ = self.long()?,
                _ => {}
            }
            (0..count.unsigned_abs()).try_for_each(|_| each(self))?;
        }
    }
}

impl<'a> Reader<'a> for AvroReader<'a> {
    const HAS_FIELDS_IN_ORDER: bool = true;

    #[inline(always)]
    fn usual_fields(
        &mut self,
        fields: &[Field],
        slots: &[Slot],
        columns: &mut [Column],
        row: usize,
    ) -> usize {
        usual::fields(self, fields, slots, columns, row)
    }

    #[inline(always)]
    fn leaf<'d>(&mut self, leaf: &'d Leaf, scratch: &'d mut String) -> Scanned<Datum<'d>>
    where
        'a: 'd,
    {
        let raw = match &leaf.wire {
            Wire::Long => Datum::Long(self.long()?),
            Wire::Int => Datum::Long(self.int()?.into()),
            Wire::Double => return self.double().map(Datum::Double),
            Wire::Text => return text(self.bytes()?),
            Wire::Float => Datum::Float(f32::from_le_bytes(take_array(&mut self.0)?)),
            Wire::Boolean => match take_array(&mut self.0)? {
                [flag @ (0 | 1)] => Datum::Boolean(flag == 1),
                _ => return Err(Fault::OutOfRange),
            },
            Wire::Bytes => Datum::Bytes(self.bytes()?),
            Wire::Fixed(size) => Datum::Bytes(take(&mut self.0, *size)?),
            Wire::Enum(symbols) => Datum::Text(&symbols[self.index(symbols.len())?].1),
            Wire::ScaledDecimal => {
                let scale = self.int()?;
                return Ok(shape::decimal(self.bytes()?, scale, scratch));
            }
            other => unreachable!("no Avro schema has {other:?}"),
        };
        Ok(leaf.meaning.apply(raw, scratch))
    }

    #[inline(always)]
    fn branch(&mut self, branches: &[(String, Shape)]) -> Scanned<usize> {
        self.index(branches.len())
    }

    #[inline(always)]
    fn record(
        &mut self,
        record: &Record,
        mut each: impl FnMut(&mut Self, Member) -> Scanned<()>,
    ) -> Scanned<()> {
        for index in 0..record.fields.len() {
            each(self, Member::Known(index))?;
        }
        Ok(())
    }

    fn list(&mut self, _: &Shape, each: impl FnMut(&mut Self) -> Scanned<()>) -> Scanned<()> {
        self.blocks(each)
    }

    fn map(
        &mut self,
        _: &Leaf,
        mut each: impl FnMut(&mut Self, Datum) -> Scanned<()>,
    ) -> Scanned<()> {
        self.blocks(|reader| {
            let key = text(reader.bytes()?)?;
            each(reader, key)
        })
    }

    fn end(&mut self) -> Scanned<()> {
        if self.0.is_empty() { Ok(()) } else { Err(Fault::TrailingBytes) }
    }
}
