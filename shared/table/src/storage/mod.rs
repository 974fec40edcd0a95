//! Object storage, addressed by the URLs that Iceberg metadata holds.

mod discarding;
mod local;
mod s3;
mod spool;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

pub use self::discarding::Discarding;
pub use self::local::LocalStorage;
pub use self::s3::S3Storage;
pub use self::spool::Spool;
use crate::{Error, Result};

/// URLs are literal: nothing in them is percent-decoded. A finished write is durable and seen by
/// every later read. Callers write each object once, under a fresh name.
#[async_trait]
pub trait Storage: Send + Sync {
    /// The whole object, or a range of it. Fails with [`Error::Missing`] if there is none.
    async fn get(&self, url: &str, range: Option<Range<u64>>) -> Result<Bytes>;

    async fn put(&self, url: &str, bytes: Bytes) -> Result<()>;

    /// Begins an object that is too large to hold in memory.
    async fn upload(&self, url: &str) -> Result<Box<dyn Upload>>;

    /// One page of the objects under a folder, at any depth. An empty page is the last; for the
    /// next, pass the last URL of this one.
    async fn list(&self, folder: &str, after: Option<&str>) -> Result<Vec<Object>>;

    /// Up to [`MAX_DELETES`] objects of one folder, present or not.
    async fn delete(&self, urls: &[String]) -> Result<()>;
}

pub const MAX_DELETES: usize = 1000;
/// Every part of an upload but the last has at least this many bytes.
pub(crate) const PART_BYTES: usize = 8 << 20;

#[async_trait]
pub trait Upload: Send {
    async fn add_part(&mut self, bytes: Bytes) -> Result<()>;

    async fn finish(self: Box<Self>) -> Result<()>;
}

#[derive(Debug, Clone)]
pub struct Object {
    pub url: String,
    pub size: u64,
    /// In milliseconds since the epoch.
    pub modified: i64,
}

/// The objects under a folder that are `wanted`.
pub async fn list_all(
    storage: &dyn Storage,
    folder: &str,
    wanted: impl Fn(&Object) -> bool,
) -> Result<Vec<Object>> {
    let (mut found, mut page) = (Vec::new(), storage.list(folder, None).await?);
    while let Some(last) = page.last().map(|object| object.url.clone()) {
        found.extend(page.into_iter().filter(&wanted));
        page = storage.list(folder, Some(&last)).await?;
    }
    Ok(found)
}

/// The same text for every spelling of one object's URL.
pub fn canonical(url: &str) -> String {
    match (s3::split(url), local::path(url)) {
        (Some((bucket, key)), _) => format!("s3://{bucket}/{key}"),
        (_, Some(path)) => {
            format!("file://{}", path.components().collect::<std::path::PathBuf>().display())
        }
        _ => url.into(),
    }
}

/// A storage that hands each URL on to another.
pub trait Route: Send + Sync {
    fn storage(&self, url: &str) -> Result<Arc<dyn Storage>>;
}

/// Chooses the storage by each URL's scheme.
pub struct ByScheme {
    pub s3: Option<Arc<dyn Storage>>,
    pub local: Option<Arc<dyn Storage>>,
}

impl Route for ByScheme {
    fn storage(&self, url: &str) -> Result<Arc<dyn Storage>> {
        let storage = match url {
            _ if s3::split(url).is_some() => self.s3.clone(),
            _ if local::path(url).is_some() => self.local.clone(),
            _ => None,
        };
        storage.ok_or_else(|| {
            Error::Refused(format!("{url} is not on a kind of storage that this setup can reach"))
        })
    }
}

#[async_trait]
impl<R: Route> Storage for R {
    async fn get(&self, url: &str, range: Option<Range<u64>>) -> Result<Bytes> {
        self.storage(url)?.get(url, range).await
    }

    async fn put(&self, url: &str, bytes: Bytes) -> Result<()> {
        self.storage(url)?.put(url, bytes).await
    }

    async fn upload(&self, url: &str) -> Result<Box<dyn Upload>> {
        self.storage(url)?.upload(url).await
    }

    async fn list(&self, folder: &str, after: Option<&str>) -> Result<Vec<Object>> {
        self.storage(folder)?.list(folder, after).await
    }

    async fn delete(&self, urls: &[String]) -> Result<()> {
        match urls.first() {
            Some(url) => self.storage(url)?.delete(urls).await,
            None => Ok(()),
        }
    }
}
