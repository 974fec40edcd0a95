//! Records of one topic, with all their bytes in one buffer.

use std::collections::BTreeMap;
use std::ops::Range;

use frazil_decode::SchemaId;
use frazil_ledger::{REDRIVE_PREFIX, StreamId};
use xxhash_rust::xxh3::xxh3_64;

/// The `_kafka_partition` of records that come from a file and not from Kafka.
pub const INPUT_PARTITION: i32 = -1;
/// Begins the source of a file's stream.
pub(crate) const INPUT_PREFIX: &str = "input:";

/// A piece of a batch's buffer.
#[derive(Debug, Clone, Copy)]
pub struct Slice {
    start: u32,
    end: u32,
}

#[derive(Debug, Clone)]
pub struct Record {
    pub offset: i64,
    /// In milliseconds.
    pub timestamp: Option<i64>,
    pub key: Option<Slice>,
    /// `None` for a tombstone.
    pub value: Option<Slice>,
    pub headers: Range<u32>,
    /// One past an index into the batch's extras, or 0.
    extra: u32,
}

/// What few batches need to say of a record.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Extra {
    /// From the headers that Lambda's registry integration took off.
    pub key_schema: Option<SchemaId>,
    pub value_schema: Option<SchemaId>,
    pub origin: Option<Origin>,
}

impl Extra {
    /// Whether it is a redriven record whose bytes are not to be had.
    #[inline]
    pub(crate) fn is_gone(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.is_gone)
    }
}

/// Where a redriven record first came from.
#[derive(Debug, Clone, PartialEq)]
pub struct Origin {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub generation: i32,
    /// Its dead letter did not keep its bytes, and Kafka has not either.
    pub is_gone: bool,
    /// Its dead letter did keep them, and may be their only copy.
    pub was_kept: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub key: Slice,
    pub value: Option<Slice>,
}

#[derive(Debug, Default)]
pub struct PartitionRecords {
    /// The offsets accounted for: any without a record here has none to be had.
    pub covers: Range<i64>,
    /// In order of offset.
    pub records: Vec<Record>,
    /// The newest timestamp of records that it covers, but that were taken in another way.
    pub(crate) newest_absent: Option<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Kafka,
    /// A saved event. It cannot stop the live pipeline by being from another topic.
    Replay,
    /// Records that an operator named to be taken although their offsets are. They form one more
    /// stream beside each of the topic's, so that they too are taken once.
    Named,
    /// A file, by its hash: a stream of its own.
    File(String),
    /// Dead letters, by the UUID of their table: a stream of their own too.
    Redrive(uuid::Uuid),
    /// Changes that are applied once more, in order. Each run is a stream of its own.
    Again(uuid::Uuid),
}

impl Source {
    /// Whether the records belong to the topic's own streams.
    pub(crate) fn is_topic(&self) -> bool {
        matches!(self, Self::Kafka | Self::Replay)
    }

    /// For `_kafka_generation`. All files have one partition, so this tells their lines apart.
    pub(crate) fn row_generation(&self, of_stream: i32) -> i32 {
        let Self::File(hash) = self else { return of_stream };
        xxh3_64(hash.as_bytes()) as i32 | i32::MIN
    }

    /// `generation` is the topic's current one.
    pub(crate) fn stream(&self, topic: &str, generation: i32, partition: i32) -> StreamId {
        let (source, generation) = match self {
            Self::Kafka | Self::Replay => (topic.to_owned(), generation),
            Self::Named => (format!("replay:{topic}"), generation),
            Self::Again(run) => (format!("again:{run}"), generation),
            Self::File(hash) => (format!("{INPUT_PREFIX}{hash}"), 0),
            Self::Redrive(table) => (format!("{REDRIVE_PREFIX}{table}"), 0),
        };
        StreamId { source, generation, partition }
    }
}

#[derive(Debug, Default)]
pub struct Batch {
    pub topic: String,
    /// The MSK cluster's ARN, where the event names it.
    pub cluster: Option<String>,
    pub source: Source,
    pub partitions: BTreeMap<i32, PartitionRecords>,
    bytes: Vec<u8>,
    headers: Vec<Header>,
    extras: Vec<Extra>,
    pub(crate) embedded_schemas: frazil_decode::EmbeddedSchemas,
    /// How many of the headers belong to a record so far.
    headers_pushed: u32,
    record_count: usize,
}

impl Batch {
    /// Callers keep a batch's bytes well under 4 GiB.
    pub fn new(topic: &str, capacity: usize) -> Self {
        Self { topic: topic.into(), bytes: Vec::with_capacity(capacity), ..Self::default() }
    }

    /// A copy of one partition's records at these offsets.
    pub(crate) fn extract(&self, partition: i32, offsets: Range<i64>, source: Source) -> Self {
        let mut piece = Self { source, ..Self::new(&self.topic, 0) };
        for record in self.partitions[&partition]
            .records
            .iter()
            .filter(|record| offsets.contains(&record.offset))
        {
            piece.copy(self, record, partition, record.offset);
        }
        piece
    }

    /// Adds another batch's record at this position.
    pub(crate) fn copy(&mut self, from: &Self, record: &Record, partition: i32, offset: i64) {
        for header in from.headers(record) {
            self.add_header(from.bytes(header.key), header.value.map(|value| from.bytes(value)));
        }
        let [key, value] = [record.key, record.value]
            .map(|slice| slice.map(|slice| self.store(from.bytes(slice))));
        self.push(partition, offset, record.timestamp, key, value);
        self.annotate_last(partition, from.extra(record).clone());
    }

    pub(crate) fn annotate_last(&mut self, partition: i32, extra: Extra) {
        if self.extras.last() != Some(&extra) {
            self.extras.push(extra);
        }
        let last = self.partitions.get_mut(&partition).and_then(|of| of.records.last_mut());
        last.expect("a record was pushed").extra = self.extras.len() as u32;
    }

    #[inline]
    pub fn extra(&self, record: &Record) -> &Extra {
        static NONE: Extra = Extra { key_schema: None, value_schema: None, origin: None };
        self.extras.get((record.extra as usize).wrapping_sub(1)).unwrap_or(&NONE)
    }

    /// Keeps the topic and the memory.
    pub fn clear(&mut self) {
        self.partitions.clear();
        self.bytes.clear();
        self.headers.clear();
        self.extras.clear();
        self.embedded_schemas = Default::default();
        (self.headers_pushed, self.record_count) = (0, 0);
    }

    pub fn record_count(&self) -> usize {
        self.record_count
    }

    /// Counts each record's own memory too, so that empty records also fill a batch.
    #[inline]
    pub fn is_full(&self, size: usize) -> bool {
        self.bytes.len() + self.record_count * size_of::<Record>() >= size
    }

    #[inline]
    pub fn store(&mut self, bytes: &[u8]) -> Slice {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.stored_since(start)
    }

    #[inline(always)]
    pub(crate) fn store_base64(&mut self, text: &[u8]) -> Option<Slice> {
        let start = self.bytes.len();
        base64_simd::STANDARD.decode_append(text, &mut self.bytes).ok()?;
        Some(self.stored_since(start))
    }

    #[inline]
    fn stored_since(&self, start: usize) -> Slice {
        Slice {
            start: start as u32,
            end: self.bytes.len().try_into().expect("a batch is under 4 GiB"),
        }
    }

    #[inline]
    pub fn bytes(&self, slice: Slice) -> &[u8] {
        &self.bytes[slice.start as usize..slice.end as usize]
    }

    /// Belongs to the next record pushed.
    pub fn add_header(&mut self, key: &[u8], value: Option<&[u8]>) {
        let header = Header { key: self.store(key), value: value.map(|value| self.store(value)) };
        self.headers.push(header);
    }

    /// Those added since the last record was pushed.
    pub(crate) fn forget_loose_headers(&mut self) {
        self.headers.truncate(self.headers_pushed as usize);
    }

    pub fn headers(&self, record: &Record) -> &[Header] {
        &self.headers[record.headers.start as usize..record.headers.end as usize]
    }

    /// The value of the record's last header of this name.
    pub fn header(&self, record: &Record, name: &[u8]) -> Option<&[u8]> {
        let header = self.headers(record).iter().rfind(|header| self.bytes(header.key) == name)?;
        Some(self.bytes(header.value?))
    }

    /// Unless `put_in_order` follows, a partition's records must be pushed in order of offset, each
    /// once. Kafka's timestamp for "none" is -1.
    #[inline(always)]
    pub fn push(
        &mut self,
        partition: i32,
        offset: i64,
        timestamp: Option<i64>,
        key: Option<Slice>,
        value: Option<Slice>,
    ) {
        let headers = self.headers_pushed..self.headers.len() as u32;
        self.headers_pushed = headers.end;
        self.record_count += 1;
        let timestamp = timestamp.filter(|millis| *millis != -1);
        // A search alone takes a third of the time that `entry` does.
        let into = match self.partitions.get_mut(&partition) {
            Some(into) => into,
            None => self.open(partition, offset),
        };
        into.covers.end = offset + 1;
        into.records.push(Record { offset, timestamp, key, value, headers, extra: 0 });
    }

    /// Of records with one offset, the first stays.
    pub(crate) fn put_in_order(&mut self) {
        for PartitionRecords { covers, records, .. } in self.partitions.values_mut() {
            if !records.is_sorted_by(|a, b| a.offset < b.offset) {
                self.record_count -= records.len();
                records.sort_by_key(|record| record.offset);
                records.dedup_by_key(|record| record.offset);
                self.record_count += records.len();
                *covers = records[0].offset..records[records.len() - 1].offset + 1;
            }
        }
    }

    /// Starts a partition at `offset`, unless it has been started.
    #[inline]
    pub fn open(&mut self, partition: i32, offset: i64) -> &mut PartitionRecords {
        self.partitions
            .entry(partition)
            .or_insert_with(|| PartitionRecords { covers: offset..offset, ..Default::default() })
    }
}
