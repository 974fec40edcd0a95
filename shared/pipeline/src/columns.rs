//! The columns that Frazil adds to a table, and the dead letter table's.

use std::sync::Arc;

use arrow_array::builder::{LargeBinaryBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::*;
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use frazil_decode::MICROS_RANGE;
use iceberg::spec::{ListType, NestedField, NestedFieldRef, PrimitiveType, StructType, Type};

use crate::batch::{Batch, Record};
use crate::{Error, Remedy, Result};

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

fn field(name: &str, of: impl Into<Type>) -> NestedFieldRef {
    NestedField::optional(0, name, of.into()).into()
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

pub(crate) fn own_fields() -> Vec<NestedFieldRef> {
    [kafka_fields(), vec![field(RESCUED, PrimitiveType::String)]].concat()
}

pub(crate) fn dead_letter_fields() -> Vec<NestedFieldRef> {
    [kafka_fields(), vec![field(VALUE, PrimitiveType::Binary), field(ERROR, PrimitiveType::String)]]
        .concat()
}

pub(crate) fn is_own(name: &str) -> bool {
    [PARTITION, OFFSET, GENERATION, TIMESTAMP, KEY, HEADERS, TOMBSTONE, RESCUED]
        .iter()
        .any(|own| own.eq_ignore_ascii_case(name))
}

/// `None` also for a time that engines cannot show, as when a producer sends microseconds.
pub(crate) fn timestamp_micros(record: &Record) -> Option<i64> {
    record.timestamp?.checked_mul(1000).filter(|micros| MICROS_RANGE.contains(micros))
}

/// The records behind a table's new rows, each with its partition.
pub(crate) struct Origins<'a> {
    pub batch: &'a Batch,
    pub generation: i32,
    pub records: Vec<(i32, &'a Record)>,
}

impl Origins<'_> {
    /// The values of a `_kafka_*` column, or of a dead letter's `value`.
    pub fn column(&self, field: &Field) -> ArrayRef {
        let records = || self.records.iter().map(|(_, record)| *record);
        let bytes = |slice: fn(&Record) -> _| {
            let values =
                records().map(|record| Option::map(slice(record), |slice| self.batch.bytes(slice)));
            Arc::new(values.collect::<LargeBinaryArray>())
        };
        match field.name().to_lowercase().as_str() {
            PARTITION => Arc::new(Int32Array::from_iter_values(
                self.records.iter().map(|(partition, _)| *partition),
            )),
            OFFSET => Arc::new(Int64Array::from_iter_values(records().map(|record| record.offset))),
            GENERATION => Arc::new(Int32Array::from_value(self.generation, self.records.len())),
            TIMESTAMP => {
                let times: TimestampMicrosecondArray = records().map(timestamp_micros).collect();
                Arc::new(times.with_data_type(field.data_type().clone()))
            }
            KEY => bytes(|record| record.key),
            VALUE => bytes(|record| record.value),
            TOMBSTONE => Arc::new(BooleanArray::new(
                records().map(|record| record.value.is_none()).collect(),
                None,
            )),
            HEADERS => self.headers(field.data_type()),
            other => unreachable!("{other} is not one of Frazil's columns"),
        }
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

/// The partition and offset of each row of a pending file.
pub(crate) fn positions(rows: &RecordBatch) -> Result<impl Iterator<Item = (i32, i64)>> {
    let partitions =
        by_name(rows, PARTITION).and_then(|column| column.as_primitive_opt::<Int32Type>());
    let offsets = by_name(rows, OFFSET).and_then(|column| column.as_primitive_opt::<Int64Type>());
    let (partitions, offsets) = partitions
        .zip(offsets)
        .ok_or_else(|| Error::new(Remedy::Repair, "a pending file lacks its offsets"))?;
    Ok(partitions.values().iter().copied().zip(offsets.values().iter().copied()))
}
