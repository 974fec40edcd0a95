//! A Kafka consumer of one topic.

mod message;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use frazil_config::{Config, Kafka};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

pub use self::message::push;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// `[kafka.properties]` may change these.
const DEFAULTS: [(&str, &str); 4] = [
    ("client.id", "frazil"),
    // A killed process's partitions move on after this long.
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
    ("fetch.queue.backoff.ms", "2"),
];

/// The guarantees rest on these.
const FIXED: [(&str, &str); 7] = [
    ("isolation.level", "read_committed"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
    // A silent jump would pass off deleted offsets as read.
    ("auto.offset.reset", "error"),
    ("group.protocol", "classic"),
    ("partition.assignment.strategy", "roundrobin"),
];

pub fn settings(config: &Config) -> Result<&Kafka> {
    config
        .kafka
        .as_ref()
        .context("this command reads Kafka, so the config needs [kafka] with `bootstrap_servers`")
}

/// Leaves each assignment for the reader to make, once it knows where to start.
#[derive(Default)]
struct Events {
    rebalanced: AtomicBool,
    assignment: Mutex<Option<Vec<i32>>>,
    closing: AtomicBool,
    last_error: Mutex<String>,
}

impl ClientContext for Events {
    fn error(&self, error: KafkaError, reason: &str) {
        if !matches!(error, KafkaError::PartitionEOF(_)) && !reason.contains("brokers are down") {
            *self.last_error.lock().expect("not poisoned") = reason.into();
        }
    }
}

impl ConsumerContext for Events {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        let assigned = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS
            && !self.closing.load(Ordering::Relaxed);
        *self.assignment.lock().expect("not poisoned") =
            assigned.then(|| list.elements().iter().map(|element| element.partition()).collect());
        self.rebalanced.store(true, Ordering::Relaxed);
        if !assigned {
            _ = consumer.unassign();
        }
    }
}

pub struct Topic {
    consumer: BaseConsumer<Events>,
    config: ClientConfig,
    name: String,
    servers: String,
}

impl Topic {
    pub fn connect(kafka: &Kafka, name: &str, group: &str) -> Result<Self> {
        let mut config = ClientConfig::new();
        config.extend(
            DEFAULTS.into_iter().chain(FIXED).map(|(key, value)| (key.into(), value.into())),
        );
        config.set("bootstrap.servers", &kafka.bootstrap_servers).set("group.id", group);
        for (key, value) in &kafka.properties {
            if key == "group.id" || FIXED.iter().any(|(fixed, _)| fixed == key) {
                bail!("[kafka.properties] cannot set `{key}`, which Frazil sets itself");
            }
            config.set(key, value);
        }
        let consumer =
            config.create_with_context(Events::default()).map_err(|error| match error {
                // The error's own text would show the value, which may be a password.
                KafkaError::ClientConfig(_, why, key, _) => {
                    anyhow::anyhow!("[kafka.properties] `{key}`: {why}")
                }
                other => other.into(),
            })?;
        Ok(Self { consumer, config, name: name.into(), servers: kafka.bootstrap_servers.clone() })
    }

    fn explained<T>(&self, result: KafkaResult<T>) -> Result<T> {
        result.map_err(|error| anyhow::anyhow!("topic {} on {}: {error}", self.name, self.servers))
    }

    /// The reason behind the last error that `poll` gave.
    pub fn last_error(&self) -> String {
        self.consumer.context().last_error.lock().expect("not poisoned").clone()
    }

    pub fn partitions(&self) -> Result<Vec<i32>> {
        let metadata = self.consumer.fetch_metadata(Some(&self.name), REQUEST_TIMEOUT);
        if metadata.is_err() && self.poll(Duration::ZERO).is_some() {
            bail!("cannot reach Kafka at {}: {}", self.servers, self.last_error());
        }
        let metadata = self.explained(metadata)?;
        let topic = metadata.topics().first().context("Kafka gave no metadata")?;
        match topic.error() {
            Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) => {
                bail!("the topic {} does not exist on {}", self.name, self.servers)
            }
            Some(error) => self.explained(Err(KafkaError::MetadataFetch(error.into())))?,
            None => {}
        }
        Ok(topic.partitions().iter().map(|partition| partition.id()).collect())
    }

    fn list(&self, offsets: impl IntoIterator<Item = (i32, Offset)>) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in offsets {
            list.add_partition_offset(&self.name, partition, offset)?;
        }
        Ok(list)
    }

    /// One request for each broker. Leaves out partitions that have no record from that time on.
    fn look_up(&self, partitions: &[i32], time: Offset) -> Result<BTreeMap<i32, i64>> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        let asked = self.list(partitions.iter().map(|partition| (*partition, time)))?;
        let answers = self.explained(self.consumer.offsets_for_times(asked, REQUEST_TIMEOUT))?;
        let mut offsets = BTreeMap::new();
        for answer in answers.elements() {
            self.explained(answer.error())?;
            if let Offset::Offset(offset) = answer.offset() {
                offsets.insert(answer.partition(), offset);
            }
        }
        Ok(offsets)
    }

    /// The first offset at or after a time in milliseconds.
    pub fn offsets_at(&self, partitions: &[i32], time: i64) -> Result<BTreeMap<i32, i64>> {
        self.look_up(partitions, Offset::Offset(time.max(0)))
    }

    /// What Kafka holds, up to the first open transaction.
    pub fn extents(&self, partitions: &[i32]) -> Result<BTreeMap<i32, Range<i64>>> {
        let (starts, ends) =
            (self.look_up(partitions, Offset::Beginning)?, self.look_up(partitions, Offset::End)?);
        let extent =
            |partition: &i32| Some((*partition, *starts.get(partition)?..*ends.get(partition)?));
        partitions
            .iter()
            .map(extent)
            .collect::<Option<_>>()
            .context("Kafka gave no offsets for a partition")
    }

    /// Counts open transactions too, whose records Lambda's poller may have delivered.
    pub fn is_shorter_than(&self, partition: i32, end: i64) -> Result<bool> {
        let mut config = self.config.clone();
        let all: BaseConsumer =
            config.set("isolation.level", "read_uncommitted").remove("group.id").create()?;
        Ok(self.explained(all.fetch_watermarks(&self.name, partition, REQUEST_TIMEOUT))?.1 < end)
    }

    /// The next offset to be read, which moves past transaction markers too.
    pub fn position(&self, partition: i32) -> Result<Option<i64>> {
        let positions = self.explained(self.consumer.position())?;
        Ok(positions
            .find_partition(&self.name, partition)
            .and_then(|found| found.offset().to_raw()))
    }

    pub fn join_group(&self) -> Result<()> {
        self.explained(self.consumer.subscribe(&[&self.name]))
    }

    /// After a rebalance: the partitions to `assign`, or none where they were taken away.
    #[inline]
    pub fn take_rebalance(&self) -> Option<Option<Vec<i32>>> {
        let events = self.consumer.context();
        events.rebalanced.load(Ordering::Relaxed).then(|| {
            events.rebalanced.store(false, Ordering::Relaxed);
            events.assignment.lock().expect("not poisoned").take()
        })
    }

    /// Reads these partitions from these offsets, and forgets what was fetched before.
    pub fn assign(&self, starts: impl IntoIterator<Item = (i32, i64)>) -> Result<()> {
        let list = self.list(
            starts.into_iter().map(|(partition, offset)| (partition, Offset::Offset(offset))),
        )?;
        self.explained(self.consumer.assign(&list))
    }

    #[inline]
    pub fn poll(&self, timeout: Duration) -> Option<KafkaResult<BorrowedMessage<'_>>> {
        self.consumer.poll(timeout)
    }

    /// Only for lag dashboards: the ledger says where reading resumes.
    pub fn report_offsets(&self, next: impl IntoIterator<Item = (i32, i64)>) {
        if let Ok(list) = self
            .list(next.into_iter().map(|(partition, offset)| (partition, Offset::Offset(offset))))
        {
            _ = self.consumer.commit(&list, CommitMode::Async);
        }
    }
}

impl Drop for Topic {
    /// Closing waits for any assignment that is still to be made.
    fn drop(&mut self) {
        self.consumer.context().closing.store(true, Ordering::Relaxed);
        _ = self.consumer.unassign();
    }
}
