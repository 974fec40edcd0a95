//! Apache Iceberg: catalogs, storage, data files, manifests and snapshots. Knows nothing of Kafka.
//!
//! The `iceberg` crate supplies the metadata types. Commits are made here, because its
//! transactions rebase silently and so cannot be conditional on what the caller saw.

pub mod aws;
pub mod catalog;
mod error;
mod host;
pub mod manifest;
pub mod parquet;
pub mod partition;
mod scalar;
pub mod schema;
pub mod snapshot;
pub mod sqlite;
pub mod storage;
mod table;
pub mod writer;

use std::sync::Arc;

pub use error::{Error, Result};
pub use host::{Host, SystemHost};
pub use scalar::Scalar;
pub use table::Table;

/// How many object requests one task has in flight.
pub const PARALLEL_REQUESTS: usize = 16;

/// Everything that work on a table touches.
#[derive(Clone)]
pub struct Lake {
    pub catalog: Arc<dyn catalog::Catalog>,
    pub storage: Arc<dyn storage::Storage>,
    pub host: Arc<dyn Host>,
}
