//! `frazil terraform`: what the module in `infra/` needs to know of a config.

mod mappings;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use frazil_config::{
    Catalog, Config, Conversion, Kafka, KafkaAuth, Pipeline, Registry, RegistryKind, Secret,
    SecretPlace,
};
use frazil_table::catalog::{GluePointers, split_name};
use serde_json::{Value, json};

pub use self::mappings::mappings;
use crate::text::say;

/// Longer than the minute between two ticks of a schedule, which may come some seconds late.
const COMMIT_LOOP_SECONDS: u64 = 70;
const MAX_SERVERS: usize = 10;

/// In the form of Terraform's `external` data source, which takes only strings.
pub fn print(config: &Config) -> Result<()> {
    say!("{}", json!({"json": describe(config)?.to_string()}));
    Ok(())
}

pub fn deployment_name(config: &Config) -> Result<&str> {
    let table = config.lasting_ledger().map_err(anyhow::Error::msg)?;
    let is_fit = (3..=40).contains(&table.len())
        && table.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    ensure!(
        is_fit,
        "the functions are named after `dynamodb_table`, so it needs 3 to 40 letters, digits, hyphens and underscores"
    );
    Ok(table)
}

pub fn describe(config: &Config) -> Result<Value> {
    let name = deployment_name(config)?;
    let kafka = config
        .kafka
        .as_ref()
        .context("the config needs [kafka] with `cluster_arn` or `bootstrap_servers`")?;
    let ((shared, of_ingest), mut environment) = (config.function_secrets(), Vec::new());
    let secret_arns = arns_of(shared, &mut environment)?;
    let ingest_secret_arns = arns_of(of_ingest, &mut environment)?;
    let pipelines = config
        .pipelines
        .iter()
        .map(|pipeline| (&pipeline.name, describe_pipeline(config, pipeline)));
    Ok(json!({
        "name": name,
        "bundle": config.bundle.to_json(),
        "config_hash": config.bundle.hash(),
        "catalog": describe_catalog(&config.catalog),
        "secret_arns": secret_arns,
        "ingest_secret_arns": ingest_secret_arns,
        "environment": environment,
        "schema_registry": config.registry.as_ref().map(describe_registry).transpose()?,
        "kafka": describe_kafka(kafka)?,
        "topics": mappings(config)?,
        "pipelines": pipelines.collect::<BTreeMap<_, _>>(),
    }))
}

/// The names of those that are variables go into `environment`.
fn arns_of<'a>(secrets: Vec<&'a Secret>, environment: &mut Vec<&'a str>) -> Result<Vec<&'a str>> {
    let mut arns = Vec::new();
    for secret in secrets {
        match &secret.place {
            SecretPlace::SecretsManager { arn } => arns.push(complete(arn)?),
            SecretPlace::Environment { variable } => environment.push(variable),
            place => bail!(
                "the functions cannot read {place}: use the key that ends in `_secret` or `_env`"
            ),
        }
    }
    Ok(arns)
}

fn describe_catalog(catalog: &Catalog) -> Value {
    let (kind, catalog_id, table_bucket_arn) = match catalog {
        Catalog::Glue { catalog_id, .. } => ("glue", catalog_id.as_ref(), None),
        Catalog::S3Tables { bucket_arn } => ("s3tables", None, Some(bucket_arn)),
        Catalog::Rest(rest) if catalog.sigv4_service() == Some("glue") => {
            ("rest", rest.warehouse.as_ref(), None)
        }
        Catalog::Rest(rest) if catalog.sigv4_service() == Some("s3tables") => {
            ("rest", None, rest.warehouse.as_ref())
        }
        Catalog::Rest(_) | Catalog::Local { .. } => ("rest", None, None),
    };
    json!({
        "type": kind,
        "catalog_id": catalog_id,
        "table_bucket_arn": table_bucket_arn,
        "sigv4_service": catalog.rest().and(catalog.sigv4_service()),
        "vended_credentials": catalog.rest().is_some_and(|rest| rest.vended_credentials),
        "maintains_tables": catalog.traits().maintains_tables,
    })
}

/// A policy matches a secret only by its whole ARN.
fn complete(arn: &str) -> Result<&str> {
    let has_suffix = arn.rsplit_once('-').is_some_and(|(_, suffix)| {
        suffix.len() == 6 && suffix.bytes().all(|byte| byte.is_ascii_alphanumeric())
    });
    ensure!(has_suffix, "{arn} lacks the hyphen and six characters that end a secret's ARN");
    Ok(arn)
}

fn describe_registry(registry: &Registry) -> Result<Value> {
    let (mut credentials, mut root_ca) = (None, None);
    if registry.through_lambda.is_some() {
        ensure!(
            registry.token.is_none() && registry.password.is_none(),
            "`through_lambda` logs in to the registry only with `credentials_secret`"
        );
        credentials = for_poller(registry.credentials.as_ref(), "credentials", None)?;
        root_ca = for_poller(registry.root_ca.as_ref(), "root_ca", Some("certificate"))?;
    }
    Ok(json!({
        "type": if let RegistryKind::Glue { .. } = registry.kind { "glue" } else { "confluent" },
        "uri": registry.address().trim_end_matches('/'),
        "through_lambda": registry.through_lambda.map(event_record_format),
        "credentials_secret_arn": credentials,
        "root_ca_secret_arn": root_ca,
    }))
}

/// As Lambda's API spells it.
pub fn event_record_format(conversion: Conversion) -> &'static str {
    match conversion {
        Conversion::Json => "JSON",
        Conversion::Source => "SOURCE",
    }
}

/// Lambda reads such a secret itself, and so takes neither another place nor another member.
fn for_poller<'a>(
    secret: Option<&'a Secret>,
    key: &str,
    member: Option<&str>,
) -> Result<Option<&'a str>> {
    let arn = |secret: &'a Secret| {
        let arn = secret.arn().filter(|_| secret.member.as_deref() == member);
        arn.with_context(|| {
            format!("Lambda's poller needs `{key}_secret`, as the ARN of a whole secret")
        })
        .and_then(complete)
    };
    secret.map(arn).transpose()
}

fn describe_kafka(kafka: &Kafka) -> Result<Value> {
    if let Some((key, _)) = kafka
        .properties
        .iter()
        .find(|(key, _)| ["security.", "sasl.", "ssl."].iter().any(|kind| key.starts_with(kind)))
    {
        bail!(
            "Lambda's poller knows nothing of [kafka.properties] `{key}`: use `auth`, `tls` and `credentials_secret`"
        );
    }
    ensure!(
        kafka.tls || !kafka.auth.has_password(),
        "Lambda's poller sends a password only with `tls`"
    );
    if kafka.cluster_arn.is_none() {
        let is_remote = |server: &String| {
            server.rsplit_once(':').is_some_and(|(host, port)| {
                port.parse::<u16>().is_ok()
                    && !host.contains(':')
                    && !["", "localhost"].contains(&host)
            })
        };
        ensure!(
            kafka.bootstrap_servers.len() <= MAX_SERVERS
                && kafka.bootstrap_servers.iter().all(is_remote),
            "Lambda needs `cluster_arn`, or up to {MAX_SERVERS} `bootstrap_servers` as host:port that it can reach"
        );
    }
    let credentials = for_poller(kafka.credentials.as_ref(), "credentials", None)?;
    let (auth, is_msk) = (kafka.auth, kafka.cluster_arn.is_some());
    ensure!(
        credentials.is_some() || matches!(auth, KafkaAuth::None | KafkaAuth::Iam),
        "Lambda's poller needs `credentials_secret` for `auth = \"{}\"`",
        auth.name()
    );
    ensure!(
        !is_msk || !matches!(auth, KafkaAuth::Plain | KafkaAuth::Scram256),
        "MSK has no `auth = \"{}\"`: use iam, scram-sha-512 or mtls",
        auth.name()
    );
    ensure!(is_msk || auth != KafkaAuth::Iam, "on Lambda, `auth = \"iam\"` needs `cluster_arn`");
    Ok(json!({
        "cluster_arn": kafka.cluster_arn,
        "bootstrap_servers": kafka.bootstrap_servers,
        "auth": auth.name(),
        "credentials_secret_arn": credentials,
        "root_ca_secret_arn": for_poller(kafka.root_ca.as_ref(), "root_ca", Some("certificate"))?,
    }))
}

fn describe_pipeline(config: &Config, pipeline: &Pipeline) -> Value {
    let minutes = pipeline.reading.commit_period().as_secs() / 60;
    let event = json!({"pipeline": pipeline.name});
    let mut commit_event = event.clone();
    if minutes == 0 {
        commit_event["repeat_for_seconds"] = json!(COMMIT_LOOP_SECONDS);
    }
    let table = |table: String| {
        let (namespace, name) = split_name(&table);
        let location = config
            .catalog
            .warehouse()
            .map(|warehouse| format!("{warehouse}/{}/{name}", GluePointers::folder_of(namespace)));
        json!({"namespace": namespace, "name": name, "location": location})
    };
    let patterned = pipeline
        .route
        .iter()
        .flat_map(|route| &route.pattern)
        .map(|(start, _)| format!("{start}*"));
    json!({
        "topic": pipeline.topic,
        "freshness_seconds": pipeline.reading.freshness.as_secs(),
        "commit_every_minutes": minutes.max(1),
        "commit_event": commit_event.to_string(),
        "compact_event": event.to_string(),
        "paused": pipeline.reading.paused,
        "upserts": pipeline.upsert.is_some(),
        "derives": !pipeline.derived.is_empty(),
        "tables": Vec::from_iter(pipeline.named_tables().into_iter().chain(patterned).map(table)),
    })
}
