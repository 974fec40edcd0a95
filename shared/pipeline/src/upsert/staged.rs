//! A round's changes, read from its pending files in the order of their arrival.

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use frazil_ledger::Cause;
use frazil_table::parquet::FileFormat;
use frazil_table::{Lake, Table, in_parallel};

use super::{Kind, Stamp};
use crate::commit::Taken;
use crate::committed::Head;
use crate::retype::Retypes;
use crate::{Error, Remedy, Result, columns};

pub(super) struct Staged {
    /// In the table's schema, without those that a truncate removes.
    pub rows: RecordBatch,
    pub kinds: Vec<Kind>,
    pub stamps: Vec<Stamp>,
    pub truncates: Vec<Stamp>,
}

impl Staged {
    pub async fn read(lake: &Lake, table: &Table, head: &Head, taken: &[Taken]) -> Result<Self> {
        let format = FileFormat::new(table.schema(), table.metadata.properties())?
            .with_field(columns::change_field())?;
        let retypes = Retypes::of(table)?;
        let read = async |taken: &Taken| -> Result<_> {
            let mut batches = Vec::new();
            for arrival in taken.arrivals(&taken.result.rows) {
                batches.extend(arrival.read(lake, &format, &retypes).await?);
            }
            Ok(batches)
        };
        let results = in_parallel(taken.iter().map(read)).await?;

        // Each truncate with the number of its result.
        let truncates: Vec<_> = taken
            .iter()
            .enumerate()
            .flat_map(|(number, taken)| taken.truncates().map(move |truncate| (number, truncate)))
            .collect();
        let mut kept = Vec::new();
        for (number, rows) in results
            .into_iter()
            .enumerate()
            .flat_map(|(number, batches)| batches.into_iter().map(move |rows| (number, rows)))
        {
            let positions = columns::positions(&rows)?;
            if positions.iter().any(|position| taken[number].is_overtaken(*position)) {
                let message = "a pending change is older than one that the table has, as after a restore of the ledger. Run `frazil reset --rewind`, and then `frazil run --from` the start of each hole";
                return Err(Error::new(Remedy::Resolve(Cause::ResultLost), message));
            }
            let counts = |((_, offset), stamp, kind): ((i32, i64), Stamp, Kind)| {
                let is_replaced = kind != Kind::Read
                    && stamp.time.zip(head.replaced_at).is_some_and(|(time, end)| time < end);
                let survives =
                    |(of, truncate): &(usize, &frazil_ledger::Truncate)| match (number, offset)
                        < (*of, truncate.offset)
                    {
                        true => stamp.outlasts((*truncate).into()),
                        false => !Stamp::from(*truncate).outranks(stamp),
                    };
                !is_replaced
                    && head.truncated.is_none_or(|truncate| !truncate.outranks(stamp))
                    && truncates.iter().all(survives)
            };
            let keep = itertools::izip!(positions, Stamp::of_rows(&rows), kinds(&rows)).map(counts);
            kept.push(filter_record_batch(&rows, &BooleanArray::new(keep.collect(), None))?);
        }
        let mut rows = concat_batches(&format.arrow, &kept)?;
        let (kinds, stamps) = (kinds(&rows), Stamp::of_rows(&rows));
        rows.remove_column(rows.num_columns() - 1);
        Ok(Self {
            rows,
            kinds,
            stamps,
            truncates: truncates.into_iter().map(|(_, truncate)| truncate.into()).collect(),
        })
    }
}

fn kinds(rows: &RecordBatch) -> Vec<Kind> {
    let numbers =
        rows.columns().last().expect("the format ends with them").as_primitive::<Int32Type>();
    let all = [Kind::Write, Kind::Read, Kind::Delete, Kind::Former, Kind::FormerDeleted];
    numbers
        .iter()
        .map(|number| {
            all.into_iter().find(|kind| Some(*kind as i32) == number).unwrap_or(Kind::Write)
        })
        .collect()
}
