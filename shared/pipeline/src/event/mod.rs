//! The events that Lambda delivers from MSK and from self-managed Kafka.
//!
//! `aws_lambda_events` has a type for them, but it reads half of all timestamps a millisecond
//! early, and fails a whole batch on a missing timestamp or a null header. And through serde, the
//! event would take as long to read as the records in it.

mod batches;
mod encode;
mod envelope;
mod record;
mod syntax;

use std::mem::take;

use frazil_decode::Scanner;

pub use self::encode::encode;
use self::envelope::Envelope;
use crate::batch::Batch;
use crate::{Error, Result};

/// The most that Lambda sends.
pub const LAMBDA_PAYLOAD_BYTES: usize = 6 << 20;
/// The most that is read.
pub const MAX_EVENT_BYTES: usize = 256 << 20;
/// The least that is taken from a piece to complete the one before. It holds most records.
const MIN_OVERLAP_BYTES: usize = 1024;

/// One batch for each topic in the event; Lambda sends one topic at a time.
pub fn parse(event: &[u8]) -> Result<Vec<Batch>> {
    check_size(event.len())?;
    Reader::new(event.len()).read_to_end(event)
}

/// Parses an event in pieces, each while it is still in the processor's cache.
pub struct Reader {
    envelope: Envelope,
    bytes_read: usize,
    /// What could not be read: a record that is cut short, or everything from a flaw on.
    unread: Vec<u8>,
    /// Its length when it was last tried.
    tried: usize,
}

impl Reader {
    pub fn new(expected_size: usize) -> Self {
        let envelope = Envelope::new(expected_size.min(MAX_EVENT_BYTES));
        Self { envelope, bytes_read: 0, unread: Vec::new(), tried: 0 }
    }

    /// A piece may end anywhere.
    pub fn add(&mut self, mut piece: &[u8]) -> Result<()> {
        check_size(self.bytes_read + self.unread.len() + piece.len())?;
        while !self.unread.is_empty() {
            let held = self.unread.len();
            let (overlap, rest) = piece.split_at(piece.len().min(held.max(MIN_OVERLAP_BYTES)));
            self.unread.extend_from_slice(overlap);
            // Trying again after every piece would take quadratic time.
            if self.unread.len() < 2 * self.tried {
                return Ok(());
            }
            let joined = take(&mut self.unread);
            let read = self.read_some(&joined);
            if read >= held {
                piece = &piece[read - held..];
            } else {
                self.hold(&joined[read..]);
                piece = rest;
            }
        }
        let read = self.read_some(piece);
        self.hold(&piece[read..]);
        Ok(())
    }

    /// As [`parse`] gives for the whole.
    pub fn finish(mut self) -> Result<Vec<Batch>> {
        let unread = take(&mut self.unread);
        self.read_to_end(&unread)
    }

    fn hold(&mut self, unread: &[u8]) {
        (self.unread, self.tried) = (unread.into(), unread.len());
    }

    /// Says how many bytes it took. Only the event's end tells a flaw from a cut.
    fn read_some(&mut self, bytes: &[u8]) -> usize {
        let json = simdutf8::compat::from_utf8(bytes).unwrap_or_else(|error| {
            simdutf8::basic::from_utf8(&bytes[..error.valid_up_to()]).expect("valid so far")
        });
        let read = self.envelope.read_whole_parts(&mut Scanner::new(json)).0;
        self.bytes_read += read;
        read
    }

    fn read_to_end(mut self, bytes: &[u8]) -> Result<Vec<Batch>> {
        let json = simdutf8::basic::from_utf8(bytes)
            .map_err(|_| malformed("it is not UTF-8 text".into()))?;
        let mut scanner = Scanner::new(json);
        let (_, outcome) = self.envelope.read_whole_parts(&mut scanner);
        outcome
            .and_then(|()| self.envelope.finish(&mut scanner))
            .map_err(|flaw| malformed(flaw.describe(json, scanner.position, self.bytes_read)))
    }
}

fn check_size(size: usize) -> Result<()> {
    if size > MAX_EVENT_BYTES {
        return Err(malformed(format!("it is larger than {} MiB", MAX_EVENT_BYTES >> 20)));
    }
    Ok(())
}

fn malformed(problem: String) -> Error {
    Error::configure(format!("not a Kafka event of Lambda's: {problem}"))
}
