//! A Kafka consumer of one topic.

pub mod bounds;
mod cluster;
mod events;
mod inbox;
mod message;
mod survey;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Offset, TopicPartitionList};

pub use self::cluster::{Cluster, check_properties};
use self::events::Events;
pub use self::inbox::Inbox;
pub use self::message::{Raw, push};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Offsets, by partition.
pub type Ranges = BTreeMap<i32, Range<i64>>;

/// Whether librdkafka has left out records that it could not read, and would go on after them.
pub fn skips_records(error: &KafkaError) -> bool {
    use rdkafka::error::RDKafkaErrorCode::{BadCompression, BadMessage, NotImplemented};
    matches!(error.rdkafka_error_code(), Some(BadMessage | BadCompression | NotImplemented))
}

pub struct Topic {
    consumer: BaseConsumer<Events>,
    cluster: Cluster,
    name: String,
    group: String,
}

impl Topic {
    /// For reading up to some end. Other requests to a broker queue behind a fetch that waits.
    pub fn connect(cluster: &Cluster, name: &str, group: &str) -> Result<Self> {
        let mut cluster = cluster.clone();
        cluster.config.set("fetch.wait.max.ms", "10");
        Self::connect_to_follow(&cluster, name, group)
    }

    /// The same, for a pipeline's topic and in its consumer group. It reads from the leaders,
    /// since a replica that lags would end early.
    pub fn of(cluster: &Cluster, pipeline: &frazil_config::Pipeline) -> Result<Self> {
        let mut cluster = cluster.clone();
        cluster.config.remove("client.rack");
        Self::connect(&cluster, &pipeline.topic, &pipeline.consumer_group())
    }

    pub fn connect_to_follow(cluster: &Cluster, name: &str, group: &str) -> Result<Self> {
        let events = Events { iam: cluster.iam.clone(), ..Events::default() };
        let consumer = cluster.config.clone().set("group.id", group).create_with_context(events);
        let consumer = consumer.map_err(|error| match error {
            // The error's own text would show the value, which may be a password.
            KafkaError::ClientConfig(_, why, key, _) => anyhow!("Kafka setting `{key}`: {why}"),
            other => other.into(),
        })?;
        let topic =
            Self { consumer, cluster: cluster.clone(), name: name.into(), group: group.into() };
        // No request goes out without a token, and one is asked for only during a poll.
        while cluster.iam.is_some() && topic.consumer.context().logged_in.get().is_none() {
            topic.poll(Duration::from_millis(1));
        }
        topic
            .consumer
            .context()
            .logged_in
            .get()
            .cloned()
            .transpose()
            .map_err(anyhow::Error::msg)?;
        Ok(topic)
    }

    fn explained<T>(&self, result: KafkaResult<T>) -> Result<T> {
        result.map_err(|error| anyhow!("topic {} on {}: {error}", self.name, self.cluster.servers))
    }

    /// The reason behind the last error that `poll` gave.
    pub fn last_error(&self) -> String {
        self.consumer.context().last_error.lock().expect("not poisoned").clone()
    }

    /// Those of the whole cluster.
    pub fn all_names(&self) -> Result<Vec<String>> {
        let metadata = self.explained(self.consumer.fetch_metadata(None, REQUEST_TIMEOUT))?;
        Ok(metadata.topics().iter().map(|topic| topic.name().into()).collect())
    }

    pub fn partitions(&self) -> Result<Vec<i32>> {
        let metadata = self.consumer.fetch_metadata(Some(&self.name), REQUEST_TIMEOUT);
        // The first event may be a mere log line.
        if metadata.is_err() && self.poll(Duration::from_millis(100)).is_some() {
            bail!("cannot reach Kafka at {}: {}", self.cluster.servers, self.last_error());
        }
        let metadata = self.explained(metadata)?;
        let topic = metadata.topics().first().context("Kafka gave no metadata")?;
        match topic.error() {
            Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) => {
                bail!("the topic {} does not exist on {}", self.name, self.cluster.servers)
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

    fn list_at(&self, offsets: impl IntoIterator<Item = (i32, i64)>) -> Result<TopicPartitionList> {
        self.list(
            offsets.into_iter().map(|(partition, offset)| (partition, Offset::Offset(offset))),
        )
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
    pub fn extents(&self, partitions: &[i32]) -> Result<Ranges> {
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

    /// Those of every partition.
    pub fn all_extents(&self) -> Result<Ranges> {
        self.extents(&self.partitions()?)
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
        self.explained(self.consumer.assign(&self.list_at(starts)?))
    }

    #[inline]
    pub fn poll(&self, timeout: Duration) -> Option<KafkaResult<BorrowedMessage<'_>>> {
        self.consumer.poll(timeout)
    }

    /// Only for lag dashboards: the ledger says where reading resumes.
    pub fn report_offsets(&self, next: impl IntoIterator<Item = (i32, i64)>) {
        if let Ok(list) = self.list_at(next) {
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
