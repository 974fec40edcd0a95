//! Files on the local disk.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;

use super::{Object, Storage, Upload};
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
        on_disk(url, move |path| append(create_durably(&path, |path| File::create(path))?, &bytes))
            .await
    }

    async fn upload(&self, url: &str) -> Result<Box<dyn Upload>> {
        on_disk(url, |path| create_durably(&path, |path| File::create(path))).await?;
        Ok(Box::new(LocalUpload(url.into())))
    }

    /// The first page holds all.
    async fn list(&self, folder: &str, after: Option<&str>) -> Result<Vec<Object>> {
        if after.is_some() {
            return Ok(Vec::new());
        }
        on_disk(folder, |path| {
            let mut objects = Vec::new();
            walk(&path, &mut objects).map(|()| objects)
        })
        .await
    }

    async fn delete(&self, urls: &[String]) -> Result<()> {
        for url in urls {
            on_disk(url, |path| unless_gone(fs::remove_file(path)).map(drop)).await?;
        }
        Ok(())
    }
}

fn append(mut file: File, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes)?;
    file.sync_data()
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Follows no links, which could lead out of the folder.
fn walk(folder: &Path, objects: &mut Vec<Object>) -> io::Result<()> {
    for entry in unless_gone(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        match unless_gone(entry.metadata())? {
            Some(found) if found.is_dir() => walk(&entry.path(), objects)?,
            Some(found) if found.is_file() => {
                let modified =
                    chrono::DateTime::<chrono::Utc>::from(found.modified()?).timestamp_millis();
                objects.push(Object {
                    url: format!("file://{}", entry.path().display()),
                    size: found.len(),
                    modified,
                });
            }
            _ => {}
        }
    }
    Ok(())
}

struct LocalUpload(String);

#[async_trait]
impl Upload for LocalUpload {
    async fn add_part(&mut self, bytes: Bytes) -> Result<()> {
        on_disk(&self.0, move |path| append(File::options().append(true).open(path)?, &bytes)).await
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
