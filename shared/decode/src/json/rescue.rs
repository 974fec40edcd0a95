//! Builds a record's `_rescued` object: values that no column holds, keyed by path.

use std::fmt::Write;

use foldhash::HashMap;

use super::scanner::Quoted;

/// Where a value is in its record.
#[derive(Clone, Copy)]
pub(super) enum Path<'a> {
    Root,
    /// The key as a string literal, quotes included.
    Key(&'a Path<'a>, &'a [u8]),
    Index(&'a Path<'a>, usize),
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
            Self::Key(parent, literal) => {
                parent.write_to(text);
                let mut scratch = String::new();
                let key = quoted(literal).text(&mut scratch);
                if key.is_empty() || key.contains(['.', '[', '#']) {
                    _ = write!(text, "[{}]", serde_json::Value::from(key));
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

fn quoted(literal: &[u8]) -> Quoted<'_> {
    Quoted::new(
        str::from_utf8(&literal[1..literal.len() - 1]).expect("records are checked to be UTF-8"),
    )
}

#[derive(Default)]
pub(super) struct Rescued {
    json: Vec<u8>,
    times_seen: HashMap<String, usize>,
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
        let mut key = path.to_text();
        let times =
            *self.times_seen.entry(key.clone()).and_modify(|times| *times += 1).or_insert(1);
        if times > 1 {
            _ = write!(key, "#{times}");
        }
        let separator = if self.json.pop().is_some() { b',' } else { b'{' };
        self.json.push(separator);
        serde_json::to_writer(&mut self.json, &key).expect("writing to memory");
        self.json.push(b':');
        self.json.extend_from_slice(value.as_bytes());
        self.json.push(b'}');
    }

    pub fn json(&self) -> Option<&str> {
        (!self.json.is_empty()).then(|| str::from_utf8(&self.json).expect("made of text"))
    }
}
