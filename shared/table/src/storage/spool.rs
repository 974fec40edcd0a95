//! Storage for work that must leave no trace.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use tempfile::TempDir;

use super::{LocalStorage, Object, Storage, Upload};
use crate::{Error, Result};

/// Reads from another storage, and changes nothing in it. What is written goes to a temporary
/// folder, whatever its URL, and lasts as long as this does.
pub struct Spool {
    beneath: Arc<dyn Storage>,
    written: Mutex<Written>,
    bytes_read: AtomicU64,
    bytes_held: Arc<AtomicU64>,
}

#[derive(Default)]
struct Written {
    folder: Option<TempDir>,
    /// By URL, that of the file in the folder.
    files: HashMap<String, String>,
}

impl Spool {
    pub fn over(beneath: Arc<dyn Storage>) -> Self {
        Self {
            beneath,
            written: Mutex::default(),
            bytes_read: 0.into(),
            bytes_held: Arc::default(),
        }
    }

    /// From the storage beneath.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    pub fn bytes_held(&self) -> u64 {
        self.bytes_held.load(Ordering::Relaxed)
    }

    pub fn holds(&self, url: &str) -> bool {
        self.written.lock().expect("not poisoned").files.contains_key(url)
    }

    pub fn size_of(&self, url: &str) -> Option<u64> {
        let file = super::local::path(self.written.lock().expect("not poisoned").files.get(url)?)?
            .to_owned();
        Some(std::fs::metadata(file).ok()?.len())
    }

    fn place_for(&self, url: &str) -> Result<String> {
        let written = &mut *self.written.lock().expect("not poisoned");
        let folder = match &mut written.folder {
            Some(folder) => folder,
            none => none.insert(
                TempDir::with_prefix("frazil-")
                    .map_err(|error| Error::Refused(format!("no temporary folder: {error}")))?,
            ),
        };
        let file = format!("file://{}/{}", folder.path().display(), written.files.len());
        Ok(written.files.entry(url.into()).or_insert(file).clone())
    }
}

#[async_trait]
impl Storage for Spool {
    async fn get(&self, url: &str, range: Option<Range<u64>>) -> Result<Bytes> {
        let own = self.written.lock().expect("not poisoned").files.get(url).cloned();
        if let Some(file) = own {
            return LocalStorage.get(&file, range).await;
        }
        let bytes = self.beneath.get(url, range).await?;
        self.bytes_read.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        Ok(bytes)
    }

    async fn put(&self, url: &str, bytes: Bytes) -> Result<()> {
        self.bytes_held.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        LocalStorage.put(&self.place_for(url)?, bytes).await
    }

    async fn upload(&self, url: &str) -> Result<Box<dyn Upload>> {
        let upload = LocalStorage.upload(&self.place_for(url)?).await?;
        Ok(Box::new(CountedUpload { upload, bytes_held: self.bytes_held.clone() }))
    }

    async fn list(&self, folder: &str, after: Option<&str>) -> Result<Vec<Object>> {
        self.beneath.list(folder, after).await
    }

    async fn delete(&self, _: &[String]) -> Result<()> {
        Ok(())
    }
}

struct CountedUpload {
    upload: Box<dyn Upload>,
    bytes_held: Arc<AtomicU64>,
}

#[async_trait]
impl Upload for CountedUpload {
    async fn add_part(&mut self, bytes: Bytes) -> Result<()> {
        self.bytes_held.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.upload.add_part(bytes).await
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        self.upload.finish().await
    }
}
