//! Keyed records and Debezium's events, for tests.

use std::collections::BTreeMap;

use frazil_pipeline::batch::Batch;
use frazil_pipeline::ingest::Ingested;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use crate::engines::{ENGINES, Engine};
use crate::kafka::{self, TIMEOUT};
use crate::project::Project;
use crate::records::EPOCH_MS;

/// What Debezium sends in place of a large value that has not changed.
pub const UNAVAILABLE: &str = "__debezium_unavailable_value";

/// A null key or value is left out, and text is sent as it is.
#[derive(Clone, Default)]
pub struct Change {
    pub key: Value,
    pub value: Value,
    pub partition: i32,
    /// After `EPOCH_MS`. By default each record is a millisecond after the last.
    pub time: Option<i64>,
    pub header: Option<(&'static str, Value)>,
}

pub fn keyed(key: Value, value: Value) -> Change {
    Change { key, value, ..Change::default() }
}

/// A row under the key of its `id`.
pub fn put(row: Value) -> Change {
    keyed(json!({"id": row["id"]}), row)
}

pub fn tombstone(id: i64) -> Change {
    keyed(json!({"id": id}), Value::Null)
}

/// An envelope without a schema. The row is `before` for a delete.
pub fn event(op: &str, row: Value) -> Change {
    let key = if row.is_null() { Value::Null } else { json!({"id": row["id"]}) };
    let (before, after) = if op == "d" { (row, Value::Null) } else { (Value::Null, row) };
    keyed(
        key,
        json!({"before": before, "after": after, "source": {"lsn": 1}, "op": op, "ts_ms": 1}),
    )
}

impl Change {
    pub fn at(self, partition: i32, time: i64) -> Self {
        Self { partition, time: Some(time), ..self }
    }

    /// With the schema that Connect's JSON converter gives an envelope of these columns.
    pub fn typed(self, columns: &Value) -> Self {
        let part = |name, fields: &Value| json!({"type": "struct", "optional": true, "field": name, "fields": fields});
        let source = json!([{"type": "int64", "field": "lsn"}]);
        let fields = json!([part("before", columns), part("after", columns), part("source", &source), {"type": "string", "field": "op"}, {"type": "int64", "field": "ts_ms"}]);
        Self {
            value: json!({"schema": {"type": "struct", "fields": fields}, "payload": self.value}),
            ..self
        }
    }
}

fn bytes(json: &Value) -> Option<Vec<u8>> {
    (!json.is_null()).then(|| json.as_str().map_or(json.to_string(), String::from).into())
}

/// Sends them to Kafka, without their times and headers.
pub fn produce(topic: &str, changes: impl IntoIterator<Item = Change>) {
    let producer: BaseProducer = kafka::client_config().create().unwrap();
    for change in changes {
        let (key, payload) = (bytes(&change.key), bytes(&change.value));
        kafka::send(
            &producer,
            BaseRecord {
                key: key.as_deref(),
                payload: payload.as_deref(),
                ..BaseRecord::to(topic).partition(change.partition)
            },
        );
    }
    producer.flush(TIMEOUT).unwrap();
}

/// Gives a project's records their offsets and timestamps.
pub struct Feed {
    pub project: Project,
    next_offsets: BTreeMap<i32, i64>,
    clock: i64,
}

impl Feed {
    pub fn new(project: Project) -> Self {
        Self { project, next_offsets: BTreeMap::new(), clock: 0 }
    }

    pub fn batch(&mut self, changes: impl IntoIterator<Item = Change>) -> Batch {
        let mut batch = Batch::new(&self.project.name, 0);
        for change in changes {
            self.clock += 1;
            let offset = self.next_offsets.entry(change.partition).or_default();
            let [key, value] = [&change.key, &change.value]
                .map(|json| bytes(json).map(|bytes| batch.store(&bytes)));
            if let Some((name, value)) = &change.header {
                batch.add_header(name.as_bytes(), bytes(value).as_deref());
            }
            batch.push(
                change.partition,
                *offset,
                Some(EPOCH_MS + change.time.unwrap_or(self.clock)),
                key,
                value,
            );
            *offset += 1;
        }
        batch
    }

    pub async fn deliver(&mut self, changes: impl IntoIterator<Item = Change>) -> Ingested {
        let batch = self.batch(changes);
        self.project.deliver(&batch).await
    }

    /// Delivers and commits. None may be a dead letter.
    pub async fn land(&mut self, changes: impl IntoIterator<Item = Change>) {
        assert_eq!(self.deliver(changes).await.dead_letters, 0);
        self.project.commit().await;
    }

    /// The rows as lists, in the order of their first column.
    pub fn rows(&self, engine: Engine, columns: &str) -> Value {
        let rows = self.project.query(engine, &format!("SELECT {columns} FROM t ORDER BY 1"));
        let name = |column: &str| column.rsplit(' ').next().unwrap().to_owned();
        let list = |row: &Value| {
            Value::from_iter(columns.split(", ").map(|column| row[name(column)].clone()))
        };
        rows.as_array().unwrap().iter().map(list).collect()
    }

    #[track_caller]
    pub fn assert_rows(&self, columns: &str, expected: Value) {
        assert_eq!(self.rows(Engine::DuckDb, columns), expected);
    }

    #[track_caller]
    pub fn assert_every_engine_reads(&self, columns: &str, expected: Value) {
        for engine in ENGINES {
            assert_eq!(self.rows(engine, columns), expected, "{engine:?}");
        }
    }
}
