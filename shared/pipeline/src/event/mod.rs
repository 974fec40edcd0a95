//! The events that Lambda delivers from MSK and from self-managed Kafka.
//!
//! `aws_lambda_events` has a type for them, but it reads half of all timestamps a millisecond
//! early, and fails a whole batch on a missing timestamp or a null header. And through serde, the
//! event would take as long to read as the records in it.

mod encode;
mod record;
mod syntax;

use std::collections::BTreeMap;

use frazil_decode::Scanner;

pub use self::encode::encode;
use self::syntax::{Flaw, Read, each_item, each_member, optional, text};
use crate::batch::Batch;
use crate::{Error, Result};

/// Lambda's own limit is 6 MiB.
pub const MAX_EVENT_BYTES: usize = 256 << 20;

/// One batch for each topic in the event; Lambda sends one topic at a time.
pub fn parse(event: &[u8]) -> Result<Vec<Batch>> {
    if event.len() > MAX_EVENT_BYTES {
        return Err(malformed(format!("it is larger than {} MiB", MAX_EVENT_BYTES >> 20)));
    }
    let json =
        simdutf8::basic::from_utf8(event).map_err(|_| malformed("it is not UTF-8 text".into()))?;
    let json = json.trim_start_matches('\u{feff}');
    let mut scanner = Scanner::new(json);
    read(&mut scanner, json.len()).map_err(|flaw| malformed(flaw.describe(json, scanner.position)))
}

fn read(scanner: &mut Scanner, size: usize) -> Read<Vec<Batch>> {
    let (mut batches, mut cluster, mut has_records) = (Batches::new(size), None, false);
    each_member(scanner, |scanner, name| match name {
        "eventSourceArn" => optional(scanner, text).map(|arn| cluster = arn.map(String::from)),
        "records" => {
            has_records = true;
            each_member(scanner, |scanner, _| {
                each_item(scanner, b'[', |scanner| record::read(scanner, &mut batches))
            })
        }
        _ => syntax::skip(scanner),
    })?;
    if !has_records {
        return Err(Flaw::Missing("records"));
    }
    scanner.end()?;
    let finish = |mut batch: Batch| {
        batch.put_in_order();
        batch.cluster.clone_from(&cluster);
        batch
    };
    Ok(batches.into_sorted().map(finish).collect())
}

/// By topic. The one last used is at hand without a search.
struct Batches {
    latest: Option<Batch>,
    others: BTreeMap<String, Batch>,
    /// For the first batch, which is nearly always the only one.
    capacity: usize,
}

impl Batches {
    fn new(event_size: usize) -> Self {
        Self { latest: None, others: Default::default(), capacity: event_size / 4 * 3 }
    }

    #[inline]
    fn of(&mut self, topic: &str) -> &mut Batch {
        if let Some(other) = self.latest.take_if(|batch| batch.topic != topic) {
            self.others.insert(other.topic.clone(), other);
        }
        self.latest.get_or_insert_with(|| {
            let known = self.others.remove(topic);
            known.unwrap_or_else(|| Batch::new(topic, std::mem::take(&mut self.capacity)))
        })
    }

    fn into_sorted(mut self) -> impl Iterator<Item = Batch> {
        self.others.extend(self.latest.map(|batch| (batch.topic.clone(), batch)));
        self.others.into_values()
    }
}

fn malformed(problem: String) -> Error {
    Error::configure(format!("not a Kafka event of Lambda's: {problem}"))
}
