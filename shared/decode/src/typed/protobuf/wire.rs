//! Protobuf's fields as they lie in a message, and the scalars that they hold.

use super::well_known;
use crate::fault::{Fault, Scanned};
use crate::typed::shape::{Leaf, Wire};
use crate::typed::{take, take_array, text, unzigzag, varint};
use crate::{Datum, MAX_NESTING};

const START_GROUP: u64 = 3;
const END_GROUP: u64 = 4;

#[derive(Clone, Copy)]
pub(super) enum Raw<'a> {
    /// Stands for the default.
    Absent,
    Varint(u64),
    Fixed64(u64),
    Fixed32(u32),
    Bytes(&'a [u8]),
}

/// The next field's number and value.
#[inline(always)]
pub(super) fn field<'a>(bytes: &mut &'a [u8]) -> Scanned<(u32, Raw<'a>)> {
    let tag = varint(bytes)?;
    let number =
        u32::try_from(tag >> 3).ok().filter(|number| *number > 0).ok_or(Fault::WrongType)?;
    Ok((
        number,
        if tag & 7 == START_GROUP { Raw::Bytes(group(bytes, 0)?) } else { value(bytes, tag & 7)? },
    ))
}

#[inline(always)]
pub(super) fn value<'a>(bytes: &mut &'a [u8], wire_type: u64) -> Scanned<Raw<'a>> {
    Ok(match wire_type {
        0 => Raw::Varint(varint(bytes)?),
        1 => Raw::Fixed64(u64::from_le_bytes(take_array(bytes)?)),
        2 => {
            let length = varint(bytes)?.try_into().map_err(|_| Fault::OutOfRange)?;
            Raw::Bytes(take(bytes, length)?)
        }
        5 => Raw::Fixed32(u32::from_le_bytes(take_array(bytes)?)),
        _ => return Err(Fault::WrongType),
    })
}

/// The fields up to the end of a proto2 group.
#[cold]
fn group<'a>(bytes: &mut &'a [u8], depth: usize) -> Scanned<&'a [u8]> {
    let start = *bytes;
    loop {
        let length = start.len() - bytes.len();
        match varint(bytes)? & 7 {
            END_GROUP => return Ok(&start[..length]),
            START_GROUP if depth >= MAX_NESTING => return Err(Fault::TooDeep),
            START_GROUP => _ = group(bytes, depth + 1)?,
            wire_type => _ = value(bytes, wire_type)?,
        }
    }
}

/// The wire type of a packed list's elements.
pub(super) fn packed_type(wire: &Wire) -> Option<u64> {
    use Wire::*;
    match wire {
        Boolean | Int | Long | Int32 | Int64 | Uint32 | Uint64 | Enum(_) => Some(0),
        Double | Fixed64 | Sfixed64 => Some(1),
        Float | Fixed32 | Sfixed32 => Some(5),
        _ => None,
    }
}

/// The last values of fields 1 to `N` of a message that has no others.
#[inline(always)]
pub(super) fn fields<const N: usize>(message: Raw<'_>) -> Scanned<[Raw<'_>; N]> {
    let (mut bytes, mut found) = (message.bytes()?, [Raw::Absent; N]);
    while !bytes.is_empty() {
        let (number, raw) = field(&mut bytes)?;
        *found.get_mut(number as usize - 1).ok_or(Fault::WrongType)? = raw;
    }
    Ok(found)
}

/// Some writers spell a negative one in 32 bits.
#[inline(always)]
pub(super) fn int32(number: u64) -> i64 {
    u32::try_from(number).map_or(number as i64, |short| (short as i32).into())
}

macro_rules! accessor {
    ($name:ident, $variant:ident, $of:ty) => {
        #[inline(always)]
        pub fn $name(self) -> Scanned<$of> {
            match self {
                Self::$variant(value) => Ok(value),
                Self::Absent => Ok(Default::default()),
                _ => Err(Fault::WrongType),
            }
        }
    };
}

impl<'a> Raw<'a> {
    accessor!(varint, Varint, u64);
    accessor!(fixed64, Fixed64, u64);
    accessor!(fixed32, Fixed32, u32);
    accessor!(bytes, Bytes, &'a [u8]);

    /// A number too large for its 32-bit type keeps all its bits, and so is a misfit. Protobuf's
    /// own libraries would cut it short.
    #[inline(always)]
    pub fn read(self, leaf: &'a Leaf, scratch: &'a mut String) -> Scanned<Datum<'a>> {
        let unsigned = |number: u64| Datum::Decimal { units: number.into(), scale: 0 };
        Ok(match &leaf.wire {
            Wire::Double => Datum::Double(f64::from_bits(self.fixed64()?)),
            Wire::Int64 => Datum::Long(self.varint()? as i64),
            Wire::Int32 => Datum::Long(int32(self.varint()?)),
            Wire::Text => text(self.bytes()?)?,
            Wire::Uint32 => self
                .varint()
                .map(|number| number.try_into().map_or(unsigned(number), Datum::Long))?,
            Wire::Uint64 => unsigned(self.varint()?),
            Wire::Int | Wire::Long => Datum::Long(unzigzag(self.varint()?)),
            Wire::Boolean => Datum::Boolean(self.varint()? != 0),
            Wire::Float => Datum::Float(f32::from_bits(self.fixed32()?)),
            Wire::Bytes => Datum::Bytes(self.bytes()?),
            Wire::Fixed32 => Datum::Long(self.fixed32()?.into()),
            Wire::Sfixed32 => Datum::Long((self.fixed32()? as i32).into()),
            Wire::Fixed64 => unsigned(self.fixed64()?),
            Wire::Sfixed64 => Datum::Long(self.fixed64()? as i64),
            Wire::Enum(symbols) => symbol(symbols, self.varint()? as i32, scratch),
            other => well_known::read(other, self, scratch)?,
        })
    }

    /// For a field whose type is not known.
    pub fn guess(self) -> Datum<'a> {
        match self {
            Self::Absent => Datum::Null,
            Self::Varint(bits) | Self::Fixed64(bits) => {
                Datum::Decimal { units: bits.into(), scale: 0 }
            }
            Self::Fixed32(bits) => Datum::Long(bits.into()),
            Self::Bytes(bytes) => Datum::Bytes(bytes),
        }
    }
}

/// A number that the schema has no name for is spelled out.
fn symbol<'a>(symbols: &'a [(i32, String)], number: i32, scratch: &'a mut String) -> Datum<'a> {
    match symbols.binary_search_by_key(&number, |(number, _)| *number) {
        Ok(index) => Datum::Text(&symbols[index].1),
        Err(_) => {
            *scratch = number.to_string();
            Datum::Text(scratch)
        }
    }
}
