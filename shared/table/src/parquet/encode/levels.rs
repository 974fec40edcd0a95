//! Flattens nested arrays into Parquet's leaf columns, with definition and repetition levels.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field};

use super::hybrid;
use crate::Result;

const MAX_WAITING_LEVELS: usize = 4096;

/// Stands for the highest definition level, whatever that turns out to be. A column without nulls
/// can then share its parent's levels.
pub(super) const PRESENT: u8 = u8::MAX;

/// The places in an array that have a value.
#[derive(Clone)]
pub(super) enum Indices {
    Run(Range<usize>),
    Picked(Vec<u32>),
}

impl Indices {
    pub fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::Picked(picked) => picked.len(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        match self {
            Self::Run(run) => itertools::Either::Left(run.clone()),
            Self::Picked(picked) => {
                itertools::Either::Right(picked.iter().map(|index| *index as usize))
            }
        }
    }
}

/// One slot for each value of a column, and one for each null or empty list on the way to it.
pub(super) struct Slots<'a> {
    pub definitions: Cow<'a, [u8]>,
    /// Empty outside lists.
    pub repetitions: Cow<'a, [u8]>,
    /// One for each slot that is [`PRESENT`].
    pub indices: Cow<'a, Indices>,
    definition_level: u8,
    repetition_level: u8,
}

pub(super) type Visit<'v> = dyn FnMut(&Slots, &dyn Array) -> Result<()> + 'v;

impl Slots<'_> {
    pub fn rows(rows: Range<usize>) -> Self {
        Self {
            definitions: vec![PRESENT; rows.len()].into(),
            repetitions: Cow::Borrowed(&[]),
            indices: Cow::Owned(Indices::Run(rows)),
            definition_level: 0,
            repetition_level: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.definitions.len()
    }

    /// Visits each leaf of a member of the struct whose slots these are.
    pub fn descend(&self, field: &Field, array: &ArrayRef, visit: &mut Visit) -> Result<()> {
        let slots = if field.is_nullable() { &self.optional(array.nulls()) } else { self };
        match field.data_type() {
            DataType::Struct(members) => members
                .iter()
                .zip(array.as_struct().columns())
                .try_for_each(|(member, column)| slots.descend(member, column, visit)),
            DataType::List(element) => {
                let list = array.as_list::<i32>();
                slots.repeated(list.offsets()).descend(element, list.values(), visit)
            }
            DataType::Map(entry, _) => {
                let map = array.as_map();
                slots.repeated(map.offsets()).descend(
                    entry,
                    &(std::sync::Arc::new(map.entries().clone()) as _),
                    visit,
                )
            }
            _ => visit(slots, array),
        }
    }

    fn optional(&self, nulls: Option<&NullBuffer>) -> Slots<'_> {
        let mut slots = Slots {
            definitions: Cow::Borrowed(&self.definitions),
            repetitions: Cow::Borrowed(&self.repetitions),
            indices: Cow::Borrowed(&self.indices),
            definition_level: self.definition_level + 1,
            repetition_level: self.repetition_level,
        };
        let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else { return slots };
        let mut kept = Vec::new();
        if nulls.null_count() == nulls.len() {
            slots.definitions =
                self.definitions.iter().map(|level| self.definition_level.min(*level)).collect();
        } else if self.indices.iter().all(|index| nulls.is_valid(index)) {
            return slots;
        } else {
            kept.reserve(self.indices.len());
            let present = slots.definitions.to_mut().iter_mut().filter(|level| **level == PRESENT);
            for (level, index) in present.zip(self.indices.iter()) {
                if nulls.is_valid(index) {
                    kept.push(index as u32)
                } else {
                    *level = self.definition_level
                }
            }
        }
        slots.indices = Cow::Owned(Indices::Picked(kept));
        slots
    }

    fn repeated(&self, offsets: &[i32]) -> Slots<'_> {
        let repetition_level = self.repetition_level + 1;
        let mut repetitions = if self.repetitions.is_empty() {
            vec![0; self.len()]
        } else {
            self.repetitions.to_vec()
        };
        let (mut definitions, mut items): (Vec<u8>, _) = (
            self.definitions.iter().map(|level| self.definition_level.min(*level)).collect(),
            Vec::new(),
        );
        if offsets.first() != offsets.last() {
            let (outer_repetitions, mut lists) =
                (std::mem::take(&mut repetitions), self.indices.iter());
            let empty_levels = std::mem::take(&mut definitions);
            for ((outer, empty_level), repetition) in
                self.definitions.iter().zip(empty_levels).zip(outer_repetitions)
            {
                let list = if *outer == PRESENT { lists.next() } else { None };
                let range =
                    list.map_or(0..0, |list| offsets[list] as u32..offsets[list + 1] as u32);
                definitions.push(if range.is_empty() { empty_level } else { PRESENT });
                repetitions.push(repetition);
                definitions.resize(definitions.len() + range.len().saturating_sub(1), PRESENT);
                repetitions.resize(definitions.len(), repetition_level);
                items.extend(range);
            }
        }
        Slots {
            definitions: definitions.into(),
            repetitions: repetitions.into(),
            indices: Cow::Owned(Indices::Picked(items)),
            definition_level: self.definition_level + 1,
            repetition_level,
        }
    }
}

/// A page's levels of one kind. They are encoded as they come, so that nulls take next to no memory.
pub(super) struct Levels {
    highest: u8,
    encoded: Vec<u8>,
    waiting: Vec<u8>,
}

impl Levels {
    pub fn new(highest: i16) -> Self {
        Self { highest: highest as u8, encoded: Vec::new(), waiting: Vec::new() }
    }

    pub fn memory(&self) -> usize {
        self.encoded.len() + self.waiting.len()
    }

    fn width(&self) -> usize {
        hybrid::bit_width(self.highest.into())
    }

    pub fn add(&mut self, levels: &[u8]) {
        let highest = self.highest;
        if highest > 0 {
            self.waiting.extend(levels.iter().map(|level| highest.min(*level)));
        }
        if self.waiting.len() >= MAX_WAITING_LEVELS {
            let written = hybrid::encode_start(&self.waiting, self.width(), &mut self.encoded);
            self.waiting = self.waiting[written..].to_vec();
        }
    }

    /// They come after their length in bytes, and only if they can be other than 0.
    pub fn drain_into(&mut self, page: &mut Vec<u8>) {
        if self.highest > 0 {
            hybrid::encode(&self.waiting, self.width(), &mut self.encoded);
            page.extend((self.encoded.len() as u32).to_le_bytes());
            page.append(&mut self.encoded);
            self.waiting.clear();
        }
    }
}
