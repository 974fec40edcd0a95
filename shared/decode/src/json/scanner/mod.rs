//! A validating JSON tokenizer that borrows from its input.

mod numbers;

use std::borrow::Cow;
use std::hint::cold_path;

use super::quoted::{Quoted, escape};
use super::words::{plain_bytes, plain_run, same_bytes};
use crate::MAX_NESTING;
use crate::fault::{Fault, Scanned};

/// Its name and its text.
pub(crate) type JsonMember<'a> = (Cow<'a, str>, &'a str);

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

    /// After a member's value: whether another follows. Quickest without white space.
    #[inline(always)]
    pub(super) fn next_member(&mut self) -> Scanned<bool> {
        if self.eat(b",") {
            return Ok(true);
        }
        cold_path();
        self.next_item(b'}')
    }

    /// Consumes the object or array that `peek` showed. `each` reads one item, with its key.
    #[inline(always)]
    pub(crate) fn each_item(
        &mut self,
        closer: u8,
        depth: usize,
        mut each: impl FnMut(&mut Self) -> Scanned<()>,
    ) -> Scanned<()> {
        let mut more = self.open(closer, depth)?;
        while more {
            each(self)?;
            more = self.next_item(closer)?;
        }
        Ok(())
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

    /// Validates one value of any kind, and returns its text.
    pub fn skip_value(&mut self, depth: usize) -> Scanned<&'a str> {
        let first = self.peek();
        let start = self.position;
        match first {
            b'"' => _ = self.string()?,
            b'-' | b'0'..=b'9' => _ = self.number()?,
            b't' | b'f' => _ = self.boolean()?,
            b'{' => self.each_item(b'}', depth, |scanner| {
                scanner.key()?;
                scanner.colon()?;
                scanner.skip_value(depth + 1).map(drop)
            })?,
            b'[' => {
                self.each_item(b']', depth, |scanner| scanner.skip_value(depth + 1).map(drop))?
            }
            _ => self.word(b"null")?,
        }
        Ok(self.since(start))
    }

    /// Whether all the rest is one valid value.
    pub(crate) fn is_one_value(mut self, depth: usize) -> bool {
        self.skip_value(depth).is_ok() && self.end().is_ok()
    }

    /// Splits all the rest, an object that `peek` showed. Its values count as `depth` levels deep.
    pub(crate) fn members(&mut self, depth: usize) -> Scanned<Vec<JsonMember<'a>>> {
        let mut members = Vec::with_capacity(8);
        self.each_item(b'}', 0, |scanner| {
            let name = scanner.key()?.into_text();
            scanner.colon()?;
            members.push((name, scanner.skip_value(depth)?));
            Ok(())
        })?;
        self.end().map(|()| members)
    }
}
