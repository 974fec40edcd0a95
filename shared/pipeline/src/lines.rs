//! JSON Lines files as batches. A file is a stream of its own, named by the hash of its records,
//! in which a record's offset is its line number.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use frazil_decode::MAX_RECORD_BYTES;
use serde::de::IgnoredAny;
use xxhash_rust::xxh3::Xxh3;

use crate::batch::{Batch, INPUT_PARTITION, Source};
use crate::{Error, Result};

const NOT_LINES: &str = "not JSON Lines, which is UTF-8 text with one JSON object on each line. \
                         `jq -c .` makes that of indented objects, and `jq -c '.[]'` of an array";

pub struct LinesFile {
    path: PathBuf,
    lines: Lines,
    hash: String,
    /// What is appended after the file was hashed is not part of it.
    last_line: i64,
}

impl LinesFile {
    /// Reads the whole file once, so that a damaged one is refused before any of it is taken.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let (mut lines, mut hash, mut last_line) = (Lines::open(path)?, Xxh3::new(), 0);
            let mut has_object = false;
            while let Some((number, record)) = lines.next_record()? {
                if last_line == 0 && record.starts_with(b"[") {
                    return Err(io::Error::other(NOT_LINES));
                }
                has_object = has_object
                    || (record.starts_with(b"{")
                        && serde_json::from_slice::<IgnoredAny>(record).is_ok());
                hash.update(&number.to_le_bytes());
                hash.update(record);
                hash.update(b"\n");
                last_line = number;
            }
            if last_line > 0 && !has_object {
                return Err(io::Error::other(NOT_LINES));
            }
            Ok(Self {
                path: path.into(),
                lines: Lines::open(path)?,
                hash: format!("{:032x}", hash.digest128()),
                last_line,
            })
        };
        open().map_err(|error| unreadable(path, error))
    }

    /// About `size` bytes of records, stamped with `timestamp`.
    pub fn next_batch(
        &mut self,
        topic: &str,
        size: usize,
        timestamp: i64,
    ) -> Result<Option<Batch>> {
        if self.lines.number >= self.last_line {
            return Ok(None);
        }
        let mut batch = Batch::new(topic, size);
        batch.source = Source::File(self.hash.clone());
        batch.open(INPUT_PARTITION, self.lines.number + 1);
        while !batch.is_full(size) && self.lines.number < self.last_line {
            let next = self
                .lines
                .next_record()
                .and_then(|next| next.ok_or(io::Error::other("it shrank while it was being read")));
            let (number, record) = next.map_err(|error| unreadable(&self.path, error))?;
            let value = batch.store(record);
            batch.push(INPUT_PARTITION, number, Some(timestamp), None, Some(value));
        }
        Ok(Some(batch))
    }
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    Error::configure(format!("{}: {error}", path.display()))
}

/// A file's bytes, unpacked if its name ends in `.gz`.
pub fn open_input(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    let file = File::open(path)?;
    let packed = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    Ok(if packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

struct Lines {
    reader: BufReader<Box<dyn Read + Send>>,
    line: Vec<u8>,
    number: i64,
}

impl Lines {
    fn open(path: &Path) -> io::Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other(
                "not a regular file; it must be read twice, so a pipe will not do",
            ));
        }
        Ok(Self {
            reader: BufReader::with_capacity(1 << 18, open_input(path)?),
            line: Vec::new(),
            number: 0,
        })
    }

    /// The next line that is not blank, with its number.
    fn next_record(&mut self) -> io::Result<Option<(i64, &[u8])>> {
        loop {
            self.line.clear();
            self.number += 1;
            match (&mut self.reader)
                .take(MAX_RECORD_BYTES as u64 + 1)
                .read_until(b'\n', &mut self.line)?
            {
                0 => return Ok(None),
                length if length > MAX_RECORD_BYTES => {
                    return Err(io::Error::other(format!(
                        "line {} is longer than {} MiB",
                        self.number,
                        MAX_RECORD_BYTES >> 20
                    )));
                }
                _ if trimmed(&self.line).is_empty() => {}
                _ => return Ok(Some((self.number, trimmed(&self.line)))),
            }
        }
    }
}

fn trimmed(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
}
