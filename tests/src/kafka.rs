//! Topics on the test broker, and a poller that does for tests what Lambda's does.

use std::time::Duration;

use frazil_pipeline::batch::Batch;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

pub const TIMEOUT: Duration = Duration::from_secs(60);

pub fn client_config() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", crate::service("FRAZIL_TEST_KAFKA"));
    config
}

pub struct Topic {
    pub name: String,
    pub partitions: i32,
}

fn admin() -> AdminClient<DefaultClientContext> {
    client_config().create().unwrap()
}

impl Topic {
    pub async fn create(name: &str, partitions: i32) -> Self {
        let (admin, topic) = (admin(), NewTopic::new(name, partitions, TopicReplication::Fixed(1)));
        // A topic of this name may still be on its way out.
        crate::eventually("the topic is created", async || {
            admin.create_topics([&topic], &AdminOptions::new()).await.unwrap()[0].is_ok()
        })
        .await;
        let probe: BaseConsumer = client_config().create().unwrap();
        crate::eventually("it has leaders", async || {
            (0..partitions)
                .all(|partition| probe.fetch_watermarks(name, partition, TIMEOUT).is_ok())
        })
        .await;
        Self { name: name.into(), partitions }
    }

    pub async fn delete(&self) {
        admin().delete_topics(&[&self.name], &AdminOptions::new()).await.unwrap()[0]
            .as_ref()
            .unwrap();
    }

    pub async fn recreate(self) -> Self {
        self.delete().await;
        Self::create(&self.name, self.partitions).await
    }

    /// Deals the values out over the partitions.
    pub fn produce(&self, values: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        self.produce_with(
            &client_config().set("enable.idempotence", "true").create().unwrap(),
            values,
        );
    }

    pub fn produce_with(
        &self,
        producer: &BaseProducer,
        values: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) {
        for (partition, value) in (0..self.partitions).cycle().zip(values) {
            send(producer, BaseRecord::to(&self.name).partition(partition).payload(value.as_ref()));
        }
        producer.flush(TIMEOUT).unwrap();
    }

    /// Ready for its first transaction.
    pub fn transactional_producer(&self) -> BaseProducer {
        let producer: BaseProducer =
            client_config().set("transactional.id", &self.name).create().unwrap();
        producer.init_transactions(TIMEOUT).unwrap();
        producer
    }

    /// `{"n":<number>}` for each number.
    pub fn produce_numbered(&self, numbers: std::ops::Range<usize>) {
        self.produce(numbers.map(|number| format!(r#"{{"n":{number}}}"#)));
    }

    /// Reads these partitions from these offsets.
    pub fn poller(&self, starts: impl IntoIterator<Item = (i32, i64)>) -> Poller {
        let consumer: BaseConsumer = client_config()
            .set("group.id", "unused")
            .set("enable.auto.commit", "false")
            .set("fetch.wait.max.ms", "10")
            .create()
            .unwrap();
        let poller = Poller { consumer, topic: self.name.clone() };
        poller.seek(starts);
        poller
    }
}

pub fn send(producer: &BaseProducer, mut record: BaseRecord<[u8], [u8]>) {
    while let Err((error, returned)) = producer.send(record) {
        assert_eq!(error, KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull));
        producer.poll(Duration::from_millis(10));
        record = returned;
    }
}

pub struct Poller {
    consumer: BaseConsumer,
    topic: String,
}

impl Poller {
    pub fn seek(&self, starts: impl IntoIterator<Item = (i32, i64)>) {
        let mut list = TopicPartitionList::new();
        starts.into_iter().for_each(|(partition, offset)| {
            list.add_partition_offset(&self.topic, partition, Offset::Offset(offset)).unwrap()
        });
        self.consumer.assign(&list).unwrap();
    }

    /// Exactly `count` records.
    pub fn batch(&self, count: usize) -> Batch {
        let mut batch = Batch::new(&self.topic, 0);
        while batch.record_count() < count {
            let message = self.consumer.poll(TIMEOUT).expect("a record in time").unwrap();
            let [key, value] = [message.key(), message.payload()]
                .map(|bytes| bytes.map(|bytes| batch.store(bytes)));
            batch.push(
                message.partition(),
                message.offset(),
                message.timestamp().to_millis(),
                key,
                value,
            );
        }
        batch
    }
}
