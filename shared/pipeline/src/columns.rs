//! The columns that Frazil adds to a table, and the dead letter table's.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, new_null_array};
use arrow_schema::DataType;
pub(crate) use frazil_config::own_names::{
    CHANGE, GENERATION, HEADERS, KEY, OFFSET, PARTITION, RESCUED, TIMESTAMP, TOMBSTONE, TOPIC,
};
use frazil_config::own_names::{MOVE, NOTE, STREAM_OFFSET};
use frazil_config::same_name;
use frazil_decode::MICROS_RANGE;
use frazil_table::parquet::FileFormat;
use iceberg::spec::{ListType, NestedField, NestedFieldRef, PrimitiveType, StructType, Type};

use crate::batch::{INPUT_PARTITION, Record};
use crate::{Error, Remedy, Result};

pub(crate) const VALUE: &str = "value";
pub(crate) const ERROR: &str = "error";
/// Filled by the decoder, like a record's own columns.
pub(crate) const DECODED_KEY: &str = "_key";
/// Just below the ids that Iceberg reserves, where no table's own will reach.
const FIRST_HIDDEN_ID: i32 = frazil_table::rewrite::ORIGIN_ID + 1;

fn field(name: &str, of: impl Into<Type>) -> NestedFieldRef {
    NestedField::optional(0, name, of.into()).into()
}

/// One that files have and tables do not, under an id that readers ignore.
fn hidden(number: i32, name: &str, of: PrimitiveType) -> NestedField {
    NestedField::optional(FIRST_HIDDEN_ID + number, name, of.into())
}

/// For the files of a table that has no columns for a record's position.
pub(crate) fn position_fields() -> [NestedField; 2] {
    [hidden(0, PARTITION, PrimitiveType::Int), hidden(1, OFFSET, PrimitiveType::Long)]
}

pub(crate) fn stream_offset_field() -> NestedField {
    hidden(2, STREAM_OFFSET, PrimitiveType::Long)
}

/// In an upsert's files only: what each row does, where in the source's log a change of key was,
/// and what the committer has noted.
pub(crate) fn change_fields() -> [NestedField; 3] {
    [
        hidden(3, CHANGE, PrimitiveType::Int),
        hidden(4, MOVE, PrimitiveType::Long),
        hidden(5, NOTE, PrimitiveType::String),
    ]
}

pub(crate) fn topic_field() -> NestedFieldRef {
    field(TOPIC, PrimitiveType::String)
}

fn kafka_fields() -> Vec<NestedFieldRef> {
    let header = StructType::new(vec![
        field("key", PrimitiveType::String),
        field("value", PrimitiveType::Binary),
    ]);
    vec![
        field(PARTITION, PrimitiveType::Int),
        field(OFFSET, PrimitiveType::Long),
        field(GENERATION, PrimitiveType::Int),
        field(TIMESTAMP, PrimitiveType::Timestamptz),
        field(KEY, PrimitiveType::Binary),
        field(HEADERS, ListType::new(NestedField::list_element(0, header.into(), false).into())),
        field(TOMBSTONE, PrimitiveType::Boolean),
    ]
}

pub(crate) fn own_fields(config: &frazil_config::Pipeline) -> Vec<NestedFieldRef> {
    let topic = (config.topics.len() > 1).then(topic_field);
    topic.into_iter().chain(kafka_fields()).chain([field(RESCUED, PrimitiveType::String)]).collect()
}

/// Whether it is one of those that say which record a row is from.
pub(crate) fn is_place(name: &str) -> bool {
    [TOPIC, PARTITION, OFFSET, GENERATION, TIMESTAMP]
        .iter()
        .any(|own| own.eq_ignore_ascii_case(name))
}

pub(crate) fn place_fields(config: &frazil_config::Pipeline) -> Vec<NestedFieldRef> {
    own_fields(config).into_iter().filter(|field| is_place(&field.name)).collect()
}

/// Pending files number them in this order, so new ones go last.
pub(crate) fn dead_letter_fields(with_topic: bool) -> Vec<NestedFieldRef> {
    let own = [field(VALUE, PrimitiveType::Binary), field(ERROR, PrimitiveType::String)];
    kafka_fields().into_iter().chain(own).chain(with_topic.then(topic_field)).collect()
}

pub fn is_own(name: &str) -> bool {
    [TOPIC, PARTITION, OFFSET, GENERATION, TIMESTAMP, KEY, HEADERS, TOMBSTONE, RESCUED]
        .iter()
        .any(|own| own.eq_ignore_ascii_case(name))
}

/// `None` also for a time that engines cannot show, as when a producer sends microseconds.
#[inline]
pub(crate) fn timestamp_micros(record: &Record) -> Option<i64> {
    record.timestamp?.checked_mul(1000).filter(|micros| MICROS_RANGE.contains(micros))
}

/// A Kafka timestamp that its column cannot hold.
#[inline]
pub(crate) fn odd_timestamp(record: &Record) -> Option<i64> {
    record.timestamp.filter(|_| timestamp_micros(record).is_none())
}

pub(crate) fn by_name<'a>(rows: &'a RecordBatch, name: &str) -> Option<&'a ArrayRef> {
    let index = rows
        .schema_ref()
        .fields()
        .iter()
        .position(|field| field.name().eq_ignore_ascii_case(name))?;
    Some(rows.column(index))
}

/// Ingest writes dead letters without knowing their table, and so without its field ids.
pub(crate) fn by_names(rows: &RecordBatch, format: &FileFormat) -> Result<RecordBatch> {
    let columns = format.arrow.fields().iter().map(|field| match by_name(rows, field.name()) {
        Some(column) => arrow_cast::cast(column, field.data_type()),
        None => Ok(new_null_array(field.data_type(), rows.num_rows())),
    });
    Ok(RecordBatch::try_new(format.arrow.clone(), columns.collect::<std::result::Result<_, _>>()?)?)
}

/// In any order and letter case.
pub(crate) fn same_names(
    left: &[impl AsRef<str>],
    right: impl IntoIterator<Item = impl AsRef<str>>,
) -> bool {
    let mut count = 0;
    let is_in_left = |name: &str| left.iter().any(|other| same_name(other.as_ref(), name));
    right.into_iter().inspect(|_| count += 1).all(|name| is_in_left(name.as_ref()))
        && count == left.len()
}

/// Gives a row's topic. One without is from when the table had only its `first`.
pub(crate) fn topics<'a>(rows: &'a RecordBatch, first: &'a str) -> impl Fn(usize) -> &'a str {
    let topics = by_name(rows, TOPIC).and_then(|topics| topics.as_string_opt::<i32>());
    move |row| {
        topics.filter(|topics| topics.is_valid(row)).map_or(first, |topics| topics.value(row))
    }
}

/// Null where there is no such column.
pub(crate) fn longs(rows: &RecordBatch, name: &str) -> Int64Array {
    let longs =
        by_name(rows, name).and_then(|column| arrow_cast::cast(column, &DataType::Int64).ok());
    longs.map_or(Int64Array::new_null(rows.num_rows()), |longs| {
        longs.as_primitive::<Int64Type>().clone()
    })
}

/// The place of each row of a pending file in its stream: a partition and an offset.
pub(crate) fn positions(rows: &RecordBatch) -> Result<Vec<(i32, i64)>> {
    let stored_longs =
        |name| by_name(rows, name).and_then(|column| column.as_primitive_opt::<Int64Type>());
    if let Some(offsets) = stored_longs(STREAM_OFFSET) {
        return Ok(offsets.values().iter().map(|offset| (INPUT_PARTITION, *offset)).collect());
    }
    let partitions =
        by_name(rows, PARTITION).and_then(|column| column.as_primitive_opt::<Int32Type>());
    let (partitions, offsets) = partitions
        .zip(stored_longs(OFFSET))
        .ok_or_else(|| Error::new(Remedy::Repair, "a pending file lacks its offsets"))?;
    Ok(partitions.values().iter().copied().zip(offsets.values().iter().copied()).collect())
}
