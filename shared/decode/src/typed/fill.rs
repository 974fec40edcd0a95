//! The single pass over a typed record, directed by its plan.

use foldhash::HashSet;

use super::plan::{Slot, Target};
use super::render::Renderer;
use super::shape::{Field, Leaf, Record, Shape};
use super::{Member, Reader};
use crate::column::{Column, Members, Repeated, Values};
use crate::fault::{Fault, Scanned};
use crate::rescue::Path;
use crate::walker::Walker;
use crate::{Datum, Exclusions, MAX_RECORD_CELLS, Rejection};

/// Values can take no bytes at all. A record may have this many, and more for each of its bytes.
const FREE_VALUES: usize = 20_000;
const VALUES_A_BYTE: usize = 200;

pub(crate) fn most_values(size: usize) -> usize {
    FREE_VALUES + (size * VALUES_A_BYTE).min(2 * size + MAX_RECORD_CELLS)
}

pub(crate) struct Filler<'w, 'l> {
    walker: &'w mut Walker<'l>,
    records: &'w [Record],
    scratch: String,
    values_left: usize,
}

/// Where a value goes: the slot in its column, and its place in the record.
#[derive(Clone, Copy)]
pub(crate) struct At<'p> {
    pub slot: usize,
    pub path: &'p Path<'p>,
    pub depth: usize,
}

impl<'w, 'l> Filler<'w, 'l> {
    pub fn new(walker: &'w mut Walker<'l>, records: &'w [Record], size: usize) -> Self {
        Self { walker, records, scratch: String::new(), values_left: most_values(size) }
    }

    #[inline(never)]
    pub fn record<'r, R: Reader<'r>>(
        &mut self,
        reader: &mut R,
        record: usize,
        slots: &[Slot],
        members: &mut Members,
        at: At,
    ) -> Scanned<()> {
        let record = &self.records[record];
        if R::HAS_FIELDS_IN_ORDER {
            let mut index = 0;
            loop {
                let (fields, rest) = (&record.fields[index..], &slots[index..]);
                index += reader.usual_fields(fields, rest, &mut members.columns, at.slot);
                let Some(field) = record.fields.get(index) else { return Ok(()) };
                self.field(reader, field, &slots[index], members, at)?;
                index += 1;
            }
        }
        reader.leading_scalars(
            record,
            #[inline(always)]
            |index, datum| match &slots[index] {
                Slot::Column(column, Target::Scalar) if members.columns[*column].len <= at.slot => {
                    let path = Path::Name(at.path, &record.fields[index].name);
                    self.walker
                        .place(datum, &mut members.columns[*column], at.slot, &path)
                        .map(|()| true)
                }
                _ => Ok(false),
            },
        )?;
        reader.record(
            record,
            #[inline(always)]
            |reader, member| match member {
                Member::Known(index) => {
                    self.field(reader, &record.fields[index], &slots[index], members, at)
                }
                Member::Unknown(name, datum) => {
                    self.walker.unknown_field(&Path::Name(at.path, name), datum)
                }
            },
        )
    }

    /// `at` is its record.
    #[inline(always)]
    fn field<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        field: &Field,
        slot: &Slot,
        members: &mut Members,
        at: At,
    ) -> Scanned<()> {
        let path = Path::Name(at.path, &field.name);
        self.member(
            reader,
            &field.shape,
            slot,
            members,
            At { path: &path, depth: at.depth + 1, ..at },
        )
    }

    #[inline(always)]
    pub fn member<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        shape: &Shape,
        slot: &Slot,
        members: &mut Members,
        at: At,
    ) -> Scanned<()> {
        match slot {
            Slot::Column(index, target) if members.columns[*index].len <= at.slot => {
                self.value(reader, shape, target, &mut members.columns[*index], at)
            }
            _ => self.unplaced(reader, shape, slot, at),
        }
    }

    #[inline(never)]
    fn unplaced<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        shape: &Shape,
        slot: &Slot,
        at: At,
    ) -> Scanned<()> {
        let excluded = match slot {
            Slot::Dropped => return self.renderer(None).skip(reader, shape, at.depth),
            Slot::Column(..) if self.walker.fills_gaps => {
                self.walker.has_skipped = true;
                return self.renderer(None).skip(reader, shape, at.depth);
            }
            Slot::Unplaced(excluded) => *excluded,
            // A second field for one column, its name differing only in case.
            Slot::Column(..) if self.walker.has_exclusions() => {
                return Err(self.walker.reject(Rejection::Misfit { path: at.path.to_text() }));
            }
            Slot::Column(..) => None,
        };
        match &*self.render(reader, shape, excluded, at.depth)? {
            "null" => Ok(()),
            json => self.walker.rescue(at.path, json),
        }
    }

    /// Leaves the slot unwritten for a null.
    #[inline(always)]
    fn value<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        mut shape: &Shape,
        mut target: &Target,
        column: &mut Column,
        at: At,
    ) -> Scanned<()> {
        if let (Shape::Union(branches), Target::Branches(targets)) = (shape, target) {
            let branch = reader.branch(branches)?;
            (shape, target) = (&branches[branch].1, &targets[branch]);
        }
        match (shape, target) {
            (Shape::Leaf(leaf), Target::Scalar) => {
                self.walker.place(reader.leaf(leaf, &mut self.scratch)?, column, at.slot, at.path)
            }
            (Shape::Null, _) => Ok(()),
            _ => self.nested(reader, shape, target, column, at),
        }
    }

    #[inline(never)]
    fn nested<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        shape: &Shape,
        target: &Target,
        column: &mut Column,
        at: At,
    ) -> Scanned<()> {
        column.skip_to(at.slot);
        match (shape, target, &mut column.values) {
            (Shape::Record(record), Target::Members(slots), Values::Struct(members)) => {
                self.record(reader, *record, slots, members, at)?;
                self.walker.check_required(members, at.slot)?;
            }
            (Shape::Union(branches), Target::Members(slots), Values::Struct(members)) => {
                let branch = reader.branch(branches)?;
                let (name, shape) = &branches[branch];
                if matches!(shape, Shape::Null) {
                    return Ok(());
                }
                self.member(
                    reader,
                    shape,
                    &slots[branch],
                    members,
                    At { path: &Path::Name(at.path, name), ..at },
                )?;
                self.walker.check_required(members, at.slot)?;
            }
            (Shape::List(element), Target::Items(target), Values::List(list)) => {
                self.list(reader, element, target, list, at)?
            }
            (Shape::Map(key, value), Target::Entries(target, excluded), Values::Map(map)) => {
                self.map(reader, (key, value), (target, *excluded), map, at)?
            }
            (_, Target::Skipped, _) => return self.renderer(None).skip(reader, shape, at.depth),
            (_, Target::JsonText(excluded), Values::String(strings)) => {
                strings.push(self.render(reader, shape, *excluded, at.depth)?.as_bytes())
            }
            (_, Target::ViaJson(excluded), _) => {
                let json = self.render(reader, shape, *excluded, at.depth)?;
                return self.walker.place_json(&json, column, at.slot, at.path, at.depth);
            }
            _ => unreachable!("the plan was made for these columns"),
        }
        column.len += 1;
        Ok(())
    }

    fn item<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        shape: &Shape,
        target: &Target,
        repeated: &mut Repeated,
        at: At,
    ) -> Scanned<()> {
        self.values_left = self.values_left.checked_sub(1).ok_or(Fault::TooManyValues)?;
        let column = self.walker.begin_item(repeated)?;
        self.value(reader, shape, target, column, at)?;
        if column.required && column.len <= at.slot {
            Err(self.walker.missing(column))
        } else {
            Ok(())
        }
    }

    fn list<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        element: &Shape,
        target: &Target,
        list: &mut Repeated,
        at: At,
    ) -> Scanned<()> {
        let (first, mut count) = (list.items(), 0);
        reader.list(element, |reader| {
            let path = Path::Index(at.path, count);
            count += 1;
            self.item(
                reader,
                element,
                target,
                list,
                At { slot: first + count - 1, path: &path, depth: at.depth + 1 },
            )
        })?;
        list.offsets.push((first + count) as i32);
        Ok(())
    }

    fn map<'r, R: Reader<'r>>(
        &mut self,
        reader: &mut R,
        (key, value): (&Leaf, &Shape),
        (target, excluded): (&Target, Option<&Exclusions>),
        map: &mut Repeated,
        at: At,
    ) -> Scanned<()> {
        let (mut slot, mut hashes) = (map.items(), HashSet::default());
        reader.map(key, |reader, key| {
            let name = if let Datum::Text(text) = key {
                text.into()
            } else {
                std::borrow::Cow::from(key.to_text())
            };
            let at = At { slot, path: &Path::Name(at.path, &name), depth: at.depth + 1 };
            if excluded.is_some_and(|node| node.excludes(&name)) {
                self.renderer(None).skip(reader, value, at.depth)
            } else if map.add_key(slot, &mut hashes, &name) {
                slot += 1;
                self.item(reader, value, target, map, at)
            } else if R::MERGES_REPEATS && !self.walker.is_merged {
                Err(Fault::Scattered)
            } else {
                let json = self.render(reader, value, None, at.depth)?;
                self.walker.rescue(at.path, &json)
            }
        })?;
        map.offsets.push(slot as i32);
        Ok(())
    }

    fn renderer<'a>(&'a mut self, json: Option<&'a mut String>) -> Renderer<'a> {
        Renderer {
            records: self.records,
            json,
            scratch: &mut self.scratch,
            values_left: &mut self.values_left,
        }
    }

    fn render<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        shape: &Shape,
        excluded: Option<&Exclusions>,
        depth: usize,
    ) -> Scanned<String> {
        let mut json = String::new();
        self.renderer(Some(&mut json)).value(reader, shape, excluded, depth).map(|()| json)
    }
}
