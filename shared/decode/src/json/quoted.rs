//! String literals and their escapes.

use std::borrow::Cow;

/// The inside of a string literal, known to be valid.
#[derive(Clone, Copy)]
pub struct Quoted<'a> {
    pub raw: &'a str,
    pub(super) escaped: bool,
}

impl<'a> Quoted<'a> {
    pub fn new(raw: &'a str) -> Self {
        Self { raw, escaped: raw.contains('\\') }
    }

    #[inline]
    pub fn into_text(self) -> Cow<'a, str> {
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
pub(super) fn escape(bytes: &[u8]) -> Option<(char, usize)> {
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
