//! The columns that Frazil adds to a table, and the dead letter table's.

use std::sync::Arc;

use arrow_array::builder::{LargeBinaryBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::*;
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use frazil_config::Conversion;
use frazil_decode::{MICROS_RANGE, SchemaId};
use iceberg::spec::{ListType, NestedField, NestedFieldRef, PrimitiveType, StructType, Type};

use crate::batch::{Extra, INPUT_PARTITION, Record, Slice};
use crate::ingest::Input;
use crate::{Error, Remedy, Result};

pub(crate) const TOPIC: &str = "_kafka_topic";
pub(crate) const PARTITION: &str = "_kafka_partition";
pub(crate) const OFFSET: &str = "_kafka_offset";
pub(crate) const GENERATION: &str = "_kafka_generation";
pub(crate) const TIMESTAMP: &str = "_kafka_timestamp";
pub(crate) const KEY: &str = "_kafka_key";
pub(crate) const HEADERS: &str = "_kafka_headers";
pub(crate) const TOMBSTONE: &str = "_kafka_tombstone";
pub(crate) const RESCUED: &str = "_rescued";
pub(crate) const VALUE: &str = "value";
pub(crate) const ERROR: &str = "error";
/// Filled by the decoder, like a record's own columns.
pub(crate) const DECODED_KEY: &str = "_key";
/// In files only.
pub(crate) const STREAM_OFFSET: &str = "_kafka_redrive_offset";
pub(crate) const CHANGE: &str = "_kafka_change";
/// Just below the ids that Iceberg reserves, where no table's own will reach.
pub(crate) const FIRST_HIDDEN_ID: i32 = 2_147_483_001;

fn field(name: &str, of: impl Into<Type>) -> NestedFieldRef {
    NestedField::optional(0, name, of.into()).into()
}

/// In an upsert's files only: what each row does, where in the source's log a change of key was,
/// and what the committer has noted.
pub(crate) fn change_fields() -> [NestedField; 3] {
    let hidden = |number, name, of: PrimitiveType| {
        NestedField::optional(FIRST_HIDDEN_ID + number, name, of.into())
    };
    [
        hidden(3, CHANGE, PrimitiveType::Int),
        hidden(4, "_kafka_move", PrimitiveType::Long),
        hidden(5, "_kafka_note", PrimitiveType::String),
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
fn timestamp_micros(record: &Record) -> Option<i64> {
    record.timestamp?.checked_mul(1000).filter(|micros| MICROS_RANGE.contains(micros))
}

/// A Kafka timestamp that its column cannot hold.
#[inline]
pub(crate) fn odd_timestamp(record: &Record) -> Option<i64> {
    record.timestamp.filter(|_| timestamp_micros(record).is_none())
}

impl Input<'_> {
    /// The values of a `_kafka_*` column, or of a dead letter's `value`. If they are `withheld`,
    /// those that hold a record's own bytes are null.
    pub(crate) fn column(&self, field: &Field, withheld: bool) -> ArrayRef {
        let records = || self.records.iter().map(|(_, record)| *record);
        let origins = || {
            self.records.iter().map(|(partition, record)| {
                (*partition, record.offset, self.batch.extra(record).origin.as_ref())
            })
        };
        match field.name().to_lowercase().as_str() {
            KEY | VALUE | HEADERS if withheld => {
                new_null_array(field.data_type(), self.records.len())
            }
            KEY if records().all(|record| record.key.is_none()) => {
                new_null_array(field.data_type(), self.records.len())
            }
            TOPIC => Arc::new(StringArray::from_iter_values(
                origins()
                    .map(|(.., origin)| origin.map_or(&self.batch.topic, |origin| &origin.topic)),
            )),
            PARTITION => {
                Arc::new(Int32Array::from_iter_values(origins().map(|(partition, _, origin)| {
                    origin.map_or(partition, |origin| origin.partition)
                })))
            }
            OFFSET => Arc::new(Int64Array::from_iter_values(
                origins().map(|(_, offset, origin)| origin.map_or(offset, |origin| origin.offset)),
            )),
            GENERATION => {
                Arc::new(Int32Array::from_iter_values(origins().map(|(.., origin)| {
                    origin.map_or(self.generation, |origin| origin.generation)
                })))
            }
            TIMESTAMP => {
                let times = records().map(|record| timestamp_micros(record).unwrap_or(0));
                let valid = self.flags(|record| timestamp_micros(record).is_some());
                let nulls = Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0);
                let times = TimestampMicrosecondArray::new(Vec::from_iter(times).into(), nulls);
                Arc::new(times.with_data_type(field.data_type().clone()))
            }
            KEY => self.bytes(|record, extra| (record.key, extra.key_schema)),
            VALUE => self.bytes(|record, extra| (record.value, extra.value_schema)),
            TOMBSTONE => {
                let is_tombstone =
                    |record: &Record| record.value.is_none() && !self.batch.extra(record).is_gone();
                Arc::new(BooleanArray::new(self.flags(is_tombstone), None))
            }
            HEADERS => self.headers(field.data_type()),
            other => unreachable!("{other} is not one of Frazil's columns"),
        }
    }

    fn flags(&self, of: impl Fn(&Record) -> bool) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.records.len(), |index| of(self.records[index].1))
    }

    /// As Kafka has them: with the header that Lambda's registry integration took off.
    fn bytes(&self, of: impl Fn(&Record, &Extra) -> (Option<Slice>, Option<SchemaId>)) -> ArrayRef {
        let encoding = &self.config.encoding;
        let restores = encoding.is_framed && encoding.through_lambda != Some(Conversion::Json);
        let mut values = LargeBinaryBuilder::with_capacity(self.records.len(), 0);
        for (_, record) in &self.records {
            match of(record, self.batch.extra(record)) {
                (Some(slice), Some(id)) if restores => {
                    values.append_value([&id.header(), self.batch.bytes(slice)].concat())
                }
                (slice, _) => values.append_option(slice.map(|slice| self.batch.bytes(slice))),
            }
        }
        Arc::new(values.finish())
    }

    fn headers(&self, of: &DataType) -> ArrayRef {
        let (mut keys, mut values) = (StringBuilder::new(), LargeBinaryBuilder::new());
        for header in self.records.iter().flat_map(|(_, record)| self.batch.headers(record)) {
            keys.append_value(String::from_utf8_lossy(self.batch.bytes(header.key)));
            values.append_option(header.value.map(|value| self.batch.bytes(value)));
        }
        let DataType::List(element) = of else { unreachable!("checked when the table was loaded") };
        let DataType::Struct(members) = element.data_type() else {
            unreachable!("checked when the table was loaded")
        };
        let member = |field: &Arc<Field>| -> ArrayRef {
            match field.name().to_lowercase().as_str() {
                "key" => Arc::new(keys.finish_cloned()),
                "value" => Arc::new(values.finish_cloned()),
                _ => new_null_array(field.data_type(), keys.offsets_slice().len() - 1),
            }
        };
        let headers = StructArray::new(members.clone(), members.iter().map(member).collect(), None);
        let offsets =
            OffsetBuffer::from_lengths(self.records.iter().map(|(_, record)| record.headers.len()));
        Arc::new(ListArray::new(element.clone(), offsets, Arc::new(headers), None))
    }
}

pub(crate) fn by_name<'a>(rows: &'a RecordBatch, name: &str) -> Option<&'a ArrayRef> {
    let index = rows
        .schema_ref()
        .fields()
        .iter()
        .position(|field| field.name().eq_ignore_ascii_case(name))?;
    Some(rows.column(index))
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
