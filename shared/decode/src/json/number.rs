//! JSON numbers into column types, only where the value stays what it was.

use std::fmt::LowerExp;
use std::str::FromStr;

const POWERS_OF_TEN: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

#[derive(Clone, Copy)]
pub struct Number<'a> {
    pub text: &'a [u8],
    pub negative: bool,
    /// All digits as one integer; meaningless past 19 of them.
    pub mantissa: u64,
    /// `usize::MAX` where there is an exponent, which rules out every shortcut.
    pub digits: usize,
    pub fraction_digits: usize,
}

impl Number<'_> {
    /// Spelled with neither a fraction nor an exponent.
    pub fn is_whole(self) -> bool {
        self.fraction_digits == 0 && self.digits != usize::MAX
    }

    #[inline(always)]
    fn short_mantissa(self) -> i64 {
        if self.negative { -(self.mantissa as i64) } else { self.mantissa as i64 }
    }

    #[inline(always)]
    pub fn to_long(self) -> Option<i64> {
        if self.digits <= 18 && self.fraction_digits == 0 {
            return Some(self.short_mantissa());
        }
        scaled(self.text, 0)?.try_into().ok()
    }

    /// The number times ten to the `scale`, if that is whole.
    #[inline(always)]
    pub fn to_scaled(self, scale: u32) -> Option<i128> {
        match (scale as usize).checked_sub(self.fraction_digits) {
            Some(zeros @ ..=18) if self.digits <= 18 => {
                Some(i128::from(self.short_mantissa()) * i128::from(10i64.pow(zeros as u32)))
            }
            _ => scaled(self.text, scale),
        }
    }

    #[inline(always)]
    pub fn to_double(self) -> Option<f64> {
        if self.digits <= 15 {
            return Some(self.short_double());
        }
        floating(self.text, self.is_whole())
    }

    /// Any 15 digits survive a double, and dividing two exact doubles rounds correctly.
    #[inline(always)]
    pub(super) fn short_double(self) -> f64 {
        let size = self.mantissa as i64 as f64 / POWERS_OF_TEN[self.fraction_digits];
        if self.negative { -size } else { size }
    }

    pub fn to_float(self) -> Option<f32> {
        floating(self.text, self.is_whole())
    }
}

/// A number's size as significant digits times a power of ten.
struct Significant<'a> {
    /// From the first non-zero digit to the last; may hold the decimal point.
    span: &'a [u8],
    exponent: i64,
}

impl<'a> Significant<'a> {
    fn of(text: &'a [u8]) -> Self {
        let (body, tail) =
            text.split_at(text.iter().position(|byte| byte | 0x20 == b'e').unwrap_or(text.len()));
        let non_zero = |byte: &u8| (b'1'..=b'9').contains(byte);
        let (Some(first), Some(last)) =
            (body.iter().position(non_zero), body.iter().rposition(non_zero))
        else {
            return Self { span: &[], exponent: 0 };
        };
        let exponent_digits = tail.iter().filter(|byte| byte.is_ascii_digit());
        let size = exponent_digits
            .fold(0, |sum: i64, digit| (sum * 10 + i64::from(digit - b'0')).min(1 << 40));
        let point = body.iter().position(|byte| *byte == b'.').unwrap_or(body.len());
        let place = point as i64 - last as i64 - i64::from(last < point);
        Self {
            span: &body[first..=last],
            exponent: place + if tail.contains(&b'-') { -size } else { size },
        }
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.span.iter().filter(|byte| **byte != b'.').map(|digit| digit - b'0')
    }

    fn is_spelled(&self, text: &str) -> bool {
        let other = Significant::of(text.as_bytes());
        self.exponent == other.exponent && self.digits().eq(other.digits())
    }
}

#[inline(never)]
fn scaled(text: &[u8], scale: u32) -> Option<i128> {
    let number = Significant::of(text);
    let digits = number
        .digits()
        .try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.into()))?;
    let zeros = u32::try_from(number.exponent + i64::from(scale)).ok()?;
    let size = digits.checked_mul(10i128.checked_pow(zeros)?)?;
    Some(if text[0] == b'-' { -size } else { size })
}

/// A fraction fits if the float prints as it, in the shortest form or to as many digits.
/// A whole number must be the float's exact value.
#[inline(never)]
fn floating<F>(text: &[u8], whole: bool) -> Option<F>
where
    F: FromStr + LowerExp + zmij::Float + Into<f64> + Copy,
{
    /// No double has more significant digits.
    const MAX_DIGITS: usize = 767;
    let value: F =
        str::from_utf8(text).ok()?.parse().ok().filter(|value: &F| (*value).into().is_finite())?;
    let number = Significant::of(text);
    if !whole && number.is_spelled(zmij::Buffer::new().format_finite(value)) {
        return Some(value);
    }
    let digits = if whole { text.len() } else { number.digits().count() };
    let precision = digits.clamp(1, MAX_DIGITS) - 1;
    number.is_spelled(&format!("{value:.precision$e}")).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Number<'_> {
        Number::parse(text).unwrap()
    }

    #[test]
    fn longs_are_exact() {
        for (text, expected) in [
            ("2.5", None),
            ("2.0", Some(2)),
            ("-1e3", Some(-1000)),
            ("1200e-2", Some(12)),
            ("0e99999999999999999999", Some(0)),
            ("1e-99999999999999999999", None),
            ("-9223372036854775808", Some(i64::MIN)),
            ("9223372036854775808", None),
            ("18446744073709551617", None),
        ] {
            assert_eq!(number(text).to_long(), expected, "{text}");
        }
    }

    #[test]
    fn doubles_keep_every_digit() {
        for (text, expected) in [
            ("0.1", Some(0.1)),
            ("0.10000000000000001", Some(0.1)),
            ("0.30000000000000004", Some(0.1 + 0.2)),
            ("0.30000000000000005", None),
            ("9007199254740993", None),
            ("9007199254740993.0", None),
            ("100000000000000000000000", None),
            ("1e23", Some(1e23)),
            ("18446744073709551616", Some(2f64.powi(64))),
            ("1e400", None),
            ("1e-400", None),
            ("5e-324", Some(5e-324)),
        ] {
            assert_eq!(number(text).to_double(), expected, "{text}");
        }
    }

    #[test]
    fn floats_keep_every_digit() {
        assert_eq!(number("0.1").to_float(), Some(0.1));
        assert_eq!(number("0.10000000149011612").to_float(), Some(0.1));
        assert_eq!(number("0.123456789").to_float(), None);
        assert_eq!(number("16777217").to_float(), None);
    }

    #[test]
    fn decimals_are_never_rounded() {
        assert_eq!(number("7.25").to_scaled(0), None);
        assert_eq!(number("0.129").to_scaled(2), None);
        assert_eq!(number("2.5e2").to_scaled(2), Some(25000));
        assert_eq!(number("-0.1200").to_scaled(2), Some(-12));
        assert_eq!(number("1").to_scaled(30), Some(10i128.pow(30)));
    }
}
