//! Merges data files into one, in bounded memory, leaving out deleted and expired rows.

mod lineage;
mod output;
mod sort;

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Int32Array, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter_record_batch;
use futures::{StreamExt, stream};
use iceberg::spec::{NestedField, PrimitiveType};

use self::output::Output;
use self::sort::Sorter;
use crate::deletes::DeleteLoader;
use crate::manifest::{DataFile, Entry};
use crate::parquet::{Conform, Describer, FileFormat, FileReader};
use crate::scalar::ScalarRef;
use crate::{Error, Lake, Result, Scalar, Table, nested, schema};

/// Small files are fetched this far ahead of the one being decoded.
const FILES_AHEAD: usize = 8;
/// Of a column that is never stored. Callers number their own hidden columns after it.
pub const ORIGIN_ID: i32 = 2_147_483_000;

#[derive(Debug, Clone)]
pub struct Input {
    pub entry: Entry,
    pub deletes: Vec<Arc<DataFile>>,
}

/// Drops the rows whose value in a date or time column is below a bound.
#[derive(Debug, Clone, Copy)]
pub struct Cutoff {
    pub field_id: i32,
    pub bound: i64,
}

pub struct Rewritten {
    pub file: DataFile,
    /// In a table with a key, for each row its place among all the rows of the inputs. Deletes that
    /// land on the inputs meanwhile are carried over by it.
    pub origins: Option<Vec<u32>>,
}

/// The inputs share a partition. `None` if none of their rows is left.
pub async fn rewrite(
    lake: &Lake,
    table: &Table,
    inputs: &[Input],
    cutoff: Option<Cutoff>,
    conform: &dyn Conform,
) -> Result<Option<Rewritten>> {
    let format = FileFormat::new(&lineage::file_schema(table)?, table.metadata.properties())?;
    let input_rows: u64 = inputs.iter().map(|input| input.entry.file.rows).sum();
    let origin = NestedField::optional(ORIGIN_ID, "_kafka_origin", PrimitiveType::Int.into());
    let traced = (table.has_key() && i32::try_from(input_rows).is_ok())
        .then(|| format.with_field(origin))
        .transpose()?;
    let mut output = Output::new(lake, table, &format, traced.is_some())?;
    let mut sorter = Sorter::for_table(table, traced.as_ref().unwrap_or(&format));
    let mut rows_read = 0;
    let mut loader = DeleteLoader::new(&lake.storage, table);

    let opens = inputs.iter().map(|input| {
        FileReader::open(&lake.storage, &input.entry.file.path, input.entry.file.size, None)
    });
    let mut readers =
        stream::iter(opens.collect::<Vec<_>>()).buffered(FILES_AHEAD).zip(stream::iter(inputs));
    while let Some((reader, input)) = readers.next().await {
        let mut reader = reader?;
        let filter = loader.filter(&input.entry.file, &input.deletes).await?;
        while let Some((position, stored)) = reader.next_placed().await? {
            let mut keep = filter.survivors(&stored, position)?;
            let rows = conform.conform(&stored, &format).map_err(|error| match error {
                Error::Invalid(why) => Error::Invalid(format!("{}: {why}", input.entry.file.path)),
                other => other,
            })?;
            let mut rows = lineage::fill(table, rows, &input.entry, position)?;
            if let Some(traced) = &traced {
                let first = rows_read;
                rows_read += rows.num_rows() as i32;
                let origins: ArrayRef = Arc::new(Int32Array::from_iter_values(first..rows_read));
                rows = RecordBatch::try_new(
                    traced.arrow.clone(),
                    [rows.columns(), &[origins]].concat(),
                )?;
            }
            if let Some(cutoff) = cutoff {
                keep = &keep & &cutoff.survivors(&rows, &format);
            }
            let rows = filter_record_batch(&rows, &BooleanArray::new(keep, None))?;
            match &mut sorter {
                Some(sorter) => sorter.push(rows)?,
                None => output.push(rows).await?,
            }
        }
        // Decoding is long work without a wait, and a deadline needs its turn.
        tokio::task::yield_now().await;
    }

    let sort_order_id = sorter.is_some().then(|| table.metadata.default_sort_order_id());
    if let Some(sorter) = sorter {
        sorter.drain_into(&mut output).await?;
    }
    let like = &inputs[0].entry.file;
    let origins = output.origins.take();
    Ok(output.finish().await?.map(|(path, file)| {
        let file = Describer::new(table).describe(
            path,
            file.size,
            like.spec_id,
            like.partition.clone(),
            &file.footer,
        );
        Rewritten { file: DataFile { sort_order_id, ..file }, origins }
    }))
}

impl Cutoff {
    fn survivors(self, rows: &RecordBatch, format: &FileFormat) -> BooleanBuffer {
        let path = schema::path_to(format.schema.as_struct().fields(), self.field_id)
            .expect("a column of the current schema");
        let (times, nulls) = nested::column(rows, &path);
        let read = ScalarRef::reader(&times);
        let survives = |row| {
            nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
                || read(row) >= Scalar::Long(self.bound)
        };
        BooleanBuffer::collect_bool(rows.num_rows(), survives)
    }
}
