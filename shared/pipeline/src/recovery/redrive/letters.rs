//! Dead letters as records again.

use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, RecordBatch};

use crate::batch::{Batch, Extra, INPUT_PARTITION, Origin, Source};
use crate::{Pipeline, Result, columns};

/// A topic, a partition and an offset.
pub type Position = (String, i32, i64);

/// Reads from Kafka the records whose dead letters hold only their position.
pub trait Fetch: Sync {
    /// One batch for each topic, with those of the records that it still has.
    fn fetch(&self, wanted: &[Position]) -> Result<Vec<Batch>>;
}

impl Pipeline {
    /// `letters` are in the format of pending files. The batch numbers them from `first_offset`.
    pub(super) fn letters_as_batch(
        &self,
        letters: &[RecordBatch],
        source: Source,
        first_offset: i64,
        fetch: &dyn Fetch,
    ) -> Result<Batch> {
        let all = || {
            letters.iter().flat_map(|rows| {
                (0..rows.num_rows()).map(move |row| (rows, row, self.origin(rows, row)))
            })
        };
        let wanted: Vec<_> = all()
            .filter(|(.., origin)| origin.is_gone && origin.partition >= 0)
            .map(|(.., origin)| (origin.topic, origin.partition, origin.offset))
            .collect();
        let fetched = if wanted.is_empty() { Vec::new() } else { fetch.fetch(&wanted)? };
        let mut found = HashMap::new();
        for batch in &fetched {
            for (partition, of) in &batch.partitions {
                found.extend(
                    of.records.iter().map(|record| {
                        ((&*batch.topic, *partition, record.offset), (batch, record))
                    }),
                );
            }
        }

        let mut batch = Batch::new(&self.config.topic, 0);
        batch.source = source;
        for (offset, (rows, row, mut origin)) in (first_offset..).zip(all()) {
            let times = rows[columns::TIMESTAMP].as_primitive::<TimestampMicrosecondType>();
            let timestamp = times.is_valid(row).then(|| times.value(row) / 1000);
            // A topic that was re-created has other records at the same offsets.
            let same = found.get(&(&*origin.topic, origin.partition, origin.offset)).copied();
            match same.filter(|(_, record)| {
                origin.is_gone && (record.timestamp == timestamp || timestamp.is_none())
            }) {
                Some((from, record)) => {
                    origin.is_gone = false;
                    batch.copy(from, record, INPUT_PARTITION, offset);
                }
                None => push_letter(&mut batch, rows, row, offset, timestamp),
            }
            batch
                .annotate_last(INPUT_PARTITION, Extra { origin: Some(origin), ..Extra::default() });
        }
        Ok(batch)
    }

    fn origin(&self, rows: &RecordBatch, row: usize) -> Origin {
        let tombstones = rows[columns::TOMBSTONE].as_boolean();
        Origin {
            topic: columns::topics(rows, &self.config.topics[0])(row).into(),
            partition: rows[columns::PARTITION].as_primitive::<Int32Type>().value(row),
            offset: rows[columns::OFFSET].as_primitive::<Int64Type>().value(row),
            generation: rows[columns::GENERATION].as_primitive::<Int32Type>().value(row),
            was_kept: rows[columns::VALUE].is_valid(row),
            is_gone: rows[columns::HEADERS].is_null(row)
                || (rows[columns::VALUE].is_null(row) && !tombstones.value(row)),
        }
    }
}

fn push_letter(
    batch: &mut Batch,
    rows: &RecordBatch,
    row: usize,
    offset: i64,
    timestamp: Option<i64>,
) {
    let headers = rows[columns::HEADERS].as_list::<i32>().value(row);
    let members = headers.as_struct().columns();
    for (key, value) in members[0].as_string::<i32>().iter().zip(members[1].as_binary::<i64>()) {
        batch.add_header(key.unwrap_or_default().as_bytes(), value);
    }
    let [key, value] = [columns::KEY, columns::VALUE].map(|name| {
        let bytes = rows[name].as_binary::<i64>();
        bytes.is_valid(row).then(|| batch.store(bytes.value(row)))
    });
    batch.push(INPUT_PARTITION, offset, timestamp, key, value);
}
