//! A query's values as text and as JSON.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow_schema::{ArrowError, DataType, FieldRef};

const UUID: DataType = DataType::FixedSizeBinary(16);

/// Appends a row's value, or says that it is null.
pub type Writer<'a> = Box<dyn FnMut(usize, &mut Vec<u8>) -> Result<bool> + 'a>;

pub fn json_options() -> EncoderOptions {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Faithful))
}

pub fn as_json<'a>(
    field: &'a FieldRef,
    values: &'a ArrayRef,
    options: &'a EncoderOptions,
) -> Result<Writer<'a>> {
    let (mut encoder, nulls) = (make_encoder(field, values, options)?, values.logical_nulls());
    Ok(Box::new(move |row, out| {
        let is_there = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        if is_there {
            encoder.encode(row, out);
        }
        Ok(is_there)
    }))
}

/// Lists, maps and structs are JSON here too.
pub fn as_text<'a>(
    field: &'a FieldRef,
    values: &'a ArrayRef,
    options: &'a EncoderOptions,
) -> Result<Writer<'a>> {
    if values.data_type().is_nested() {
        return as_json(field, values, options);
    }
    if *values.data_type() == UUID {
        return Ok(Box::new(|row, out| {
            out.extend(uuid_at(values, row).bytes());
            Ok(values.is_valid(row))
        }));
    }
    let (formatter, nulls) =
        (ArrayFormatter::try_new(values, &FormatOptions::new())?, values.logical_nulls());
    let mut text = String::new();
    Ok(Box::new(move |row, out| {
        text.clear();
        formatter.value(row).write(&mut text)?;
        out.extend(text.as_bytes());
        Ok(nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)))
    }))
}

fn uuid_at(array: &dyn Array, row: usize) -> String {
    uuid::Uuid::from_slice(array.as_fixed_size_binary().value(row)).unwrap_or_default().to_string()
}

/// For what Arrow's own JSON would make a null of, or refuse.
#[derive(Debug)]
struct Faithful;

struct With<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>)> Encoder for With<F> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        self.0(row, out)
    }
}

impl EncoderFactory for Faithful {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let texts = |array| ArrayFormatter::try_new(array, const { &FormatOptions::new() });
        let quote = |text: String, out: &mut Vec<u8>| {
            out.extend(serde_json::Value::from(text).to_string().bytes())
        };
        let encoder: Box<dyn Encoder> = match array.data_type() {
            of if *of == UUID => {
                Box::new(With(move |row, out: &mut Vec<u8>| quote(uuid_at(array, row), out)))
            }
            DataType::Float32 | DataType::Float64 => {
                let numbers = texts(array)?;
                Box::new(With(move |row, out: &mut Vec<u8>| match numbers.value(row).to_string() {
                    finite if finite.ends_with(|c: char| c.is_ascii_digit()) => {
                        out.extend(finite.bytes())
                    }
                    other => quote(other, out),
                }))
            }
            DataType::Map(entry, _) if let DataType::Struct(pair) = entry.data_type() => {
                let map = array.as_map();
                let (keys, mut values) =
                    (texts(map.keys())?, make_encoder(&pair[1], map.values(), options)?);
                Box::new(With(move |row: usize, out: &mut Vec<u8>| {
                    let (first, end) =
                        (map.offsets()[row] as usize, map.offsets()[row + 1] as usize);
                    out.push(b'{');
                    for entry in first..end {
                        out.extend((entry > first).then_some(b','));
                        quote(keys.value(entry).to_string(), out);
                        out.push(b':');
                        if values.is_null(entry) {
                            out.extend(b"null")
                        } else {
                            values.encode(entry, out)
                        }
                    }
                    out.push(b'}');
                }))
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}
