//! Calls to AWS services of which Frazil needs too little to carry their SDKs.

use aws_types::SdkConfig;
use serde_json::Value;
use url::Url;

use super::{Signer, endpoint};
use crate::http::Http;
use crate::{Error, Result};

pub struct Service {
    /// As in `AWS_ENDPOINT_URL_<ID>`.
    pub id: &'static str,
    /// In host names and signatures.
    pub name: &'static str,
    /// Comes before an operation's name in the JSON protocol.
    pub target: &'static str,
}

pub const GLUE: Service = Service { id: "Glue", name: "glue", target: "AWSGlue" };
pub const SECRETS_MANAGER: Service =
    Service { id: "Secrets Manager", name: "secretsmanager", target: "secretsmanager" };
pub const LAMBDA: Service = Service { id: "Lambda", name: "lambda", target: "" };
pub const MSK: Service = Service { id: "Kafka", name: "kafka", target: "" };
pub const S3_TABLES: Service = Service { id: "S3Tables", name: "s3tables", target: "" };

pub struct Api {
    http: Http,
    endpoint: String,
    service: Service,
}

/// A reply's body, or the name of an expected exception.
pub type Answer = std::result::Result<Value, &'static str>;

impl Api {
    pub fn new(config: &SdkConfig, service: Service, region: &str) -> Self {
        let http = Http::signed(Signer::new(config, service.name, region));
        Self { http, endpoint: endpoint(config, &service, region), service }
    }

    /// An operation of the JSON protocol. `subject` names what it is about, in errors.
    pub async fn call(
        &self,
        operation: &str,
        subject: &str,
        input: &Value,
        expected: &[&'static str],
    ) -> Result<Answer> {
        let action = format!("{} {operation} of {subject}", self.service.id);
        let request = |client: &reqwest::Client| {
            let post =
                client.post(&self.endpoint).header("content-type", "application/x-amz-json-1.1");
            post.header("x-amz-target", format!("{}.{operation}", self.service.target))
                .body(input.to_string())
        };
        let reply = self.http.send(&action, request).await?;
        let body = reply.json();
        if reply.succeeded() {
            return Ok(Ok(body));
        }
        let exception = body["__type"].as_str().unwrap_or_default();
        let found = expected.iter().find(|name| exception.ends_with(**name));
        found.map(|name| Err(*name)).ok_or_else(|| reply.failure(&action))
    }

    /// A read in the REST protocol. `None` if there is no such resource.
    pub async fn get(
        &self,
        operation: &str,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Option<Value>> {
        let action = format!("{} {operation}", self.service.id);
        let url = Url::parse(&self.endpoint).ok().filter(|url| !url.cannot_be_a_base());
        let mut url =
            url.ok_or_else(|| Error::Refused(format!("{action}: the endpoint is not a URL")))?;
        // As AWS's own clients do, and as signing expects: an ARN's colons are escaped too.
        let escaped = path
            .iter()
            .map(|part| url::form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>());
        url.set_path(&escaped.fold(url.path().trim_end_matches('/').to_owned(), |all, next| {
            format!("{all}/{next}")
        }));
        match self.http.send(&action, |client| client.get(url).query(query)).await? {
            reply if reply.succeeded() => Ok(Some(reply.json())),
            reply if reply.status == 404 => Ok(None),
            reply => Err(reply.failure(&action)),
        }
    }
}
