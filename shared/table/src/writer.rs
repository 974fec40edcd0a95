//! Puts new data files into a table's folder.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_select::interleave::interleave_record_batch;

use crate::manifest::DataFile;
use crate::parquet::{Describer, EncodedFile, FileEncoder, FileFormat};
use crate::partition::{Partition, Partitioner};
use crate::{Lake, Result, Table, in_parallel};

/// A partition's rows are copied together and encoded once there are so many, while they are still
/// in the processor's cache.
const GATHERED_ROWS: u64 = 4096;

/// Stores a file under a fresh name. Partition values stay out of it: they are records' text.
pub async fn store(lake: &Lake, table: &Table, file: &EncodedFile) -> Result<String> {
    let path = fresh_path(lake, table);
    lake.storage.put(&path, file.bytes.clone()).await?;
    Ok(path)
}

pub(crate) fn fresh_path(lake: &Lake, table: &Table) -> String {
    format!("{}/{}.parquet", table.data_folder(), lake.host.uuid())
}

/// Writes files in a table's current schema, and describes them for its manifests.
pub struct TableWriter<'a> {
    lake: &'a Lake,
    table: &'a Table,
    pub format: FileFormat,
    pub describer: Describer,
}

impl<'a> TableWriter<'a> {
    pub fn new(lake: &'a Lake, table: &'a Table) -> Result<Self> {
        let format = FileFormat::of(table)?;
        Ok(Self { lake, table, format, describer: Describer::new(table) })
    }

    async fn add(
        &self,
        file: EncodedFile,
        spec_id: i32,
        partition: Partition,
    ) -> Result<Arc<DataFile>> {
        let path = store(self.lake, self.table, &file).await?;
        Ok(self.describer.describe(path, file.size, spec_id, partition, &file.footer).into())
    }

    /// One file for each partition of the current spec that the rows fall in.
    pub async fn regroup(&self, batches: &[RecordBatch]) -> Result<Vec<Arc<DataFile>>> {
        let partitioner = Partitioner::new(self.table.schema(), self.table.spec())?;
        let mut partitions: BTreeMap<Partition, Vec<Share>> = BTreeMap::new();
        for batch in batches {
            for (partition, rows) in partitioner.group(batch)? {
                partitions.entry(partition).or_default().push((batch, rows));
            }
        }
        let write = async |(partition, shares): (Partition, Vec<Share>)| {
            let mut encoder = FileEncoder::new(&self.format)?;
            for step in runs(&shares, GATHERED_ROWS, |(_, rows)| rows.len() as u64) {
                match step.iter().all(|(batch, rows)| rows.len() == batch.num_rows()) {
                    true => step.iter().try_for_each(|(batch, _)| encoder.write(batch))?,
                    false => encoder.write(&gather(step)?)?,
                }
            }
            self.add(encoder.finish()?, self.table.spec().spec_id(), partition).await
        };
        in_parallel(partitions.into_iter().map(write)).await
    }
}

/// Some of a batch's rows.
type Share<'a> = (&'a RecordBatch, Vec<u32>);

fn gather(shares: &[Share]) -> Result<RecordBatch> {
    let rows = shares
        .iter()
        .enumerate()
        .flat_map(|(index, (_, rows))| rows.iter().map(move |row| (index, *row as usize)));
    let batches = Vec::from_iter(shares.iter().map(|(batch, _)| *batch));
    Ok(interleave_record_batch(&batches, &Vec::from_iter(rows))?)
}

/// Runs of which each, but for its last item, stays under the limit.
pub fn runs<T>(items: &[T], limit: u64, size: impl Fn(&T) -> u64) -> Vec<&[T]> {
    let mut filled = 0;
    let fills = |item: &T| {
        filled += size(item);
        filled >= limit && std::mem::take(&mut filled) > 0
    };
    items.split_inclusive(fills).collect()
}
