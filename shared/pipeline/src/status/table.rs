//! The size and shape of one table, from its manifests.

use frazil_table::Table;
use frazil_table::manifest::{Content, Entry};
use itertools::Itertools;
use serde::Serialize;

use crate::{Pipeline, Result};

const SMALL_FILE_BYTES: u64 = 16 << 20;

#[derive(Debug, Serialize)]
pub struct TableStatus {
    /// Before any deletes.
    pub rows: u64,
    pub bytes: u64,
    pub data_files: usize,
    /// Data files under 16 MiB.
    pub small_files: usize,
    pub delete_files: usize,
    pub partitions: usize,
    pub manifests: usize,
    pub snapshots: usize,
    pub columns: usize,
    pub partitioned_by: Vec<String>,
    pub metadata_location: String,
}

impl Pipeline {
    pub(super) async fn status_of(&self, name: &str) -> Result<Option<TableStatus>> {
        let Some(table) = self.lake.catalog.load(name).await? else { return Ok(None) };
        Ok(Some(self.table_status(&table).await?.0))
    }

    /// Also gives its data files.
    pub(super) async fn table_status(&self, table: &Table) -> Result<(TableStatus, Vec<Entry>)> {
        let manifests = self.lake.manifests();
        let (data, deletes): (Vec<_>, Vec<_>) = manifests
            .live(table)
            .await?
            .into_iter()
            .partition(|entry| entry.file.content == Content::Data);
        let files = || data.iter().map(|entry| &entry.file);
        let term = |field: &iceberg::spec::PartitionField| {
            let column =
                table.schema().name_by_field_id(field.source_id).unwrap_or(&field.name).into();
            frazil_config::PartitionTerm { transform: field.transform, column }.to_string()
        };
        let status = TableStatus {
            rows: files().map(|file| file.rows).sum(),
            bytes: files().map(|file| file.size).sum(),
            data_files: data.len(),
            small_files: files().filter(|file| file.size < SMALL_FILE_BYTES).count(),
            delete_files: deletes.len(),
            partitions: files().map(|file| (file.spec_id, &file.partition)).unique().count(),
            manifests: manifests.current_list(table).await?.len(),
            snapshots: table.metadata.snapshots().len(),
            columns: table
                .schema()
                .field_id_to_fields()
                .values()
                .filter(|field| field.field_type.is_primitive())
                .count(),
            partitioned_by: table.spec().fields().iter().map(term).collect(),
            metadata_location: table.metadata_location.clone(),
        };
        Ok((status, data))
    }
}
