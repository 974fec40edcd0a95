//! A typed value as JSON text, for `_rescued` and for the parts that no column type suits.

use super::shape::{Record, Shape};
use super::{Member, Reader};
use crate::datum::begin_json_item;
use crate::fault::{Fault, Scanned};
use crate::json::scanner::Scanner;
use crate::{Datum, Exclusions, MAX_NESTING, MAX_RECORD_BYTES};

pub(crate) struct Renderer<'a> {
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

    pub fn skip<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        shape: &Shape,
        depth: usize,
    ) -> Scanned<()> {
        let json = self.json.take();
        let skipped = self.value(reader, shape, None, depth);
        self.json = json;
        skipped
    }

    pub fn value<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        shape: &Shape,
        excluded: Option<&Exclusions>,
        depth: usize,
    ) -> Scanned<()> {
        *self.values_left = self.values_left.checked_sub(1).ok_or(Fault::TooManyValues)?;
        if self.json.as_ref().is_some_and(|json| json.len() > MAX_RECORD_BYTES) {
            return Err(Fault::TooManyValues);
        }
        match shape {
            _ if excluded.is_some_and(Exclusions::is_whole) => {
                self.write("null");
                self.skip(reader, shape, depth)?
            }
            Shape::Null => self.write("null"),
            Shape::Leaf(leaf) => match (reader.leaf(leaf, self.scratch)?, &mut self.json, excluded)
            {
                (Datum::Json(text), Some(json), Some(excluded)) => {
                    excluded.filter(&mut Scanner::new(text), json, depth)?
                }
                (datum, Some(json), _) => datum.write_json(json),
                (_, None, _) => {}
            },
            Shape::Union(branches) => self.union(reader, branches, excluded, depth)?,
            _ if depth >= MAX_NESTING => return Err(Fault::TooDeep),
            Shape::Record(index) => self.record(reader, &self.records[*index], excluded, depth)?,
            Shape::List(element) => {
                self.write("[");
                reader.list(element, |reader| {
                    self.begin_item(None);
                    self.value(reader, element, excluded, depth + 1)
                })?;
                self.write("]");
            }
            Shape::Map(key, value) => {
                self.write("{");
                reader.map(key, |reader, key| {
                    self.member(
                        reader,
                        key,
                        value,
                        excluded.map(|node| node.in_entry(&key.to_text())),
                        depth,
                    )
                })?;
                self.write("}");
            }
        }
        Ok(())
    }

    fn member<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        key: Datum,
        shape: &Shape,
        excluded: Option<&Exclusions>,
        depth: usize,
    ) -> Scanned<()> {
        if excluded.is_some_and(Exclusions::is_whole) {
            return self.skip(reader, shape, depth + 1);
        }
        self.begin_item(Some(key));
        self.value(reader, shape, excluded, depth + 1)
    }

    /// Of several records, only the name says which one this is.
    fn union<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        branches: &[(String, Shape)],
        excluded: Option<&Exclusions>,
        depth: usize,
    ) -> Scanned<()> {
        let (name, shape) = &branches[reader.branch(branches)?];
        let excluded = excluded.map(|node| node.through(name));
        let is_record = |shape: &Shape| matches!(shape, Shape::Record(_));
        if !is_record(shape)
            || branches.iter().filter(|(_, other)| is_record(other)).nth(1).is_none()
        {
            return self.value(reader, shape, excluded, depth);
        }
        self.write("{");
        self.member(reader, Datum::Text(name), shape, excluded, depth)?;
        self.write("}");
        Ok(())
    }

    fn record<'r>(
        &mut self,
        reader: &mut impl Reader<'r>,
        record: &Record,
        excluded: Option<&Exclusions>,
        depth: usize,
    ) -> Scanned<()> {
        self.write("{");
        reader.record(record, |reader, member| match member {
            Member::Known(index) => {
                let field = &record.fields[index];
                let excluded = excluded.and_then(|node| node.under(&field.name));
                self.member(reader, Datum::Text(&field.name), &field.shape, excluded, depth)
            }
            Member::Unknown(..) if excluded.is_some() => Err(Fault::MayBeExcluded),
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
