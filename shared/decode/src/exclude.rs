//! The parts of a record that must not be stored anywhere.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::fault::Scanned;
use crate::json::scanner::Scanner;

/// A tree of paths, in any letter case. Lists are no step in a path, and a dot in a key is one, so
/// a value is left out however the record happens to nest it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Exclusions {
    is_excluded: bool,
    is_map: bool,
    inside: HashMap<String, Exclusions>,
    /// Together with the paths of the node above.
    with_parent: OnceLock<Box<Exclusions>>,
}

/// A column's name has `element` for each list, which a path may leave out.
fn without_lists(path: &str) -> impl Iterator<Item = &str> {
    let steps = path.split('.').enumerate();
    steps.filter(|(depth, name)| *depth == 0 || *name != "element").map(|(_, name)| name)
}

impl Exclusions {
    pub fn add(&mut self, path: &str) {
        let path = path.to_lowercase();
        let last = path.ends_with(".element").then_some("element");
        for steps in [Vec::from_iter(path.split('.')), without_lists(&path).chain(last).collect()] {
            steps
                .into_iter()
                .fold(&mut *self, |node, name| node.inside.entry(name.into()).or_default())
                .is_excluded = true;
        }
    }

    /// In JSON, only the table tells a map from a struct.
    pub fn mark_map(&mut self, column: &str) {
        let path = column.to_lowercase();
        let node = without_lists(&path).try_fold(self, |node, name| node.inside.get_mut(name));
        node.into_iter().for_each(|node| node.is_map = true);
    }

    pub fn is_empty(&self) -> bool {
        self.inside.is_empty()
    }

    pub fn excludes(&self, path: &str) -> bool {
        self.under(path).is_some_and(Self::is_whole)
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.is_excluded
    }

    /// `None` if nothing under this key is excluded.
    pub(crate) fn under(&self, key: &str) -> Option<&Self> {
        let needs_folding = key.bytes().any(|byte| !byte.is_ascii() || byte.is_ascii_uppercase());
        let key =
            if needs_folding { std::borrow::Cow::from(key.to_lowercase()) } else { key.into() };
        key.split('.').try_fold(self, |node, name| {
            if node.is_excluded { Some(node) } else { node.inside.get(name) }
        })
    }

    /// Past a step that a path may name or leave out: a union's branch, or a map's key.
    pub(crate) fn through(&self, step: &str) -> &Self {
        let Some(named) = self.under(step).filter(|_| !self.is_excluded) else { return self };
        if named.is_excluded {
            return named;
        }
        named.with_parent.get_or_init(|| named.joined(self).into())
    }

    /// For the value of one of a map's keys. A path may also say `value`, as its column's name does.
    pub(crate) fn in_entry(&self, key: &str) -> &Self {
        match self.through(key) {
            node if node.excludes("value") => node,
            node => node.through("value"),
        }
    }

    fn joined(&self, other: &Self) -> Self {
        let names = self.inside.keys().chain(other.inside.keys());
        let none = Self::default();
        let both = |name: &String| {
            let [left, right] = [self, other].map(|node| node.inside.get(name).unwrap_or(&none));
            (name.clone(), left.joined(right))
        };
        Self {
            is_excluded: self.is_excluded || other.is_excluded,
            is_map: self.is_map,
            inside: names.map(both).collect(),
            ..Self::default()
        }
    }

    /// Copies one JSON value without its excluded members.
    pub(crate) fn filter(
        &self,
        scanner: &mut Scanner,
        kept: &mut String,
        depth: usize,
    ) -> Scanned<()> {
        let (opener, closer) = match scanner.peek() {
            b'{' => ('{', b'}'),
            b'[' => ('[', b']'),
            _ => return scanner.skip_value(depth).map(|text| kept.push_str(text)),
        };
        kept.push(opener);
        let (first, mut scratch) = (kept.len(), String::new());
        scanner.each_item(closer, depth, |scanner| {
            let separator = if kept.len() > first { "," } else { "" };
            let (start, mut node) = (scanner.position, Some(self));
            if opener == '{' {
                let key = scanner.key()?.text(&mut scratch);
                node = if self.is_map { Some(self.in_entry(key)) } else { self.under(key) };
                scanner.colon()?;
            }
            let key = scanner.since(start);
            match node {
                None => kept.extend([separator, key, scanner.skip_value(depth + 1)?]),
                Some(node) if node.is_excluded => _ = scanner.skip_value(depth + 1)?,
                Some(node) => {
                    kept.extend([separator, key]);
                    node.filter(scanner, kept, depth + 1)?;
                }
            }
            Ok(())
        })?;
        kept.push(closer.into());
        Ok(())
    }
}
