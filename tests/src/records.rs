//! Batches for tests.

use std::ops::Range;

use frazil_pipeline::batch::Batch;
use frazil_pipeline::event::{self, LAMBDA_PAYLOAD_BYTES};
use frazil_pipeline::recovery::{Fetch, Position, Redrive};

/// 2027-01-15T08:00:00Z. A record's timestamp is this plus its offset, in milliseconds.
pub const EPOCH_MS: i64 = 1_800_000_000_000;
pub const DAY_MS: i64 = 86_400_000;

pub fn add(batch: &mut Batch, partition: i32, offset: i64, value: impl AsRef<[u8]>) {
    let value = batch.store(value.as_ref());
    batch.push(partition, offset, Some(EPOCH_MS + offset), None, Some(value));
}

/// Values at consecutive offsets of partition 0.
pub fn values(
    topic: &str,
    first_offset: i64,
    values: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Batch {
    let mut batch = Batch::new(topic, 0);
    (first_offset..).zip(values).for_each(|(offset, value)| add(&mut batch, 0, offset, value));
    batch
}

/// `{"n":<offset>}` at each of these offsets of partition 0.
pub fn numbered(topic: &str, offsets: impl IntoIterator<Item = i64>) -> Batch {
    let mut batch = Batch::new(topic, 0);
    offsets
        .into_iter()
        .for_each(|offset| add(&mut batch, 0, offset, format!(r#"{{"n":{offset}}}"#)));
    batch
}

/// With the timestamp that each record's offset gives.
pub fn restamped(mut batch: Batch, timestamp: impl Fn(i64) -> i64) -> Batch {
    for record in batch.partitions.values_mut().flat_map(|of| &mut of.records) {
        record.timestamp = Some(timestamp(record.offset));
    }
    batch
}

/// Lines dealt out over partitions as a producer would: line `i` goes to partition `i % partitions`.
/// They repeat if there are too few.
pub fn dealt(topic: &str, lines: &[String], partitions: i32, numbers: Range<usize>) -> Batch {
    let mut batch = Batch::new(topic, 0);
    for number in numbers {
        add(
            &mut batch,
            number as i32 % partitions,
            number as i64 / i64::from(partitions),
            &lines[number % lines.len()],
        );
    }
    batch
}

/// Consecutive events of `size` records, each with that count.
pub fn sized_events<'a>(
    topic: &'a str,
    lines: &'a [String],
    partitions: i32,
    size: usize,
) -> impl Iterator<Item = (Vec<u8>, usize)> + 'a {
    (0..).step_by(size).map(move |first: usize| {
        (event::encode(&dealt(topic, lines, partitions, first..first + size)), size)
    })
}

/// Consecutive events over six partitions, each as large as Lambda allows, with its record count.
pub fn full_events<'a>(
    topic: &'a str,
    lines: &'a [String],
) -> impl Iterator<Item = (Vec<u8>, usize)> + 'a {
    filled_events(usize::MAX, move |numbers| dealt(topic, lines, 6, numbers))
}

/// The same for so many records, of which `batch` makes any range.
pub fn filled_events(
    records: usize,
    batch: impl Fn(Range<usize>) -> Batch,
) -> impl Iterator<Item = (Vec<u8>, usize)> {
    let (mut first, mut count) = (0, 10_000);
    std::iter::from_fn(move || {
        while first < records {
            count = count.min(records - first);
            let event = event::encode(&batch(first..first + count));
            if event.len() <= LAMBDA_PAYLOAD_BYTES {
                first += count;
                return Some((event, count));
            }
            count = (count * LAMBDA_PAYLOAD_BYTES / event.len()).min(count - 1);
        }
        None
    })
}

/// Of all dead letters, which must hold their records.
pub const REDRIVE: Redrive = Redrive { cause: "", fetch: &NoKafka, dry_run: false };

struct NoKafka;

impl Fetch for NoKafka {
    fn fetch(&self, wanted: &[Position]) -> frazil_pipeline::Result<Vec<Batch>> {
        panic!("asked Kafka for {wanted:?}")
    }
}
