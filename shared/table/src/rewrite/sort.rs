//! Sorts rows by the table's sort order.
//!
//! Decoded rows take ten times the room of Parquet, so they are sorted in runs, each kept in memory
//! as Parquet, and the runs are then merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use arrow_array::RecordBatch;
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::SortOptions;
use arrow_select::interleave::interleave_record_batch;
use bytes::Bytes;
use iceberg::spec::{NullOrder, SortDirection, Transform};
use iceberg::transform::create_transform_function;

use super::output::Output;
use crate::parquet::{FileEncoder, FileFormat, FileReader, conform};
use crate::{Result, Table, nested, schema};

const RUN_MEMORY: usize = 48 << 20;
/// The cells decoded at a time, over all runs, while they are merged.
const MERGE_CELLS: usize = 2 << 20;
const OUTPUT_ROWS: usize = 8192;

pub(super) struct Sorter<'a> {
    format: &'a FileFormat,
    order: Vec<(Vec<usize>, Transform, SortOptions)>,
    unsorted: Vec<RecordBatch>,
    unsorted_memory: usize,
    runs: Vec<Bytes>,
}

impl<'a> Sorter<'a> {
    /// `None` where the table has no order that can be followed.
    pub fn for_table(table: &Table, format: &'a FileFormat) -> Option<Self> {
        let order = table.metadata.default_sort_order().fields.iter().map(|field| {
            let path = schema::path_to(format.schema.as_struct().fields(), field.source_id)?;
            let options = SortOptions::new(
                field.direction == SortDirection::Descending,
                field.null_order == NullOrder::First,
            );
            (field.transform != Transform::Unknown).then_some((path, field.transform, options))
        });
        let order: Vec<_> = order.collect::<Option<_>>()?;
        (!order.is_empty()).then_some(Self {
            format,
            order,
            unsorted: Vec::new(),
            unsorted_memory: 0,
            runs: Vec::new(),
        })
    }

    fn keys(&self, rows: &RecordBatch) -> Result<Rows> {
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        for (path, transform, options) in &self.order {
            let column =
                create_transform_function(transform)?.transform(nested::flattened(rows, path)?)?;
            fields.push(SortField::new_with_options(column.data_type().clone(), *options));
            columns.push(column);
        }
        Ok(RowConverter::new(fields)?.convert_columns(&columns)?)
    }

    pub fn push(&mut self, rows: RecordBatch) -> Result<()> {
        self.unsorted_memory += rows.get_array_memory_size();
        self.unsorted.push(rows);
        if self.unsorted_memory >= RUN_MEMORY { self.close_run() } else { Ok(()) }
    }

    fn close_run(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.unsorted);
        self.unsorted_memory = 0;
        let keys = batches.iter().map(|rows| self.keys(rows)).collect::<Result<Vec<_>>>()?;
        let keyed = keys.iter().enumerate().flat_map(|(batch, keys)| {
            keys.iter().enumerate().map(move |(row, key)| (key.data(), (batch, row)))
        });
        let mut keyed: Vec<_> = keyed.collect();
        keyed.sort_unstable();

        let mut encoder = FileEncoder::new(self.format)?;
        for chunk in keyed.chunks(OUTPUT_ROWS) {
            let picks: Vec<_> = chunk.iter().map(|(_, pick)| *pick).collect();
            encoder
                .write(&interleave_record_batch(&batches.iter().collect::<Vec<_>>(), &picks)?)?;
        }
        // Copied, to give back the buffer's spare room.
        self.runs.push(Bytes::copy_from_slice(&encoder.finish()?.bytes));
        Ok(())
    }

    pub async fn drain_into(mut self, output: &mut Output<'_>) -> Result<()> {
        self.close_run()?;
        let batch_cells = MERGE_CELLS / self.runs.len();
        let (mut runs, mut heads) = (Vec::new(), BinaryHeap::new());
        // The batches that `picks` refer to.
        let mut batches = Vec::new();
        for bytes in std::mem::take(&mut self.runs) {
            let mut reader = FileReader::in_memory(bytes, batch_cells).await?;
            if let Some((rows, keys)) = self.read(&mut reader).await? {
                heads.push(Reverse((keys.row(0).data().to_vec(), runs.len())));
                runs.push(Run { reader, keys, batch: batches.len(), row: 0 });
                batches.push(rows);
            }
        }

        let mut picks = Vec::new();
        while let Some(Reverse((mut key, index))) = heads.pop() {
            let run = &mut runs[index];
            picks.push((run.batch, run.row));
            run.row += 1;
            if run.row == run.keys.num_rows()
                && let Some((rows, keys)) = self.read(&mut run.reader).await?
            {
                (run.keys, run.batch, run.row) = (keys, batches.len(), 0);
                batches.push(rows);
            }
            if run.row < run.keys.num_rows() {
                run.keys.row(run.row).data().clone_into(&mut key);
                heads.push(Reverse((key, index)));
            }
            if picks.len() == OUTPUT_ROWS || heads.is_empty() {
                output
                    .push(interleave_record_batch(&batches.iter().collect::<Vec<_>>(), &picks)?)
                    .await?;
                picks.clear();
                batches = runs.iter().map(|run| batches[run.batch].clone()).collect();
                runs.iter_mut().enumerate().for_each(|(index, run)| run.batch = index);
            }
        }
        Ok(())
    }

    async fn read(&self, reader: &mut FileReader) -> Result<Option<(RecordBatch, Rows)>> {
        let Some(rows) = reader.next().await? else { return Ok(None) };
        let rows = conform(&rows, self.format)?;
        Ok(Some((rows.clone(), self.keys(&rows)?)))
    }
}

struct Run {
    reader: FileReader,
    keys: Rows,
    batch: usize,
    row: usize,
}
