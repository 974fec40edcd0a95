//! Makes events, for the demo, the tests and the benchmarks.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use crate::batch::{Batch, Header, Record, Slice};

/// The event in which Lambda would deliver a batch.
pub fn encode(batch: &Batch) -> Vec<u8> {
    let base64 = |slice: Option<Slice>| {
        slice.map(|slice| base64_simd::STANDARD.encode_to_string(batch.bytes(slice)))
    };
    let header = |header: &Header| {
        let bytes = header
            .value
            .map(|value| batch.bytes(value).iter().map(|byte| *byte as i8).collect::<Vec<_>>());
        json!({ String::from_utf8_lossy(batch.bytes(header.key)): bytes })
    };
    let metadata = |id: frazil_decode::SchemaId| json!({"schemaId": id.to_string()});
    let partitions = batch.partitions.iter().map(|(partition, of)| {
        let record = |record: &Record| Delivered {
            topic: &batch.topic,
            partition: *partition,
            offset: record.offset,
            timestamp: record.timestamp.unwrap_or(-1),
            timestamp_type: "CREATE_TIME",
            key: base64(record.key),
            value: base64(record.value),
            headers: batch.headers(record).iter().map(header).collect(),
            key_schema_metadata: batch.extra(record).key_schema.map(metadata),
            value_schema_metadata: batch.extra(record).value_schema.map(metadata),
        };
        (format!("{}-{partition}", batch.topic), of.records.iter().map(record).collect())
    });
    let event_source = if batch.cluster.is_some() { "aws:kafka" } else { "SelfManagedKafka" };
    let event = Delivery {
        event_source,
        event_source_arn: batch.cluster.as_deref(),
        bootstrap_servers: "localhost:9092",
        records: partitions.collect(),
    };
    serde_json::to_vec(&event).expect("plain data")
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Delivery<'a> {
    event_source: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    event_source_arn: Option<&'a str>,
    bootstrap_servers: &'a str,
    records: BTreeMap<String, Vec<Delivered<'a>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Delivered<'a> {
    topic: &'a str,
    partition: i32,
    offset: i64,
    timestamp: i64,
    timestamp_type: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    headers: Vec<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_schema_metadata: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_schema_metadata: Option<serde_json::Value>,
}
