//! `[schema_registry]`.

use crate::Secret;
use crate::address::{arn, http_url};
use crate::section::Section;

#[derive(Debug, Clone)]
pub struct Registry {
    pub kind: RegistryKind,
    pub username: Option<String>,
    pub password: Option<Secret>,
    /// A JSON object with `username` and `password`.
    pub credentials: Option<Secret>,
    pub token: Option<Secret>,
    pub root_ca: Option<Secret>,
    pub through_lambda: Option<Conversion>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RegistryKind {
    Confluent { url: String },
    Glue { arn: String },
}

/// What Lambda's own registry integration makes of a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Conversion {
    /// It takes off the header.
    Source,
    Json,
}

impl Registry {
    pub(crate) fn read(mut section: Section) -> Option<Self> {
        if section.has("url") == section.has("glue_arn") {
            section.complain("[schema_registry] needs either `url` or `glue_arn`");
        }
        let url = section.key("url", "A registry with Confluent's API.").text_as(http_url);
        let glue = section
            .key("glue_arn", "A registry in AWS Glue.")
            .text_as(|text| arn(text, "glue", "registry/", "registry/default-registry"));
        let with_url = (section.has("url"), "`url`");
        let username = section
            .key("username", "For basic authentication.")
            .only_with(with_url.0, with_url.1)
            .text();
        let password = section.secret("password", "For basic authentication.", Some(with_url));
        let credentials = section.secret(
            "credentials",
            "The same two as a JSON object. `through_lambda` needs it as `credentials_secret`.",
            Some(with_url),
        );
        let token = section.secret("token", "A bearer token.", Some(with_url));
        let root_ca = section.secret(
            "root_ca",
            "The PEM certificate of a private authority to trust.",
            Some(with_url),
        );
        let through_lambda = section
            .key("through_lambda", "Use [Lambda's own registry integration](formats.md#lambdas-registry-integration), in this format.")
            .choice(&[("source", Conversion::Source), ("json", Conversion::Json)]);
        if username.is_some() != password.is_some() {
            section.complain("`username` goes with a password, such as `password_env`");
        }
        if [&password, &credentials, &token].into_iter().flatten().count() > 1 {
            section.complain("a registry takes only one of a password, credentials and a token");
        }
        section.finish();
        let kind = url
            .map(|url| RegistryKind::Confluent { url })
            .or(glue.map(|arn| RegistryKind::Glue { arn }))?;
        Some(Self {
            kind,
            username,
            password,
            credentials,
            token,
            root_ca: root_ca.map(Secret::certificate),
            through_lambda,
        })
    }

    pub fn address(&self) -> &str {
        let (RegistryKind::Confluent { url: address } | RegistryKind::Glue { arn: address }) =
            &self.kind;
        address
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &Secret> {
        [&self.password, &self.credentials, &self.token, &self.root_ca].into_iter().flatten()
    }
}
