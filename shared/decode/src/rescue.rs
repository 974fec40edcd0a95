//! Builds a record's `_rescued` object: values that no column holds, keyed by path.

use std::fmt::Write;
use std::hash::BuildHasher;

use foldhash::HashMap;

use crate::Datum;
use crate::datum::begin_json_item;
use crate::json::quoted::Quoted;

/// Where a value is in its record.
#[derive(Clone, Copy)]
pub(crate) enum Path<'a> {
    Root,
    /// The key as a string literal, quotes included.
    Key(&'a Path<'a>, &'a [u8]),
    Name(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
    /// A path that is text already.
    Spelled(&'a str),
}

impl Path<'_> {
    /// `a.b[2]`, with brackets and quotes around a key that could be misread: `a["x.y"]`.
    fn write_to(&self, text: &mut String) {
        match self {
            Self::Root => {}
            Self::Index(parent, index) => {
                parent.write_to(text);
                _ = write!(text, "[{index}]");
            }
            Self::Spelled(path) => text.push_str(path),
            Self::Key(parent, literal) => {
                Path::Name(parent, quoted(literal).text(&mut String::new())).write_to(text)
            }
            Self::Name(parent, key) => {
                parent.write_to(text);
                if key.is_empty() || key.contains(['.', '[', '#']) {
                    _ = write!(text, "[{}]", serde_json::Value::from(*key));
                } else {
                    text.push_str(if matches!(parent, Self::Root) { "" } else { "." });
                    text.push_str(key);
                }
            }
        }
    }

    pub fn to_text(self) -> String {
        let mut text = String::new();
        self.write_to(&mut text);
        text
    }
}

/// The keys in a path's text, as far as the first list.
pub fn keys_of_path(mut path: &str) -> Vec<String> {
    let mut keys = Vec::new();
    loop {
        let rest = path.strip_prefix('.').unwrap_or(path);
        let plain = rest.split(['.', '[', '#']).next().unwrap_or_default();
        let mut literal =
            serde_json::Deserializer::from_str(rest.strip_prefix('[').unwrap_or_default())
                .into_iter();
        let (key, length) = match literal.next() {
            Some(Ok(key)) => (key, literal.byte_offset() + "[]".len()),
            _ if plain.is_empty() => return keys,
            _ => (plain.to_owned(), plain.len()),
        };
        keys.push(key);
        path = rest.get(length..).unwrap_or_default();
    }
}

fn quoted(literal: &[u8]) -> Quoted<'_> {
    Quoted::new(
        str::from_utf8(&literal[1..literal.len() - 1]).expect("records are checked to be UTF-8"),
    )
}

#[derive(Default)]
pub(crate) struct Rescued {
    json: String,
    /// By the path's hash. Two paths with one hash only get the second a number.
    times_seen: HashMap<u64, usize>,
    key: String,
}

impl Rescued {
    #[inline]
    pub fn clear(&mut self) {
        if !self.json.is_empty() {
            self.json.clear();
            self.times_seen.clear();
            // One huge record must not make clearing slow for all that follow.
            self.times_seen.shrink_to(64);
        }
    }

    pub fn len(&self) -> usize {
        self.json.len()
    }

    /// A path that repeats, as with duplicate keys, gets `#2`, `#3` and so on.
    pub fn add(&mut self, path: &Path, value: &str) {
        self.key.clear();
        path.write_to(&mut self.key);
        let hash = self.times_seen.hasher().hash_one(&self.key);
        let times = *self.times_seen.entry(hash).and_modify(|times| *times += 1).or_insert(1);
        if times > 1 {
            _ = write!(self.key, "#{times}");
        }
        if self.json.pop().is_none() {
            self.json.push('{');
        }
        begin_json_item(Some(Datum::Text(&self.key)), &mut self.json);
        self.json.extend([value, "}"]);
    }

    pub fn json(&self) -> Option<&str> {
        (!self.json.is_empty()).then_some(&self.json)
    }
}
