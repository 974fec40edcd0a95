//! Reads some columns of a table's current rows.

use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use futures::{StreamExt, stream};

use crate::deletes::{DeleteIndex, DeleteLoader};
use crate::manifest::{Content, Entry};
use crate::parquet::{FileFormat, FileReader, conform_loosely};
use crate::{Lake, PARALLEL_REQUESTS, Result, Table, schema};

/// `live` are the files of one snapshot. `visit` gets the columns with these ids in the order of
/// the schema, with the structs around them, and without deleted rows.
pub async fn scan(
    lake: &Lake,
    table: &Table,
    live: &[Entry],
    ids: &[i32],
    mut visit: impl FnMut(RecordBatch),
) -> Result<()> {
    let fields = schema::keep_only(table.schema().as_struct().fields(), ids);
    let top_level: Vec<i32> = fields.iter().map(|field| field.id).collect();
    let format = FileFormat::of_fields(fields)?;
    // Equality deletes may compare any column.
    let columns = live
        .iter()
        .all(|entry| entry.file.content != Content::EqualityDeletes)
        .then_some(&*top_level);
    let (index, mut loader) =
        (DeleteIndex::new(live, table), DeleteLoader::new(&lake.storage, table));

    let data: Vec<_> = live.iter().filter(|entry| entry.file.content == Content::Data).collect();
    let opens: Vec<_> = data
        .iter()
        .map(|entry| FileReader::open(&lake.storage, &entry.file.path, entry.file.size, columns))
        .collect();
    let mut readers = stream::iter(opens).buffered(PARALLEL_REQUESTS).zip(stream::iter(data));
    while let Some((reader, entry)) = readers.next().await {
        let (mut reader, mut position) = (reader?, 0);
        let filter = loader.filter(&entry.file, &index.files_for(entry)).await?;
        while let Some(stored) = reader.next().await? {
            let alive = BooleanArray::new(filter.survivors(&stored, position)?, None);
            position += stored.num_rows() as u64;
            visit(filter_record_batch(&conform_loosely(&stored, &format)?, &alive)?);
        }
    }
    Ok(())
}
