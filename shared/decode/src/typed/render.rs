//! A typed value as JSON text, for `_rescued` and for the parts that no column type suits.

use super::shape::{Record, Shape};
use super::{Member, Reader};
use crate::datum::begin_json_item;
use crate::fault::{Fault, Scanned};
use crate::{Datum, MAX_NESTING, MAX_RECORD_BYTES};

pub(super) struct Renderer<'a> {
    pub records: &'a [Record],
    /// `None` only skips.
    pub json: Option<&'a mut String>,
    pub scratch: &'a mut String,
    /// Values can take no bytes at all, so their number is limited.
    pub values_left: &'a mut usize,
}

impl Renderer<'_> {
    fn write(&mut self, text: &str) {
        self.json.iter_mut().for_each(|json| json.push_str(text));
    }

    fn begin_item(&mut self, key: Option<Datum>) {
        self.json.iter_mut().for_each(|json| begin_json_item(key, json));
    }

    pub fn value<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        shape: &Shape,
        depth: usize,
    ) -> Scanned<()> {
        *self.values_left = self.values_left.checked_sub(1).ok_or(Fault::TooManyValues)?;
        if self.json.as_ref().is_some_and(|json| json.len() > MAX_RECORD_BYTES) {
            return Err(Fault::TooManyValues);
        }
        match shape {
            Shape::Null => self.write("null"),
            Shape::Leaf(leaf) => {
                let datum = reader.leaf(leaf, self.scratch)?;
                self.json.iter_mut().for_each(|json| datum.write_json(json));
            }
            Shape::Union(branches) => {
                let branch = reader.branch(branches)?;
                self.value(reader, &branches[branch].1, depth)?;
            }
            _ if depth >= MAX_NESTING => return Err(Fault::TooDeep),
            Shape::Record(index) => self.record(reader, &self.records[*index], depth)?,
            Shape::List(element) => {
                self.write("[");
                reader.list(element, |reader| {
                    self.begin_item(None);
                    self.value(reader, element, depth + 1)
                })?;
                self.write("]");
            }
            Shape::Map(key, value) => {
                self.write("{");
                reader.map(key, |reader, key| {
                    self.begin_item(Some(key));
                    self.value(reader, value, depth + 1)
                })?;
                self.write("}");
            }
        }
        Ok(())
    }

    fn record<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        record: &Record,
        depth: usize,
    ) -> Scanned<()> {
        self.write("{");
        reader.record(record, |reader, member| match member {
            Member::Known(index) => {
                self.begin_item(Some(Datum::Text(&record.fields[index].name)));
                self.value(reader, &record.fields[index].shape, depth + 1)
            }
            Member::Unknown(name, datum) => {
                self.begin_item(Some(Datum::Text(name)));
                self.json.iter_mut().for_each(|json| datum.write_json(json));
                Ok(())
            }
        })?;
        self.write("}");
        Ok(())
    }
}
