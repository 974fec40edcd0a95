//! Reads some columns of a table's current rows.

use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch, RecordBatchOptions, UInt64Array};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use arrow_select::take::take_record_batch;
use futures::{StreamExt, stream};
use roaring::RoaringTreemap;

use crate::deletes::{DeleteFilter, DeleteIndex, DeleteLoader};
use crate::filter::Filter;
use crate::manifest::{Content, DataFile, Entry};
use crate::parquet::{BLOOM_FILTER_PREFIX, FileFormat, FileReader, conform_loosely};
use crate::{Lake, PARALLEL_REQUESTS, Result, Table};

/// Gives the columns with some ids, in the order of the schema and with the structs around them.
pub struct Scan {
    lake: Lake,
    table: Table,
    pub format: FileFormat,
    /// Only leaves out files and row groups, so some rows for which it does not hold still come.
    filter: Filter,
    is_lookup: bool,
}

/// One of so many shares of a file's row groups.
#[derive(Clone)]
pub struct Piece {
    file: Arc<DataFile>,
    deletes: Vec<Arc<DataFile>>,
    share: usize,
    shares: usize,
}

/// Without the deleted ones.
pub struct Rows {
    format: FileFormat,
    deleted: DeleteFilter,
    /// `None` where the manifests have all that is wanted: how many there are.
    reader: Option<FileReader>,
    uncounted: u64,
}

impl Scan {
    pub fn new(lake: &Lake, table: &Table, ids: &[i32], filter: Filter) -> Result<Self> {
        let format = FileFormat::of_columns(table, ids)?;
        let has_bloom_filter = |id| {
            let name = table.schema().name_by_field_id(id).unwrap_or_default();
            table.parsed_property(&format!("{BLOOM_FILTER_PREFIX}{name}")) == Some(true)
        };
        let is_lookup = filter.lookups().iter().any(|(field, _)| has_bloom_filter(field.id));
        Ok(Self { lake: lake.clone(), table: table.clone(), format, filter, is_lookup })
    }

    /// `live` are the files of one snapshot. If there are few, each is split among the readers.
    pub fn pieces(&self, live: &[Entry], readers: usize) -> Vec<Piece> {
        let index = DeleteIndex::new(live, &self.table);
        let data = live.iter().filter(|entry| entry.file.content == Content::Data);
        let data =
            Vec::from_iter(data.filter(|entry| self.filter.may_hold_in(&self.table, &entry.file)));
        let is_split =
            data.len() < 8 * readers && !self.is_lookup && !self.format.arrow.fields().is_empty();
        let pieces = |entry: &&Entry| {
            let row_groups = entry.file.split_offsets.as_ref().map_or(1, Vec::len);
            let shares = if is_split { row_groups.clamp(1, readers) } else { 1 };
            let whole = Piece {
                file: entry.file.clone(),
                deletes: index.files_for(entry),
                share: 0,
                shares,
            };
            (0..shares).map(move |share| Piece { share, ..whole.clone() })
        };
        data.iter().flat_map(pieces).collect()
    }

    pub async fn open(&self, piece: &Piece) -> Result<Rows> {
        let mut loader = DeleteLoader::new(&self.lake.storage, &self.table);
        let (reader, deleted) =
            futures::try_join!(self.reader(piece), loader.filter(&piece.file, &piece.deletes))?;
        Ok(self.rows(piece, reader, deleted))
    }

    fn rows(&self, piece: &Piece, reader: Option<FileReader>, deleted: DeleteFilter) -> Rows {
        let uncounted = piece.file.rows.saturating_sub(deleted.positions.len());
        Rows { format: self.format.clone(), deleted, reader, uncounted }
    }

    async fn reader(
        &self,
        Piece { file, deletes, share, shares }: &Piece,
    ) -> Result<Option<FileReader>> {
        let ids = self.format.column_ids();
        // Equality deletes may compare any column.
        let columns = deletes
            .iter()
            .all(|delete| delete.content != Content::EqualityDeletes)
            .then_some(&*ids);
        let mut reader = match columns {
            Some([]) => return Ok(None),
            _ if self.is_lookup => {
                FileReader::open_sparingly(&self.lake.storage, &file.path, file.size, columns)
                    .await?
            }
            _ => FileReader::open(&self.lake.storage, &file.path, file.size, columns).await?,
        };
        reader.keep_share(*share, *shares);
        reader.keep_matching(&self.filter).await?;
        Ok(Some(reader))
    }
}

impl Rows {
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let without_columns = |count| {
            let options = RecordBatchOptions::new().with_row_count(Some(count));
            Ok(Some(RecordBatch::try_new_with_options(
                self.format.arrow.clone(),
                Vec::new(),
                &options,
            )?))
        };
        let Some(reader) = &mut self.reader else {
            let count = self.uncounted.min(1 << 20);
            self.uncounted -= count;
            return if count == 0 { Ok(None) } else { without_columns(count as usize) };
        };
        let Some((position, stored)) = reader.next_placed().await? else { return Ok(None) };
        let alive = BooleanArray::new(self.deleted.survivors(&stored, position)?, None);
        if self.format.arrow.fields().is_empty() {
            return without_columns(alive.true_count());
        }
        Ok(Some(filter_record_batch(&conform_loosely(&stored, &self.format)?, &alive)?))
    }
}

/// All of a [`Scan`], one file after another. `live` are the files of one snapshot.
pub async fn scan(
    lake: &Lake,
    table: &Table,
    live: &[Entry],
    ids: &[i32],
    mut visit: impl FnMut(RecordBatch),
) -> Result<()> {
    let scan = Scan::new(lake, table, ids, Filter::Any)?;
    let (pieces, mut loader) = (scan.pieces(live, 1), DeleteLoader::new(&lake.storage, table));
    let opens = Vec::from_iter(pieces.iter().map(|piece| scan.reader(piece)));
    let mut readers = stream::iter(opens).buffered(PARALLEL_REQUESTS).zip(stream::iter(&pieces));
    while let Some((reader, piece)) = readers.next().await {
        let mut rows = scan.rows(piece, reader?, loader.filter(&piece.file, &piece.deletes).await?);
        while let Some(batch) = rows.next().await? {
            visit(batch);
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
    let ids = format.column_ids();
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
