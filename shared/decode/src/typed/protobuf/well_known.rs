//! Messages that stand for a single value.

use super::wire::{Raw, field, fields};
use crate::datum::begin_json_item;
use crate::fault::{Fault, Scanned};
use crate::typed::shape::{self, Leaf, Wire};
use crate::typed::text;
use crate::{Datum, MAX_NESTING};

pub(super) fn wire_of(full_name: &str) -> Option<Wire> {
    let wrapper = |wire: Wire| Wire::Wrapper(Leaf::from(wire).into());
    Some(match full_name.strip_prefix("google.protobuf.").unwrap_or("") {
        "Timestamp" => Wire::Timestamp,
        "Struct" => Wire::Struct,
        "Value" => Wire::Value,
        "ListValue" => Wire::ListValue,
        "DoubleValue" => wrapper(Wire::Double),
        "FloatValue" => wrapper(Wire::Float),
        "Int64Value" => wrapper(Wire::Int64),
        "UInt64Value" => wrapper(Wire::Uint64),
        "Int32Value" => wrapper(Wire::Int32),
        "UInt32Value" => wrapper(Wire::Uint32),
        "BoolValue" => wrapper(Wire::Boolean),
        "StringValue" => wrapper(Wire::Text),
        "BytesValue" => wrapper(Wire::Bytes),
        _ => return (full_name == "confluent.type.Decimal").then_some(Wire::ScaledDecimal),
    })
}

#[inline(always)]
pub(super) fn timestamp(message: Raw) -> Scanned<Datum<'static>> {
    let [seconds, nanos] = fields(message)?;
    let [seconds, nanos] = [seconds.varint()?, nanos.varint()?].map(|part| i128::from(part as i64));
    Ok(Datum::Timestamp { nanos: seconds * 1_000_000_000 + nanos, zoned: true })
}

#[inline(never)]
pub(super) fn read<'a>(
    wire: &'a Wire,
    message: Raw<'a>,
    scratch: &'a mut String,
) -> Scanned<Datum<'a>> {
    match wire {
        Wire::Timestamp => timestamp(message),
        Wire::Wrapper(inner) => fields::<1>(message)?[0].read(inner, scratch),
        Wire::ScaledDecimal => {
            let [units, _precision, scale] = fields(message)?;
            Ok(shape::decimal(units.bytes()?, scale.varint()? as i32, scratch))
        }
        _ => {
            scratch.clear();
            write_json(wire, message, scratch, 0)?;
            Ok(Datum::Json(scratch))
        }
    }
}

fn write_json(wire: &Wire, message: Raw, json: &mut String, depth: usize) -> Scanned<()> {
    if depth >= MAX_NESTING {
        return Err(Fault::TooDeep);
    }
    let (mut bytes, start) = (message.bytes()?, json.len());
    if *wire == Wire::Value {
        json.push_str("null");
        while !bytes.is_empty() {
            // The kinds are a oneof, so the last wins.
            json.truncate(start);
            match field(&mut bytes)? {
                (1, _) => Datum::Null.write_json(json),
                (2, raw) => Datum::Double(f64::from_bits(raw.fixed64()?)).write_json(json),
                (3, raw) => text(raw.bytes()?)?.write_json(json),
                (4, raw) => Datum::Boolean(raw.varint()? != 0).write_json(json),
                (5, raw) => write_json(&Wire::Struct, raw, json, depth)?,
                (6, raw) => write_json(&Wire::ListValue, raw, json, depth)?,
                _ => return Err(Fault::WrongType),
            }
        }
        return Ok(());
    }
    let is_struct = *wire == Wire::Struct;
    json.push(if is_struct { '{' } else { '[' });
    while !bytes.is_empty() {
        let (1, mut item) = field(&mut bytes)? else { return Err(Fault::WrongType) };
        if is_struct {
            let [key, value] = fields(item)?;
            begin_json_item(Some(text(key.bytes()?)?), json);
            item = value;
        } else {
            begin_json_item(None, json);
        }
        write_json(&Wire::Value, item, json, depth + 1)?;
    }
    json.push(if is_struct { '}' } else { ']' });
    Ok(())
}
