//! What the ledger holds.

use frazil_table::partition::Partition;
use serde::{Deserialize, Serialize, Serializer};
use uuid::Uuid;

use crate::format::Stored;
use crate::{Progress, StreamId};

/// What ingest has taken from one stream, committed or not.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub progress: Progress,
    /// That of the result which last moved the cursor.
    pub sequence: i64,
    /// An offset which that result took.
    pub link: Option<i64>,
    /// How many rewinds the table had had when the cursor began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewinds: Option<u32>,
}

/// The files written for one batch, and the offsets that they account for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WriteResult {
    pub id: u64,
    /// The time of writing in milliseconds, raised if need be to follow each cursor's last result.
    pub sequence: i64,
    /// The UUID of the main table.
    pub table: Uuid,
    pub source: String,
    pub generation: i32,
    #[serde(serialize_with = "brief_claims")]
    pub claims: Vec<Claim>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", serialize_with = "brief_files")]
    pub rows: Vec<PendingFile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dead_letters: Option<PendingFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routed: Vec<Routed>,
    /// `Some` where the rows are changes to be applied by key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub truncates: Option<Vec<Truncate>>,
}

/// A record which says that its source table was emptied. A result has the last of each partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Truncate {
    pub partition: i32,
    pub offset: i64,
    /// In milliseconds since the epoch.
    pub time: Option<i64>,
}

/// Rows for another table than the main one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Routed {
    pub table: String,
    pub uuid: Uuid,
    pub files: Vec<PendingFile>,
}

/// DynamoDB bills a write by the kilobyte, and without the names of its parts a result of six
/// partitions fits in one. Every release reads a struct from a list too.
#[derive(Serialize)]
#[serde(untagged)]
enum Brief<List, Named> {
    List(List),
    Named(Named),
}

fn brief_claims<S: Serializer>(claims: &[Claim], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(claims.iter().map(|claim| match claim {
        Claim { partition, after, gain, last_time: None } => Brief::List((partition, after, gain)),
        _ => Brief::Named(claim),
    }))
}

fn brief_files<S: Serializer>(files: &[PendingFile], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(files.iter().map(|file| match file {
        PendingFile {
            path,
            size,
            footer_size,
            rows,
            memory,
            placement,
            last_field_id: None,
            fractions,
        } if fractions.is_empty() => {
            Brief::List((path, size, footer_size, rows, memory, placement))
        }
        _ => Brief::Named(file),
    }))
}

impl WriteResult {
    pub fn stream(&self, claim: &Claim) -> StreamId {
        StreamId {
            source: self.source.clone(),
            generation: self.generation,
            partition: claim.partition,
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &PendingFile> {
        let routed = self.routed.iter().flat_map(|routed| &routed.files);
        self.rows.iter().chain(routed).chain(&self.dead_letters)
    }
}

/// One result's share of one stream.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub partition: i32,
    /// The cursor's link before this result: it is committed only after that offset.
    pub after: Option<i64>,
    pub gain: Progress,
    /// The timestamp of its last record, where that is not about the gain's newest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_time: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingFile {
    pub path: String,
    pub size: u64,
    /// Lets the committer fetch the statistics with one request.
    pub footer_size: u64,
    pub rows: u64,
    /// About what the rows take when decoded.
    pub memory: u64,
    /// The spec id and the partition. A staged file has none: the committer regroups its rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<(i32, Partition)>,
    /// The table's highest when the file was written, if by then any of its columns had been retyped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_field_id: Option<i32>,
    /// The ids of the long columns for which it has fractions in `_rescued`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fractions: Vec<i32>,
}

/// One for each main table. Every ingest reads it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Control {
    pub stop: Option<Stop>,
}

/// While this is set ingest fails, which leaves the records in Kafka.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub cause: Cause,
    /// What happened, and what resolves it.
    pub message: String,
    /// In milliseconds since the epoch.
    pub since: i64,
    /// The topic's generation when it was found replaced, or when a reset began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<i32>,
    /// Which topic that was, where the table has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    TopicReplaced,
    TableReplaced,
    TableRolledBack,
    ResultLost,
    CommitFailing,
    Backlog,
    Resetting,
    ResettingAfterRollback,
}

impl Cause {
    /// The committer lifts the other stops by itself, once their cause is gone.
    pub fn needs_reset(self) -> bool {
        matches!(self, Self::TopicReplaced | Self::Resetting | Self::ResettingAfterRollback)
    }

    pub fn follows_rollback(self) -> bool {
        matches!(self, Self::TableRolledBack | Self::ResettingAfterRollback)
    }
}

/// When maintenance last finished, and last looked for litter, in milliseconds since the epoch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upkeep {
    pub ran_at: i64,
    pub swept_at: i64,
}

/// The release and the config that a function last started with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    pub version: String,
    pub config_hash: String,
    /// In milliseconds since the epoch.
    pub since: i64,
}

impl Stored for Cursor {}

impl Stored for WriteResult {
    fn format(&self) -> u32 {
        if self.routed.is_empty()
            && self.truncates.is_none()
            && !self.source.starts_with(crate::REDRIVE_PREFIX)
        {
            1
        } else {
            2
        }
    }
}

impl Stored for PendingFile {}
impl Stored for Control {}
impl Stored for Upkeep {}
impl Stored for Release {}
impl Stored for Progress {}
