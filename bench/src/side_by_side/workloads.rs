//! The topics that are written, and what a table must hold afterwards.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Range;

use clap::ValueEnum;
use frazil_pipeline::batch::Batch;
use frazil_tests::http::{Server, json_reply};
use frazil_tests::kafka::{self, Topic};
use frazil_tests::project::{Project, Setup};
use frazil_tests::{data, records, unique_name};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::derived::taxi_settings;

const PARTITIONS: usize = 6;
pub const COMMIT_SECONDS: u64 = 5;
const UPSERTED_KEYS: u64 = 1_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Name {
    Flat,
    Nested,
    Shuffled,
    Avro,
    Wide,
    Partitioned,
    Silver,
    Upserts,
    Small,
}

impl Name {
    pub fn title(self) -> &'static str {
        [
            "Flat JSON",
            "Nested JSON",
            "Shuffled keys, spaces and escapes",
            "Avro",
            "300 columns",
            "64 partitions",
            "Bronze and silver",
            "Upserts",
            "Batches of 10",
        ][self as usize]
    }

    /// The headline's figure should not hang on what else the host was doing for ten seconds.
    pub fn rounds(self) -> usize {
        if self == Self::Flat { 3 } else { 1 }
    }

    /// Enough for the peers to warm up during the first half.
    fn records(self) -> usize {
        match self {
            Self::Flat => 9_600_000,
            Self::Nested => 400_000,
            Self::Wide => 480_000,
            Self::Small => 600,
            Self::Silver | Self::Upserts | Self::Partitioned => 3_600_000,
            Self::Shuffled => 4_800_000,
            Self::Avro => 7_200_000,
        }
    }
}

pub struct Workload {
    pub name: Name,
    pub topic: Topic,
    pub records: usize,
    /// They repeat, and so does each one's share of the sum that is checked.
    values: Vec<(Vec<u8>, f64)>,
    pub summed_column: &'static str,
    /// Of the pipeline.
    settings: String,
    /// For each value, whether silver's rules keep it.
    is_clean: Vec<bool>,
    pub avro: Option<(Value, Server)>,
}

/// What the table must come to.
pub struct Expected {
    pub rows: u64,
    pub sum: f64,
}

/// None repeats: a dictionary would hold them all, and a file's size would tell nothing.
fn wide_lines(count: usize) -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(1);
    let line = |_| {
        let mut line = String::from("{");
        for column in 0..300 {
            write!(line, r#""c{column}":{},"#, rng.u32(..10 << (column % 20))).unwrap();
        }
        line.pop();
        line + "}"
    };
    (0..count).map(line).collect()
}

fn is_clean(trip: &str) -> bool {
    let trip: Value = serde_json::from_str(trip).unwrap();
    ["fare_amount", "trip_distance"].iter().all(|name| trip[name].as_f64() >= Some(0.0))
}

impl Workload {
    pub async fn produce(name: Name) -> Self {
        Self::produce_some(name, name.records()).await
    }

    pub async fn produce_some(name: Name, records: usize) -> Self {
        let (bronze, silver) = taxi_settings();
        let (lines, summed_column, columns) = match name {
            Name::Nested => (data::lines(&data::outside("github-events.jsonl.gz")), "actor.id", ""),
            Name::Wide => (wide_lines(records), "c7", ""),
            Name::Shuffled => {
                (crate::decode::disordered(&data::trips().lines), "total_amount", &*bronze)
            }
            Name::Avro => (data::trips().lines, "total_amount", ""),
            _ => (data::trips().lines, "total_amount", &*bronze),
        };
        let amount = |line: &String| {
            let found = sonic_rs::get(line.as_str(), summed_column.split('.'));
            found.ok().and_then(|number| number.as_raw_str().parse().ok()).unwrap_or(0.0)
        };
        let (mut values, mut avro) =
            (Vec::from_iter(lines.iter().map(|line| line.clone().into_bytes())), None);
        if name == Name::Avro {
            let schema;
            (schema, values) = crate::formats::avro_trips(&lines);
            let reply = json!({"schema": schema.to_string()});
            avro = Some((
                schema,
                Server::start(move |_| std::future::ready(json_reply(200, &reply))).await,
            ));
        }
        let own = match name {
            Name::Avro => "partition_by = []\nformat = 'avro'",
            Name::Partitioned => "partition_by = ['bucket(64, PULocationID)']",
            Name::Upserts => "mode = 'upsert'",
            Name::Small => "partition_by = []\nbatch_size = '5KiB'",
            _ => "partition_by = []",
        };
        let derived = if name == Name::Silver {
            crate::derived::of_every_year(&silver)
        } else {
            String::new()
        };
        let registry = avro
            .iter()
            .map(|(_, registry)| format!("[schema_registry]\nurl = '{}'", registry.url()));
        let workload = Self {
            name,
            topic: Topic::create(&unique_name(), PARTITIONS as i32).await,
            records,
            values: values.into_iter().zip(lines.iter().map(amount)).collect(),
            is_clean: lines
                .iter()
                .filter(|_| name == Name::Silver)
                .map(|line| is_clean(line))
                .collect(),
            summed_column,
            settings: format!(
                "commit_interval = '{COMMIT_SECONDS}s'\n{own}\n{columns}\n{derived}\n{}",
                String::from_iter(registry)
            ),
            avro,
        };
        let producer: BaseProducer = kafka::client_config()
            .set("linger.ms", "100")
            .set("enable.idempotence", "true")
            .create()
            .unwrap();
        for number in 0..records {
            let (key, value) = workload.record(number);
            let record = BaseRecord::to(&workload.topic.name)
                .partition((number % PARTITIONS) as i32)
                .payload(&*value);
            kafka::send(&producer, BaseRecord { key: key.as_deref(), ..record });
        }
        producer.flush(kafka::TIMEOUT).unwrap();
        workload
    }

    /// The events are so few that, in their order, zstd would find a whole page to be repeats.
    fn value(&self, number: usize) -> &(Vec<u8>, f64) {
        let count = self.values.len();
        &self.values[match self.name {
            Name::Nested => fastrand::Rng::with_seed(number as u64).usize(..count),
            _ => number % count,
        }]
    }

    /// Each key stays in one partition.
    fn id(&self, number: usize) -> Option<u64> {
        let slot =
            || fastrand::Rng::with_seed(number as u64).u64(..UPSERTED_KEYS / PARTITIONS as u64);
        (self.name == Name::Upserts)
            .then(|| slot() * PARTITIONS as u64 + (number % PARTITIONS) as u64)
    }

    fn record(&self, number: usize) -> (Option<Vec<u8>>, std::borrow::Cow<'_, [u8]>) {
        let value = &self.value(number).0;
        match self.id(number) {
            Some(id) => (
                Some(format!(r#"{{"id":{id}}}"#).into()),
                [format!(r#"{{"id":{id},"#).as_bytes(), &value[1..]].concat().into(),
            ),
            None => (None, value.into()),
        }
    }

    pub fn batch(&self, numbers: Range<usize>) -> Batch {
        let mut batch = Batch::new(&self.topic.name, 0);
        for number in numbers {
            let ((key, value), offset) = (self.record(number), (number / PARTITIONS) as i64);
            let (key, value) = (key.map(|key| batch.store(&key)), batch.store(&value));
            batch.push(
                (number % PARTITIONS) as i32,
                offset,
                Some(records::EPOCH_MS + offset),
                key,
                Some(value),
            );
        }
        batch
    }

    pub fn expected(&self) -> Expected {
        let amount = |number: usize| self.value(number).1;
        if self.name != Name::Upserts {
            return Expected {
                rows: self.records as u64,
                sum: (0..self.records).map(amount).sum(),
            };
        }
        let last: HashMap<_, _> =
            (0..self.records).map(|number| (self.id(number), amount(number))).collect();
        Expected { rows: last.len() as u64, sum: last.values().sum() }
    }

    pub fn silver_rows(&self) -> Option<u64> {
        let kept = self.is_clean.iter().cycle().take(self.records).filter(|is_clean| **is_clean);
        (self.name == Name::Silver).then(|| kept.count() as u64)
    }

    /// With a table of its own.
    pub async fn project(&self) -> Project {
        let mut project = Project::new(Setup::Rest, "").await;
        project.read_topic(&self.topic.name, &self.settings).await;
        project
    }

    pub async fn remove(self) {
        self.topic.delete().await;
    }
}
