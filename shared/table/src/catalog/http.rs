//! HTTP for the catalogs. Nothing is retried here: callers reload and decide again.

use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use reqwest::{Client, RequestBuilder};

use crate::aws::Signer;
use crate::{Error, Result};

pub(super) struct Http {
    /// Made on first use, since loading root certificates would slow a cold start.
    client: OnceLock<reqwest::Result<Client>>,
    signer: Option<Signer>,
}

pub(super) struct Reply {
    pub status: u16,
    pub body: Bytes,
}

impl Http {
    pub fn new(signer: Option<Signer>) -> Self {
        Self { client: OnceLock::new(), signer }
    }

    /// `action` names the request in errors.
    pub async fn send(
        &self,
        action: &str,
        build: impl FnOnce(&Client) -> RequestBuilder,
    ) -> Result<Reply> {
        let failed = |error: &reqwest::Error| {
            Error::Unavailable(format!("{action}: {}", Error::describe(error)))
        };
        let client = self.client.get_or_init(|| {
            Client::builder()
                .connect_timeout(Duration::from_secs(5))
                .timeout(Duration::from_secs(60))
                .build()
        });
        let client = client.as_ref().map_err(failed)?;
        let mut request = build(client).build().map_err(|error| failed(&error))?;
        if let Some(signer) = &self.signer {
            signer.sign(&mut request).await?;
        }
        let response = client.execute(request).await.map_err(|error| failed(&error))?;
        let status = response.status().as_u16();
        Ok(Reply { status, body: response.bytes().await.map_err(|error| failed(&error))? })
    }
}

impl Reply {
    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.status)
    }
}
