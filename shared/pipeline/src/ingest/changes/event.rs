//! Debezium's events: whole envelopes, and rows that a transform has flattened.

use frazil_decode::{Member, Payload};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const ENVELOPE: [&str; 9] =
    ["op", "before", "after", "source", "ts_ms", "ts_us", "ts_ns", "transaction", "message"];
/// The members of `source` that say where in its log a database was. They stay the same
/// throughout one snapshot.
const LOG_POSITION: [&str; 8] =
    ["lsn", "txId", "file", "pos", "gtid", "scn", "commit_lsn", "change_lsn"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    /// A create or an update.
    Write,
    Read,
    Delete,
    Truncate,
    /// One that says nothing of a row.
    Message,
}

pub(super) struct Event<'l, 'a> {
    pub operation: Operation,
    /// As it is afterwards, or for a delete as it was.
    pub row: Option<Payload<'l, 'a>>,
    /// Empty for a flattened row.
    pub envelope: Vec<Member<'l, 'a>>,
}

fn find<'l, 'a>(members: &[Member<'l, 'a>], name: &str) -> Option<Payload<'l, 'a>> {
    members.iter().find(|member| member.name == name)?.value
}

impl<'l: 'a, 'a> Event<'l, 'a> {
    /// A record of any other format.
    pub fn plain(row: Option<Payload<'l, 'a>>) -> Self {
        Self {
            operation: if row.is_some() { Operation::Write } else { Operation::Delete },
            row,
            envelope: Vec::new(),
        }
    }

    pub fn parse(value: Payload<'l, 'a>) -> Result<Self, String> {
        let members = value
            .members()
            .map_err(|why| why.to_string())?
            .ok_or("a change event is a JSON object or an Avro record, and this is neither")?;
        let has = |name: &str| members.iter().any(|member| member.name == name);
        let text = |name| find(&members, name)?.scalar();
        let is_envelope = has("op")
            && (["source", "before", "after"].into_iter().all(has)
                || members.iter().all(|member| ENVELOPE.contains(&&*member.name)));
        if !is_envelope {
            let is_delete = text("__deleted").as_deref() == Some("true")
                || text("__op").as_deref() == Some("d");
            let operation = if is_delete { Operation::Delete } else { Operation::Write };
            return Ok(Self { operation, row: Some(value), envelope: Vec::new() });
        }
        let (operation, row) = match text("op").as_deref() {
            Some("c" | "u") => (Operation::Write, find(&members, "after")),
            Some("r") => (Operation::Read, find(&members, "after")),
            Some("d") => (Operation::Delete, find(&members, "before")),
            Some("t") => (Operation::Truncate, None),
            Some("m") => (Operation::Message, None),
            _ => return Err("its `op` is none of c, r, u, d, t and m".into()),
        };
        if row.is_none() && matches!(operation, Operation::Write | Operation::Read) {
            return Err("its `after` is null".into());
        }
        Ok(Self { operation, row, envelope: members })
    }

    pub fn member(&self, name: &str) -> Option<Payload<'l, 'a>> {
        find(&self.envelope, name)
    }

    fn source(&self) -> Vec<Member<'l, 'a>> {
        self.member("source").and_then(|source| source.members().ok()?).unwrap_or_default()
    }

    /// By the database's clock, which unlike Kafka's stays the same when an event is sent again.
    pub fn time(&self, record: &crate::batch::Record) -> Option<i64> {
        let own = find(&self.source(), "ts_ms").and_then(|time| time.scalar()?.parse().ok());
        own.filter(|time| *time > 0).or(record.timestamp)
    }

    /// A hash of it.
    pub fn log_position(&self) -> u64 {
        let source = self.source();
        let text = |name| find(&source, name).and_then(Payload::scalar).unwrap_or_default();
        let mix = |hash, name| xxh3_64_with_seed(text(name).as_bytes(), hash);
        LOG_POSITION.into_iter().fold(0, mix)
    }

    /// Tells one snapshot from another. `None` for an incremental one, which runs beside the stream.
    pub fn snapshot(&self) -> Option<u64> {
        let kind = find(&self.source(), "snapshot").and_then(Payload::scalar);
        (kind.as_deref() != Some("incremental")).then(|| self.log_position())
    }
}
