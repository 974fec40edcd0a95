//! What a table's properties say has been committed to it.
//!
//! Properties outlive snapshots, and Frazil changes these only in a commit that is conditional
//! on the table's current snapshot.

use std::collections::{BTreeMap, HashMap};

use frazil_ledger::{Cause, Cursor, PendingFile, Progress, StreamId, format};
use frazil_table::Table;
use frazil_table::snapshot::NewSnapshot;
use iceberg::spec::SnapshotRef;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Remedy, Result};

const STREAM_PREFIX: &str = "frazil.stream.";
const OUTBOX_PREFIX: &str = "frazil.outbox.";
const OWED_PREFIX: &str = "frazil.owed.";
const HEAD: &str = "frazil.head";

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Committed {
    pub streams: BTreeMap<StreamId, Progress>,
    /// `None` until Frazil's first commit.
    pub head: Option<Head>,
    /// Dead letters that this table has accounted for, and that their own table may still lack,
    /// by the sequence number of the commit that owes them.
    pub outbox: BTreeMap<i64, PendingFile>,
    /// The same for routed and derived rows.
    pub owed: BTreeMap<i64, OwedList>,
}

/// Names a file, since the list itself can be long.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct OwedList {
    pub path: String,
}

impl format::Stored for OwedList {
    fn format(&self) -> u32 {
        2
    }
}

impl OwedList {
    pub fn property(&self, sequence_number: i64) -> (String, String) {
        (owed_key(sequence_number), format::encode(self))
    }
}

pub(crate) fn owed_key(sequence_number: i64) -> String {
    format!("{OWED_PREFIX}{sequence_number}")
}

/// Frazil's last commit of offsets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub snapshot_id: i64,
    pub sequence_number: i64,
    /// In milliseconds since the epoch.
    pub time: i64,
    /// Each topic's current generation, where it is not 0.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub generations: BTreeMap<String, i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewinds: Option<u32>,
    /// An adopted table may do without Frazil's columns.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_own_columns: bool,
    /// The table has properties that a release which reads only format 1 would overlook.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_format_2: bool,
    /// The last truncate, which also removes older changes that a lagging partition brings later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub truncated: Option<crate::upsert::Stamp>,
    /// The same for a snapshot that has replaced the rows: a Kafka timestamp.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced_at: Option<i64>,
    /// What an upsert's next round must know of earlier ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<PendingFile>,
}

impl format::Stored for Head {
    fn format(&self) -> u32 {
        1 + u32::from(self.needs_format_2)
    }
}

pub(crate) fn outbox_key(sequence_number: i64) -> String {
    format!("{OUTBOX_PREFIX}{sequence_number}")
}

impl Committed {
    pub fn read(table: &Table) -> Result<Self> {
        let mut committed = Self::default();
        for (key, value) in table.metadata.properties() {
            let what = || format!("the table property {key}");
            if let Some(stream) = key.strip_prefix(STREAM_PREFIX) {
                committed
                    .streams
                    .insert(stream.parse()?, format::decode(&what(), value.as_bytes())?);
            } else if let Some(Ok(sequence_number)) =
                key.strip_prefix(OUTBOX_PREFIX).map(str::parse)
            {
                committed
                    .outbox
                    .insert(sequence_number, format::decode(&what(), value.as_bytes())?);
            } else if let Some(Ok(sequence_number)) = key.strip_prefix(OWED_PREFIX).map(str::parse)
            {
                committed.owed.insert(sequence_number, format::decode(&what(), value.as_bytes())?);
            } else if key == HEAD {
                committed.head = Some(format::decode(&what(), value.as_bytes())?);
            }
        }
        Ok(committed)
    }

    pub fn generation(&self, topic: &str) -> i32 {
        self.head.as_ref().and_then(|head| head.generations.get(topic)).copied().unwrap_or(0)
    }

    /// As it will be once these streams are recorded.
    pub fn with(&self, streams: &BTreeMap<StreamId, Progress>) -> Self {
        let mut next = self.clone();
        next.streams.extend(streams.clone());
        next
    }

    /// The streams of a topic's current generation, by partition.
    pub fn partitions<'a>(&'a self, topic: &'a str) -> impl Iterator<Item = (i32, &'a Progress)> {
        let generation = self.generation(topic);
        let current = self
            .streams
            .iter()
            .filter(move |(stream, _)| stream.source == topic && stream.generation == generation);
        current.map(|(stream, progress)| (stream.partition, progress))
    }

    /// What a stream's cursor starts as.
    pub fn first_cursor(&self, stream: &StreamId) -> Cursor {
        let progress =
            Progress { reached: None, ..self.streams.get(stream).cloned().unwrap_or_default() };
        let rewinds = self.head.as_ref().and_then(|head| head.rewinds);
        Cursor { link: progress.spans.end().map(|end| end - 1), progress, sequence: 0, rewinds }
    }

    /// A cursor from before a rewind, which a restored ledger can bring back, claims offsets that
    /// neither the table nor any result has.
    pub fn trusts(&self, cursor: &Cursor) -> bool {
        cursor.rewinds >= self.head.as_ref().and_then(|head| head.rewinds)
    }

    /// The head that a snapshot about to be made on `base` will be.
    pub fn next_head(&self, base: &Table, snapshot: &NewSnapshot, now: i64) -> Head {
        Head {
            snapshot_id: snapshot.id,
            sequence_number: base.metadata.next_sequence_number(),
            time: now,
            ..self.head.clone().unwrap_or_default()
        }
    }

    pub fn properties(
        head: &Head,
        streams: &BTreeMap<StreamId, Progress>,
    ) -> HashMap<String, String> {
        let streams = streams.iter().map(|(stream, progress)| {
            (format!("{STREAM_PREFIX}{stream}"), format::encode(progress))
        });
        streams.chain([(HEAD.into(), format::encode(head))]).collect()
    }

    /// Properties do not follow a rollback, so they would claim rows that the table has lost.
    /// One that was `seen_before` stands until it is seen undone, even if its traces expire.
    pub fn is_rolled_back(&self, table: &Table, seen_before: bool) -> bool {
        let Some(head) = &self.head else { return false };
        if let Some(at_or_before) =
            table.ancestry().find(|snapshot| snapshot.sequence_number() <= head.sequence_number)
        {
            return at_or_before.snapshot_id() != head.snapshot_id;
        }
        // All ancestors are newer. Either older ones expired, or history was begun anew. Some
        // engines drop the parent's id when it expires, so that alone is no proof.
        let begun_anew = |oldest: &SnapshotRef| {
            let earlier = head.sequence_number..oldest.sequence_number();
            let kept = table
                .metadata
                .snapshots()
                .filter(|snapshot| earlier.contains(&snapshot.sequence_number()));
            oldest.parent_snapshot_id().is_none()
                && kept.count() as i64 == earlier.end - earlier.start
        };
        seen_before || table.ancestry().last().is_none_or(begun_anew)
    }

    pub fn check_not_rolled_back(&self, table: &Table, seen_before: bool) -> Result<()> {
        if self.is_rolled_back(table, seen_before) {
            let message = "the table was rolled back past Frazil's last commit, so it lacks rows whose offsets it \
                           records. Run `frazil reset --rewind` to take them from Kafka again, or \
                           `frazil reset --accept-loss` to go on without them";
            return Err(Error::new(Remedy::Resolve(Cause::TableRolledBack), message));
        }
        Ok(())
    }
}

/// The value of one of Frazil's JSON properties, if the table has it.
pub(crate) fn stored_property<T: DeserializeOwned>(table: &Table, key: &str) -> Result<Option<T>> {
    let stored = table.property(key).map(|text| format::decode::<T>(key, text.as_bytes()));
    Ok(stored.transpose()?)
}
