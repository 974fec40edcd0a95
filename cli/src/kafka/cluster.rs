//! Where the brokers are, and how to log in to them.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, bail};
use frazil_config::{Config, Kafka, KafkaAuth, Secret, region_of};
use frazil_pipeline::Services;
use frazil_table::aws::{Api, MSK, Signer};
use rdkafka::ClientConfig;
use rdkafka::client::OAuthToken;
use tokio::runtime::Handle;

/// `[kafka.properties]` may change these.
const DEFAULTS: [(&str, &str); 5] = [
    ("client.id", "frazil"),
    // A killed process's partitions move on after this long.
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
    ("fetch.queue.backoff.ms", "2"),
    ("queued.max.messages.kbytes", "1024"),
];
/// The guarantees rest on these.
const FIXED: [(&str, &str); 7] = [
    ("isolation.level", "read_committed"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
    // A silent jump would pass off deleted offsets as read.
    ("auto.offset.reset", "error"),
    ("group.protocol", "classic"),
    ("partition.assignment.strategy", "roundrobin"),
];
const IAM_TOKEN_LIFETIME: Duration = Duration::from_secs(900);

#[derive(Clone)]
pub struct Cluster {
    pub(super) config: ClientConfig,
    pub(super) servers: String,
    pub(super) iam: Option<Arc<Iam>>,
}

impl Cluster {
    pub async fn find(config: &Config, services: &Services) -> Result<Self> {
        let kafka = config.kafka.as_ref();
        let kafka = kafka.context("this command reads Kafka, so the config needs [kafka] with `bootstrap_servers` or `cluster_arn`")?;
        check_properties(kafka)?;
        let servers = match &kafka.cluster_arn {
            Some(arn) if kafka.bootstrap_servers.is_empty() => {
                ask_msk(arn, kafka, services).await?
            }
            _ => kafka.bootstrap_servers.join(","),
        };
        let mut config = ClientConfig::new();
        config.extend(
            DEFAULTS.into_iter().chain(FIXED).map(|(key, value)| (key.into(), value.into())),
        );
        config.set("bootstrap.servers", &servers);
        add_login(&mut config, kafka, services).await?;
        config.extend(kafka.properties.iter().cloned());
        let iam = match kafka.auth {
            KafkaAuth::Iam => Some(Iam::new(kafka, &servers, services).await?.into()),
            _ => None,
        };
        Ok(Self { config, servers, iam })
    }
}

pub fn check_properties(kafka: &Kafka) -> Result<()> {
    for (key, value) in &kafka.properties {
        // librdkafka takes a topic's settings with this prefix too.
        let name = key.trim_start_matches("topic.");
        if name == "group.id" || FIXED.iter().any(|(fixed, _)| *fixed == name) {
            bail!("[kafka.properties] cannot set `{key}`, which Frazil sets itself");
        }
        // The error's own text would show the value, which may be a password.
        if let Err(rdkafka::error::KafkaError::ClientConfig(_, why, ..)) =
            ClientConfig::new().set(key, value).create_native_config()
        {
            bail!("[kafka.properties] `{key}`: {why}");
        }
    }
    Ok(())
}

async fn ask_msk(arn: &str, kafka: &Kafka, services: &Services) -> Result<String> {
    let api = Api::new(services.aws().await, MSK, region_of(arn));
    let reply =
        api.get("GetBootstrapBrokers", &["v1", "clusters", arn, "bootstrap-brokers"], &[]).await?;
    let reply = reply.with_context(|| format!("MSK has no cluster {arn}"))?;
    let listener = match kafka.auth {
        KafkaAuth::Iam => "SaslIam",
        auth if auth.has_password() => "SaslScram",
        _ if kafka.tls => "Tls",
        _ => "",
    };
    let servers = reply[format!("bootstrapBrokerString{listener}")].as_str().map(String::from);
    servers.ok_or_else(|| {
        anyhow!("the cluster has no listener for `auth = \"{}\"`", kafka.auth.name())
    })
}

async fn add_login(config: &mut ClientConfig, kafka: &Kafka, services: &Services) -> Result<()> {
    let mechanism = match kafka.auth {
        KafkaAuth::Iam => Some("OAUTHBEARER".into()),
        auth => auth.has_password().then(|| auth.name().to_uppercase()),
    };
    let protocols =
        if mechanism.is_some() { ["sasl_plaintext", "sasl_ssl"] } else { ["plaintext", "ssl"] };
    config.set("security.protocol", protocols[usize::from(kafka.tls)]);
    config.extend(mechanism.map(|name| ("sasl.mechanism".into(), name)));

    let member = |name| kafka.credentials.as_ref().map(|credentials| credentials.member(name));
    let own_or = |own: &Option<Secret>, name| own.clone().or(member(name));
    let mut secrets = vec![("ssl.ca.pem", kafka.root_ca.clone())];
    if kafka.auth.has_password() {
        config.extend(kafka.username.clone().map(|name| ("sasl.username".into(), name)));
        secrets.push(("sasl.username", member("username").filter(|_| kafka.username.is_none())));
        secrets.push(("sasl.password", own_or(&kafka.password, "password")));
    } else if kafka.auth == KafkaAuth::MutualTls {
        secrets.push(("ssl.certificate.pem", own_or(&kafka.certificate, "certificate")));
        secrets.push(("ssl.key.pem", own_or(&kafka.private_key, "privateKey")));
        if let Some(secret) = own_or(&kafka.private_key_password, "privateKeyPassword") {
            config.extend(
                services
                    .reveal_if_there(&secret)
                    .await?
                    .map(|text| ("ssl.key.password".into(), text)),
            );
        }
    }
    for (key, secret) in secrets {
        if let Some(secret) = secret {
            config.set(key, services.reveal(&secret).await?);
        }
    }
    Ok(())
}

/// MSK takes a presigned URL as an OAuth token.
pub(super) struct Iam {
    signer: Signer,
    url: String,
    runtime: Handle,
}

impl Iam {
    async fn new(kafka: &Kafka, servers: &str, services: &Services) -> Result<Self> {
        // Brokers are named `….kafka.<region>.amazonaws.com`.
        let in_host =
            servers.split_once(".amazonaws.com").and_then(|(host, _)| host.rsplit('.').next());
        let region = match kafka.cluster_arn.as_deref().map(region_of).or(in_host) {
            Some(region) => region,
            None => services.aws_with_region().await?.1,
        };
        Ok(Self {
            signer: Signer::new(services.aws().await, "kafka-cluster", region),
            url: format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect"),
            runtime: Handle::current(),
        })
    }

    pub fn token(&self) -> Result<OAuthToken> {
        let signing = self.signer.presign(&self.url, IAM_TOKEN_LIFETIME);
        let (url, expiry) = tokio::task::block_in_place(|| self.runtime.block_on(signing))?;
        Ok(OAuthToken {
            token: base64_simd::URL_SAFE_NO_PAD
                .encode_to_string(format!("{url}&User-Agent=frazil")),
            principal_name: "frazil".into(),
            lifetime_ms: expiry.duration_since(UNIX_EPOCH)?.as_millis() as i64,
        })
    }
}
