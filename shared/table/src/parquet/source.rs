//! A Parquet file's bytes, in few requests.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use crate::storage::Storage;
use crate::{Error, Result};

/// Fetching this many unwanted bytes costs less than another request.
pub(super) const CHEAP_BYTES: u64 = 1 << 20;

pub(super) struct Source {
    storage: Option<Arc<dyn Storage>>,
    path: String,
    tail_start: u64,
    /// Nearly always holds the footer, and holds the whole of a small file.
    tail: Bytes,
}

impl Source {
    /// Fetches the file's last `tail_bytes`.
    pub async fn open(
        storage: &Arc<dyn Storage>,
        path: &str,
        size: u64,
        tail_bytes: u64,
    ) -> Result<Self> {
        let tail_start = size.saturating_sub(tail_bytes);
        let tail = storage.get(path, (tail_start > 0).then_some(tail_start..size)).await?;
        if tail_start + tail.len() as u64 != size {
            return Err(Error::Invalid(format!(
                "{path} is not of its recorded size, {size} bytes"
            )));
        }
        Ok(Self { storage: Some(storage.clone()), path: path.into(), tail_start, tail })
    }

    pub fn in_memory(bytes: Bytes) -> Self {
        Self { storage: None, path: "a sorted run".into(), tail_start: 0, tail: bytes }
    }

    fn size(&self) -> u64 {
        self.tail_start + self.tail.len() as u64
    }

    pub fn damaged(&self, error: impl std::fmt::Display) -> Error {
        Error::Invalid(format!("{}: {error}", self.path))
    }

    pub async fn footer(&self) -> Result<ParquetMetaData> {
        let mut reader = ParquetMetaDataReader::new();
        let parsed = match reader.try_parse_sized(&self.tail, self.size()) {
            Err(ParquetError::NeedMoreData(size)) => reader.try_parse_sized(
                &self.fetch(self.size() - size as u64..self.size()).await?,
                self.size(),
            ),
            parsed => parsed,
        };
        parsed.and_then(|()| reader.finish()).map_err(|error| self.damaged(error))
    }

    pub async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        let in_tail = |position: u64| (position - self.tail_start) as usize;
        match self.storage.as_ref().filter(|_| range.start < self.tail_start) {
            _ if range.end > self.size() => {
                Err(self.damaged("the footer points past the end of the file"))
            }
            Some(storage) => storage.get(&self.path, Some(range)).await,
            None => Ok(self.tail.slice(in_tail(range.start)..in_tail(range.end))),
        }
    }

    pub async fn fetch_all(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let mut parts = Vec::new();
        for near in ranges.chunk_by(|a, b| (a.end..=a.end + CHEAP_BYTES).contains(&b.start)) {
            let start = near[0].start;
            let bytes = self.fetch(start..near[near.len() - 1].end).await?;
            parts.extend(near.iter().map(|range| {
                bytes.slice((range.start - start) as usize..(range.end - start) as usize)
            }));
        }
        Ok(parts)
    }
}
