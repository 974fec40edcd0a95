//! Amazon S3, and stores that speak its API.

use std::ops::Range;

use async_trait::async_trait;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::{
    self, ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart, Delete, ObjectIdentifier,
};
use aws_types::SdkConfig;
use bytes::Bytes;

use super::{Object, Storage, Upload};
use crate::{Error, Result, aws};

pub struct S3Storage {
    client: aws_sdk_s3::Client,
}

impl S3Storage {
    pub fn new(config: &SdkConfig) -> Self {
        Self::with(Self::config(config))
    }

    pub(crate) fn config(config: &SdkConfig) -> aws_sdk_s3::config::Builder {
        // Other stores seldom have a host name for each bucket.
        let path_style = aws::endpoint_override(config, "S3").is_some();
        aws_sdk_s3::config::Builder::from(config).force_path_style(path_style)
    }

    pub(crate) fn with(config: aws_sdk_s3::config::Builder) -> Self {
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
    if error.code() == Some("NoSuchKey") {
        return Error::Missing(url.into());
    }
    let status = error.raw_response().map(|response| response.status().as_u16());
    let cause = match error.as_service_error() {
        Some(refusal) => refusal.to_string(),
        None => Error::describe(&error),
    };
    Error::from_status(status, &format!("S3 {action} of {url}"), &cause)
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

    async fn upload(&self, url: &str) -> Result<Box<dyn Upload>> {
        let (bucket, key) = locate(url)?;
        let request = self
            .client
            .create_multipart_upload()
            .bucket(bucket)
            .key(key)
            .checksum_algorithm(ChecksumAlgorithm::Crc32);
        let begun =
            request.send().await.map_err(|error| failure("CreateMultipartUpload", url, error))?;
        Ok(Box::new(S3Upload {
            client: self.client.clone(),
            url: url.into(),
            id: begun.upload_id,
            parts: Vec::new(),
        }))
    }

    async fn list(&self, folder: &str, after: Option<&str>) -> Result<Vec<Object>> {
        let folder = format!("{}/", folder.trim_end_matches('/'));
        let (bucket, prefix) = locate(&folder)?;
        let after = after.map(locate).transpose()?.map(|(_, key)| key.into());
        let request =
            self.client.list_objects_v2().bucket(bucket).prefix(prefix).set_start_after(after);
        let page =
            request.send().await.map_err(|error| failure("ListObjectsV2", &folder, error))?;
        let object = |object: &types::Object| {
            Some(Object {
                url: format!("s3://{bucket}/{}", object.key()?),
                size: object.size()? as u64,
                modified: object.last_modified()?.to_millis().ok()?,
            })
        };
        Ok(page.contents().iter().filter_map(object).collect())
    }

    async fn delete(&self, urls: &[String]) -> Result<()> {
        let Some(first) = urls.first() else { return Ok(()) };
        let identifier = |url: &String| {
            Ok(ObjectIdentifier::builder().key(locate(url)?.1).build().expect("has a key"))
        };
        let objects = urls.iter().map(identifier).collect::<Result<_>>()?;
        let delete =
            Delete::builder().set_objects(Some(objects)).quiet(true).build().expect("has objects");
        let request = self.client.delete_objects().bucket(locate(first)?.0).delete(delete);
        let reply = request.send().await.map_err(|error| failure("DeleteObjects", first, error))?;
        let Some(failed) = reply.errors().first() else { return Ok(()) };
        let (key, code) = (failed.key().unwrap_or_default(), failed.code().unwrap_or_default());
        Err(Error::from_status(
            (code == "AccessDenied").then_some(403),
            &format!("S3 DeleteObjects of {key}"),
            code,
        ))
    }
}

struct S3Upload {
    client: aws_sdk_s3::Client,
    url: String,
    id: Option<String>,
    parts: Vec<CompletedPart>,
}

#[async_trait]
impl Upload for S3Upload {
    async fn add_part(&mut self, bytes: Bytes) -> Result<()> {
        let (bucket, key) = locate(&self.url)?;
        let number = self.parts.len() as i32 + 1;
        let request =
            self.client.upload_part().bucket(bucket).key(key).set_upload_id(self.id.clone());
        let request = request
            .part_number(number)
            .checksum_algorithm(ChecksumAlgorithm::Crc32)
            .body(bytes.into());
        let part = request.send().await.map_err(|error| failure("UploadPart", &self.url, error))?;
        self.parts.push(
            CompletedPart::builder()
                .part_number(number)
                .set_e_tag(part.e_tag)
                .set_checksum_crc32(part.checksum_crc32)
                .build(),
        );
        Ok(())
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        let (bucket, key) = locate(&self.url)?;
        let parts = CompletedMultipartUpload::builder().set_parts(Some(self.parts)).build();
        let request =
            self.client.complete_multipart_upload().bucket(bucket).key(key).set_upload_id(self.id);
        request
            .multipart_upload(parts)
            .send()
            .await
            .map_err(|error| failure("CompleteMultipartUpload", &self.url, error))?;
        Ok(())
    }
}
