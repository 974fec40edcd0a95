//! What librdkafka reports, and asks for, while a consumer polls.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use rdkafka::client::OAuthToken;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use super::cluster::Iam;

/// Leaves each assignment for the reader to make, once it knows where to start.
#[derive(Default)]
pub(super) struct Events {
    pub iam: Option<Arc<Iam>>,
    /// Whether librdkafka has asked for its first token, and the failure if there was one.
    pub logged_in: OnceLock<Result<(), String>>,
    pub rebalanced: AtomicBool,
    pub assignment: Mutex<Option<Vec<i32>>>,
    pub closing: AtomicBool,
    pub last_error: Mutex<String>,
}

impl ClientContext for Events {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(
        &self,
        _: Option<&str>,
    ) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        let token = self.iam.as_ref().ok_or("OAUTHBEARER is only for `auth = \"iam\"`")?.token();
        _ = self.logged_in.set(token.as_ref().map(drop).map_err(ToString::to_string));
        Ok(token?)
    }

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
