//! The values of the columns that come from Kafka and not from the decoder.

use std::sync::Arc;

use arrow_array::builder::{LargeBinaryBuilder, StringBuilder};
use arrow_array::*;
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use frazil_config::Conversion;
use frazil_decode::SchemaId;

use super::Input;
use crate::batch::{Extra, Record, Slice};
use crate::columns::{
    GENERATION, HEADERS, KEY, OFFSET, PARTITION, TIMESTAMP, TOMBSTONE, TOPIC, VALUE,
    timestamp_micros,
};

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
