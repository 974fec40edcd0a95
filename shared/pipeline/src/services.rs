//! What is shared by all of a process's clients: its AWS settings and its secrets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_config::timeout::TimeoutConfig;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_types::SdkConfig;
use frazil_config::{Secret, SecretPlace, region_of};
use frazil_table::aws::{Api, SECRETS_MANAGER};
use frazil_table::catalog::Reveal;
use frazil_table::{Error, Result};
use futures::FutureExt;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};

/// A rotated secret is picked up within this time.
const SECRET_LIFETIME: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Services {
    pub(crate) planner: Option<crate::derive::Planner>,
    /// Loaded on first use, because a local setup must never look for credentials.
    aws: OnceCell<SdkConfig>,
    secrets: Mutex<BTreeMap<SecretPlace, (String, Instant)>>,
}

/// Region, credentials and endpoints come from the environment, as for any AWS tool.
pub async fn connect_aws() -> SdkConfig {
    let http = aws_smithy_http_client::Builder::new()
        .tls_provider(Provider::Rustls(CryptoMode::Ring))
        .build_https();
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(5))
        .read_timeout(Duration::from_secs(60));
    aws_config::from_env().http_client(http).timeout_config(timeouts.build()).load().await
}

impl Services {
    pub fn with_planner(planner: Option<crate::derive::Planner>) -> Arc<Self> {
        Arc::new(Self { planner, ..Self::default() })
    }

    pub async fn aws(&self) -> &SdkConfig {
        self.aws.get_or_init(connect_aws).await
    }

    pub async fn aws_with_region(&self) -> Result<(&SdkConfig, &str)> {
        let aws = self.aws().await;
        let region =
            aws.region().ok_or(Error::Refused("no AWS region is set: set AWS_REGION".into()))?;
        Ok((aws, region.as_ref()))
    }

    pub async fn reveal(&self, secret: &Secret) -> Result<String> {
        self.reveal_if_there(secret).await?.ok_or_else(|| {
            Error::Refused(format!(
                "{} has no text under `{}`",
                secret.place,
                secret.member.as_deref().unwrap_or_default()
            ))
        })
    }

    /// `None` if it lacks the wanted member.
    pub async fn reveal_if_there(&self, secret: &Secret) -> Result<Option<String>> {
        let text = self.text_at(&secret.place).await?;
        let Some(member) = &secret.member else { return Ok(Some(text)) };
        // The parser's message could quote the secret.
        let object: Value = serde_json::from_str(&text)
            .map_err(|_| Error::Refused(format!("{} is not a JSON object", secret.place)))?;
        Ok(object[member].as_str().map(String::from))
    }

    pub(crate) fn revealer(self: &Arc<Self>, secret: &Secret) -> Reveal {
        let (services, secret) = (self.clone(), secret.clone());
        Arc::new(move || {
            let (services, secret) = (services.clone(), secret.clone());
            async move { services.reveal(&secret).await }.boxed()
        })
    }

    async fn text_at(&self, place: &SecretPlace) -> Result<String> {
        let mut cached = self.secrets.lock().await;
        if let Some((text, _)) =
            cached.get(place).filter(|(_, read_at)| read_at.elapsed() < SECRET_LIFETIME)
        {
            return Ok(text.clone());
        }
        let text = match place {
            SecretPlace::Environment { variable } => std::env::var(variable)
                .map_err(|_| Error::Refused(format!("{place} is not set")))?,
            SecretPlace::File { path } => std::fs::read_to_string(path)
                .map_err(|error| Error::Refused(format!("{place}: {error}")))?,
            SecretPlace::SecretsManager { arn } => {
                let api = Api::new(self.aws().await, SECRETS_MANAGER, region_of(arn));
                let reply = api
                    .call("GetSecretValue", arn, &json!({"SecretId": arn}), &[])
                    .await?
                    .unwrap_or_default();
                reply["SecretString"]
                    .as_str()
                    .ok_or(Error::Refused(format!("{place} is not text")))?
                    .into()
            }
        };
        let text = text.trim_start_matches('\u{feff}').trim().to_owned();
        cached.insert(place.clone(), (text.clone(), Instant::now()));
        Ok(text)
    }
}
