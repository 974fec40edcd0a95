//! Apache Iceberg: catalogs, storage, data files, manifests and snapshots. Knows nothing of Kafka.
//!
//! The `iceberg` crate supplies the metadata types. Commits are made here, because its
//! transactions rebase silently and so cannot be conditional on what the caller saw.

pub mod aws;
pub mod catalog;
pub mod deletes;
mod error;
pub mod filter;
mod host;
pub mod http;
pub mod lookup;
pub mod manifest;
mod nested;
mod numbers;
pub mod parquet;
pub mod partition;
pub mod rewrite;
mod scalar;
pub mod scan;
pub mod schema;
pub mod snapshot;
pub mod sqlite;
pub mod storage;
mod table;
pub mod writer;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

pub use error::{Error, Result};
pub use host::{Host, SystemHost};
pub use scalar::Scalar;
pub use table::Table;

/// How many object requests one task has in flight.
const PARALLEL_REQUESTS: usize = 16;

/// Runs requests a few at a time, and gives their results in order.
pub fn in_parallel<T, E, F>(
    requests: impl IntoIterator<Item = F>,
) -> impl Future<Output = std::result::Result<Vec<T>, E>>
where
    F: Future<Output = std::result::Result<T, E>>,
{
    // Collected first, so that the future does not hold the caller's closures.
    stream::iter(requests.into_iter().collect::<Vec<_>>()).buffered(PARALLEL_REQUESTS).try_collect()
}

/// Everything that work on a table touches.
#[derive(Clone)]
pub struct Lake {
    pub catalog: Arc<dyn catalog::Catalog>,
    pub storage: Arc<dyn storage::Storage>,
    pub host: Arc<dyn Host>,
}

impl Lake {
    /// A reader with a cache of its own.
    pub fn manifests(&self) -> manifest::Manifests {
        manifest::Manifests::new(self.storage.clone())
    }
}
