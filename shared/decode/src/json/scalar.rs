//! Appends one JSON scalar to a column, if the column can hold it.

use super::number::Number;
use super::scanner::Scanner;
use crate::column::Values;
use crate::fault::Scanned;
use crate::time::{self, Moment};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    Exact,
    /// Appended, but without its last digits.
    Partial,
    /// Not appended.
    Misfit,
}

#[inline(always)]
pub(crate) fn push<T>(values: &mut Vec<T>, value: Option<T>) -> Fit {
    value.map_or(Fit::Misfit, |value| {
        values.push(value);
        Fit::Exact
    })
}

/// `None` unless a number, a string or a boolean comes next.
#[inline(always)]
pub(super) fn append_next(
    scanner: &mut Scanner,
    values: &mut Values,
    scratch: &mut String,
) -> Scanned<Option<Fit>> {
    Ok(Some(match scanner.peek() {
        b'-' | b'0'..=b'9' => append_number(values, scanner.number()?),
        b'"' => append_text(values, scanner.string()?.text(scratch)),
        b't' | b'f' => append_boolean(values, scanner.boolean()?),
        _ => return Ok(None),
    }))
}

#[inline(always)]
pub(crate) fn append_number(values: &mut Values, number: Number) -> Fit {
    match values {
        Values::Long(values) => push(values, number.to_long()),
        Values::Double(values) => push(values, number.to_double()),
        Values::Int(values) => push(values, number.to_long().and_then(|long| long.try_into().ok())),
        Values::Float(values) => push(values, number.to_float()),
        Values::Decimal { values, scale, limit } => {
            push(values, number.to_scaled(*scale).filter(|units| units.unsigned_abs() < *limit))
        }
        _ => Fit::Misfit,
    }
}

#[inline(always)]
pub(crate) fn append_boolean(values: &mut Values, value: bool) -> Fit {
    match values {
        Values::Boolean(values) => push(values, Some(value)),
        _ => Fit::Misfit,
    }
}

#[inline(always)]
pub(crate) fn append_text(values: &mut Values, text: &str) -> Fit {
    match values {
        Values::String(strings) => {
            strings.push(text.as_bytes());
            Fit::Exact
        }
        Values::Timestamp { values, zoned, in_nanos } => {
            let moment = time::timestamp(text.as_bytes()).filter(|moment| moment.zoned == *zoned);
            push_moment(values, moment, *in_nanos)
        }
        _ => append_rarer_text(values, text),
    }
}

/// The other types that JSON has no notation for but a string.
#[inline(never)]
fn append_rarer_text(values: &mut Values, text: &str) -> Fit {
    let base64 = || base64_simd::STANDARD.decode_to_vec(text).ok();
    let appended = match values {
        Values::Date(values) => return push(values, time::date(text.as_bytes())),
        Values::Time(values) => {
            return push_moment(values, time::time_of_day(text.as_bytes()), false);
        }
        Values::Decimal { .. } => return append_number_in_text(values, text),
        Values::Binary(values) => base64().map(|bytes| values.push(&bytes)),
        Values::Fixed { data, width } => {
            base64().filter(|bytes| bytes.len() == *width).map(|bytes| data.extend(bytes))
        }
        Values::Uuid(data) => {
            uuid::Uuid::try_parse(text).ok().map(|uuid| data.extend(uuid.as_bytes()))
        }
        _ => None,
    };
    appended.map_or(Fit::Misfit, |()| Fit::Exact)
}

pub(crate) fn append_number_in_text(values: &mut Values, text: &str) -> Fit {
    Number::parse(text).map_or(Fit::Misfit, |number| append_number(values, number))
}

/// Text that may also spell a number or a flag, as a map's keys must in JSON.
pub(crate) fn append_quoted(values: &mut Values, text: &str) -> Fit {
    match values {
        Values::Boolean(values) => push(values, text.parse().ok()),
        Values::Int(_) | Values::Long(_) | Values::Float(_) | Values::Double(_) => {
            append_number_in_text(values, text)
        }
        _ => append_text(values, text),
    }
}

#[inline(always)]
pub(crate) fn push_moment(values: &mut Vec<i64>, moment: Option<Moment>, in_nanos: bool) -> Fit {
    let Some((ticks, exact)) = moment.and_then(|moment| moment.ticks(in_nanos)) else {
        return Fit::Misfit;
    };
    values.push(ticks);
    if exact { Fit::Exact } else { Fit::Partial }
}
