//! Which offsets of a topic are to be read, and where in them reading resumes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;

use anyhow::Result;
use frazil_config::Start;
use frazil_ledger::Progress;
use frazil_pipeline::Taken;

use super::{Ranges, Topic};

#[derive(Debug, Clone, Copy)]
pub enum Position {
    Offset(i64),
    Named(Start),
}

impl FromStr for Position {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(offset) if (0..i64::MAX).contains(&offset) => Ok(Self::Offset(offset)),
            _ => text
                .parse()
                .map(Self::Named)
                .map_err(|why| why.replace("expected", "expected an offset,")),
        }
    }
}

impl Position {
    /// Its offset in each partition, within what Kafka holds.
    pub fn resolve(self, topic: &Topic, extents: &Ranges) -> Result<BTreeMap<i32, i64>> {
        let by_time = match self {
            Self::Named(Start::At(time)) => topic
                .offsets_at(&Vec::from_iter(extents.keys().copied()), time.timestamp_millis())?,
            _ => BTreeMap::new(),
        };
        let offset = |partition, extent: &Range<i64>| match self {
            Self::Offset(offset) => offset,
            Self::Named(Start::Earliest) => extent.start,
            Self::Named(_) => by_time.get(partition).copied().unwrap_or(extent.end),
        };
        Ok(extents
            .iter()
            .map(|(partition, extent)| {
                (*partition, offset(partition, extent).min(extent.end).max(extent.start))
            })
            .collect())
    }

    /// As the end of a range: an offset is part of it, a time is not.
    pub fn after(self) -> Self {
        if let Self::Offset(offset) = self { Self::Offset(offset + 1) } else { self }
    }
}

/// Whether `start` is "latest", and has yet to be fixed.
pub fn awaits_first_run(start: Start, taken: &Taken) -> bool {
    start == Start::Latest && taken.generation == 0 && taken.partitions.is_empty()
}

/// Where a pipeline's `start` is in each partition.
pub fn starts(
    topic: &Topic,
    start: Start,
    extents: &Ranges,
    taken: &Taken,
) -> Result<BTreeMap<i32, i64>> {
    if start != Start::Latest {
        return Position::Named(start).resolve(topic, extents);
    }
    // "Latest" was fixed by the first run. A partition added since is wanted whole.
    let origin = |partition: i32| taken.of(partition).origin.unwrap_or(0);
    Ok(extents
        .iter()
        .map(|(partition, extent)| (*partition, origin(*partition).max(extent.start)))
        .collect())
}

/// What each partition has beyond all that has been taken from it.
pub fn tails(topic: &Topic, start: Start, taken: &Taken) -> Result<Ranges> {
    let mut extents = topic.all_extents()?;
    let starts = if awaits_first_run(start, taken) {
        Position::Named(start).resolve(topic, &extents)?
    } else {
        starts(topic, start, &extents, taken)?
    };
    for (partition, extent) in &mut extents {
        let progress = taken.of(*partition);
        extent.start =
            progress.spans.end().or(progress.origin).unwrap_or(starts[partition]).max(extent.start);
    }
    Ok(extents)
}

/// The first of the wanted offsets that has not been taken, be it in a hole. At the end of what
/// has been taken, it is the last record instead: ingest then checks that the topic is the same.
pub fn resume_at(wanted: &Range<i64>, taken: &Progress) -> i64 {
    let missing = taken.spans.next_missing(wanted.start);
    match taken.last {
        Some(last)
            if Some(missing) == taken.spans.end() && (wanted.start..missing).contains(&last.0) =>
        {
            last.0
        }
        _ => missing,
    }
}
