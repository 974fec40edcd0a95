//! Ways of writing a column's values that their type alone does not tell.

use chrono::format::{Fixed, Item, Numeric, Pad, Parsed, StrftimeItems};

use crate::Datum;
use crate::column::Values;
use crate::json::scalar::{self, Fit};
use crate::time::{NANOS_A_DAY, Unit};

#[derive(Debug, Clone, PartialEq)]
pub enum Notation {
    /// A string column that holds any value as its JSON text.
    Json,
    /// Numbers count from the epoch, or from midnight.
    Epoch(Unit),
    Pattern(Pattern),
    /// For a column that was retyped: a string column takes any value, and others take theirs in
    /// quotes too.
    Lenient,
}

/// As `strftime` spells it.
#[derive(Debug, Clone, PartialEq)]
pub struct Pattern {
    items: Vec<Item<'static>>,
    /// Of a pattern of digits alone, in which a short value could be read in several ways.
    width: Option<usize>,
}

impl std::str::FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let items = StrftimeItems::new(text).parse_to_owned().ok().filter(|_| text.contains('%'));
        let items = items.ok_or(format!("'{text}' is not a pattern such as '%d/%m/%Y %H:%M'"))?;
        let has = |wanted| {
            items.iter().any(|item| matches!(item, Item::Numeric(found, _) if *found == wanted))
        };
        let has_half = items
            .iter()
            .any(|item| matches!(item, Item::Fixed(Fixed::LowerAmPm | Fixed::UpperAmPm)));
        let flaw = match () {
            _ if items.contains(&Item::Fixed(Fixed::TimezoneName)) => {
                "a zone's name does not give its offset; use %z"
            }
            _ if has(Numeric::Nanosecond) => {
                "%f counts nanoseconds; for a fraction of a second use %.f"
            }
            _ if has(Numeric::Hour12) && !has_half => "%I needs %p",
            _ if (has(Numeric::Hour) || has(Numeric::Hour12)) && !has(Numeric::Minute) => {
                "an hour needs %M"
            }
            _ => {
                let is_digits = items.iter().all(|item| matches!(item, Item::Numeric(found, Pad::Zero) if *found != Numeric::Timestamp));
                let width = is_digits.then(|| {
                    chrono::DateTime::UNIX_EPOCH.format_with_items(items.iter()).to_string().len()
                });
                return Ok(Self { items, width });
            }
        };
        Err(format!("'{text}': {flaw}"))
    }
}

impl Pattern {
    /// Without a zone in the pattern, a time for a zoned column is in UTC.
    fn read(&self, text: &str, column: &Values) -> Option<Datum<'static>> {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, self.items.iter()).ok()?;
        let is_short = self.width.is_some_and(|width| text.len() != width)
            || parsed
                .year()
                .is_some_and(|year| year < 1000 && !text.contains(&format!("{year:04}")));
        if is_short || matches!(column, Values::Time(_)) && parsed.to_naive_date().is_ok() {
            return None;
        }
        let has_clock = parsed.hour_mod_12().is_some() || parsed.timestamp().is_some();
        let offset = parsed.offset();
        let nanos_of = |time: chrono::NaiveDateTime| {
            let (seconds, nanos) =
                (time.and_utc().timestamp(), time.and_utc().timestamp_subsec_nanos());
            // A leap second has no count of its own.
            (nanos < 1_000_000_000).then(|| {
                i128::from(seconds - i64::from(offset.unwrap_or(0))) * 1_000_000_000
                    + i128::from(nanos)
            })
        };
        let nanos = match column {
            Values::Time(_) => nanos_of(
                chrono::DateTime::UNIX_EPOCH.date_naive().and_time(parsed.to_naive_time().ok()?),
            )?,
            _ if has_clock => {
                nanos_of(parsed.to_naive_datetime_with_offset(offset.unwrap_or(0)).ok()?)?
            }
            _ => nanos_of(parsed.to_naive_date().ok()?.into())?,
        };
        let is_zoned = matches!(column, Values::Timestamp { zoned: true, .. });
        moment_for(column, nanos).filter(|_| is_zoned || offset.is_none())
    }
}

fn moment_for(column: &Values, nanos: i128) -> Option<Datum<'static>> {
    match column {
        Values::Timestamp { zoned, .. } => Some(Datum::Timestamp { nanos, zoned: *zoned }),
        Values::Time(_) => Some(Datum::Time { nanos }),
        Values::Date(_) if nanos % NANOS_A_DAY == 0 => {
            Some(Datum::Date((nanos / NANOS_A_DAY).try_into().ok()?))
        }
        _ => None,
    }
}

impl Notation {
    /// Whether objects and arrays, too, go in as their text.
    pub(crate) fn takes_any_value(&self, values: &Values) -> bool {
        matches!((self, values), (Self::Json | Self::Lenient, Values::String(_)))
    }

    /// `None` where the notation has nothing to say of such a value.
    pub(crate) fn append(&self, datum: Datum, values: &mut Values) -> Option<Fit> {
        let is_text = matches!(values, Values::String(_));
        let converted = match (self, datum) {
            (Self::Json, _) => return Some(Datum::Text(&datum.to_json()).append_to(values)),
            (Self::Lenient, Datum::Text(_) | Datum::Bytes(_)) if is_text => return None,
            (Self::Lenient, _) if is_text => {
                return Some(Datum::Text(&datum.to_text()).append_to(values));
            }
            (Self::Lenient, Datum::Text(text)) => {
                return Some(scalar::append_quoted(values, text));
            }
            (Self::Epoch(unit), Datum::Long(count)) => {
                moment_for(values, i128::from(count) * unit.nanos())
            }
            (Self::Epoch(unit), Datum::Number(text) | Datum::Text(text)) => {
                moment_for(values, unit.nanos_in(text)?)
            }
            (Self::Epoch(unit), Datum::Double(_) | Datum::Decimal { .. }) => {
                moment_for(values, unit.nanos_in(&datum.to_text())?)
            }
            (Self::Pattern(pattern), Datum::Text(text) | Datum::Number(text)) => {
                pattern.read(text, values)
            }
            (Self::Pattern(pattern), Datum::Long(_)) => pattern.read(&datum.to_text(), values),
            _ => None,
        };
        Some(converted?.append_to(values))
    }
}
