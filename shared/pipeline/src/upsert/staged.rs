//! A round's changes, read from its pending files in the order of their arrival.

use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, Int64Array, RecordBatch};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use frazil_ledger::{Cause, Truncate};
use frazil_table::parquet::FileFormat;
use frazil_table::{Table, in_parallel};

use super::memory::{Note, recall};
use super::{Kind, Stamp};
use crate::commit::Taken;
use crate::committed::Head;
use crate::retype::Retypes;
use crate::{Error, Pipeline, Remedy, Result, columns};

pub(super) struct Staged {
    /// In the table's schema, without those that a truncate removes.
    pub rows: RecordBatch,
    pub kinds: Vec<Kind>,
    pub stamps: Vec<Stamp>,
    pub truncates: Vec<Stamp>,
    /// For a change of key, its place in the source's log.
    pub log_positions: Int64Array,
    /// One for each of the first rows, which earlier rounds have left.
    pub notes: Vec<Note>,
}

impl Staged {
    pub fn format(table: &Table) -> Result<FileFormat> {
        let format = FileFormat::of(table)?;
        Ok(columns::change_fields()
            .into_iter()
            .try_fold(format, |format, field| format.with_field(field))?)
    }

    pub async fn read(
        pipeline: &Pipeline,
        table: &Table,
        head: &Head,
        taken: &[Taken],
    ) -> Result<Self> {
        let (lake, first_topic) = (&pipeline.lake, &pipeline.config.topics[0]);
        let format = Self::format(table)?;
        let retypes = Retypes::of(table)?;
        let read = async |taken: &Taken| -> Result<_> {
            let mut batches = Vec::new();
            for arrival in taken.arrivals(&taken.result.rows) {
                batches.extend(arrival.read(lake, &format, &retypes).await?);
            }
            Ok(batches)
        };
        let (memory, results) = tokio::try_join!(
            recall(lake, head.memory.as_ref(), &format, &retypes),
            in_parallel(taken.iter().map(read))
        )?;

        // Each truncate with the number of its result.
        let truncates: Vec<_> = taken
            .iter()
            .enumerate()
            .flat_map(|(number, taken)| taken.truncates().map(move |truncate| (number, truncate)))
            .collect();
        let (mut kept, mut recalled) = (Vec::new(), 0);
        let numbered = results.into_iter().enumerate().flat_map(|(number, batches)| {
            batches.into_iter().map(move |rows| (Some(number), rows))
        });
        for (number, rows) in memory.into_iter().map(|rows| (None, rows)).chain(numbered) {
            let positions = columns::positions(&rows)?;
            let is_overtaken =
                |at: &(i32, i64)| number.is_some_and(|of| taken[of].is_overtaken(*at));
            if positions.iter().any(is_overtaken) {
                let message = "a pending change is older than one that the table has, as after a restore of the ledger. Run `frazil reset --rewind`, and then `frazil run --from` the start of each hole";
                return Err(Error::new(Remedy::Resolve(Cause::ResultLost), message));
            }
            let stamps = Stamp::of_rows(&rows, first_topic);
            let keep = itertools::izip!(positions, stamps, Kind::of_rows(&rows)).map(
                |((_, offset), stamp, kind)| {
                    !was_emptied_since(head, stamp, kind)
                        && survives(&truncates, (number, offset), stamp)
                },
            );
            let rows = filter_record_batch(&rows, &BooleanArray::new(keep.collect(), None))?;
            recalled += if number.is_none() { rows.num_rows() } else { 0 };
            kept.push(rows);
        }
        let mut rows = concat_batches(&format.arrow, &kept)?;
        let (kinds, stamps) = (Kind::of_rows(&rows), Stamp::of_rows(&rows, first_topic));
        let [notes, log_positions, _] =
            [(); 3].map(|()| rows.remove_column(rows.num_columns() - 1));
        let notes =
            notes.as_string::<i32>().iter().take(recalled).map(|json| Note::parse(json, table));
        Ok(Self {
            rows,
            kinds,
            stamps,
            log_positions: log_positions.as_primitive().clone(),
            notes: notes.collect::<Result<_>>()?,
            truncates: truncates.into_iter().map(|(_, truncate)| truncate.into()).collect(),
        })
    }
}

/// Whether an earlier round's truncate, or a snapshot that replaced the rows, is later than a change.
fn was_emptied_since(head: &Head, stamp: Stamp, kind: Kind) -> bool {
    let is_replaced = kind != Kind::Read
        && stamp.time.zip(head.replaced_at).is_some_and(|(time, end)| time < end);
    is_replaced || head.truncated.is_some_and(|truncate| truncate.outranks(stamp))
}

/// `arrival` is the number of the row's result, which one from the memory lacks, and its offset.
fn survives(truncates: &[(usize, &Truncate)], arrival: (Option<usize>, i64), stamp: Stamp) -> bool {
    truncates.iter().all(|(number, truncate)| match arrival < (Some(*number), truncate.offset) {
        true => stamp.outlasts((*truncate).into()),
        false => !Stamp::from(*truncate).outranks(stamp),
    })
}
