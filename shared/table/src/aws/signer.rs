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
/// For credentials without an end, which may be replaced all the same.
const LONGEST_REUSE: Duration = Duration::from_secs(900);
/// Near their end, or while their provider fails.
const SHORTEST_REUSE: Duration = Duration::from_secs(10);

pub struct Signer {
    config: SdkConfig,
    service: String,
    region: String,
    /// With when to ask for others.
    cached: Mutex<Option<(Credentials, SystemTime)>>,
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
        let now = SystemTime::now();
        let valid = cached.clone().filter(|(old, _)| old.expiry().is_none_or(|end| end > now));
        let (credentials, renewal) = match valid {
            Some((old, renewal)) if now < renewal => return Ok(old),
            _ => match (self.ask_provider().await, valid) {
                (Ok(fresh), _) => {
                    let end = fresh.expiry();
                    (fresh, end.map_or(now + LONGEST_REUSE, |end| end - REFRESH_MARGIN))
                }
                (Err(_), Some(old)) => old,
                (Err(error), None) => return Err(error),
            },
        };
        *cached = Some((credentials.clone(), renewal.max(SystemTime::now() + SHORTEST_REUSE)));
        Ok(credentials)
    }

    pub(crate) async fn forget_credentials(&self) {
        *self.cached.lock().await = None;
    }

    async fn ask_provider(&self) -> Result<Credentials> {
        let provider = self
            .config
            .credentials_provider()
            .ok_or(Error::Refused("no AWS credentials".into()))?;
        provider.provide_credentials().await.map_err(|error| {
            let message = format!("AWS credentials: {}", Error::describe(&error));
            match error {
                CredentialsError::CredentialsNotLoaded(_)
                | CredentialsError::InvalidConfiguration(_) => Error::Refused(message),
                _ => Error::Unavailable(message),
            }
        })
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

#[cfg(test)]
mod tests {
    use aws_credential_types::credential_fn::provide_credentials_fn;
    use aws_credential_types::provider::SharedCredentialsProvider;

    use super::*;

    fn named(name: &str, end: Option<SystemTime>) -> Credentials {
        Credentials::new(name, "secret", None, end, "a test")
    }

    /// Its provider gives "new", or fails. It holds "old", which is due for renewal.
    fn due(end: Option<SystemTime>, provider_works: bool) -> Signer {
        let provider = provide_credentials_fn(move || async move {
            provider_works.then(|| named("new", None)).ok_or(CredentialsError::not_loaded("down"))
        });
        let config =
            SdkConfig::builder().credentials_provider(SharedCredentialsProvider::new(provider));
        let cached = Mutex::new(Some((named("old", end), SystemTime::UNIX_EPOCH)));
        Signer { cached, ..Signer::new(&config.build(), "service", "region") }
    }

    async fn in_use(signer: &Signer) -> Option<String> {
        Some(signer.credentials().await.ok()?.access_key_id().into())
    }

    #[tokio::test]
    async fn credentials_outlast_a_failing_provider_until_they_end_or_are_refused() {
        let (now, minute) = (SystemTime::now(), Duration::from_secs(60));
        assert_eq!(in_use(&due(None, true)).await.unwrap(), "new");
        assert_eq!(in_use(&due(Some(now - minute), false)).await, None);
        let signer = due(Some(now + minute), false);
        assert_eq!(in_use(&signer).await.unwrap(), "old");
        signer.forget_credentials().await;
        assert_eq!(in_use(&signer).await, None);
    }
}
