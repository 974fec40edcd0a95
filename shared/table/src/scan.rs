//! Reads some columns of a table's current rows.

use arrow_array::{BooleanArray, RecordBatch, UInt64Array};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use arrow_select::take::take_record_batch;
use futures::{StreamExt, stream};
use roaring::RoaringTreemap;

use crate::deletes::{DeleteIndex, DeleteLoader};
use crate::manifest::{Content, DataFile, Entry};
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
        let mut reader = reader?;
        let filter = loader.filter(&entry.file, &index.files_for(entry)).await?;
        while let Some((position, stored)) = reader.next_placed().await? {
            let alive = BooleanArray::new(filter.survivors(&stored, position)?, None);
            visit(filter_record_batch(&conform_loosely(&stored, &format)?, &alive)?);
        }
    }
    Ok(())
}

/// The rows of one file at these positions, in order, deleted or not.
pub async fn fetch(
    lake: &Lake,
    file: &DataFile,
    positions: &RoaringTreemap,
    format: &FileFormat,
) -> Result<RecordBatch> {
    let ids: Vec<_> = format.schema.as_struct().fields().iter().map(|field| field.id).collect();
    let mut reader = FileReader::open(&lake.storage, &file.path, file.size, Some(&ids)).await?;
    let below = |position: u64| position.checked_sub(1).map_or(0, |last| positions.rank(last));
    reader.keep_positions(|range| below(range.end) > below(range.start));
    let (mut wanted, mut found) = (positions.iter().peekable(), Vec::new());
    while wanted.peek().is_some()
        && let Some((first, stored)) = reader.next_placed().await?
    {
        let end = first + stored.num_rows() as u64;
        let here = std::iter::from_fn(|| wanted.next_if(|position| *position < end));
        let here = UInt64Array::from_iter_values(here.map(|position| position - first));
        if !here.is_empty() {
            found.push(take_record_batch(&conform_loosely(&stored, format)?, &here)?);
        }
    }
    Ok(concat_batches(&format.arrow, &found)?)
}
