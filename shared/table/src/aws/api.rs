//! Calls to AWS services of which Frazil needs too little to carry their SDKs.

use aws_types::SdkConfig;
use serde_json::Value;
use url::Url;

use super::{Signer, endpoint};
use crate::http::{Http, Reply};
use crate::{Error, Result};

pub struct Service {
    /// As in `AWS_ENDPOINT_URL_<ID>`.
    pub id: &'static str,
    /// In host names and signatures.
    pub name: &'static str,
    /// Comes before an operation's name in the JSON protocol.
    target: &'static str,
    content_type: &'static str,
    /// Whether it is reached as the SDK reaches S3: without a proxy, and by FIPS or dual-stack
    /// endpoints where those are asked for.
    pub(super) is_storage: bool,
}

impl Service {
    const fn new(id: &'static str, name: &'static str, target: &'static str) -> Self {
        Self { id, name, target, content_type: "application/x-amz-json-1.1", is_storage: false }
    }
}

pub const DYNAMODB: Service = Service {
    content_type: "application/x-amz-json-1.0",
    is_storage: true,
    ..Service::new("DynamoDB", "dynamodb", "DynamoDB_20120810")
};
pub const GLUE: Service = Service::new("Glue", "glue", "AWSGlue");
pub const SECRETS_MANAGER: Service =
    Service::new("Secrets Manager", "secretsmanager", "secretsmanager");
pub const LAMBDA: Service = Service::new("Lambda", "lambda", "");
pub const MSK: Service = Service::new("Kafka", "kafka", "");
pub const S3_TABLES: Service = Service::new("S3Tables", "s3tables", "");

pub struct Api {
    http: Http,
    endpoint: String,
    service: Service,
}

/// A reply's body, or the name of an expected exception.
pub type Answer = std::result::Result<Value, &'static str>;

/// The name of the one that a reply's body holds, without its namespace.
pub fn exception(body: &Value) -> Option<&str> {
    body["__type"].as_str()?.rsplit('#').next()
}

impl Api {
    pub fn new(config: &SdkConfig, service: Service, region: &str) -> Self {
        let http = Http::signed(Signer::new(config, service.name, region));
        let http = if service.is_storage { http.without_proxy() } else { http };
        Self { http, endpoint: endpoint(config, &service, region), service }
    }

    /// An operation of the JSON protocol. `action` names it in errors.
    pub async fn post(&self, action: &str, operation: &str, input: &Value) -> Result<Reply> {
        let Service { target, content_type, .. } = self.service;
        let body = serde_json::to_vec(input)?;
        let request = |client: &reqwest::Client| {
            let post = client.post(&self.endpoint).header("content-type", content_type);
            post.header("x-amz-target", format!("{target}.{operation}")).body(body)
        };
        self.http.send(action, request).await
    }

    /// The same, where any but the `expected` exceptions is an error. `subject` names what it is
    /// about.
    pub async fn call(
        &self,
        operation: &str,
        subject: &str,
        input: &Value,
        expected: &[&'static str],
    ) -> Result<Answer> {
        let action = format!("{} {operation} of {subject}", self.service.id);
        let reply = self.post(&action, operation, input).await?;
        let body = reply.json();
        if reply.succeeded() {
            return Ok(Ok(body));
        }
        let exception = exception(&body).unwrap_or_default();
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
