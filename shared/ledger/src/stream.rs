//! Streams, and how much of each has been taken.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Spans;

/// Begins the source of a stream of dead letters.
pub const REDRIVE_PREFIX: &str = "redrive:";

/// One Kafka partition in one life of its topic, or one input file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId {
    /// A topic; or `input:<hash>`, `replay:<topic>`, `redrive:<uuid>` or `again:<uuid>`, which no
    /// topic can be named.
    pub source: String,
    pub generation: i32,
    pub partition: i32,
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}/{}", self.source, self.generation, self.partition)
    }
}

impl FromStr for StreamId {
    type Err = frazil_table::Error;

    fn from_str(text: &str) -> frazil_table::Result<Self> {
        let parse = || {
            let mut parts = text.rsplitn(3, '/');
            let (partition, generation) =
                (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
            Some(Self { source: parts.next()?.into(), generation, partition })
        };
        parse().ok_or_else(|| Self::Err::Invalid(format!("\"{text}\" does not name a stream")))
    }
}

/// A record's offset, and a hash of its timestamp and key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint(pub i64, pub u32);

/// What has been taken from a stream, with the evidence to tell it from a later topic of the
/// same name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub spans: Spans,
    /// Where the pipeline first began to read. Offsets below it are not missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<i64>,
    /// Offsets below this were written by another tool, before the table was adopted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopted_below: Option<i64>,
    /// How many holes were given up on, to keep their number bounded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed_holes: Option<u64>,
    /// The newest timestamp taken, in milliseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newest: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first: Option<Fingerprint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Fingerprint>,
    /// A hash of the MSK cluster's ARN.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<u32>,
    /// Only in the table, where the committer keeps it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reached: Option<Reached>,
}

/// In milliseconds since the epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reached {
    /// The timestamp of the stream's last record, or the time when it was taken if that is earlier.
    pub time: i64,
    pub first_heard: i64,
    pub last_heard: i64,
}

impl Progress {
    /// Taking in the same gain twice changes nothing.
    pub fn absorb(&mut self, gain: &Self) {
        self.spans.extend(&gain.spans);
        self.origin = self.origin.or(gain.origin);
        self.adopted_below = self.adopted_below.max(gain.adopted_below);
        self.closed_holes = self.closed_holes.max(gain.closed_holes);
        self.newest = self.newest.max(gain.newest);
        self.first = self.first.into_iter().chain(gain.first).min();
        self.last = self.last.max(gain.last);
        self.cluster = self.cluster.or(gain.cluster);
    }

    /// The offsets that are missing between where reading began and the last that was taken.
    pub fn holes(&self) -> Spans {
        let start = self.origin.into_iter().chain(self.spans.start()).min().unwrap_or(0);
        Spans::from(start..self.spans.end().unwrap_or(start)).without(&self.spans)
    }

    pub fn forget_evidence(&mut self) {
        (self.newest, self.first, self.last, self.cluster) = (None, None, None, None);
    }

    /// What must be absorbed into `earlier` to give `self`, and no more: bytes are billed.
    pub fn gain_over(&self, earlier: &Self) -> Self {
        fn changed<T: PartialEq>(now: Option<T>, before: Option<T>) -> Option<T> {
            if now == before { None } else { now }
        }
        Self {
            spans: self.spans.without(&earlier.spans),
            origin: changed(self.origin, earlier.origin),
            adopted_below: changed(self.adopted_below, earlier.adopted_below),
            closed_holes: changed(self.closed_holes, earlier.closed_holes),
            newest: changed(self.newest, earlier.newest),
            first: changed(self.first, earlier.first),
            last: changed(self.last, earlier.last),
            cluster: changed(self.cluster, earlier.cluster),
            reached: None,
        }
    }
}
