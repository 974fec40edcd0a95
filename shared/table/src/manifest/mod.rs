//! Manifests and manifest lists.
//!
//! They are read by field id and written here, because the `iceberg` crate matches partition
//! fields by name, cannot round-trip several partition types, and does not compress.

mod avro;
mod entries;
mod list;
mod metrics;
mod tuple;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use iceberg::spec::{NestedField, Snapshot};

pub(crate) use self::entries::{EncodedManifest, encode_entries};
pub use self::list::ManifestFile;
pub(crate) use self::list::encode_list;
pub use self::metrics::{ColumnMetrics, Metrics};
use crate::partition::Partition;
use crate::storage::Storage;
use crate::{Error, Result, Scalar, Table, in_parallel};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Content {
    #[default]
    Data = 0,
    PositionDeletes = 1,
    EqualityDeletes = 2,
}

/// A data file or a delete file.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct DataFile {
    pub content: Content,
    pub path: String,
    pub format: String,
    pub spec_id: i32,
    pub partition: Partition,
    pub rows: u64,
    pub size: u64,
    pub metrics: Metrics,
    pub key_metadata: Option<Vec<u8>>,
    pub split_offsets: Option<Vec<i64>>,
    pub equality_ids: Option<Vec<i64>>,
    pub sort_order_id: Option<i64>,
    pub first_row_id: Option<i64>,
    pub referenced_data_file: Option<String>,
    pub content_offset: Option<i64>,
    pub content_size: Option<i64>,
}

impl DataFile {
    /// The least and the greatest that a column may hold, if that is recorded.
    pub fn bounds(&self, field: &NestedField) -> Option<(Scalar, Scalar)> {
        let (of, column) = (field.field_type.as_primitive_type()?, self.metrics.column(field.id));
        Scalar::from_bytes(&column.lower?, of).zip(Scalar::from_bytes(&column.upper?, of))
    }

    /// The path is not enough: one Puffin file holds many deletion vectors.
    pub fn identity(&self) -> (&str, Option<i64>) {
        (&self.path, self.content_offset)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

/// Entries that were read have inherited their sequence numbers; new ones may leave them out.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub status: Status,
    pub snapshot_id: i64,
    pub sequence_number: Option<i64>,
    pub file_sequence_number: Option<i64>,
    pub file: Arc<DataFile>,
}

impl Entry {
    pub fn is_live(&self) -> bool {
        self.status != Status::Deleted
    }
}

/// The path and the first row id: an upgrade to format 3 gives old manifests one, which their
/// entries inherit.
type CacheKey = (String, Option<i64>);

/// Reads manifests, each only once: they never change.
pub struct Manifests {
    storage: Arc<dyn Storage>,
    read: Mutex<HashMap<CacheKey, Arc<[Entry]>>>,
}

impl Manifests {
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self { storage, read: Mutex::default() }
    }

    pub async fn list(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        let path = snapshot.manifest_list();
        list::decode_list(&self.storage.get(path, None).await?)
            .map_err(|error| in_file(path, error))
    }

    pub async fn current_list(&self, table: &Table) -> Result<Vec<ManifestFile>> {
        match table.metadata.current_snapshot() {
            Some(snapshot) => self.list(snapshot).await,
            None => Ok(Vec::new()),
        }
    }

    pub async fn entries(&self, manifest: &ManifestFile) -> Result<Arc<[Entry]>> {
        let key = (manifest.path.clone(), manifest.first_row_id);
        if let Some(entries) = self.read.lock().expect("not poisoned").get(&key) {
            return Ok(entries.clone());
        }
        let bytes = self.storage.get(&manifest.path, None).await?;
        let entries: Arc<[Entry]> = entries::decode_entries(&bytes, manifest)
            .map_err(|error| in_file(&manifest.path, error))?
            .into();
        self.read.lock().expect("not poisoned").insert(key, entries.clone());
        Ok(entries)
    }

    /// The entries of each manifest, in order.
    pub async fn entries_of(&self, manifests: &[ManifestFile]) -> Result<Vec<Arc<[Entry]>>> {
        in_parallel(manifests.iter().map(|manifest| self.entries(manifest))).await
    }

    /// Every data file and delete file of the current snapshot.
    pub async fn live(&self, table: &Table) -> Result<Vec<Entry>> {
        match table.metadata.current_snapshot() {
            Some(snapshot) => self.live_in(snapshot).await,
            None => Ok(Vec::new()),
        }
    }

    pub async fn live_in(&self, snapshot: &Snapshot) -> Result<Vec<Entry>> {
        let manifests = self.entries_of(&self.list(snapshot).await?).await?;
        let entries = manifests.iter().flat_map(|entries| entries.iter());
        Ok(entries.filter(|entry| entry.is_live()).cloned().collect())
    }
}

fn in_file(path: &str, error: Error) -> Error {
    Error::Invalid(format!("{path}: {error}"))
}
