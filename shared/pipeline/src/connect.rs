//! From a config file to pipelines with their clients.

use std::sync::Arc;
use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_types::SdkConfig;
use frazil_config::{self as config, Config};
use frazil_ledger::store::{DynamoDbStore, SqliteStore, Store};
use frazil_table::catalog::{
    Catalog, GluePointers, PointerCatalog, Pointers, RestCatalog, SqlitePointers,
};
use frazil_table::storage::{ByScheme, LocalStorage, S3Storage, Storage};
use frazil_table::{Host, Lake, SystemHost};

use crate::{Deployment, Error, Pipeline, Result};

impl Deployment {
    pub async fn connect(config: &Config) -> Result<Self> {
        let aws = match needs_aws(config) {
            true => Some(connect_aws().await),
            false => None,
        };
        let with_region = || {
            let aws = aws.as_ref().filter(|aws| aws.region().is_some());
            aws.ok_or_else(|| Error::configure("no AWS region is set: set AWS_REGION"))
        };
        let storage: Arc<dyn Storage> = Arc::new(ByScheme {
            s3: aws.as_ref().map(|aws| Arc::new(S3Storage::new(aws)) as _),
            local: Some(Arc::new(LocalStorage)),
        });
        let host: Arc<dyn Host> = Arc::new(SystemHost);
        let pointed = |pointers: Arc<dyn Pointers>, warehouse| {
            Arc::new(PointerCatalog::new(pointers, storage.clone(), host.clone(), warehouse))
        };
        let catalog: Arc<dyn Catalog> = match &config.catalog {
            config::Catalog::Local { database, warehouse } => {
                pointed(Arc::new(SqlitePointers::open(database)?), warehouse)
            }
            config::Catalog::Glue { warehouse, catalog_id } => {
                pointed(Arc::new(GluePointers::new(with_region()?, catalog_id.clone())), warehouse)
            }
            config::Catalog::Rest { uri, warehouse, token_env } => Arc::new(RestCatalog::new(
                uri,
                warehouse.clone(),
                token_env.as_deref().map(token).transpose()?,
            )),
        };
        let store: Arc<dyn Store> = match &config.ledger {
            config::Ledger::Sqlite { database } => Arc::new(SqliteStore::open(database)?),
            config::Ledger::DynamoDb { table } => {
                Arc::new(DynamoDbStore::new(with_region()?, table))
            }
        };
        let lake = Lake { catalog, storage, host };
        let pipeline = |config: &config::Pipeline| {
            Arc::new(Pipeline::new(config.clone(), lake.clone(), store.clone()))
        };
        Ok(Self { pipelines: config.pipelines.iter().map(pipeline).collect() })
    }
}

/// A local setup must never look for credentials.
fn needs_aws(config: &Config) -> bool {
    let local_catalog = matches!(&config.catalog, config::Catalog::Local { warehouse, .. } if warehouse.starts_with("file:"));
    !local_catalog || matches!(config.ledger, config::Ledger::DynamoDb { .. })
}

/// Region, credentials and endpoints come from the environment, as for any AWS tool.
pub async fn connect_aws() -> SdkConfig {
    let http = aws_smithy_http_client::Builder::new()
        .tls_provider(Provider::Rustls(CryptoMode::Ring))
        .build_https();
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(5))
        .read_timeout(Duration::from_secs(60));
    aws_config::from_env().http_client(http).timeout_config(timeouts.build()).load().await
}

fn token(variable: &str) -> Result<String> {
    let token = std::env::var(variable).map(|token| token.trim().to_owned());
    token.map_err(|_| {
        Error::configure(format!(
            "`token_env` names the environment variable {variable}, which is not set"
        ))
    })
}
