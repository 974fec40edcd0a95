//! A shortcut for Avro's commonest scalars, where they fit their columns exactly. It leaves all
//! else to the general path, which is the one that decides what fits.

use super::AvroReader;
use crate::MICROS_RANGE;
use crate::column::{Column, Values};
use crate::time::Unit;
use crate::typed::plan::{Slot, Target};
use crate::typed::shape::{Field, Meaning, Shape, Wire};
use crate::typed::take_array;

/// A field of one of the commonest types.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Usual {
    kind: Kind,
    /// If it is in a union with null.
    branch: Option<u8>,
}

#[derive(Debug, Clone, Copy)]
enum Kind {
    Int,
    Long,
    Double,
    Text,
    Timestamp { micros: u32, zoned: bool },
}

impl Usual {
    pub fn of(shape: &Shape) -> Option<Self> {
        let (leaf, branch) = match shape {
            Shape::Leaf(leaf) => (leaf, None),
            Shape::Union(branches) => match &branches[..] {
                [(_, Shape::Leaf(leaf)), (_, Shape::Null)] => (leaf, Some(0)),
                [(_, Shape::Null), (_, Shape::Leaf(leaf))] => (leaf, Some(1)),
                _ => return None,
            },
            _ => return None,
        };
        let kind = match (&leaf.wire, leaf.meaning) {
            (Wire::Int, Meaning::Plain) => Kind::Int,
            (Wire::Long, Meaning::Plain) => Kind::Long,
            (Wire::Double, Meaning::Plain) => Kind::Double,
            (Wire::Text, Meaning::Plain) => Kind::Text,
            (
                Wire::Long,
                Meaning::Timestamp { unit: unit @ (Unit::Millis | Unit::Micros), zoned },
            ) => Kind::Timestamp { micros: (unit.nanos() / 1000) as u32, zoned },
            _ => return None,
        };
        Some(Self { kind, branch })
    }
}

/// Takes the first fields for as long as they are usual, and counts them.
#[inline(never)]
pub(super) fn fields(
    reader: &mut AvroReader,
    fields: &[Field],
    slots: &[Slot],
    columns: &mut [Column],
    row: usize,
) -> usize {
    let (mut rest, mut count) = (reader.0, 0);
    for (field, slot) in fields.iter().zip(slots) {
        let mut ahead = AvroReader(rest);
        let (Some(usual), Slot::Column(index, target)) = (field.usual, slot) else { break };
        if take(&mut ahead, usual, target, &mut columns[*index], row).is_none() {
            break;
        }
        (rest, count) = (ahead.0, count + 1);
    }
    reader.0 = rest;
    count
}

#[inline(always)]
fn take(
    reader: &mut AvroReader,
    usual: Usual,
    mut target: &Target,
    column: &mut Column,
    row: usize,
) -> Option<()> {
    if column.len > row || column.notation.is_some() {
        return None;
    }
    if let (Some(branch), Target::Branches(targets)) = (usual.branch, target) {
        let [zigzag] = take_array(&mut reader.0).ok()?;
        if zigzag != 2 * branch {
            return (zigzag == 2 - 2 * branch).then_some(());
        }
        target = targets.get(usize::from(branch))?;
    }
    let Target::Scalar = target else { return None };
    column.skip_to(row);
    match (usual.kind, &mut column.values) {
        (Kind::Int, Values::Int(values)) => values.push(reader.int().ok()?),
        (Kind::Long, Values::Long(values)) => values.push(reader.long().ok()?),
        (Kind::Double, Values::Double(values)) => values.push(reader.double().ok()?),
        (Kind::Text, Values::String(strings)) => {
            let bytes = reader.bytes().ok()?;
            (bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok())
                .then(|| strings.push(bytes))?
        }
        (
            Kind::Timestamp { micros, zoned },
            Values::Timestamp { values, zoned: wanted, in_nanos: false },
        ) if zoned == *wanted => {
            let ticks = reader.long().ok()?.checked_mul(micros.into())?;
            MICROS_RANGE.contains(&ticks).then(|| values.push(ticks))?
        }
        _ => return None,
    }
    column.len = row + 1;
    Some(())
}
