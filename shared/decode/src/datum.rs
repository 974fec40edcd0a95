//! One value whose type is known, and the columns that can hold it.

use std::fmt::Write;

use crate::column::Values;
use crate::json::scalar::{self, Fit, push};
use crate::time::{self, Moment, NANOS_A_DAY};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Datum<'a> {
    Null,
    Boolean(bool),
    Long(i64),
    Float(f32),
    Double(f64),
    Decimal {
        units: i128,
        scale: u32,
    },
    /// A JSON number of any size.
    Number(&'a str),
    Text(&'a str),
    Bytes(&'a [u8]),
    Uuid([u8; 16]),
    /// In days since the epoch.
    Date(i64),
    Time {
        nanos: i128,
    },
    Timestamp {
        nanos: i128,
        zoned: bool,
    },
    /// Valid JSON text.
    Json(&'a str),
}

impl Datum<'_> {
    #[inline(always)]
    pub(crate) fn append_to(self, values: &mut Values) -> Fit {
        match (self, values) {
            (Self::Long(value), Values::Long(values)) => push(values, Some(value)),
            (Self::Long(value), Values::Int(values)) => push(values, value.try_into().ok()),
            (Self::Double(value), Values::Double(values)) => push(values, Some(value)),
            (Self::Text(text), Values::String(strings)) => {
                strings.push(text.as_bytes());
                Fit::Exact
            }
            (datum, values) => datum.append_rarer(values),
        }
    }

    #[inline(never)]
    fn append_rarer(self, values: &mut Values) -> Fit {
        let bytes = match self {
            Self::Text(text) => Some(text.as_bytes()),
            Self::Bytes(bytes) => Some(bytes),
            Self::Uuid(ref bytes) => Some(&bytes[..]),
            _ => None,
        };
        let done = |appended: Option<()>| appended.map_or(Fit::Misfit, |()| Fit::Exact);
        match (self, values) {
            (
                Self::Timestamp { nanos, zoned },
                Values::Timestamp { values, zoned: wanted, in_nanos },
            ) => scalar::push_moment(
                values,
                Moment::from_nanos(nanos).filter(|_| zoned == *wanted),
                *in_nanos,
            ),
            (Self::Time { nanos }, Values::Time(values)) => scalar::push_moment(
                values,
                Moment::from_nanos(nanos).filter(|_| (0..NANOS_A_DAY).contains(&nanos)),
                false,
            ),
            (Self::Date(days), Values::Date(values)) => push(values, time::showable_day(days)),
            (Self::Boolean(value), values) => scalar::append_boolean(values, value),
            (Self::Float(value), Values::Float(values)) => push(values, Some(value)),
            (Self::Float(value), Values::Double(values)) => push(values, Some(value.into())),
            (Self::Double(value), Values::Float(values))
                if f64::from(value as f32) == value || value.is_nan() =>
            {
                push(values, Some(value as f32))
            }
            (Self::Long(value), Values::Double(values)) => {
                push(values, Some(value as f64).filter(|near| *near as i128 == value.into()))
            }
            (Self::Decimal { units, scale }, Values::Decimal { values, scale: wanted, limit })
                if scale == *wanted =>
            {
                push(values, Some(units).filter(|units| units.unsigned_abs() < *limit))
            }
            (_, Values::Binary(values)) => done(bytes.map(|bytes| values.push(bytes))),
            (_, Values::Fixed { data, width }) => {
                done(bytes.filter(|bytes| bytes.len() == *width).map(|bytes| data.extend(bytes)))
            }
            (Self::Uuid(_) | Self::Bytes(_), Values::Uuid(data)) => {
                done(bytes.filter(|bytes| bytes.len() == 16).map(|bytes| data.extend(bytes)))
            }
            (Self::Bytes(bytes), Values::String(strings)) => {
                done(str::from_utf8(bytes).ok().map(|_| strings.push(bytes)))
            }
            (Self::Text(text), values) => scalar::append_text(values, text),
            (Self::Number(text), Values::String(strings)) => {
                strings.push(text.as_bytes());
                Fit::Exact
            }
            (Self::Number(text), values) => scalar::append_number_in_text(values, text),
            // The types that are inferred as text, since some engine lacks them.
            (Self::Decimal { .. } | Self::Uuid(_) | Self::Time { .. }, Values::String(strings)) => {
                strings.push(self.to_text().as_bytes());
                Fit::Exact
            }
            (Self::Long(_) | Self::Float(_) | Self::Double(_) | Self::Decimal { .. }, values) => {
                scalar::append_number_in_text(values, &self.to_text())
            }
            _ => Fit::Misfit,
        }
    }

    pub(crate) fn is_fraction(self) -> bool {
        matches!(self, Self::Float(_) | Self::Double(_))
    }

    pub fn to_text(self) -> String {
        let mut text = String::new();
        self.write_text(&mut text);
        text
    }

    /// Says whether the text is JSON as it stands. A time that no calendar shows is its count and unit.
    fn write_text(self, text: &mut String) -> bool {
        let mut float = |value: f64, shortest: &str| {
            text.push_str(match value {
                _ if value.is_nan() => "NaN",
                f64::INFINITY => "Infinity",
                f64::NEG_INFINITY => "-Infinity",
                _ => shortest,
            });
            value.is_finite()
        };
        let (written, is_json) = match self {
            Self::Float(value) => return float(value.into(), zmij::Buffer::new().format(value)),
            Self::Double(value) => return float(value, zmij::Buffer::new().format(value)),
            Self::Null => (text.write_str("null"), true),
            Self::Boolean(value) => (write!(text, "{value}"), true),
            Self::Long(value) => (write!(text, "{value}"), true),
            Self::Decimal { units, scale } => {
                (text.write_str(&spell_decimal(units.to_string(), scale.into())), true)
            }
            Self::Number(json) | Self::Json(json) => (text.write_str(json), true),
            Self::Text(plain) => (text.write_str(plain), false),
            Self::Bytes(bytes) => {
                base64_simd::STANDARD.encode_append(bytes, text);
                return false;
            }
            Self::Uuid(bytes) => (write!(text, "{}", uuid::Uuid::from_bytes(bytes)), false),
            Self::Date(days) => (time::write_date(days, text), false),
            Self::Time { nanos } => (time::write_time(nanos, text), false),
            Self::Timestamp { nanos, zoned } => (time::write_timestamp(nanos, zoned, text), false),
        };
        written.expect("writing to memory");
        is_json
    }

    pub fn to_json(self) -> String {
        let mut json = String::new();
        self.write_json(&mut json);
        json
    }

    pub fn write_json(self, json: &mut String) {
        if let Self::Text(text) = self {
            return write_json_string(text, json);
        }
        let start = json.len();
        if !self.write_text(json) {
            json.insert(start, '"');
            json.push('"');
        }
    }
}

/// What comes before an item: a comma unless it is the first, and its key if it has one.
pub(crate) fn begin_json_item(key: Option<Datum>, json: &mut String) {
    json.extend((!json.ends_with(['{', '['])).then_some(','));
    if let Some(key) = key {
        match key {
            Datum::Text(text) => write_json_string(text, json),
            other => write_json_string(&other.to_text(), json),
        }
        json.push(':');
    }
}

pub(crate) fn write_json_string(text: &str, json: &mut String) {
    if text.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
        json.push_str(&serde_json::Value::from(text).to_string());
    } else {
        json.extend(["\"", text, "\""]);
    }
}

/// A whole number's text, divided by ten to the `scale`.
pub(crate) fn spell_decimal(whole: String, scale: i64) -> String {
    /// Past this, an exponent is shorter than the zeros.
    const MAX_ZEROS: i64 = 1000;
    let (sign, digits) = whole.split_at(usize::from(whole.starts_with('-')));
    match scale {
        0 => whole,
        1..=MAX_ZEROS => {
            let padded = format!("{digits:0>width$}", width = scale as usize + 1);
            let (before, after) = padded.split_at(padded.len() - scale as usize);
            format!("{sign}{before}.{after}")
        }
        _ => format!("{whole}e{}", -scale),
    }
}
