//! Signature Version 4 for plain HTTP requests.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningInstructions, SigningSettings, sign,
};
use aws_types::SdkConfig;
use reqwest::{Method, Request};
use tokio::sync::Mutex;
use url::Url;

use crate::{Error, Result};

const REFRESH_MARGIN: Duration = Duration::from_secs(300);

pub struct Signer {
    config: SdkConfig,
    service: String,
    region: String,
    cached: Mutex<Option<Credentials>>,
}

pub(crate) fn lasts(credentials: &Credentials) -> bool {
    credentials.expiry().is_none_or(|end| end > SystemTime::now() + REFRESH_MARGIN)
}

fn unsignable(error: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("cannot sign a request: {error}"))
}

impl Signer {
    pub fn new(config: &SdkConfig, service: &str, region: &str) -> Self {
        Self {
            config: config.clone(),
            service: service.into(),
            region: region.into(),
            cached: Mutex::default(),
        }
    }

    async fn credentials(&self) -> Result<Credentials> {
        let mut cached = self.cached.lock().await;
        if let Some(credentials) = cached.clone().filter(lasts) {
            return Ok(credentials);
        }
        let provider = self
            .config
            .credentials_provider()
            .ok_or(Error::Refused("no AWS credentials".into()))?;
        let fresh = provider.provide_credentials().await.map_err(|error| {
            let message = format!("AWS credentials: {}", Error::describe(&error));
            match error {
                CredentialsError::CredentialsNotLoaded(_)
                | CredentialsError::InvalidConfiguration(_) => Error::Refused(message),
                _ => Error::Unavailable(message),
            }
        })?;
        Ok(cached.insert(fresh).clone())
    }

    fn instructions(
        &self,
        credentials: Credentials,
        request: &Request,
        settings: SigningSettings,
    ) -> Result<SigningInstructions> {
        let identity = credentials.into();
        let parameters = aws_sigv4::sign::v4::SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(&self.service)
            .time(SystemTime::now())
            .settings(settings)
            .build()
            .map_err(unsignable)?;
        let headers = request
            .headers()
            .iter()
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Bytes(
            request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default(),
        );
        let signed =
            SignableRequest::new(request.method().as_str(), request.url().as_str(), headers, body)
                .and_then(|signable| sign(signable, &parameters.into()));
        Ok(signed.map_err(unsignable)?.into_parts().0)
    }

    pub(crate) async fn sign(&self, request: &mut Request) -> Result<()> {
        let instructions =
            self.instructions(self.credentials().await?, request, SigningSettings::default())?;
        for header in instructions.into_parts().0 {
            request
                .headers_mut()
                .insert(header.name(), header.value().parse().map_err(unsignable)?);
        }
        Ok(())
    }

    /// A URL that carries its signature, and the time at which it or its credentials expire.
    pub async fn presign(&self, url: &str, lifetime: Duration) -> Result<(Url, SystemTime)> {
        let (credentials, mut url) =
            (self.credentials().await?, Url::parse(url).map_err(unsignable)?);
        let end =
            credentials.expiry().into_iter().fold(SystemTime::now() + lifetime, SystemTime::min);
        let mut settings = SigningSettings::default();
        (settings.signature_location, settings.expires_in) =
            (SignatureLocation::QueryParams, Some(lifetime));
        let instructions =
            self.instructions(credentials, &Request::new(Method::GET, url.clone()), settings)?;
        url.query_pairs_mut().extend_pairs(instructions.params());
        Ok((url, end))
    }
}
