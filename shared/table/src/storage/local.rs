//! Files on the local disk.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;

use super::Storage;
use crate::{Error, Result};

pub struct LocalStorage;

/// Engines write `file:///a`, `file:/a` and `/a`.
pub(super) fn path(url: &str) -> Option<&Path> {
    let path = url.strip_prefix("file://").or(url.strip_prefix("file:")).unwrap_or(url);
    path.starts_with('/').then(|| Path::new(path))
}

async fn on_disk<T: Send + 'static>(
    url: &str,
    work: impl FnOnce(PathBuf) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let path =
        path(url).ok_or_else(|| Error::Invalid(format!("{url} is not a local file")))?.to_owned();
    let result =
        tokio::task::spawn_blocking(|| work(path)).await.map_err(io::Error::other).flatten();
    result.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::Missing(url.into()),
        _ => Error::Refused(format!("{url}: {error}")),
    })
}

/// A new entry is durable only once the folder that holds it is synced.
fn create_durably<T>(path: &Path, create: fn(&Path) -> io::Result<T>) -> io::Result<T> {
    let folder = path.parent().unwrap_or(path);
    if !folder.exists() {
        create_durably(folder, |folder| fs::create_dir_all(folder))?;
    }
    let created = create(path)?;
    File::open(folder)?.sync_all()?;
    Ok(created)
}

#[async_trait]
impl Storage for LocalStorage {
    async fn get(&self, url: &str, range: Option<Range<u64>>) -> Result<Bytes> {
        let read = move |path| {
            let Some(range) = range else { return fs::read(path) };
            let mut bytes = vec![0; (range.end - range.start) as usize];
            File::open(path)?.read_exact_at(&mut bytes, range.start)?;
            Ok(bytes)
        };
        Ok(on_disk(url, read).await?.into())
    }

    async fn put(&self, url: &str, bytes: Bytes) -> Result<()> {
        on_disk(url, move |path| {
            let mut file = create_durably(&path, |path| File::create(path))?;
            file.write_all(&bytes)?;
            file.sync_data()
        })
        .await
    }
}
