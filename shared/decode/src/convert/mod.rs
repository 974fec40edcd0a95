//! Gives a column of stored rows another type, and moves values to and from `_rescued` to suit.

mod rescued;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray};
use arrow_schema::{ArrowError, DataType, FieldRef};
use iceberg::spec::{NestedField, Schema, Type};

pub use self::rescued::RescuedColumn;
use self::rescued::{members, object};
use crate::arrow_values::{datum, write_json};
use crate::json::scanner::Scanner;
use crate::rescue::Path;
use crate::{Datum, Decoder, Layout, Notation, Part, Payload, Tolerance};

const SLOT: &str = "v";

/// Finds the row of a slot, and only when it is needed its path.
#[derive(Clone, Copy)]
struct Whereabouts<'a> {
    row: &'a dyn Fn(usize) -> usize,
    path: &'a dyn Fn(usize) -> String,
    /// A map's keys, unlike names, may differ in their letter case alone.
    is_in_map: bool,
}

pub struct Converter<'a> {
    /// By the id of a new column, and of those inside it.
    pub notations: &'a HashMap<i32, Notation>,
    pub rescued: &'a mut RescuedColumn,
}

type Result<T> = std::result::Result<T, ArrowError>;

impl Converter<'_> {
    /// `old` and `new` are one top-level column. Each field whose id differs between them is converted.
    pub fn column(
        &mut self,
        array: &ArrayRef,
        old: &NestedField,
        new: &NestedField,
        arrow: &FieldRef,
    ) -> Result<ArrayRef> {
        let path = |_| Path::Name(&Path::Root, &old.name).to_text();
        self.descend(
            array,
            old,
            new,
            arrow.data_type(),
            Whereabouts { row: &|row| row, path: &path, is_in_map: false },
        )
    }

    fn descend(
        &mut self,
        array: &ArrayRef,
        old: &NestedField,
        new: &NestedField,
        arrow: &DataType,
        at: Whereabouts,
    ) -> Result<ArrayRef> {
        let parent = |offsets: &[i32], index: usize| {
            offsets.partition_point(|start| *start as usize <= index) - 1
        };
        let inside = |slot, step: &dyn Fn(&Path) -> String| step(&Path::Spelled(&(at.path)(slot)));
        Ok(match (&*old.field_type, &*new.field_type, arrow) {
            _ if old == new => array.clone(),
            _ if old.id != new.id => self.convert(array, old, new, at)?,
            (Type::Struct(old), Type::Struct(new), DataType::Struct(fields)) => {
                let members = old
                    .fields()
                    .iter()
                    .zip(new.fields())
                    .zip(array.as_struct().columns())
                    .zip(fields);
                let members = members.map(|(((old, new), member), field)| {
                    let path =
                        |slot| inside(slot, &|parent| Path::Name(parent, &old.name).to_text());
                    self.descend(
                        member,
                        old,
                        new,
                        field.data_type(),
                        Whereabouts { path: &path, ..at },
                    )
                });
                Arc::new(StructArray::try_new(
                    fields.clone(),
                    members.collect::<Result<_>>()?,
                    array.nulls().cloned(),
                )?)
            }
            (Type::List(old), Type::List(new), DataType::List(field)) => {
                let (list, offsets) = (array.as_list::<i32>(), array.as_list::<i32>().offsets());
                let position = |index: usize| index - offsets[parent(offsets, index)] as usize;
                let path = |index| {
                    inside(parent(offsets, index), &|list| {
                        Path::Index(list, position(index)).to_text()
                    })
                };
                let at = Whereabouts {
                    row: &|index| (at.row)(parent(offsets, index)),
                    path: &path,
                    ..at
                };
                let elements = self.descend(
                    list.values(),
                    &old.element_field,
                    &new.element_field,
                    field.data_type(),
                    at,
                )?;
                Arc::new(ListArray::try_new(
                    field.clone(),
                    offsets.clone(),
                    elements,
                    list.nulls().cloned(),
                )?)
            }
            (Type::Map(old), Type::Map(new), DataType::Map(entry, _))
                if let DataType::Struct(pair) = entry.data_type() =>
            {
                let (map, offsets) = (array.as_map(), array.as_map().offsets());
                let key = |index| {
                    datum(map.keys(), &old.key_field.field_type, index)
                        .unwrap_or(Datum::Null)
                        .to_text()
                };
                let path = |index| {
                    inside(parent(offsets, index), &|map| Path::Name(map, &key(index)).to_text())
                };
                let at = Whereabouts {
                    row: &|index| (at.row)(parent(offsets, index)),
                    path: &path,
                    is_in_map: true,
                };
                let values = self.descend(
                    map.values(),
                    &old.value_field,
                    &new.value_field,
                    pair[1].data_type(),
                    at,
                )?;
                let entries =
                    StructArray::try_new(pair.clone(), vec![map.keys().clone(), values], None)?;
                Arc::new(MapArray::try_new(
                    entry.clone(),
                    offsets.clone(),
                    entries,
                    map.nulls().cloned(),
                    false,
                )?)
            }
            _ => unreachable!("the schemas differ only in their retyped fields"),
        })
    }

    fn convert(
        &mut self,
        array: &ArrayRef,
        old: &NestedField,
        new: &NestedField,
        at: Whereabouts,
    ) -> Result<ArrayRef> {
        let invalid = |error: iceberg::Error| ArrowError::SchemaError(error.to_string());
        let schema = Schema::builder()
            .with_fields([NestedField { name: SLOT.into(), ..new.clone() }.into()])
            .build();
        let layout =
            Layout::frozen(schema.map_err(invalid)?.into(), Tolerance::All).map_err(invalid)?;
        let layout = Layout { notations: self.notations.clone(), ..layout };
        let mut decoder = Decoder::new(&layout);
        for slot in 0..array.len() {
            let (row, mut json) = ((at.row)(slot), String::new());
            let mut folded = 0;
            let value = match datum(array, &old.field_type, slot) {
                Some(Datum::Null) if self.rescued.has_any(row) => {
                    let (path, mut is_first) = ((at.path)(slot), true);
                    let found = self.rescued.take(row, |other| {
                        (other == path
                            || !at.is_in_map && other.to_lowercase() == path.to_lowercase())
                            && std::mem::take(&mut is_first)
                    });
                    (folded, json) =
                        found.into_iter().next().map_or((0, "null".into()), |(_, json)| (1, json));
                    Datum::Json(&json)
                }
                // A column of JSON text becomes the struct, list or map that it spells.
                Some(Datum::Text(text)) if !new.field_type.is_primitive() && is_json(text) => {
                    Datum::Json(text)
                }
                Some(value) => value,
                None => {
                    write_json(array, &old.field_type, slot, &mut json);
                    if old.field_type.is_struct() && self.rescued.has_any(row) {
                        folded = self.fold_members(&mut json, row, &(at.path)(slot));
                    }
                    Datum::Json(&json)
                }
            };
            let misfits = match decoder.push(&[Part {
                payload: Payload::Single(value),
                column: Some(SLOT),
                role: crate::Role::Value,
            }]) {
                Ok(pushed) => pushed.rescued.and_then(members).unwrap_or_default(),
                Err(_) => {
                    decoder.push(&[]).expect("the new column is optional");
                    vec![(SLOT.into(), value.to_json())]
                }
            };
            self.rescued.folded += folded.saturating_sub(misfits.len() as u64);
            self.rescued.set_aside += (misfits.len() as u64).saturating_sub(folded);
            for (path, json) in misfits {
                self.rescued.add(row, (at.path)(slot) + &path[SLOT.len()..], json);
            }
        }
        Ok(decoder.finish().remove(0))
    }

    /// Adds to a struct's JSON the members that it had no column for, and counts them.
    fn fold_members(&mut self, json: &mut String, row: usize, path: &str) -> u64 {
        let mut all = members(json).expect("just written");
        let name = |other: &str| {
            let (start, rest) = other.split_at_checked(path.len())?;
            let plain = rest
                .strip_prefix('.')
                .filter(|name| !name.contains(['.', '[', '#']))
                .map(String::from);
            let quoted = || serde_json::from_str::<[String; 1]>(rest).ok().map(|[name]| name);
            plain.or_else(quoted).filter(|_| start.to_lowercase() == path.to_lowercase())
        };
        let is_new = |name: String| all.iter().all(|(taken, _)| *taken != name);
        let found = self.rescued.take(row, |other| name(other).is_some_and(is_new));
        all.extend(found.iter().filter_map(|(other, json)| Some((name(other)?, json.clone()))));
        *json = object(&all);
        found.len() as u64
    }
}

fn is_json(text: &str) -> bool {
    let mut scanner = Scanner::new(text);
    matches!(scanner.peek(), b'{' | b'[') && scanner.is_one_value(0)
}
