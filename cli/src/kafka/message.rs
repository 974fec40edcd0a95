//! A Kafka message into a batch.

use std::ffi::CStr;
use std::ptr;

use frazil_pipeline::batch::Batch;
use rdkafka::Message;
use rdkafka::bindings::{rd_kafka_header_get_all, rd_kafka_message_headers};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as OK;

#[inline]
pub fn push(batch: &mut Batch, message: &BorrowedMessage) {
    add_headers(batch, message);
    let key = message.key().map(|key| batch.store(key));
    let value = message.payload().map(|value| batch.store(value));
    batch.push(message.partition(), message.offset(), message.timestamp().to_millis(), key, value);
}

/// rdkafka's own iterator panics on a name that is not UTF-8, which any producer can send.
fn add_headers(batch: &mut Batch, message: &BorrowedMessage) {
    let mut headers = ptr::null_mut();
    // SAFETY: the message is alive, and owns the headers that this points `headers` at.
    if unsafe { rd_kafka_message_headers(message.ptr(), &mut headers) } != OK {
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
        let (name, value) = unsafe {
            (
                CStr::from_ptr(name),
                (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast::<u8>(), size)),
            )
        };
        batch.add_header(name.to_bytes(), value);
    }
}
