//! `[kafka]`: the cluster, and how to log in to it.

use toml::de::{DeTable, DeValue};

use crate::Secret;
use crate::address::arn;
use crate::context::Context;
use crate::section::{Section, expected};

#[derive(Clone, PartialEq, Eq)]
pub struct Kafka {
    /// Empty where MSK is to be asked for them.
    pub bootstrap_servers: Vec<String>,
    pub cluster_arn: Option<String>,
    pub auth: KafkaAuth,
    pub tls: bool,
    pub root_ca: Option<Secret>,
    /// A JSON object with all that `auth` needs, in the form that Lambda's poller takes.
    pub credentials: Option<Secret>,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub certificate: Option<Secret>,
    pub private_key: Option<Secret>,
    pub private_key_password: Option<Secret>,
    /// Passed to librdkafka as they are.
    pub properties: Vec<(String, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KafkaAuth {
    None,
    Iam,
    Scram512,
    Scram256,
    Plain,
    MutualTls,
}

impl KafkaAuth {
    const NAMES: [(&str, Self); 6] = [
        ("none", Self::None),
        ("iam", Self::Iam),
        ("scram-sha-512", Self::Scram512),
        ("scram-sha-256", Self::Scram256),
        ("plain", Self::Plain),
        ("mtls", Self::MutualTls),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    pub fn has_password(self) -> bool {
        matches!(self, Self::Scram512 | Self::Scram256 | Self::Plain)
    }
}

impl Kafka {
    pub(crate) fn read(mut section: Section) -> Option<Self> {
        let is_msk = section.has("cluster_arn");
        let cluster_arn = section
            .key("cluster_arn", "An MSK cluster.")
            .text_as(|text| arn(text, "kafka", "cluster/", "cluster/main/1a2b3c4d-2"));
        let servers = section
            .key("bootstrap_servers", "The brokers, as `host:port`.")
            .otherwise("those of `cluster_arn`")
            .required_if(!is_msk, "localhost:9092")
            .list_as(|servers| {
                Ok(Vec::from_iter(servers.split(',').map(|server| server.trim().to_owned())))
            });
        if servers.as_ref().is_some_and(Vec::is_empty) {
            section.complain("`bootstrap_servers` names no server");
        }
        let auth = section
            .key("auth", "How to log in.")
            .otherwise("`iam` with `cluster_arn`, else `none`")
            .choice(&KafkaAuth::NAMES);
        let auth = auth.unwrap_or(if is_msk { KafkaAuth::Iam } else { KafkaAuth::None });
        let root_ca =
            section.secret("root_ca", "The PEM certificate of a private authority to trust.", None);
        let tls = section
            .key("tls", "Encrypt connections.")
            .otherwise("on with `cluster_arn`, any `auth` or a root CA")
            .optional_flag()
            .unwrap_or(is_msk || auth != KafkaAuth::None || root_ca.is_some());

        let (sasl, mutual) = (
            (auth.has_password(), "SCRAM or PLAIN"),
            (auth == KafkaAuth::MutualTls, "`auth = \"mtls\"`"),
        );
        let kafka = Self {
            bootstrap_servers: servers.unwrap_or_default().concat(),
            cluster_arn,
            auth,
            tls,
            root_ca: root_ca.map(Secret::certificate),
            credentials: section.secret(
                "credentials",
                "A JSON object with `username` and `password`, or with `certificate`, `privateKey` and perhaps `privateKeyPassword`. Lambda needs it as `credentials_secret`.",
                Some((sasl.0 || mutual.0, "SCRAM, PLAIN or mTLS")),
            ),
            username: section.key("username", "In place of the credentials' own.").only_with(sasl.0, sasl.1).text(),
            password: section.secret("password", "In place of the credentials' own.", Some(sasl)),
            certificate: section.secret("certificate", "The client's PEM certificate.", Some(mutual)),
            private_key: section.secret("private_key", "Its PEM key.", Some(mutual)),
            private_key_password: section.secret("private_key_password", "For an encrypted key.", Some(mutual)),
            properties: read_properties(&mut section),
        };
        kafka.problem().into_iter().for_each(|problem| section.complain(problem));
        section.finish();
        Some(kafka)
    }

    fn problem(&self) -> Option<String> {
        let lacks = match self.auth {
            KafkaAuth::Iam | KafkaAuth::MutualTls if !self.tls => "`tls`",
            _ if self.credentials.is_some() => return None,
            KafkaAuth::MutualTls if self.certificate.is_none() || self.private_key.is_none() => {
                "`credentials_secret`, or a certificate and a key such as `certificate_file` and `private_key_file`"
            }
            auth if auth.has_password() && (self.username.is_none() || self.password.is_none()) => {
                "`credentials_secret`, or `username` and a password such as `password_env`"
            }
            _ => return None,
        };
        Some(format!("`auth = \"{}\"` needs {lacks}", self.auth.name()))
    }
}

fn read_properties(section: &mut Section) -> Vec<(String, String)> {
    let meaning = "[Settings of librdkafka](configuration.md#kafka), for commands that read Kafka.";
    let table = section.key("properties", meaning).table("{ \"client.rack\" = \"a\" }");
    let mut found = Vec::new();
    table.into_iter().for_each(|table| flatten(section.context, table, "", &mut found));
    found
}

/// Dotted keys need no quotes, and scalars become text.
fn flatten(context: &Context, table: &DeTable, prefix: &str, found: &mut Vec<(String, String)>) {
    for (name, value) in table {
        let name = format!("{prefix}{}", name.get_ref());
        match value.get_ref() {
            DeValue::Table(inner) => flatten(context, inner, &format!("{name}."), found),
            DeValue::String(text) => found.push((name, text.to_string())),
            DeValue::Integer(number) => found.push((name, number.to_string())),
            DeValue::Boolean(flag) => found.push((name, flag.to_string())),
            _ => {
                _ = context.checked::<()>(
                    &name,
                    value,
                    Err(expected("text, a whole number or a boolean", value)),
                )
            }
        }
    }
}

/// Leaves out the properties, which may hold passwords.
impl std::fmt::Debug for Kafka {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Kafka")
            .field("bootstrap_servers", &self.bootstrap_servers)
            .finish_non_exhaustive()
    }
}
