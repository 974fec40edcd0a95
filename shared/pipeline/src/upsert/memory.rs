//! What a round leaves for later ones, because a partition that lags may yet bring older changes.
//!
//! It is one file of rows in the table's schema, each with a kind and a note. The table's head
//! names it.

use std::sync::Arc;

use arrow_array::{Int32Array, Int64Array, RecordBatch, StringArray, UInt32Array, new_null_array};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use frazil_ledger::PendingFile;
use frazil_table::parquet::FileFormat;
use frazil_table::{Lake, Table};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Kind;
use super::assemble::Assembler;
use super::fold::KeyState;
use super::moves::{Departures, MoveId, Wait};
use super::staged::Staged;
use crate::commit::{Arrival, is_missing};
use crate::deadline::DAY_MS;
use crate::ingest::write_pending;
use crate::retype::Retypes;
use crate::{Error, Remedy, Result, columns};

/// Past any of these, the oldest are forgotten.
const MAX_DELETES: usize = 100_000;
const MAX_MOVES: usize = 10_000;
const MAX_DEPARTURE_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Note<Column = usize> {
    /// By the committer's clock, in milliseconds since the epoch.
    pub since: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<MoveId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait<Column>>,
}

impl<Column> Note<Column> {
    fn with_columns<Other>(&self, convert: impl Fn(&Column) -> Option<Other>) -> Note<Other> {
        let wait = |wait: &Wait<Column>| Wait {
            id: wait.id,
            columns: wait.columns.iter().filter_map(&convert).collect(),
        };
        Note { since: self.since, id: self.id, wait: self.wait.as_ref().map(wait) }
    }
}

impl Note {
    /// The file has the columns' ids.
    pub fn parse(json: Option<&str>, table: &Table) -> Result<Self> {
        let note: Note<i32> = serde_json::from_str(json.unwrap_or_default()).map_err(|_| {
            Error::new(Remedy::Repair, "the file that `frazil.head` names as its memory is damaged")
        })?;
        Ok(note.with_columns(|id| {
            table.schema().as_struct().fields().iter().position(|field| field.id == *id)
        }))
    }

    fn to_json(&self, table: &Table) -> String {
        let fields = table.schema().as_struct().fields();
        serde_json::to_string(&self.with_columns(|column| Some(fields[*column].id)))
            .expect("plain data")
    }

    fn has_expired(&self, kind: Kind, now: i64) -> bool {
        let days = if matches!(kind, Kind::Gone | Kind::Claimed) { 1 } else { 7 };
        now - self.since > days * DAY_MS
    }
}

/// A file that another tool's cleanup has removed counts as empty.
pub(super) async fn recall(
    lake: &Lake,
    file: Option<&PendingFile>,
    format: &FileFormat,
    retypes: &Retypes,
) -> Result<Vec<RecordBatch>> {
    let Some(file) = file else { return Ok(Vec::new()) };
    match Arrival::whole(file).read(lake, format, retypes).await {
        Err(_) if is_missing(lake, file).await? => Ok(Vec::new()),
        read => read,
    }
}

/// How a round has ended.
pub(super) struct Ending<'a> {
    pub staged: &'a Staged,
    pub keys: &'a [Option<u32>],
    pub states: &'a [KeyState],
    pub departures: &'a Departures,
    /// Whether deleted rows stay in the table, and so need no remembering.
    pub keeps_deleted: bool,
    pub now: i64,
}

impl Ending<'_> {
    /// The staged rows whose keys are deleted or wait, each with its note.
    fn keys_to_note(&self) -> Vec<(usize, Kind, Note)> {
        let noted = |(row, key): (usize, &Option<u32>)| {
            let (state, recalled) =
                (key.map(|key| &self.states[key as usize]), self.staged.notes.get(row));
            let note =
                |wait| Note { since: recalled.map_or(self.now, |note| note.since), id: None, wait };
            match state {
                _ if self.staged.kinds[row] == Kind::Gone => state
                    .is_none_or(|state| !state.is_changed)
                    .then(|| (row, Kind::Gone, note(None))),
                Some(state) if state.row != row => None,
                Some(state) if state.wait.is_some() => {
                    Some((row, Kind::Waiting, note(state.wait.clone())))
                }
                Some(state) if state.is_changed && state.is_deleted && !self.keeps_deleted => {
                    Some((row, Kind::Gone, note(None)))
                }
                _ => None,
            }
        };
        let current = self
            .keys
            .iter()
            .enumerate()
            .filter_map(noted)
            .filter(|(_, kind, note)| !note.has_expired(*kind, self.now));
        let (mut deleted, mut waiting): (Vec<_>, Vec<_>) =
            current.partition(|(_, kind, _)| *kind == Kind::Gone);
        deleted.drain(..deleted.len().saturating_sub(MAX_DELETES));
        waiting.drain(..waiting.len().saturating_sub(MAX_MOVES));
        [deleted, waiting].concat()
    }

    /// Those that are most needed come first.
    fn departures_to_note(&self) -> Vec<(Kind, Note)> {
        let noted = self.departures.0.iter().map(|(id, departure)| {
            let note = Note {
                since: departure.since.unwrap_or(self.now),
                id: Some(*id),
                wait: departure.wait.clone(),
            };
            (if departure.is_claimed { Kind::Claimed } else { Kind::Departed }, note)
        });
        let current = noted.filter(|(kind, note)| !note.has_expired(*kind, self.now));
        current
            .sorted_by_key(|(kind, note)| (*kind == Kind::Claimed, -note.since))
            .take(MAX_MOVES)
            .collect()
    }

    /// `present` is the file that the round began with.
    pub async fn remember(
        &self,
        assembler: &Assembler<'_>,
        present: Option<&PendingFile>,
    ) -> Result<Option<PendingFile>> {
        let (table, keys, departures) =
            (assembler.table, self.keys_to_note(), self.departures_to_note());
        let rows = UInt32Array::from_iter_values(keys.iter().map(|(row, ..)| *row as u32));
        let mut notes = keys.into_iter().map(|(_, kind, note)| (kind, note)).collect_vec();
        let recalled = self.staged.kinds.iter().copied().zip(self.staged.notes.iter().cloned());
        let is_as_before = present.map_or(0, |file| file.rows as usize) == self.staged.notes.len()
            && rows.values().iter().all(|row| (*row as usize) < self.staged.notes.len())
            && recalled.eq(notes.iter().chain(&departures).cloned());
        if is_as_before {
            return Ok(present.cloned());
        }

        let (mut parts, mut bytes) =
            (vec![without_values(table, &take_record_batch(&self.staged.rows, &rows)?)?], 0);
        for some in departures.chunks(MAX_MOVES / 20) {
            let versions = some
                .iter()
                .filter_map(|(_, note)| Some((&self.departures.0[&note.id?].version, false)));
            let rows = assembler.rows(&versions.collect_vec()).await?;
            let size = rows.get_array_memory_size();
            let fitting = some
                .len()
                .min(some.len() * MAX_DEPARTURE_BYTES.saturating_sub(bytes) / size.max(1));
            notes.extend_from_slice(&some[..fitting]);
            parts.push(rows.slice(0, fitting));
            bytes += size;
            if bytes >= MAX_DEPARTURE_BYTES {
                break;
            }
        }
        if notes.is_empty() {
            return Ok(None);
        }
        let rows = concat_batches(self.staged.rows.schema_ref(), &parts)?;
        write(assembler.lake, table, &rows, &notes).await.map(Some)
    }
}

/// `notes` has one for each row.
async fn write(
    lake: &Lake,
    table: &Table,
    rows: &RecordBatch,
    notes: &[(Kind, Note)],
) -> Result<PendingFile> {
    let format = Staged::format(table)?;
    let kinds = notes.iter().map(|(kind, _)| *kind as i32);
    let texts = notes.iter().map(|(_, note)| note.to_json(table));
    let mut columns = rows.columns().to_vec();
    columns.push(Arc::new(Int32Array::from_iter_values(kinds)));
    columns.push(Arc::new(Int64Array::new_null(notes.len())));
    columns.push(Arc::new(StringArray::from_iter_values(texts)));
    let rows = RecordBatch::try_new(format.arrow.clone(), columns)?;
    let file = write_pending(lake, table, &format, &rows, None).await?;
    Ok(PendingFile { last_field_id: Retypes::mark(table), ..file })
}

/// Leaves only the key, and the place in Kafka.
fn without_values(table: &Table, rows: &RecordBatch) -> Result<RecordBatch> {
    let fields = table.schema().as_struct().fields().iter();
    let columns = fields.zip(rows.columns()).map(|(field, values)| {
        let stays = field.required || columns::is_place(&field.name);
        if stays { values.clone() } else { new_null_array(values.data_type(), values.len()) }
    });
    Ok(RecordBatch::try_new(rows.schema(), columns.collect())?)
}
