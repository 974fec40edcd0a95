//! Records of one topic, with all their bytes in one buffer.

use std::collections::BTreeMap;
use std::ops::Range;

/// The `_kafka_partition` of records that come from a file and not from Kafka.
pub const INPUT_PARTITION: i32 = -1;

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
}

impl Source {
    /// Whether the records belong to the topic's own streams.
    pub(crate) fn is_topic(&self) -> bool {
        matches!(self, Self::Kafka | Self::Replay)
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
            for header in self.headers(record) {
                piece.add_header(
                    self.bytes(header.key),
                    header.value.map(|value| self.bytes(value)),
                );
            }
            let [key, value] = [record.key, record.value]
                .map(|slice| slice.map(|slice| piece.store(self.bytes(slice))));
            piece.push(partition, record.offset, record.timestamp, key, value);
        }
        piece
    }

    /// Keeps the topic and the memory.
    pub fn clear(&mut self) {
        self.partitions.clear();
        self.bytes.clear();
        self.headers.clear();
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

    #[inline]
    pub(crate) fn store_base64(&mut self, text: &str) -> Option<Slice> {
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

    pub fn headers(&self, record: &Record) -> &[Header] {
        &self.headers[record.headers.start as usize..record.headers.end as usize]
    }

    /// A partition's records must be pushed in order of offset, each once. Kafka's timestamp for
    /// "none" is -1.
    #[inline]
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
        let into = self.open(partition, offset);
        debug_assert!(offset >= into.covers.end);
        into.covers.end = offset + 1;
        into.records.push(Record { offset, timestamp, key, value, headers });
    }

    /// Starts a partition at `offset`, unless it has been started.
    #[inline]
    pub fn open(&mut self, partition: i32, offset: i64) -> &mut PartitionRecords {
        self.partitions
            .entry(partition)
            .or_insert(PartitionRecords { covers: offset..offset, records: Vec::new() })
    }
}
