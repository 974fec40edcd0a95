//! Reads delete files, and applies them to a data file's rows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_buffer::BooleanBuffer;
use arrow_row::{RowConverter, Rows, SortField};
use foldhash::HashSet;
use iceberg::metadata_columns::{
    RESERVED_FIELD_ID_DELETE_FILE_PATH, RESERVED_FIELD_ID_DELETE_FILE_POS,
};
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::vector;
use crate::manifest::{Content, DataFile};
use crate::parquet::{FileFormat, FileReader, conform, field_id};
use crate::storage::Storage;
use crate::{Error, Result, Table, nested, schema};

/// Reads each delete file once, for all the data files that it applies to.
pub struct DeleteLoader<'a> {
    storage: &'a Arc<dyn Storage>,
    table: &'a Table,
    /// By delete file, then by data file.
    positions: HashMap<String, HashMap<String, RoaringTreemap>>,
    keys: HashMap<String, Arc<DeletedKeys>>,
}

/// All that is deleted from one data file.
#[derive(Default)]
pub struct DeleteFilter {
    pub positions: RoaringTreemap,
    keys: Vec<Arc<DeletedKeys>>,
}

impl<'a> DeleteLoader<'a> {
    pub fn new(storage: &'a Arc<dyn Storage>, table: &'a Table) -> Self {
        Self { storage, table, positions: HashMap::new(), keys: HashMap::new() }
    }

    pub async fn filter(
        &mut self,
        data: &DataFile,
        deletes: &[Arc<DataFile>],
    ) -> Result<DeleteFilter> {
        let mut filter = DeleteFilter::default();
        for delete in deletes {
            if delete.content == Content::EqualityDeletes {
                if !self.keys.contains_key(&delete.path) {
                    self.keys.insert(
                        delete.path.clone(),
                        DeletedKeys::read(self.storage, self.table, delete).await?.into(),
                    );
                }
                filter.keys.push(self.keys[&delete.path].clone());
            } else if let Some((offset, size)) = delete.content_offset.zip(delete.content_size) {
                let blob = self
                    .storage
                    .get(&delete.path, Some(offset as u64..(offset + size) as u64))
                    .await?;
                filter.positions |= vector::decode(&blob).ok_or_else(|| damaged(delete))?;
            } else if delete.referenced_data_file.as_ref() == Some(&data.path) {
                add_all_positions(self.storage, delete, &mut filter.positions).await?;
            } else {
                if !self.positions.contains_key(&delete.path) {
                    self.positions.insert(
                        delete.path.clone(),
                        positions_by_path(self.storage, delete).await?,
                    );
                }
                self.positions[&delete.path]
                    .get(&data.path)
                    .into_iter()
                    .for_each(|positions| filter.positions |= positions);
            }
        }
        Ok(filter)
    }
}

impl DeleteFilter {
    /// Which of the rows survive, given as the file has them from `first_position` on.
    pub fn survivors(&self, rows: &RecordBatch, first_position: u64) -> Result<BooleanBuffer> {
        let mut alive = match self.positions.is_empty() {
            true => BooleanBuffer::new_set(rows.num_rows()),
            false => BooleanBuffer::collect_bool(rows.num_rows(), |row| {
                !self.positions.contains(first_position + row as u64)
            }),
        };
        // Delete files with the same key columns share the work of encoding the rows' keys.
        for group in self.keys.chunk_by(|a, b| a.columns.ids == b.columns.ids) {
            let keys = group[0].columns.keys(rows)?;
            let survives =
                |row| !group.iter().any(|deleted| deleted.keys.contains(keys.row(row).data()));
            alive = &alive & &BooleanBuffer::collect_bool(rows.num_rows(), survives);
        }
        Ok(alive)
    }
}

fn damaged(file: &DataFile) -> Error {
    Error::Invalid(format!("the delete file {} is damaged", file.path))
}

/// Of a delete file that names one data file, so its paths need not be read.
async fn add_all_positions(
    storage: &Arc<dyn Storage>,
    file: &DataFile,
    deleted: &mut RoaringTreemap,
) -> Result<()> {
    let ids = [RESERVED_FIELD_ID_DELETE_FILE_POS];
    let mut reader = FileReader::open(storage, &file.path, file.size, Some(&ids)).await?;
    while let Some(rows) = reader.next().await? {
        let positions =
            rows.columns().first().and_then(|column| column.as_primitive_opt::<Int64Type>());
        let positions = positions.ok_or_else(|| damaged(file))?.values();
        deleted.extend(positions.iter().map(|position| *position as u64));
    }
    Ok(())
}

async fn positions_by_path(
    storage: &Arc<dyn Storage>,
    file: &DataFile,
) -> Result<HashMap<String, RoaringTreemap>> {
    let ids = [RESERVED_FIELD_ID_DELETE_FILE_PATH, RESERVED_FIELD_ID_DELETE_FILE_POS];
    let mut reader = FileReader::open(storage, &file.path, file.size, Some(&ids)).await?;
    let mut by_path: HashMap<String, RoaringTreemap> = HashMap::new();
    while let Some(rows) = reader.next().await? {
        let column = |id| {
            rows.schema_ref()
                .fields()
                .iter()
                .position(|field| field_id(field).ok() == Some(id))
                .map(|index| rows.column(index))
        };
        let paths = column(ids[0]).and_then(|paths| paths.as_string_opt::<i32>());
        let positions =
            column(ids[1]).and_then(|positions| positions.as_primitive_opt::<Int64Type>());
        let (paths, positions) = paths.zip(positions).ok_or_else(|| damaged(file))?;
        for (path, run) in
            &paths.iter().zip(positions.values()).chunk_by(|(path, _)| path.unwrap_or_default())
        {
            by_path
                .entry(path.into())
                .or_default()
                .extend(run.map(|(_, position)| *position as u64));
        }
    }
    Ok(by_path)
}

struct DeletedKeys {
    columns: KeyColumns,
    keys: HashSet<Box<[u8]>>,
}

impl DeletedKeys {
    async fn read(storage: &Arc<dyn Storage>, table: &Table, file: &DataFile) -> Result<Self> {
        let ids = file.equality_ids.iter().flatten().map(|id| *id as i32).collect();
        let columns = KeyColumns::new(table, ids).ok_or_else(|| damaged(file))??;
        let mut reader = FileReader::open(storage, &file.path, file.size, None).await?;
        let mut keys = HashSet::default();
        while let Some(rows) = reader.next().await? {
            keys.extend(columns.keys(&rows)?.iter().map(|key| key.data().into()));
        }
        Ok(Self { columns, keys })
    }
}

/// The columns that an equality delete compares, which may since have been dropped or promoted.
struct KeyColumns {
    ids: Vec<i32>,
    format: FileFormat,
    paths: Vec<Vec<usize>>,
}

impl KeyColumns {
    fn new(table: &Table, ids: Vec<i32>) -> Option<Result<Self>> {
        let fields =
            table.newest_schema_with(&ids).filter(|_| !ids.is_empty())?.as_struct().fields();
        let fields = schema::keep_only(fields, &ids);
        let paths = ids.iter().map(|id| schema::path_to(&fields, *id)).collect::<Option<_>>()?;
        Some(FileFormat::of_fields(fields).map(|format| Self { ids, format, paths }))
    }

    fn keys(&self, rows: &RecordBatch) -> Result<Rows> {
        let rows = conform(rows, &self.format)?;
        let columns = self
            .paths
            .iter()
            .map(|path| nested::flattened(&rows, path))
            .collect::<Result<Vec<_>>>()?;
        let converter = RowConverter::new(
            columns.iter().map(|column| SortField::new(column.data_type().clone())).collect(),
        )?;
        Ok(converter.convert_columns(&columns)?)
    }
}
