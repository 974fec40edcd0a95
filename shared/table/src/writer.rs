//! Puts new data files into a table's folder.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_select::interleave::interleave_record_batch;

use crate::manifest::DataFile;
use crate::parquet::{Describer, EncodedFile, FileFormat};
use crate::partition::{Partition, Partitioner};
use crate::{Lake, Result, Table, in_parallel};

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
        let format = FileFormat::new(table.schema(), table.metadata.properties())?;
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
        let mut partitions: BTreeMap<Partition, Vec<(usize, usize)>> = BTreeMap::new();
        for (index, batch) in batches.iter().enumerate() {
            for (partition, rows) in partitioner.group(batch)? {
                partitions
                    .entry(partition)
                    .or_default()
                    .extend(rows.into_iter().map(|row| (index, row as usize)));
            }
        }
        let write = async |(partition, mut rows): (Partition, Vec<(usize, usize)>)| {
            // Interleaving costs time for each batch that it is given, so give only those in use.
            let mut sources = Vec::new();
            for run in rows.chunk_by_mut(|a, b| a.0 == b.0) {
                sources.push(&batches[run[0].0]);
                run.iter_mut().for_each(|(source, _)| *source = sources.len() - 1);
            }
            let file = self.format.encode(&interleave_record_batch(&sources, &rows)?)?;
            self.add(file, self.table.spec().spec_id(), partition).await
        };
        in_parallel(partitions.into_iter().map(write)).await
    }
}
