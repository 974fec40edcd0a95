//! A Kafka message into a batch.

use std::ffi::{CStr, c_void};
use std::ptr;

use frazil_pipeline::batch::Batch;
use rdkafka::bindings::{
    rd_kafka_header_get_all, rd_kafka_message_headers, rd_kafka_message_leader_epoch,
    rd_kafka_message_t, rd_kafka_message_timestamp,
};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as OK;

/// One that librdkafka has fetched, by whichever call.
#[derive(Clone, Copy)]
pub struct Raw<'a>(pub(super) &'a rd_kafka_message_t);

impl<'a> From<&'a BorrowedMessage<'_>> for Raw<'a> {
    fn from(message: &'a BorrowedMessage<'_>) -> Self {
        // SAFETY: it is valid for as long as it is borrowed.
        Self(unsafe { &*message.ptr() })
    }
}

impl Raw<'_> {
    pub fn partition(self) -> i32 {
        self.0.partition
    }

    pub fn offset(self) -> i64 {
        self.0.offset
    }
}

#[inline]
pub fn push<'a>(batch: &mut Batch, message: impl Into<Raw<'a>>) {
    let Raw(message) = message.into();
    if may_have_headers(message) {
        add_headers(batch, message);
    }
    // SAFETY: each is null, or has so many bytes and lives as long as the message.
    let (key, value) =
        unsafe { (bytes(message.key, message.key_len), bytes(message.payload, message.len)) };
    let (key, value) = (key.map(|key| batch.store(key)), value.map(|value| batch.store(value)));
    // SAFETY: the message is alive, and the timestamp's type may go unasked.
    let timestamp = unsafe { rd_kafka_message_timestamp(message, ptr::null_mut()) };
    batch.push(message.partition, message.offset, Some(timestamp), key, value);
}

/// librdkafka allocates a buffer to find that there are none, which is a twentieth of all the work.
/// In Kafka's record format 2, the only one with leader epochs, their count follows the value.
#[inline]
fn may_have_headers(message: &rd_kafka_message_t) -> bool {
    const SMALLEST_PAGE: usize = 4096;
    let count = message.payload.cast::<u8>().wrapping_add(message.len);
    if message.len == 0 || count.addr().is_multiple_of(SMALLEST_PAGE) {
        return true;
    }
    // SAFETY: the message is alive, and the byte is in the same page as the value's last, so reading
    // it cannot trap. In format 2 it is part of the record. librdkafka also gives an epoch to an older
    // format that follows in one fetch, where the byte may be past C's buffer, which a volatile read
    // allows. That format has no headers, so either answer is right.
    unsafe { rd_kafka_message_leader_epoch(message) < 0 || count.read_volatile() != 0 }
}

/// rdkafka's own iterator panics on a name that is not UTF-8, which any producer can send.
fn add_headers(batch: &mut Batch, message: &rd_kafka_message_t) {
    let mut headers = ptr::null_mut();
    // SAFETY: the message is alive, and owns the headers that this points `headers` at.
    if unsafe { rd_kafka_message_headers(message, &mut headers) } != OK {
        return;
    }
    for index in 0.. {
        let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
        // SAFETY: `headers` is valid, and an index past the end only gives an error.
        if unsafe { rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size) }
            != OK
        {
            return;
        }
        // SAFETY: on success `name` is a C string and `value` is null or has `size` bytes. Both
        // live as long as the message.
        let (name, value) = unsafe { (CStr::from_ptr(name), bytes(value, size)) };
        batch.add_header(name.to_bytes(), value);
    }
}

/// # Safety
///
/// Unless `start` is null, so many bytes must follow it for as long as they are used.
#[inline(always)]
unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
}
