//! The tokenizer's numbers.

use super::Scanner;
use crate::fault::{Fault, Scanned};
use crate::json::number::Number;
use crate::json::words::Digits;

const POWERS_OF_TEN: [u64; 9] =
    [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

impl<'a> Number<'a> {
    /// `None` unless all of the text is one number.
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let mut scanner = Scanner::new(text);
        scanner.number().ok().filter(|_| scanner.position == text.len())
    }
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    fn digits(&mut self, sum: &mut u64) -> usize {
        let start = self.position;
        while let Some(word) = self.ahead() {
            let digits = Digits::new(word);
            let count = digits.count();
            *sum = sum.wrapping_mul(POWERS_OF_TEN[count]).wrapping_add(digits.value());
            self.position += count;
            if count < word.len() {
                return self.position - start;
            }
        }
        loop {
            let digit = self.byte_at(self.position).wrapping_sub(b'0');
            if digit > 9 {
                return self.position - start;
            }
            *sum = sum.wrapping_mul(10).wrapping_add(u64::from(digit));
            self.position += 1;
        }
    }

    /// Consumes a whole number of up to seven digits, without a sign, if one comes next.
    #[inline(always)]
    pub(crate) fn short_whole(&mut self) -> Option<i64> {
        let word = self.ahead()?;
        let digits = Digits::new(word);
        (digits.is_whole_part() && matches!(digits.stop(word), b',' | b'}')).then(|| {
            self.position += digits.count();
            digits.value() as i64
        })
    }

    /// The same for up to six digits with a point among them.
    #[inline(always)]
    pub(crate) fn short_fraction(&mut self) -> Option<Number<'a>> {
        let word = self.ahead()?;
        let whole = Digits::new(word);
        let all = whole.with_fraction();
        let (length, fraction_digits) = (all.count(), all.count().wrapping_sub(whole.count() + 1));
        let is_fraction = whole.stop(word) == b'.'
            && matches!(all.stop(word), b',' | b'}')
            && whole.is_whole_part()
            && (1..6).contains(&fraction_digits);
        is_fraction.then(|| {
            self.position += length;
            let (text, digits) = (&word[..length], length - 1);
            Number {
                text,
                negative: false,
                mantissa: all.value_without(whole),
                digits,
                fraction_digits,
            }
        })
    }

    #[inline(always)]
    pub fn number(&mut self) -> Scanned<Number<'a>> {
        let start = self.position;
        let negative = self.byte_at(start) == b'-';
        self.position += usize::from(negative);
        let leading_zero = self.byte_at(self.position) == b'0';
        let mut mantissa = 0;
        let whole_digits = self.digits(&mut mantissa);
        if whole_digits == 0 || (leading_zero && whole_digits > 1) {
            return Err(Fault::BadNumber);
        }
        let mut fraction_digits = 0;
        if self.byte_at(self.position) == b'.' {
            self.position += 1;
            fraction_digits = self.digits(&mut mantissa);
            if fraction_digits == 0 {
                return Err(Fault::BadNumber);
            }
        }
        let has_exponent = self.byte_at(self.position) | 0x20 == b'e';
        if has_exponent {
            self.position +=
                1 + usize::from(matches!(self.byte_at(self.position + 1), b'+' | b'-'));
            if self.digits(&mut 0) == 0 {
                return Err(Fault::BadNumber);
            }
        }
        let text = self.bytes_since(start);
        let digits = if has_exponent { usize::MAX } else { whole_digits + fraction_digits };
        Ok(Number { text, negative, mantissa, digits, fraction_digits })
    }
}
