//! HTTP for catalogs and the other small services. Nothing is retried here: callers decide again.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, RequestBuilder};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

use crate::aws::{Signer, exception};
use crate::{Error, Result};

#[derive(Default)]
pub struct Http {
    /// Made on first use, since loading root certificates would slow a cold start.
    client: OnceLock<reqwest::Result<Client>>,
    signer: Option<Signer>,
    roots: Vec<CertificateDer<'static>>,
    refuses_redirects: bool,
    ignores_proxies: bool,
}

pub struct Reply {
    pub status: u16,
    pub body: Bytes,
}

/// For a server on this machine: no proxy, and no certificates to load.
pub fn local_client() -> ClientBuilder {
    client_trusting([]).no_proxy()
}

/// reqwest's own TLS would bring a second cryptography library beside the AWS SDK's, and refuses
/// even plain HTTP on a system without root certificates.
fn client_trusting(
    certificates: impl IntoIterator<Item = CertificateDer<'static>>,
) -> ClientBuilder {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    #[expect(deprecated, reason = "it has no post-quantum key exchange, but is what the SDK uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut tls = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring has them")
        .with_root_certificates(roots)
        .with_no_client_auth();
    tls.alpn_protocols = vec![b"http/1.1".into()];
    Client::builder().tls_backend_preconfigured(tls)
}

impl Http {
    pub fn signed(signer: Signer) -> Self {
        Self { signer: Some(signer), ..Self::without_redirects() }
    }

    /// A redirect takes along any secret outside `Authorization`, and may turn a POST into a GET
    /// that succeeds.
    pub fn without_redirects() -> Self {
        Self { refuses_redirects: true, ..Self::default() }
    }

    /// Whatever `HTTPS_PROXY` says.
    pub(crate) fn without_proxy(self) -> Self {
        Self { ignores_proxies: true, ..self }
    }

    /// Trusts the authorities in `pem` besides the system's.
    pub fn trusting(pem: &str) -> Result<Self> {
        let roots = CertificateDer::pem_slice_iter(pem.as_bytes())
            .collect::<std::result::Result<_, _>>()
            .ok();
        let is_valid = |root: &CertificateDer| RootCertStore::empty().add(root.clone()).is_ok();
        let roots = roots.filter(|roots: &Vec<_>| !roots.is_empty() && roots.iter().all(is_valid));
        let roots = roots.ok_or(Error::Refused(
            "the root CA holds no PEM certificate, or a damaged one".into(),
        ))?;
        Ok(Self { roots, ..Self::default() })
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
            let system = rustls_native_certs::load_native_certs().certs;
            let builder = client_trusting(system.into_iter().chain(self.roots.clone()))
                .connect_timeout(Duration::from_secs(5))
                .timeout(Duration::from_secs(60))
                .redirect(if self.refuses_redirects { Policy::none() } else { Policy::default() });
            if self.ignores_proxies { builder.no_proxy() } else { builder }.build()
        });
        let client = client.as_ref().map_err(failed)?;
        let mut request = build(client).build().map_err(|error| failed(&error))?;
        if let Some(signer) = &self.signer {
            signer.sign(&mut request).await?;
        }
        let response = client.execute(request).await.map_err(|error| failed(&error))?;
        let status = response.status().as_u16();
        let reply = Reply { status, body: response.bytes().await.map_err(|error| failed(&error))? };
        if let Some(signer) = self.signer.as_ref().filter(|_| reply.has_expired_token()) {
            signer.forget_credentials().await;
        }
        Ok(reply)
    }
}

impl Reply {
    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Whether AWS has refused the credentials as too old. The next request asks for others.
    pub fn has_expired_token(&self) -> bool {
        !self.succeeded()
            && exception(&self.json()).is_some_and(|name| name.starts_with("ExpiredToken"))
    }

    /// Null unless the body is JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// With the reason, from wherever the Iceberg, AWS, OAuth2 or registry protocol puts it.
    pub fn failure(&self, action: &str) -> Error {
        let body = self.json();
        let places =
            ["/__type", "/error", "/error/message", "/error_description", "/message", "/Message"];
        let reasons = places.iter().filter_map(|place| body.pointer(place)?.as_str());
        let reason =
            reasons.fold(format!("HTTP {}", self.status), |all, next| format!("{all} {next}"));
        Error::from_status(Some(self.status), action, &reason)
    }
}
