//! Storage for dry runs.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::{Object, Storage, Upload};
use crate::Result;

/// Reads from another storage, and changes nothing in it.
pub struct Discarding(pub Arc<dyn Storage>);

#[async_trait]
impl Storage for Discarding {
    async fn get(&self, url: &str, range: Option<Range<u64>>) -> Result<Bytes> {
        self.0.get(url, range).await
    }

    async fn put(&self, _: &str, _: Bytes) -> Result<()> {
        Ok(())
    }

    async fn upload(&self, _: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(Self(self.0.clone())))
    }

    async fn list(&self, folder: &str, after: Option<&str>) -> Result<Vec<Object>> {
        self.0.list(folder, after).await
    }

    async fn delete(&self, _: &[String]) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Upload for Discarding {
    async fn add_part(&mut self, _: Bytes) -> Result<()> {
        Ok(())
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
