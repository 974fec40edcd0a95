//! Writes a data file's position deletes: in Parquet in format 2, and as a deletion vector in format 3.

use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch, StringArray};
use iceberg::metadata_columns::{
    RESERVED_FIELD_ID_DELETE_FILE_PATH, RESERVED_FIELD_ID_POS, delete_file_path_field,
    delete_file_pos_field,
};
use iceberg::spec::FormatVersion;
use roaring::RoaringTreemap;
use serde_json::json;

use super::vector;
use crate::manifest::{ColumnMetrics, Content, DataFile, Metrics};
use crate::parquet::{FileEncoder, FileFormat};
use crate::{Lake, Result, Table, in_parallel, writer};

const PUFFIN_MAGIC: &[u8] = b"PFA1";
const BATCH_ROWS: usize = 8192;

/// Each data file comes with all of its deleted positions, old and new.
pub async fn write_deletes(
    lake: &Lake,
    table: &Table,
    deletes: &[(Arc<DataFile>, RoaringTreemap)],
) -> Result<Vec<Arc<DataFile>>> {
    let has_vectors = table.metadata.format_version() >= FormatVersion::V3;
    let write = async |(data, positions): &(Arc<DataFile>, RoaringTreemap)| match has_vectors {
        true => write_vector(lake, table, data, positions).await,
        false => write_positions(lake, table, data, positions).await,
    };
    in_parallel(deletes.iter().map(write)).await
}

fn deletes_of(data: &DataFile, positions: &RoaringTreemap) -> DataFile {
    DataFile {
        content: Content::PositionDeletes,
        spec_id: data.spec_id,
        partition: data.partition.clone(),
        rows: positions.len(),
        referenced_data_file: Some(data.path.clone()),
        ..DataFile::default()
    }
}

async fn write_positions(
    lake: &Lake,
    table: &Table,
    data: &DataFile,
    positions: &RoaringTreemap,
) -> Result<Arc<DataFile>> {
    let fields = vec![delete_file_path_field().clone(), delete_file_pos_field().clone()];
    let format = FileFormat::of_fields(fields)?;
    let mut encoder = FileEncoder::new(&format)?;
    let all = Int64Array::from_iter_values(positions.iter().map(|position| position as i64));
    let paths = StringArray::new_repeated(&data.path, all.len().min(BATCH_ROWS));
    for start in (0..all.len()).step_by(BATCH_ROWS) {
        let count = BATCH_ROWS.min(all.len() - start);
        encoder.write(&RecordBatch::try_new(
            format.arrow.clone(),
            vec![Arc::new(paths.slice(0, count)), Arc::new(all.slice(start, count))],
        )?)?;
    }
    let file = encoder.finish()?;
    // Older readers tell by these bounds which data file it is for.
    let path = Some(data.path.clone().into_bytes());
    let bounds = ColumnMetrics {
        id: RESERVED_FIELD_ID_DELETE_FILE_PATH,
        values: Some(all.len() as i64),
        nulls: Some(0),
        lower: path.clone(),
        upper: path,
        ..ColumnMetrics::default()
    };
    Ok(Arc::new(DataFile {
        path: writer::store(lake, table, &file).await?,
        format: "PARQUET".into(),
        size: file.size,
        metrics: Metrics::new(&[bounds]),
        ..deletes_of(data, positions)
    }))
}

/// A Puffin file may hold many, but DuckDB 1.5 then applies the wrong one, without an error.
async fn write_vector(
    lake: &Lake,
    table: &Table,
    data: &DataFile,
    positions: &RoaringTreemap,
) -> Result<Arc<DataFile>> {
    let blob = vector::encode(positions);
    let description = json!({
        "type": "deletion-vector-v1",
        "fields": [RESERVED_FIELD_ID_POS],
        "snapshot-id": -1,
        "sequence-number": -1,
        "offset": PUFFIN_MAGIC.len(),
        "length": blob.len(),
        "properties": { "referenced-data-file": data.path, "cardinality": positions.len().to_string() },
    });
    let footer =
        json!({ "blobs": [description], "properties": { "created-by": "frazil" } }).to_string();
    let (length, no_flags) = ((footer.len() as u32).to_le_bytes(), [0; 4]);
    let bytes =
        [PUFFIN_MAGIC, &blob, PUFFIN_MAGIC, footer.as_bytes(), &length, &no_flags, PUFFIN_MAGIC]
            .concat();
    let file = DataFile {
        path: format!("{}/{}.puffin", table.data_folder(), lake.host.uuid()),
        format: "PUFFIN".into(),
        size: bytes.len() as u64,
        content_offset: Some(PUFFIN_MAGIC.len() as i64),
        content_size: Some(blob.len() as i64),
        ..deletes_of(data, positions)
    };
    lake.storage.put(&file.path, bytes.into()).await?;
    Ok(file.into())
}
