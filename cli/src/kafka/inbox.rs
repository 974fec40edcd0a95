//! Takes messages from librdkafka many at a time, which costs half of what polling for each does.
//!
//! Its batch call would mishandle rebalances and logins. So the partitions deliver to a queue of
//! their own, and all else still comes from the consumer's `poll`.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ffi::{CStr, CString};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rdkafka::ClientContext;
use rdkafka::bindings::{
    rd_kafka_consume_batch_queue, rd_kafka_message_destroy, rd_kafka_message_errstr,
    rd_kafka_message_t, rd_kafka_queue_destroy, rd_kafka_queue_forward,
    rd_kafka_queue_get_partition, rd_kafka_queue_new, rd_kafka_queue_t,
};
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr::{
    RD_KAFKA_RESP_ERR__PARTITION_EOF, RD_KAFKA_RESP_ERR_NO_ERROR,
};

use super::Topic;
use super::message::Raw;

const MESSAGES: usize = 512;
const FORWARDING_INTERVAL: Duration = Duration::from_millis(50);

struct Queue(NonNull<rd_kafka_queue_t>);

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: this owns the handle, and its inbox keeps the consumer alive until afterwards.
        unsafe {
            rd_kafka_queue_forward(self.0.as_ptr(), ptr::null_mut());
            rd_kafka_queue_destroy(self.0.as_ptr());
        }
    }
}

pub struct Message(NonNull<rd_kafka_message_t>);

impl Message {
    #[inline]
    pub fn raw(&self) -> Raw<'_> {
        // SAFETY: it is valid until this is dropped.
        Raw(unsafe { self.0.as_ref() })
    }

    /// Of one that is an error.
    fn reason(&self) -> Cow<'_, str> {
        // SAFETY: for an error this gives a C string, which lives as long as the message.
        unsafe { CStr::from_ptr(rd_kafka_message_errstr(self.0.as_ptr())) }.to_string_lossy()
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: this owns it.
        unsafe { rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

/// The fields are dropped in this order.
pub struct Inbox {
    messages: VecDeque<Message>,
    /// They wait for the messages that came with them, so that the consumer's position is never
    /// ahead of what has been taken when one is seen.
    errors: VecDeque<KafkaError>,
    partitions: Vec<Queue>,
    forwarded_at: Instant,
    queue: Queue,
    topic: Arc<Topic>,
}

impl Inbox {
    pub fn new(topic: Arc<Topic>) -> Result<Self> {
        // SAFETY: the client is alive.
        let queue =
            NonNull::new(unsafe { rd_kafka_queue_new(topic.consumer.client().native_ptr()) });
        let queue = Queue(queue.context("librdkafka gave no queue")?);
        Ok(Self {
            messages: VecDeque::new(),
            errors: VecDeque::new(),
            partitions: Vec::new(),
            forwarded_at: Instant::now(),
            queue,
            topic,
        })
    }

    /// Reads these partitions from these offsets, and forgets what was fetched before.
    pub fn assign(&mut self, starts: Vec<(i32, i64)>) -> Result<()> {
        self.clear();
        let (client, name) =
            (self.topic.consumer.client().native_ptr(), CString::new(&*self.topic.name)?);
        // A topic that has been made again has new queues.
        self.partitions.clear();
        for (partition, _) in &starts {
            // SAFETY: the client and the name are alive.
            let own = NonNull::new(unsafe {
                rd_kafka_queue_get_partition(client, name.as_ptr(), *partition)
            });
            self.partitions.push(Queue(own.context("librdkafka gave no queue for a partition")?));
        }
        self.forward();
        self.topic.assign(starts)
    }

    /// librdkafka undoes this whenever it stops a partition, which it does in its own time after
    /// each assignment. Messages then wait, in order, until this is done again.
    fn forward(&mut self) {
        for own in &self.partitions {
            // SAFETY: both queues are alive.
            unsafe { rd_kafka_queue_forward(own.0.as_ptr(), self.queue.0.as_ptr()) };
        }
        self.forwarded_at = Instant::now();
    }

    pub fn clear(&mut self) {
        self.messages.clear();
        self.errors.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty() && self.errors.is_empty()
    }

    /// Waits until `MESSAGES` have come, or for so long.
    pub fn refill(&mut self, timeout: Duration) {
        if self.forwarded_at.elapsed() >= FORWARDING_INTERVAL {
            self.forward();
        }
        let mut fetched = [ptr::null_mut(); MESSAGES];
        // SAFETY: the queue is alive, and the array has room for so many.
        let count = unsafe {
            rd_kafka_consume_batch_queue(
                self.queue.0.as_ptr(),
                timeout.as_millis() as i32,
                fetched.as_mut_ptr(),
                MESSAGES,
            )
        };
        for message in
            fetched.into_iter().take(count.max(0) as usize).filter_map(NonNull::new).map(Message)
        {
            match message.raw().0.err {
                RD_KAFKA_RESP_ERR_NO_ERROR => self.messages.push_back(message),
                RD_KAFKA_RESP_ERR__PARTITION_EOF => {
                    self.errors.push_back(KafkaError::PartitionEOF(message.raw().partition()))
                }
                error => {
                    let error = KafkaError::MessageConsumption(error.into());
                    self.topic.consumer.context().error(error.clone(), &message.reason());
                    self.errors.push_back(error);
                }
            }
        }
    }

    /// A message must be dropped before its inbox is.
    #[inline]
    pub fn next(&mut self) -> Option<Result<Message, KafkaError>> {
        self.messages.pop_front().map(Ok).or_else(|| self.errors.pop_front().map(Err))
    }
}
