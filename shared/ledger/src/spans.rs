//! Sets of offsets, held as ranges.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Sorted ranges that neither touch nor overlap. As text they are inclusive: `0-9,500-505`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Spans(Vec<Range<i64>>);

impl Spans {
    pub fn ranges(&self) -> &[Range<i64>] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many offsets there are.
    pub fn count(&self) -> u64 {
        self.0.iter().map(|range| range.end.abs_diff(range.start)).sum()
    }

    pub fn start(&self) -> Option<i64> {
        self.0.first().map(|range| range.start)
    }

    /// One past the highest offset.
    pub fn end(&self) -> Option<i64> {
        self.0.last().map(|range| range.end)
    }

    fn ending_after(&self, offset: i64) -> &[Range<i64>] {
        &self.0[self.0.partition_point(|range| range.end <= offset)..]
    }

    /// The lowest offset from `offset` on that is not in the set.
    pub fn next_missing(&self, offset: i64) -> i64 {
        self.ending_after(offset)
            .first()
            .filter(|range| range.start <= offset)
            .map_or(offset, |range| range.end)
    }

    pub fn contains(&self, offset: i64) -> bool {
        self.next_missing(offset) != offset
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|range| self.next_missing(range.start) >= range.end)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        other.0.iter().any(|range| {
            self.ending_after(range.start).first().is_some_and(|next| next.start < range.end)
        })
    }

    pub fn insert(&mut self, range: Range<i64>) {
        if range.is_empty() {
            return;
        }
        let touched = self.0.partition_point(|old| old.end < range.start)
            ..self.0.partition_point(|old| old.start <= range.end);
        let merged = self.0[touched.clone()]
            .iter()
            .fold(range, |all, old| all.start.min(old.start)..all.end.max(old.end));
        self.0.splice(touched, [merged]);
    }

    pub fn extend(&mut self, other: &Self) {
        other.0.iter().for_each(|range| self.insert(range.clone()));
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut rest = Self::default();
        for range in &self.0 {
            let mut start = range.start;
            for cut in other.ending_after(start).iter().take_while(|cut| cut.start < range.end) {
                rest.insert(start..cut.start);
                start = cut.end;
            }
            rest.insert(start..range.end);
        }
        rest
    }

    pub fn within(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }

    /// The gaps between the ranges.
    pub fn holes(&self) -> Self {
        Self(self.0.windows(2).map(|pair| pair[0].end..pair[1].start).collect())
    }
}

impl From<Range<i64>> for Spans {
    fn from(range: Range<i64>) -> Self {
        [range].into_iter().collect()
    }
}

impl FromIterator<Range<i64>> for Spans {
    fn from_iter<I: IntoIterator<Item = Range<i64>>>(ranges: I) -> Self {
        let mut spans = Self::default();
        ranges.into_iter().for_each(|range| spans.insert(range));
        spans
    }
}

impl fmt::Display for Spans {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, range) in self.0.iter().enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, range.start)?;
            if range.end - 1 > range.start {
                write!(f, "-{}", range.end - 1)?;
            }
        }
        Ok(())
    }
}

impl FromStr for Spans {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last): (i64, i64) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
            (first <= last).then_some(first..last.checked_add(1)?)
        };
        let parts = text.split(',').filter(|part| !part.trim().is_empty());
        parts
            .map(|part| {
                range(part).ok_or(format!("\"{part}\" is not an offset or a range such as 10-19"))
            })
            .collect()
    }
}

impl From<Spans> for String {
    fn from(spans: Spans) -> Self {
        spans.to_string()
    }
}

impl TryFrom<String> for Spans {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn random(rng: &mut fastrand::Rng) -> (Spans, BTreeSet<i64>) {
        let ranges: Vec<_> = (0..rng.usize(..6)).map(|_| rng.i64(0..40)).collect();
        let ranges: Vec<_> = ranges.into_iter().map(|start| start..start + rng.i64(0..9)).collect();
        (ranges.iter().cloned().collect(), ranges.into_iter().flatten().collect())
    }

    fn offsets(spans: &Spans) -> BTreeSet<i64> {
        assert!(spans.0.windows(2).all(|pair| pair[0].end < pair[1].start), "{spans:?}");
        spans.0.iter().cloned().flatten().collect()
    }

    #[test]
    fn spans_behave_as_sets_of_offsets() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let ((mut a, a_set), (b, b_set)) = (random(&mut rng), random(&mut rng));
            assert_eq!(offsets(&a), a_set);
            assert_eq!(a.to_string().parse(), Ok(a.clone()));
            assert!((0..50).all(|offset| a.contains(offset) == a_set.contains(&offset)));
            assert_eq!(a.covers(&b), a_set.is_superset(&b_set));
            assert_eq!(a.overlaps(&b), !a_set.is_disjoint(&b_set));
            assert_eq!(offsets(&a.without(&b)), &a_set - &b_set);
            assert_eq!(offsets(&a.within(&b)), &a_set & &b_set);
            a.extend(&b);
            assert_eq!(offsets(&a), &a_set | &b_set);
        }
    }
}
