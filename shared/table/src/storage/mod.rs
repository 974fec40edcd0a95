//! Object storage, addressed by the URLs that Iceberg metadata holds.

mod local;
mod s3;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

pub use self::local::LocalStorage;
pub use self::s3::S3Storage;
use crate::{Error, Result};

/// URLs are literal: nothing in them is percent-decoded. A finished write is durable and seen by
/// every later read. Callers write each object once, under a fresh name.
#[async_trait]
pub trait Storage: Send + Sync {
    /// The whole object, or a range of it. Fails with [`Error::Missing`] if there is none.
    async fn get(&self, url: &str, range: Option<Range<u64>>) -> Result<Bytes>;

    async fn put(&self, url: &str, bytes: Bytes) -> Result<()>;
}

/// Chooses the storage by each URL's scheme.
pub struct ByScheme {
    pub s3: Option<Arc<dyn Storage>>,
    pub local: Option<Arc<dyn Storage>>,
}

impl ByScheme {
    fn storage(&self, url: &str) -> Result<&dyn Storage> {
        let storage = match url {
            _ if s3::split(url).is_some() => self.s3.as_deref(),
            _ if local::path(url).is_some() => self.local.as_deref(),
            _ => None,
        };
        storage.ok_or_else(|| {
            Error::Refused(format!("{url} is not on a kind of storage that this setup can reach"))
        })
    }
}

#[async_trait]
impl Storage for ByScheme {
    async fn get(&self, url: &str, range: Option<Range<u64>>) -> Result<Bytes> {
        self.storage(url)?.get(url, range).await
    }

    async fn put(&self, url: &str, bytes: Bytes) -> Result<()> {
        self.storage(url)?.put(url, bytes).await
    }
}
