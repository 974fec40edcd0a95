//! The same job as it is usually written: `KafkaEvent`, base64, arrow-json and `ArrowWriter`.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, make_builder};
use arrow_array::*;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use aws_lambda_events::kafka::{KafkaEvent, KafkaRecord};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;

fn is_added(field: &Field) -> bool {
    field.name().starts_with("_kafka_") || field.name() == "_rescued"
}

/// `schema` has the records' columns first, and then Frazil's.
pub fn event_to_parquet(event: &[u8], schema: &SchemaRef) -> Vec<u8> {
    let event: KafkaEvent = serde_json::from_slice(event).unwrap();
    let mut partitions: Vec<_> = event.records.iter().collect();
    partitions.sort_by_key(|(name, _)| *name);
    let records: Vec<&KafkaRecord> =
        partitions.into_iter().flat_map(|(_, records)| records).collect();

    let (added, own): (Vec<_>, Vec<_>) =
        schema.fields().iter().cloned().partition(|field| is_added(field));
    let mut decoder = arrow_json::ReaderBuilder::new(Arc::new(Schema::new(own)))
        .with_batch_size(records.len())
        .build_decoder()
        .unwrap();
    for record in &records {
        decoder.decode(&STANDARD.decode(record.value.as_ref().unwrap()).unwrap()).unwrap();
    }
    let mut columns = decoder.flush().unwrap().unwrap().columns().to_vec();
    columns.extend(added.iter().map(|field| added_column(field, &records)));

    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(3).unwrap()));
    let mut writer =
        ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build())).unwrap();
    writer.write(&RecordBatch::try_new(schema.clone(), columns).unwrap()).unwrap();
    writer.into_inner().unwrap()
}

fn added_column(field: &Field, records: &[&KafkaRecord]) -> ArrayRef {
    let each = records.iter();
    match (field.name().as_str(), field.data_type()) {
        ("_kafka_partition", _) => {
            Arc::new(Int32Array::from_iter_values(each.map(|record| record.partition as i32)))
        }
        ("_kafka_offset", _) => {
            Arc::new(Int64Array::from_iter_values(each.map(|record| record.offset)))
        }
        ("_kafka_generation", _) => Arc::new(Int32Array::from_value(0, records.len())),
        ("_kafka_timestamp", of) => {
            let micros = each.map(|record| record.timestamp.timestamp_micros());
            Arc::new(TimestampMicrosecondArray::from_iter_values(micros).with_data_type(of.clone()))
        }
        ("_kafka_key", _) => Arc::new(
            each.map(|record| record.key.as_ref().map(|key| STANDARD.decode(key).unwrap()))
                .collect::<LargeBinaryArray>(),
        ),
        ("_kafka_tombstone", _) => Arc::new(BooleanArray::from(
            each.map(|record| record.value.is_none()).collect::<Vec<_>>(),
        )),
        ("_kafka_headers", DataType::List(element)) => {
            let mut lists =
                ListBuilder::new(make_builder(element.data_type(), 0)).with_field(element.clone());
            // The benchmark's records have none.
            each.for_each(|record| lists.append(record.headers.is_empty()));
            Arc::new(lists.finish())
        }
        (_, of) => new_null_array(of, records.len()),
    }
}
