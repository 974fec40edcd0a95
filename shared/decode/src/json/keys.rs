//! Finds the column for an object's key.
//!
//! Producers nearly always repeat their key order, so each key remembers its successor and most
//! lookups are one comparison of bytes.

use foldhash::HashMap;
use iceberg::spec::NestedFieldRef;

use super::scanner::Scanner;
use crate::fault::Scanned;

/// Beyond the struct's own fields; bounds memory where keys never repeat.
const MAX_EXTRA_SPELLINGS: usize = 1024;

struct Spelling {
    /// With its quotes, exactly as it stands in the input.
    literal: Box<[u8]>,
    column: Option<usize>,
    successor: usize,
}

pub(crate) struct KeyTable {
    /// The first entry stands for the start of the object.
    spellings: Vec<Spelling>,
    by_raw_text: HashMap<Box<str>, usize>,
    by_exact_name: HashMap<String, usize>,
    by_lower_name: HashMap<String, usize>,
}

impl KeyTable {
    pub const START: usize = 0;

    pub fn new(fields: &[NestedFieldRef]) -> Self {
        let names = fields.iter().enumerate().map(|(index, field)| (field.name.clone(), index));
        Self {
            // 0xff is never in UTF-8 text, so nothing matches this entry.
            spellings: vec![Spelling {
                literal: [0xff].into(),
                column: None,
                successor: Self::START,
            }],
            by_raw_text: HashMap::default(),
            by_lower_name: names
                .clone()
                .map(|(name, index)| (name.to_lowercase(), index))
                .collect(),
            by_exact_name: names.collect(),
        }
    }

    /// Consumes the key that `peek` showed. `previous` carries the prediction from key to key.
    #[inline(always)]
    pub fn column(
        &mut self,
        scanner: &mut Scanner,
        previous: &mut usize,
    ) -> Scanned<Option<usize>> {
        let predicted = self.spellings[*previous].successor;
        let spelling = &self.spellings[predicted];
        if scanner.eat(&spelling.literal) {
            *previous = predicted;
            return Ok(spelling.column);
        }
        let (column, current) = scanner.lend(|scanner| self.look_up(scanner, *previous))?;
        *previous = current;
        Ok(column)
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        scanner: &mut Scanner,
        previous: usize,
    ) -> Scanned<(Option<usize>, usize)> {
        let start = scanner.position;
        let key = scanner.key()?;
        let index = match self.by_raw_text.get(key.raw) {
            Some(index) => *index,
            None => {
                let column = self.column_named(key.text(&mut String::new()));
                if self.spellings.len() > self.by_exact_name.len() + MAX_EXTRA_SPELLINGS {
                    return Ok((column, previous));
                }
                let literal = scanner.bytes_since(start).into();
                self.spellings.push(Spelling { literal, column, successor: Self::START });
                self.by_raw_text.insert(key.raw.into(), self.spellings.len() - 1);
                self.spellings.len() - 1
            }
        };
        self.spellings[previous].successor = index;
        Ok((self.spellings[index].column, index))
    }

    /// Another engine's table may have names that differ only in case, so an exact match wins.
    pub fn column_named(&self, name: &str) -> Option<usize> {
        self.by_exact_name
            .get(name)
            .or_else(|| self.by_lower_name.get(&name.to_lowercase()))
            .copied()
    }

    pub fn keys_seen(&self) -> impl Iterator<Item = &str> {
        self.by_raw_text.keys().map(|key| &**key)
    }
}
