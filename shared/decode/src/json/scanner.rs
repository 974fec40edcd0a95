//! A validating JSON tokenizer that borrows from its input.

use std::hint::cold_path;

use super::number::Number;
use super::words::{Digits, plain_bytes, plain_run, same_bytes};
use crate::MAX_NESTING;
use crate::fault::{Fault, Scanned};

const POWERS_OF_TEN: [u64; 9] =
    [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// The inside of a string literal, known to be valid.
#[derive(Clone, Copy)]
pub struct Quoted<'a> {
    pub raw: &'a str,
    escaped: bool,
}

impl<'a> Quoted<'a> {
    pub fn new(raw: &'a str) -> Self {
        Self { raw, escaped: raw.contains('\\') }
    }

    #[inline]
    pub fn into_text(self) -> std::borrow::Cow<'a, str> {
        if self.escaped {
            unescape(self.raw, &mut String::new()).to_owned().into()
        } else {
            self.raw.into()
        }
    }

    #[inline]
    pub fn text<'s>(self, scratch: &'s mut String) -> &'s str
    where
        'a: 's,
    {
        if self.escaped { unescape(self.raw, scratch) } else { self.raw }
    }
}

fn unescape<'s>(mut raw: &str, text: &'s mut String) -> &'s str {
    text.clear();
    while let Some(at) = memchr::memchr(b'\\', raw.as_bytes()) {
        let (character, length) = escape(&raw.as_bytes()[at..]).expect("checked when scanned");
        text.push_str(&raw[..at]);
        text.push(character);
        raw = &raw[at + length..];
    }
    text.push_str(raw);
    text
}

/// The character that the escape at the start of `bytes` stands for, and its length.
fn escape(bytes: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |sum, digit| Some(sum << 4 | char::from(*digit).to_digit(16)?))
    };
    let simple = match *bytes.get(1)? {
        byte @ (b'"' | b'\\' | b'/') => char::from(byte),
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => {
            return match unit(0)? {
                high @ 0xd800..0xdc00 => {
                    let low = unit(6).filter(|low| (0xdc00..0xe000).contains(low))?;
                    Some((char::from_u32(0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00))?, 12))
                }
                code => Some((char::from_u32(code)?, 6)),
            };
        }
    };
    Some((simple, 2))
}

#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    text: &'a str,
    pub position: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, position: 0 }
    }

    #[inline(always)]
    fn byte_at(&self, position: usize) -> u8 {
        self.text.as_bytes().get(position).copied().unwrap_or(0)
    }

    /// Skips white space and shows the next byte, or 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            let byte = self.byte_at(self.position);
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
                return byte;
            }
            self.position += 1;
        }
    }

    #[inline(always)]
    pub(super) fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.position..).unwrap_or_default()
    }

    /// The next `N` bytes, if there are so many. In a loop this takes one comparison.
    #[inline(always)]
    pub(super) fn ahead<const N: usize>(&self) -> Option<&'a [u8; N]> {
        if self.position >= self.text.len().saturating_sub(N - 1) {
            cold_path();
            return None;
        }
        // SAFETY: the text has `N` bytes from this position.
        Some(unsafe { &*self.text.as_ptr().add(self.position).cast() })
    }

    #[inline(always)]
    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.position]
    }

    #[inline(always)]
    pub fn bytes_since(&self, start: usize) -> &'a [u8] {
        &self.text.as_bytes()[start..self.position]
    }

    /// Lends a copy to code that is not inlined, so that the original can stay in registers.
    #[inline(always)]
    pub fn lend<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let mut copy = *self;
        let result = work(&mut copy);
        self.position = copy.position;
        result
    }

    pub fn end(&mut self) -> Scanned<()> {
        self.peek();
        if self.position == self.text.len() { Ok(()) } else { Err(Fault::TrailingText) }
    }

    /// Consumes `expected` if it comes next.
    #[inline(always)]
    pub fn eat(&mut self, expected: &[u8]) -> bool {
        let next = self.text.as_bytes().get(self.position..self.position + expected.len());
        let found = next.is_some_and(|next| same_bytes(next, expected));
        if found {
            self.position += expected.len();
        }
        found
    }

    /// The same, where the length is known beforehand.
    #[inline(always)]
    pub fn eat_exact<const N: usize>(&mut self, expected: &[u8; N]) -> bool {
        let found = self.ahead() == Some(expected);
        if found {
            self.position += N;
        }
        found
    }

    #[inline(always)]
    pub fn word(&mut self, word: &[u8]) -> Scanned<()> {
        if self.eat(word) { Ok(()) } else { Err(Fault::ExpectedValue) }
    }

    #[inline(always)]
    pub fn boolean(&mut self) -> Scanned<bool> {
        if self.eat(b"true") { Ok(true) } else { self.word(b"false").map(|()| false) }
    }

    /// Consumes the bracket that `peek` showed, and says whether an item follows.
    #[inline(always)]
    pub fn open(&mut self, closer: u8, depth: usize) -> Scanned<bool> {
        if depth >= MAX_NESTING {
            return Err(Fault::TooDeep);
        }
        self.position += 1;
        let empty = self.peek() == closer;
        self.position += usize::from(empty);
        Ok(!empty)
    }

    /// After an item: whether another follows.
    #[inline(always)]
    pub fn next_item(&mut self, closer: u8) -> Scanned<bool> {
        let byte = self.peek();
        if byte != b',' && byte != closer {
            return Err(Fault::ExpectedSeparator);
        }
        self.position += 1;
        Ok(byte == b',')
    }

    #[inline(always)]
    pub fn colon(&mut self) -> Scanned<()> {
        if self.peek() != b':' {
            return Err(Fault::ExpectedColon);
        }
        self.position += 1;
        Ok(())
    }

    /// A member's key, without the colon.
    #[inline]
    pub fn key(&mut self) -> Scanned<Quoted<'a>> {
        if self.peek() == b'"' { self.string() } else { Err(Fault::ExpectedKey) }
    }

    /// The string whose opening quote `peek` showed.
    #[inline(always)]
    pub fn string(&mut self) -> Scanned<Quoted<'a>> {
        let bytes = self.text.as_bytes();
        let start = self.position + 1;
        let mut escaped = false;
        self.position = start;
        loop {
            self.position += plain_run(&bytes[self.position..]);
            match self.byte_at(self.position) {
                b'"' => {
                    let raw = self.since(start);
                    self.position += 1;
                    return Ok(Quoted { raw, escaped });
                }
                b'\\' => {
                    self.position += escape(&bytes[self.position..]).ok_or(Fault::BadEscape)?.1;
                    escaped = true;
                }
                _ => return Err(Fault::BadString),
            }
        }
    }

    /// Consumes a string if one without escapes comes next.
    #[inline(always)]
    pub fn unescaped_string(&mut self) -> Option<&'a [u8]> {
        if let Some([b'"', block @ ..]) = self.ahead::<33>()
            && let Some((text, [b'"', ..])) = block.split_at_checked(plain_bytes(block))
        {
            self.position += text.len() + 2;
            return Some(text);
        }
        let inside = self.rest().strip_prefix(b"\"")?;
        let (text, [b'"', ..]) = inside.split_at_checked(plain_run(inside))? else { return None };
        self.position += text.len() + 2;
        Some(text)
    }

    /// Consumes the string that `peek` showed if `read` takes it as it stands. This does not look
    /// for escapes or control characters, so `read` must take no text that has any.
    #[inline(always)]
    pub fn plain_string<T>(&mut self, read: impl FnOnce(&'a [u8]) -> Option<T>) -> Option<T> {
        let inside = self.rest().strip_prefix(b"\"")?;
        let length = memchr::memchr(b'"', inside)?;
        read(&inside[..length]).inspect(|_| self.position += length + 2)
    }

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
    pub(super) fn short_whole(&mut self) -> Option<i64> {
        let word = self.ahead()?;
        let digits = Digits::new(word);
        (digits.is_whole_part() && matches!(digits.stop(word), b',' | b'}')).then(|| {
            self.position += digits.count();
            digits.value() as i64
        })
    }

    /// The same for up to six digits with a point among them.
    #[inline(always)]
    pub(super) fn short_fraction(&mut self) -> Option<Number<'a>> {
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

    /// Validates one value of any kind, and returns its text.
    pub fn skip_value(&mut self, depth: usize) -> Scanned<&'a str> {
        let first = self.peek();
        let start = self.position;
        match first {
            b'"' => _ = self.string()?,
            b'-' | b'0'..=b'9' => _ = self.number()?,
            b't' | b'f' => _ = self.boolean()?,
            b'{' | b'[' => {
                let closer = if first == b'{' { b'}' } else { b']' };
                let mut more = self.open(closer, depth)?;
                while more {
                    if first == b'{' {
                        self.key()?;
                        self.colon()?;
                    }
                    self.skip_value(depth + 1)?;
                    more = self.next_item(closer)?;
                }
            }
            _ => self.word(b"null")?,
        }
        Ok(self.since(start))
    }
}
