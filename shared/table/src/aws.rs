//! What the AWS clients share: endpoints, errors and request signing.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::SdkError;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_types::SdkConfig;
use aws_types::service_config::ServiceConfigKey;
use tokio::sync::Mutex;

use crate::{Error, Result};

const REFRESH_MARGIN: Duration = Duration::from_secs(300);

/// The endpoint that `AWS_ENDPOINT_URL_<SERVICE>`, `AWS_ENDPOINT_URL` or a profile names.
pub fn endpoint_override(config: &SdkConfig, service: &str) -> Option<String> {
    let key = ServiceConfigKey::builder()
        .service_id(service)
        .env("AWS_ENDPOINT_URL")
        .profile("endpoint_url");
    let for_service = config
        .service_config()
        .zip(key.build().ok())
        .and_then(|(source, key)| source.load_config(key));
    for_service.or(config.endpoint_url().map(str::to_owned))
}

pub fn failure<E: std::error::Error + 'static>(
    action: &str,
    error: &SdkError<E, HttpResponse>,
) -> Error {
    let status = error.raw_response().map(|response| response.status().as_u16());
    let cause = match error.as_service_error() {
        Some(refusal) => refusal.to_string(),
        None => Error::describe(error),
    };
    Error::from_status(status, format!("{action}: {cause}"))
}

/// Signs plain HTTP requests with Signature Version 4.
pub(crate) struct Signer {
    config: SdkConfig,
    service: &'static str,
    cached: Mutex<Option<Credentials>>,
}

impl Signer {
    pub fn new(config: &SdkConfig, service: &'static str) -> Self {
        Self { config: config.clone(), service, cached: Mutex::default() }
    }

    pub fn region(&self) -> &str {
        self.config.region().map_or("", AsRef::as_ref)
    }

    async fn credentials(&self) -> Result<Credentials> {
        let mut cached = self.cached.lock().await;
        let lasts = |credentials: &&Credentials| {
            credentials.expiry().is_none_or(|end| end > SystemTime::now() + REFRESH_MARGIN)
        };
        if let Some(credentials) = cached.as_ref().filter(lasts) {
            return Ok(credentials.clone());
        }
        let provider = self
            .config
            .credentials_provider()
            .ok_or(Error::Refused("no AWS credentials".into()))?;
        let fresh = provider.provide_credentials().await;
        let fresh = fresh.map_err(|error| {
            let message = format!("AWS credentials: {}", Error::describe(&error));
            match error {
                CredentialsError::CredentialsNotLoaded(_)
                | CredentialsError::InvalidConfiguration(_) => Error::Refused(message),
                _ => Error::Unavailable(message),
            }
        })?;
        Ok(cached.insert(fresh).clone())
    }

    pub async fn sign(&self, request: &mut reqwest::Request) -> Result<()> {
        let identity = self.credentials().await?.into();
        let unsignable = |error: &dyn std::fmt::Display| {
            Error::Invalid(format!("cannot sign a request: {error}"))
        };
        let parameters = aws_sigv4::sign::v4::SigningParams::builder()
            .identity(&identity)
            .region(self.region())
            .name(self.service)
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()
            .map_err(|error| unsignable(&error))?;
        let headers = request
            .headers()
            .iter()
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Bytes(
            request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default(),
        );
        let signed =
            SignableRequest::new(request.method().as_str(), request.url().as_str(), headers, body)
                .and_then(|signable| sign(signable, &parameters.into()))
                .map_err(|error| unsignable(&error))?;
        for header in signed.into_parts().0.into_parts().0 {
            request
                .headers_mut()
                .insert(header.name(), header.value().parse().map_err(|error| unsignable(&error))?);
        }
        Ok(())
    }
}
