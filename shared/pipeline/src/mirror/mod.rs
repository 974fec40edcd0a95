//! Keeps a mirror's columns, key and rows true to its source table.
//!
//! Debezium has no event for a column that is dropped, renamed or given a default, nor for the rows
//! that vanish while a replication slot is lost. Ingest notices such a change, records a question
//! in the table and fails, until `frazil alter` answers.

mod alter;
mod sightings;

use std::borrow::Cow;
use std::collections::BTreeMap;

use frazil_config::same_name;
use frazil_ledger::format;
use frazil_table::catalog::{Change, Outcome};
use frazil_table::{Table, schema};
use iceberg::TableUpdate;
use serde::{Deserialize, Serialize};

pub use self::alter::Answer;
pub(crate) use self::sightings::Sightings;
use crate::batch::Record;
use crate::columns::same_names;
use crate::committed::stored_property;
use crate::deadline::require_committed;
use crate::ingest::Rows;
use crate::{Error, Pipeline, Result};

const SOURCE: &str = "frazil.source";
const KEPT_SNAPSHOTS: usize = 64;

/// Times are in milliseconds since the epoch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SourceTable {
    columns: Vec<String>,
    /// By the database's clock. An event with other columns is a change only if it is later: one
    /// partition can lag behind another.
    since: i64,
    /// The names that columns had, each with the present one unless it was dropped, and the time
    /// after which the name is another column's.
    former: BTreeMap<String, (Option<String>, i64)>,
    /// The Kafka timestamp of the first event.
    began: Option<i64>,
    /// Those seen, each with whether its rows still count.
    snapshots: Vec<(u64, bool)>,
    /// The key that it was last given, and the Kafka timestamp from which it had it.
    rekeyed: Option<(Vec<String>, i64)>,
    question: Option<Question>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Question {
    Columns {
        gone: Vec<String>,
        new: Vec<String>,
        /// Those of the new in which old rows have a value, each with its type.
        unfilled: Vec<(String, String)>,
        time: i64,
    },
    Snapshot {
        id: u64,
        time: i64,
    },
    Key {
        names: Vec<String>,
        time: i64,
    },
}

impl format::Stored for SourceTable {
    fn format(&self) -> u32 {
        2
    }
}

impl SourceTable {
    pub fn of(table: &Table) -> Result<Self> {
        Ok(stored_property::<Self>(table, SOURCE)?.unwrap_or_default())
    }

    fn property(&self) -> (String, String) {
        (SOURCE.into(), format::encode(self))
    }

    fn add_snapshot(&mut self, id: u64) {
        self.snapshots.drain(..self.snapshots.len().saturating_sub(KEPT_SNAPSHOTS));
        self.snapshots.push((id, true));
    }

    /// The column for a field of an event, if that is not simply the one of its name. `Some(None)`
    /// for one that has been dropped.
    pub fn moved_to(&self, name: &str, time: impl FnOnce() -> Option<i64>) -> Option<Option<&str>> {
        let (present, until) = self.former.get(name)?;
        time()
            .map_or(self.column(name).is_none(), |time| time <= *until)
            .then_some(present.as_deref())
    }

    pub fn column(&self, name: &str) -> Option<&str> {
        self.columns.iter().find(|column| *column == name).map(String::as_str)
    }

    pub fn is_former_key(&self, names: &[Cow<str>], record: &Record) -> bool {
        self.rekeyed
            .as_ref()
            .is_some_and(|(key, time)| record.timestamp <= Some(*time) && !same_names(names, key))
    }

    /// What stops the pipeline, if anything does, and the way on.
    pub fn explain(&self, table: &str) -> Option<String> {
        let alter = format!("frazil alter {table}");
        Some(match self.question.as_ref()? {
            Question::Columns { gone, new, .. }
                if let (Some(gone), Some(new)) = (gone.first(), new.first()) =>
            {
                format!(
                    "the source's column `{gone}` is gone, and `{new}` is new. If it was renamed, run `{alter} --rename {gone} {new}`, and else `{alter} --drop {gone}`"
                )
            }
            Question::Columns { gone, .. } if let Some(gone) = gone.first() => {
                format!("the source's column `{gone}` is gone. Run `{alter} --drop {gone}`")
            }
            Question::Columns { unfilled, .. } => format!(
                "the source's new column `{0}` has a default or cannot be null, and no event gives its value in the old rows. Run `{alter} --fill {0} VALUE`, or `{alter} --add {0}` if they are null or will be sent again",
                unfilled.first()?.0
            ),
            Question::Snapshot { .. } => format!(
                "Debezium has begun a new snapshot, which has no events for the rows that were deleted since the stream broke off. Run `{alter} --snapshot replace` if it is of the whole table, and else `{alter} --snapshot merge`"
            ),
            Question::Key { names, .. } => format!(
                "the source's key has changed to {names:?}. Run `{alter} --rekey`, which empties the table, and have Debezium snapshot it again"
            ),
        })
    }
}

impl Pipeline {
    /// Records what the rows show of their source, and fails if that raises a question. `None` if
    /// there was nothing new.
    pub(crate) async fn follow_source(
        &self,
        table: &Table,
        rows: &Rows<'_>,
    ) -> Result<Option<Outcome>> {
        let sightings = &rows.changes.sightings;
        if sightings.is_empty() {
            return Ok(None);
        }
        let type_of = |name: &str| {
            let new = rows.inferred.fields.iter().filter(|new| new.parent_id.is_none());
            let mut coming = new.map(|new| &new.field).chain(&self.config.columns.fields);
            let field = coming.find(|field| same_name(&field.name, name))?;
            Some(schema::type_name(&field.field_type))
        };
        let known = SourceTable::of(table)?;
        let mut source = known.clone();
        let question = sightings.apply(&mut source, &self.config.excluded, type_of);
        let is_asked = question.is_some();
        source.question = question.or(source.question);
        let mut outcome = None;
        if source != known {
            // An answer always comes with a snapshot, so an older view of the table cannot undo one.
            let mut change = Change::on_refs_of(table).with_same_schema(table);
            change.updates.push(TableUpdate::SetProperties { updates: [source.property()].into() });
            outcome = Some(self.lake.catalog.commit(table, change).await?);
        }
        match source.explain(&table.name).filter(|_| is_asked) {
            Some(message) => {
                outcome.map_or(Ok(()), require_committed).and(Err(Error::configure(message)))
            }
            None => Ok(outcome),
        }
    }
}
