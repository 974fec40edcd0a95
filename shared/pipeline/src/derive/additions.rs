//! A fill's rows on their way into one table, which they reach only if no other fill has.

use std::sync::Arc;

use arrow_array::RecordBatch;
use frazil_table::Table;
use frazil_table::manifest::DataFile;
use frazil_table::snapshot::NewSnapshot;
use frazil_table::writer::TableWriter;
use iceberg::spec::Operation;

use crate::cores::Spawned;
use crate::deadline::{Retries, check_not_abandoned, require_committed};
use crate::retype::Retypes;
use crate::{Error, Pipeline, Remedy, Result};

/// A random mark of the last fill.
pub(super) const FILLED: &str = "frazil.filled";
/// So much is gathered while as much again is being written.
const MAX_MEMORY: usize = 48 << 20;

pub(super) struct Additions {
    pub table: Table,
    batches: Vec<RecordBatch>,
    writing: Option<Spawned<Vec<Arc<DataFile>>>>,
    files: Vec<Arc<DataFile>>,
}

impl Additions {
    pub fn to(table: Table) -> Self {
        Self { table, batches: Vec::new(), writing: None, files: Vec::new() }
    }

    pub async fn add(&mut self, pipeline: &Pipeline, rows: RecordBatch) -> Result<()> {
        self.batches.push(rows);
        if self.batches.iter().map(RecordBatch::get_array_memory_size).sum::<usize>() >= MAX_MEMORY
        {
            self.write(pipeline).await?;
        }
        Ok(())
    }

    /// On another core, once the last write has ended.
    async fn write(&mut self, pipeline: &Pipeline) -> Result<()> {
        self.settle().await?;
        let (lake, table) = (pipeline.lake.clone(), self.table.clone());
        let batches = std::mem::take(&mut self.batches);
        self.writing = Some(Spawned::new(async move {
            Ok(TableWriter::new(&lake, &table)?.regroup(&batches).await?)
        }));
        Ok(())
    }

    async fn settle(&mut self) -> Result<()> {
        if let Some(writing) = self.writing.take() {
            self.files.extend(writing.join().await?);
        }
        Ok(())
    }

    pub async fn commit(mut self, pipeline: &Pipeline, started: i64) -> Result<()> {
        self.write(pipeline).await?;
        self.settle().await?;
        let (lake, mut table) = (&pipeline.lake, self.table.clone());
        let (manifests, mut retries) = (lake.manifests(), Retries::new(&*lake.host));
        let mark = lake.host.uuid().to_string();
        while !self.files.is_empty() && table.property(FILLED) != Some(&mark) {
            if table.uuid() != self.table.uuid()
                || table.property(FILLED) != self.table.property(FILLED)
                || !Retypes::are_the_same(&table, &self.table)
            {
                return Err(Error::new(
                    Remedy::Retry,
                    "it was filled, retyped or replaced meanwhile",
                ));
            }
            check_not_abandoned(&*lake.host, started)?;
            let mut snapshot = NewSnapshot {
                added: self.files.clone(),
                ..NewSnapshot::new(lake, Operation::Append)
            };
            snapshot.properties.insert(FILLED.into(), mark.clone());
            let Err(failure) = require_committed(snapshot.commit(lake, &table, &manifests).await?)
            else {
                break;
            };
            retries.after(failure.clone()).await?;
            table = lake.catalog.load(&table.name).await?.ok_or(failure)?;
        }
        Ok(())
    }
}
