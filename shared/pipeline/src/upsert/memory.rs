//! What a round leaves for later ones, because a partition that lags may yet bring older changes.
//!
//! It is one file of changes, which the table's head names. A round reads it before its own.

use arrow_array::{Int32Array, RecordBatch, UInt32Array, new_null_array};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use frazil_ledger::PendingFile;
use frazil_table::parquet::FileFormat;
use frazil_table::{Lake, Table};

use super::staged::Staged;
use super::{Kind, Stamp};
use crate::commit::{Arrival, is_missing};
use crate::deadline::HOUR_MS;
use crate::ingest::write_pending;
use crate::retype::Retypes;
use crate::{Result, columns};

const MAX_ROWS: usize = 100_000;
/// By Kafka's timestamps, and as long as Kafka keeps records by default.
const MAX_AGE_MS: i64 = 7 * 24 * HOUR_MS;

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

#[derive(Default)]
pub(super) struct Memory {
    /// Staged rows that are kept as they are, in order.
    pub kept: Vec<usize>,
    /// Staged rows that have deleted their key.
    pub deletes: Vec<usize>,
    /// The last values of rows that have moved to a key which has not come for them.
    pub departures: Vec<RecordBatch>,
}

impl Memory {
    /// `present` is the file that the round began with.
    pub async fn store(
        mut self,
        lake: &Lake,
        table: &Table,
        staged: &Staged,
        present: Option<&PendingFile>,
    ) -> Result<Option<PendingFile>> {
        let oldest = staged.stamps[staged.recalled..].iter().filter_map(|stamp| stamp.time).min();
        let has_expired = |stamp: Stamp| {
            stamp.time.zip(oldest).is_some_and(|(time, oldest)| time < oldest - MAX_AGE_MS)
        };
        self.kept.retain(|row| !has_expired(staged.stamps[*row]));
        let is_as_before = present.map_or(0, |file| file.rows as usize) == self.kept.len()
            && self.kept.iter().all(|row| *row < staged.recalled);
        if is_as_before && self.deletes.is_empty() && self.departures.is_empty() {
            return Ok(present.cloned());
        }

        let pick = |rows: &[usize]| {
            let indices = UInt32Array::from_iter_values(rows.iter().map(|row| *row as u32));
            take_record_batch(&staged.rows, &indices)
        };
        let mut parts = vec![pick(&self.kept)?, without_values(table, &pick(&self.deletes)?)?];
        let mut kinds = Vec::from_iter(self.kept.iter().map(|row| staged.kinds[*row] as i32));
        kinds.extend(self.deletes.iter().map(|_| Kind::Gone as i32));
        parts.append(&mut self.departures);
        let rows = concat_batches(staged.rows.schema_ref(), &parts)?;
        kinds.resize(rows.num_rows(), Kind::Departure as i32);

        let format = Staged::format(table)?;
        let columns = [rows.columns(), &[std::sync::Arc::new(Int32Array::from(kinds))]].concat();
        let (all, count) = (rows.num_rows(), rows.num_rows().min(MAX_ROWS));
        let newest = RecordBatch::try_new(format.arrow.clone(), columns)?.slice(all - count, count);
        if count == 0 {
            return Ok(None);
        }
        let file = write_pending(lake, table, &format, &newest, None).await?;
        Ok(Some(PendingFile { last_field_id: Retypes::mark(table), ..file }))
    }
}

/// Of a deleted row, only the key and the place in Kafka are kept.
fn without_values(table: &Table, rows: &RecordBatch) -> Result<RecordBatch> {
    let schema = table.schema();
    let columns = schema.as_struct().fields().iter().zip(rows.columns()).map(|(field, values)| {
        let stays = field.required || columns::is_place(&field.name);
        if stays { values.clone() } else { new_null_array(values.data_type(), values.len()) }
    });
    Ok(RecordBatch::try_new(rows.schema(), columns.collect())?)
}
