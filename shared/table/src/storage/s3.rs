//! Amazon S3, and stores that speak its API.

use std::ops::Range;

use async_trait::async_trait;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_types::SdkConfig;
use bytes::Bytes;

use super::Storage;
use crate::{Error, Result, aws};

pub struct S3Storage {
    client: aws_sdk_s3::Client,
}

impl S3Storage {
    pub fn new(config: &SdkConfig) -> Self {
        // Other stores seldom have a host name for each bucket.
        let path_style = aws::endpoint_override(config, "S3").is_some();
        let config = aws_sdk_s3::config::Builder::from(config).force_path_style(path_style);
        Self { client: aws_sdk_s3::Client::from_conf(config.build()) }
    }
}

/// The bucket and the key.
pub(super) fn split(url: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = url.split_once("://")?;
    matches!(scheme, "s3" | "s3a" | "s3n").then(|| rest.split_once('/'))?
}

fn locate(url: &str) -> Result<(&str, &str)> {
    split(url).ok_or_else(|| Error::Invalid(format!("{url} is not an S3 object")))
}

fn failure<E>(action: &str, url: &str, error: SdkError<E, HttpResponse>) -> Error
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    match error.code() {
        Some("NoSuchKey") => Error::Missing(url.into()),
        _ => aws::failure(&format!("S3 {action} of {url}"), &error),
    }
}

#[async_trait]
impl Storage for S3Storage {
    async fn get(&self, url: &str, range: Option<Range<u64>>) -> Result<Bytes> {
        let (bucket, key) = locate(url)?;
        let range = range.map(|range| format!("bytes={}-{}", range.start, range.end - 1));
        let request = self.client.get_object().bucket(bucket).key(key).set_range(range);
        let object = request.send().await.map_err(|error| failure("GetObject", url, error))?;
        let broken = |error| {
            Error::Unavailable(format!("S3 GetObject of {url}: {}", Error::describe(&error)))
        };
        Ok(object.body.collect().await.map_err(broken)?.into_bytes())
    }

    async fn put(&self, url: &str, bytes: Bytes) -> Result<()> {
        let (bucket, key) = locate(url)?;
        let request = self.client.put_object().bucket(bucket).key(key).body(bytes.into());
        request.send().await.map_err(|error| failure("PutObject", url, error))?;
        Ok(())
    }
}
