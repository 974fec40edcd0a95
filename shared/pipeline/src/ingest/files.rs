//! Writes an attempt's files: its rows for each table, and its dead letters.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array, RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;
use frazil_ledger::{PendingFile, Routed};
use frazil_table::parquet::FileFormat;
use frazil_table::partition::{Partition, Partitioner};
use frazil_table::{Lake, Scalar, Table, in_parallel, writer};
use futures::future::try_join_all;
use iceberg::spec::NestedField;

use super::dead_letters::{DEAD_LETTER_FORMAT, dead_letters};
use super::sink::Sink;
use super::{Ingested, Input, Rows};
use crate::batch::{Record, Source};
use crate::retype::Retypes;
use crate::upsert::Kind;
use crate::{Result, columns};

/// Rows that spread over more partitions go into one staged file, for the committer to regroup.
const MAX_FILES: usize = 4;
/// Longer partition values are kept out of the ledger in the same way.
const MAX_VALUE_BYTES: usize = 256;
/// And so are all, past this many tables: an item of the ledger has at most 400 kB.
const MAX_TABLES_WITH_PARTITIONS: usize = 64;

/// The main table's comes first.
pub(super) type Decoded<'a> = Vec<(Arc<Sink>, Rows<'a>)>;

pub(super) struct Written {
    pub rows: Vec<PendingFile>,
    pub routed: Vec<Routed>,
    pub dead_letters: Option<PendingFile>,
    pub counts: Ingested,
}

/// All that it takes to write a table's pending files.
pub(super) struct Outlet {
    table: Table,
    pub format: FileFormat,
    partitioner: Partitioner,
}

impl Outlet {
    pub fn new(table: Table, format: FileFormat) -> Result<Self> {
        Ok(Self { partitioner: Partitioner::new(table.schema(), table.spec())?, table, format })
    }
}

/// An attempt's rows for one table.
pub(super) struct Portion<'a> {
    outlet: Arc<Outlet>,
    rows: RecordBatch,
    /// The one behind each row.
    records: Vec<(i32, &'a Record)>,
    /// For an upsert.
    kinds: Option<Vec<(Kind, Option<i64>)>>,
    fractions: Vec<i32>,
}

impl<'a> Portion<'a> {
    pub fn new(outlet: Arc<Outlet>, rows: RecordBatch, records: Vec<(i32, &'a Record)>) -> Self {
        Self { outlet, rows, records, kinds: None, fractions: Vec::new() }
    }
}

pub(super) async fn write<'a>(
    lake: &Lake,
    input: &Input<'a>,
    decoded: Decoded<'a>,
    derived: Vec<Portion<'a>>,
) -> Result<Written> {
    let (main, counts) = (decoded[0].0.clone(), decoded.iter().map(|(_, rows)| rows.counts).sum());
    let dead_letters = dead_letters(input, decoded.iter().map(|(_, rows)| rows))?;
    let portion = |(sink, rows): (Arc<Sink>, Rows<'a>)| {
        let kinds = input.config.upsert.is_some().then_some(rows.changes.kinds);
        Portion {
            kinds,
            fractions: rows.fractions,
            ..Portion::new(sink.outlet.clone(), rows.rows, rows.accepted)
        }
    };
    let portions = Vec::from_iter(decoded.into_iter().map(portion).chain(derived));
    let most = if portions.len() > MAX_TABLES_WITH_PARTITIONS { 0 } else { MAX_FILES };
    let row_files =
        in_parallel(portions.iter().map(|portion| write_rows(lake, input, portion, most)));
    let dead_letters = async {
        let Some((rows, rejected)) = dead_letters else { return Ok(None) };
        let (format, rows) = traceable(input, &DEAD_LETTER_FORMAT, rows, &rejected.records)?;
        write_pending(lake, &main.table, &format, &rows, None).await.map(Some)
    };
    let (mut files, dead_letters) = tokio::try_join!(row_files, dead_letters)?;
    let others =
        portions[1..].iter().zip(files.split_off(1)).filter(|(_, files)| !files.is_empty());
    let routed = others.map(|(Portion { outlet, .. }, files)| Routed {
        table: outlet.table.name.clone(),
        uuid: outlet.table.uuid(),
        files,
    });
    Ok(Written { routed: routed.collect(), rows: files.remove(0), dead_letters, counts })
}

async fn write_rows(
    lake: &Lake,
    input: &Input<'_>,
    portion: &Portion<'_>,
    most: usize,
) -> Result<Vec<PendingFile>> {
    let Outlet { table, format, partitioner } = &*portion.outlet;
    let (format, all) = traceable(input, format, portion.rows.clone(), &portion.records)?;
    let (format, all) = match &portion.kinds {
        Some(kinds) => {
            let [kind, log_position, _] = columns::change_fields();
            let numbers = Int32Array::from_iter_values(kinds.iter().map(|(kind, _)| *kind as i32));
            let (format, all) = with_column(&format, &all, kind, Arc::new(numbers))?;
            with_column(
                &format,
                &all,
                log_position,
                Arc::new(Int64Array::from_iter(kinds.iter().map(|(_, at)| *at))),
            )?
        }
        None => (format, all),
    };
    let write = async |(partition, part): (Option<Partition>, RecordBatch)| {
        let placement = partition.map(|partition| (table.spec().spec_id(), partition));
        let file = write_pending(lake, table, &format, &part, placement).await?;
        Ok(PendingFile {
            last_field_id: Retypes::mark(table),
            fractions: portion.fractions.clone(),
            ..file
        })
    };
    let most = if portion.kinds.is_some() { 0 } else { most };
    try_join_all(split(partitioner, &all, most)?.into_iter().map(write)).await
}

/// A redriven row shows the position that it had in Kafka, so its place in its own stream, by
/// which the committer may have to leave it out, goes into a column that readers ignore.
fn traceable(
    input: &Input,
    format: &FileFormat,
    rows: RecordBatch,
    records: &[(i32, &Record)],
) -> Result<(FileFormat, RecordBatch)> {
    if !matches!(input.batch.source, Source::Redrive(_)) {
        return Ok((format.clone(), rows));
    }
    let offsets = Int64Array::from_iter_values(records.iter().map(|(_, record)| record.offset));
    with_column(format, &rows, columns::stream_offset_field(), Arc::new(offsets))
}

fn with_column(
    format: &FileFormat,
    rows: &RecordBatch,
    field: NestedField,
    values: ArrayRef,
) -> Result<(FileFormat, RecordBatch)> {
    let format = format.with_field(field)?;
    let rows = RecordBatch::try_new(format.arrow.clone(), [rows.columns(), &[values]].concat())?;
    Ok((format, rows))
}

fn split(
    partitioner: &Partitioner,
    rows: &RecordBatch,
    most: usize,
) -> Result<Vec<(Option<Partition>, RecordBatch)>> {
    let groups = partitioner.group(rows)?;
    let is_long = |value: &Scalar| match value {
        Scalar::Text(text) => text.len() > MAX_VALUE_BYTES,
        Scalar::Bytes(bytes) => bytes.len() > MAX_VALUE_BYTES,
        _ => false,
    };
    if groups.len() > most || groups.keys().flatten().flatten().any(is_long) {
        return Ok(vec![(None, rows.clone())]);
    }
    let part = |(partition, indices): (Partition, Vec<u32>)| match indices.len() == rows.num_rows()
    {
        true => Ok((Some(partition), rows.clone())),
        false => Ok((Some(partition), take_record_batch(rows, &UInt32Array::from(indices))?)),
    };
    groups.into_iter().map(part).collect()
}

pub(crate) async fn write_pending(
    lake: &Lake,
    table: &Table,
    format: &FileFormat,
    rows: &RecordBatch,
    placement: Option<(i32, Partition)>,
) -> Result<PendingFile> {
    let file = format.encode(rows)?;
    Ok(PendingFile {
        path: writer::store(lake, table, &file).await?,
        size: file.size,
        footer_size: file.footer_size,
        rows: rows.num_rows() as u64,
        memory: rows.get_array_memory_size() as u64,
        placement,
        last_field_id: None,
        fractions: Vec::new(),
    })
}
