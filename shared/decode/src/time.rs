//! ISO 8601 dates and times.

use std::fmt::{self, Write};
use std::ops::RangeInclusive;

use chrono::{DateTime, NaiveDate};

use crate::json::number::Number;

/// Years 1 to 9999, which every engine can show.
pub const MICROS_RANGE: RangeInclusive<i64> = -62_135_596_800_000_000..=253_402_300_799_999_999;

const NANOS_A_SECOND: i128 = 1_000_000_000;
pub(crate) const NANOS_A_DAY: i128 = 86_400 * NANOS_A_SECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Days,
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    #[inline]
    pub(crate) fn nanos(self) -> i128 {
        [NANOS_A_DAY, NANOS_A_SECOND, 1_000_000, 1000, 1][self as usize]
    }

    /// `None` unless the text is a number of this unit that comes to whole nanoseconds.
    pub(crate) fn nanos_in(self, text: &str) -> Option<i128> {
        let scaled = Number::parse(text)?.to_scaled(9)?.checked_mul(self.nanos())?;
        (scaled % NANOS_A_SECOND == 0).then_some(scaled / NANOS_A_SECOND)
    }
}

/// Seconds since the epoch or since midnight, and the fraction after them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Moment {
    seconds: i64,
    nanos: u32,
    past_nanos: bool,
    pub zoned: bool,
}

impl Moment {
    /// `None` far outside the years that any column holds.
    #[inline]
    pub fn from_nanos(nanos: i128) -> Option<Self> {
        // Dividing 128 bits is slow, and the years 1678 to 2262 fit in 64.
        let (seconds, nanos) = match i64::try_from(nanos) {
            Ok(short) => (short.div_euclid(1_000_000_000), short.rem_euclid(1_000_000_000) as u32),
            Err(_) => (
                nanos.div_euclid(NANOS_A_SECOND).try_into().ok()?,
                nanos.rem_euclid(NANOS_A_SECOND) as u32,
            ),
        };
        (seconds.unsigned_abs() < 1 << 40).then_some(Self {
            seconds,
            nanos,
            past_nanos: false,
            zoned: false,
        })
    }

    /// The count of microseconds or nanoseconds, and whether that is all of the value.
    #[inline(always)]
    pub fn ticks(self, in_nanos: bool) -> Option<(i64, bool)> {
        if in_nanos {
            let nanos = i128::from(self.seconds) * 1_000_000_000 + i128::from(self.nanos);
            return Some((nanos.try_into().ok()?, !self.past_nanos));
        }
        let micros = self.seconds * 1_000_000 + i64::from(self.nanos / 1000);
        MICROS_RANGE
            .contains(&micros)
            .then_some((micros, self.nanos.is_multiple_of(1000) && !self.past_nanos))
    }
}

#[inline]
fn two_digits(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then_some(u32::from(tens) * 10 + u32::from(ones))
}

/// For each place, the number that its digit and the next one make. The text must have digits
/// where the pattern has zeros, and be the same elsewhere.
#[inline(always)]
fn digit_pairs(text: [u8; 8], pattern: [u8; 8]) -> Option<[u32; 8]> {
    let digits = u64::from_le_bytes(text) ^ u64::from_le_bytes(pattern);
    let room = u64::from_le_bytes(pattern.map(|byte| if byte == b'0' { 0x7f - 9 } else { 0x7f }));
    let fits = (digits.wrapping_add(room) | digits) & u64::from_le_bytes([0x80; 8]) == 0;
    fits.then(|| (digits * 10 + (digits >> 8)).to_le_bytes().map(u32::from))
}

/// Days since the epoch.
#[inline(always)]
pub(crate) fn date(text: &[u8]) -> Option<i32> {
    let (start, &[d1, d2]) = text.split_first_chunk()? else { return None };
    let [century, _, year, _, _, month, ..] = digit_pairs(*start, *b"0000-00-")?;
    epoch_days(
        (century * 100 + year).checked_sub(1)?,
        month.checked_sub(1)?,
        two_digits(d1, d2)?.checked_sub(1)?,
    )
}

/// Each part counts from 0. Chrono's calendar takes longer than all the rest of a timestamp.
#[inline(always)]
fn epoch_days(years: u32, months: u32, days: u32) -> Option<i32> {
    const MONTH_STARTS: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    const DAYS_BEFORE_EPOCH: i32 = 719_162;
    let leap_years = |years: u32| years / 4 - years / 100 + years / 400;
    let [start, end] = *MONTH_STARTS.get(months as usize..)?.first_chunk()?;
    let exists = days < end - start
        || (months, days) == (1, 28) && leap_years(years + 1) > leap_years(years);
    let day = years * 365 + leap_years(years + u32::from(months >= 2)) + start + days;
    exists.then_some(day as i32 - DAYS_BEFORE_EPOCH)
}

pub(crate) fn time_of_day(text: &[u8]) -> Option<Moment> {
    clock(text).filter(|(_, rest)| rest.is_empty()).map(|(moment, _)| moment)
}

#[inline(always)]
pub(crate) fn timestamp(text: &[u8]) -> Option<Moment> {
    let (day, [b'T' | b't' | b' ', rest @ ..]) = text.split_at_checked(10)? else { return None };
    let (mut moment, zone) = clock(rest)?;
    moment.seconds += i64::from(date(day)?) * 86_400;
    if !zone.is_empty() {
        moment.seconds -= zone_offset(zone)?;
        moment.zoned = true;
    }
    Some(moment)
}

/// `HH:MM[:SS[.fraction]]`, and what follows it. Java leaves out zero seconds.
#[inline(always)]
fn clock(text: &[u8]) -> Option<(Moment, &[u8])> {
    let (whole, rest) = match *text {
        [_, _, _, _, _, b':', ..] => {
            text.split_first_chunk().map(|(whole, rest)| (*whole, rest))?
        }
        [_, _, _, _, _, b'.', ..] => return None,
        [h1, h2, colon, m1, m2, ref rest @ ..] => ([h1, h2, colon, m1, m2, b':', b'0', b'0'], rest),
        _ => return None,
    };
    let [hour, _, _, minute, _, _, second, _] = digit_pairs(whole, *b"00:00:00")?;
    let seconds =
        (hour < 24 && minute < 60 && second < 60).then_some(hour * 3600 + minute * 60 + second)?;
    let moment = Moment { seconds: seconds.into(), nanos: 0, past_nanos: false, zoned: false };
    let [b'.', rest @ ..] = rest else { return Some((moment, rest)) };
    let (fraction, rest) =
        rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let (kept, past) = fraction.split_at(fraction.len().min(9));
    let digits = kept.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
    let nanos = digits * 10u32.pow(9 - kept.len() as u32);
    let past_nanos = past.iter().any(|digit| *digit != b'0');
    (!fraction.is_empty()).then_some((Moment { nanos, past_nanos, ..moment }, rest))
}

fn zone_offset(text: &[u8]) -> Option<i64> {
    let (sign, hours, minutes) = match *text {
        [b'Z' | b'z'] => return Some(0),
        [sign, h1, h2] => (sign, two_digits(h1, h2)?, 0),
        [sign, h1, h2, m1, m2] | [sign, h1, h2, b':', m1, m2] => {
            (sign, two_digits(h1, h2)?, two_digits(m1, m2)?)
        }
        _ => return None,
    };
    let seconds = (hours < 24 && minutes < 60).then_some(i64::from(hours * 3600 + minutes * 60))?;
    match sign {
        b'+' => Some(seconds),
        b'-' => Some(-seconds),
        _ => None,
    }
}

pub(crate) fn showable_day(days: i64) -> Option<i32> {
    MICROS_RANGE.contains(&days.checked_mul(86_400_000_000)?).then_some(days as i32)
}

pub(crate) fn write_date(days: i64, text: &mut String) -> fmt::Result {
    match i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days) {
        Some(date) => write!(text, "{date}"),
        None => write!(text, "{days} days"),
    }
}

fn calendar(nanos: i128) -> Option<chrono::NaiveDateTime> {
    let moment = Moment::from_nanos(nanos)?;
    Some(DateTime::from_timestamp(moment.seconds, moment.nanos)?.naive_utc())
}

/// PostgreSQL has a 24:00:00, and MySQL times that are negative or longer than a day.
pub(crate) fn write_time(nanos: i128, text: &mut String) -> fmt::Result {
    let (sign, size) = (if nanos < 0 { "-" } else { "" }, nanos.abs());
    let rest = calendar(size % (3600 * NANOS_A_SECOND)).expect("under an hour");
    write!(text, "{sign}{:02}:{}", size / (3600 * NANOS_A_SECOND), rest.format("%M:%S%.f"))
}

pub(crate) fn write_timestamp(nanos: i128, zoned: bool, text: &mut String) -> fmt::Result {
    match calendar(nanos) {
        Some(time) => write!(text, "{time:?}{}", if zoned { "Z" } else { "" }),
        None => write!(text, "{nanos} ns"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn micros(text: &str) -> Option<(i64, bool)> {
        timestamp(text.as_bytes())?.ticks(false)
    }

    #[test]
    fn timestamps_agree_with_chrono() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let expected =
                rng.i64(MICROS_RANGE.start() + 90_000_000_000..MICROS_RANGE.end() - 90_000_000_000);
            let zone = chrono::FixedOffset::east_opt(rng.i32(-1439..1440) * 60).unwrap();
            let text = chrono::DateTime::from_timestamp_micros(expected)
                .unwrap()
                .with_timezone(&zone)
                .to_rfc3339();
            assert_eq!(micros(&text), Some((expected, true)), "{text}");
        }
    }

    #[test]
    fn every_date_and_every_day_that_does_not_exist_agrees_with_chrono() {
        for year in (1..=2400).chain([9999]) {
            for (month, day) in
                (0..14).flat_map(|month| [0, 1, 28, 29, 30, 31, 32].map(|day| (month, day)))
            {
                let text = format!("{year:04}-{month:02}-{day:02}");
                let expected =
                    NaiveDate::from_ymd_opt(year, month, day).map(|date| date.to_epoch_days());
                assert_eq!(date(text.as_bytes()), expected, "{text}");
            }
        }
    }

    #[test]
    fn digits_past_the_microsecond_make_a_value_inexact() {
        assert_eq!(micros("1970-01-01T00:00:00.000001000000"), Some((1, true)));
        assert_eq!(micros("1970-01-01T00:00:00.000001000001"), Some((1, false)));
        assert_eq!(micros("1969-12-31T23:59:59.9999999Z"), Some((-1, false)));
    }

    #[test]
    fn impossible_times_are_refused() {
        for text in [
            "0000-00-00 00:00:00",
            "0000-01-01T00:00:00",
            "2023-02-29T00:00:00",
            "2016-12-31T23:59:60Z",
            "2024-01-01T24:00:00",
            "2024-01-01T00:00:00.",
            "2024-01-01T00:00.5",
            "2024-01-01T00:00:0",
            "2024-01-01T00:0::00",
            "2024,01-01T00:00:00",
            "2024-01-01T00;00:00",
            "20/4-01-01T00:00:00",
            "é24-01-01T00:00:00",
            "2024-01-01T00:00:00+2",
            "9999-12-31T23:00:00-02:00",
        ] {
            assert_eq!(micros(text), None, "{text}");
        }
    }
}
