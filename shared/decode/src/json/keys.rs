//! Finds the column for an object's key.
//!
//! Producers nearly always repeat their key order, so each key remembers its successor and most
//! lookups are one comparison of bytes. Failing that, a weak hash makes a second guess.

use foldhash::HashMap;
use iceberg::spec::NestedFieldRef;

use super::scanner::Scanner;
use super::words::{Literal, key_hash};
use crate::fault::Scanned;

/// Beyond the struct's own fields; bounds memory where keys never repeat.
const MAX_EXTRA_SPELLINGS: usize = 2048;
const GUESSES_A_FIELD: usize = 16;

struct Spelling {
    /// The key and its colon, with the white space around them, exactly as in the input.
    literal: Literal,
    column: usize,
    successor: usize,
}

/// How far the keys of one object have been read.
#[derive(Clone, Copy)]
pub(super) struct Trail {
    previous: usize,
    predicted: usize,
}

pub(crate) struct KeyTable {
    /// The first entry stands for the start of the object.
    spellings: Vec<Spelling>,
    /// By `key_hash`, the spelling last seen with it.
    guesses: Box<[u32]>,
    by_literal: HashMap<Box<[u8]>, usize>,
    by_exact_name: HashMap<String, usize>,
    by_lower_name: HashMap<String, usize>,
}

impl KeyTable {
    const START: usize = 0;
    /// Past any column, so that one bounds check rules it out too.
    pub const NO_COLUMN: usize = usize::MAX;

    pub fn new(fields: &[NestedFieldRef]) -> Self {
        let names = fields.iter().enumerate().map(|(index, field)| (field.name.clone(), index));
        Self {
            // 0xff is never in UTF-8 text, so nothing matches this entry.
            spellings: vec![Spelling {
                literal: Literal::new(&[0xff]),
                column: Self::NO_COLUMN,
                successor: Self::START,
            }],
            guesses: vec![0; (fields.len() * GUESSES_A_FIELD).next_power_of_two()].into(),
            by_literal: HashMap::default(),
            by_lower_name: names
                .clone()
                .map(|(name, index)| (name.to_lowercase(), index))
                .collect(),
            by_exact_name: names.collect(),
        }
    }

    #[inline]
    pub(super) fn start(&self) -> Trail {
        self.trail_after(Self::START)
    }

    #[inline(always)]
    fn trail_after(&self, previous: usize) -> Trail {
        Trail { previous, predicted: self.spellings[previous].successor }
    }

    /// The last object's keys with their columns, and then any that once followed them.
    pub(super) fn last_order(&self) -> impl Iterator<Item = (&Literal, usize)> {
        let after = |spelling: &Spelling| {
            (spelling.successor != Self::START).then(|| &self.spellings[spelling.successor])
        };
        // Keys that have changed places make a circle.
        std::iter::successors(after(&self.spellings[Self::START]), move |last| after(last))
            .take(self.spellings.len())
            .map(|spelling| (&spelling.literal, spelling.column))
    }

    /// Consumes the next key and its colon.
    #[inline(always)]
    pub(super) fn column(&mut self, scanner: &mut Scanner, trail: &mut Trail) -> Scanned<usize> {
        let spelling = &self.spellings[trail.predicted];
        if spelling.literal.is_eaten(scanner) {
            *trail = Trail { previous: trail.predicted, predicted: spelling.successor };
            return Ok(spelling.column);
        }
        std::hint::cold_path();
        let (column, current) = scanner.lend(|scanner| self.guess(scanner, trail.previous))?;
        self.spellings[trail.previous].successor = current;
        *trail = self.trail_after(current);
        Ok(column)
    }

    #[inline(never)]
    fn guess(&mut self, scanner: &mut Scanner, previous: usize) -> Scanned<(usize, usize)> {
        let Some(start) = scanner.ahead() else {
            return self.look_up(scanner, previous);
        };
        let place = key_hash(start) as usize & (self.guesses.len() - 1);
        let guessed = self.guesses[place] as usize;
        let spelling = &self.spellings[guessed];
        if spelling.literal.is_eaten(scanner) {
            return Ok((spelling.column, guessed));
        }
        self.look_up(scanner, previous).inspect(|(_, found)| self.guesses[place] = *found as u32)
    }

    #[inline(never)]
    fn look_up(&mut self, scanner: &mut Scanner, previous: usize) -> Scanned<(usize, usize)> {
        let start = scanner.position;
        let key = scanner.key()?;
        scanner.colon()?;
        scanner.peek();
        let literal = scanner.bytes_since(start);
        if let Some(&index) = self.by_literal.get(literal) {
            return Ok((self.spellings[index].column, index));
        }
        let column = self.column_named(key.text(&mut String::new())).unwrap_or(Self::NO_COLUMN);
        if self.spellings.len() > self.by_exact_name.len() + MAX_EXTRA_SPELLINGS {
            return Ok((column, previous));
        }
        self.by_literal.insert(literal.into(), self.spellings.len());
        self.spellings.push(Spelling {
            literal: Literal::new(literal),
            column,
            successor: Self::START,
        });
        Ok((column, self.spellings.len() - 1))
    }

    /// Another engine's table may have names that differ only in case, so an exact match wins.
    pub fn column_named(&self, name: &str) -> Option<usize> {
        self.by_exact_name
            .get(name)
            .or_else(|| self.by_lower_name.get(&name.to_lowercase()))
            .copied()
    }

    pub fn keys_seen(&self) -> impl Iterator<Item = &str> {
        self.by_literal
            .keys()
            .filter_map(|literal| Some(Scanner::new(str::from_utf8(literal).ok()?).key().ok()?.raw))
    }
}
