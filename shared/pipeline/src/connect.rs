//! From a config file to pipelines with their clients.

use std::sync::Arc;

use frazil_config::{self as config, CatalogLogin, Config, region_of};
use frazil_ledger::store::{DynamoDbStore, SqliteStore, Store};
use frazil_table::aws::{self, S3_TABLES, Signer};
use frazil_table::catalog::{
    Catalog, GluePointers, Login, PointerCatalog, Pointers, RestCatalog, RestClient,
    SqlitePointers, VendedStorage,
};
use frazil_table::http::Http;
use frazil_table::storage::{ByScheme, LocalStorage, S3Storage, Storage};
use frazil_table::{Host, Lake, SystemHost};

use crate::registry::Registry;
use crate::{Deployment, Pipeline, Result, Services};

impl Deployment {
    pub async fn connect(config: &Config) -> Result<Self> {
        Self::connect_with(config, Arc::default()).await
    }

    pub async fn connect_with(config: &Config, services: Arc<Services>) -> Result<Self> {
        let lake = lake(&config.catalog, &services).await?;
        let store: Arc<dyn Store> = match &config.ledger {
            config::Ledger::Sqlite { database } => Arc::new(SqliteStore::open(database)?),
            config::Ledger::DynamoDb { table } => {
                let (aws, region) = services.aws_with_region().await?;
                Arc::new(DynamoDbStore::new(aws, region, table))
            }
        };
        let registry =
            config.registry.as_ref().map(|registry| Arc::new(Registry::new(registry, &services)));
        let pipeline = |config: &config::Pipeline| {
            Arc::new(Pipeline {
                registry: registry.clone(),
                planner: services.planner,
                ..Pipeline::new(config.clone(), lake.clone(), store.clone())
            })
        };
        Ok(Self {
            pipelines: config.pipelines.iter().map(pipeline).collect(),
            lake,
            services,
            config_hash: config.bundle.hash(),
        })
    }
}

async fn lake(config: &config::Catalog, services: &Arc<Services>) -> Result<Lake> {
    let vended = match config.rest().is_some_and(|rest| rest.vended_credentials) {
        true => Some(Arc::new(VendedStorage::new(services.aws().await))),
        false => None,
    };
    let s3: Option<Arc<dyn Storage>> = match &vended {
        Some(vended) => Some(vended.clone()),
        None if config.warehouse().is_some_and(|location| location.starts_with("file:")) => None,
        None => Some(Arc::new(S3Storage::new(services.aws().await))),
    };
    let storage: Arc<dyn Storage> = Arc::new(ByScheme { s3, local: Some(Arc::new(LocalStorage)) });
    let host: Arc<dyn Host> = Arc::new(SystemHost);
    let pointed = |pointers: Arc<dyn Pointers>, warehouse| {
        Arc::new(PointerCatalog::new(pointers, storage.clone(), host.clone(), warehouse))
    };
    let catalog: Arc<dyn Catalog> = match config {
        config::Catalog::Local { database, warehouse } => {
            pointed(Arc::new(SqlitePointers::open(database)?), warehouse)
        }
        config::Catalog::Glue { warehouse, catalog_id } => {
            let (aws, region) = services.aws_with_region().await?;
            pointed(Arc::new(GluePointers::new(aws, region, catalog_id.clone())), warehouse)
        }
        config::Catalog::S3Tables { bucket_arn } => {
            let (aws, region) = (services.aws().await, region_of(bucket_arn));
            let uri =
                format!("{}/iceberg", aws::endpoint(aws, &S3_TABLES, region).trim_end_matches('/'));
            let http = Http::signed(Signer::new(aws, S3_TABLES.name, region));
            Arc::new(RestCatalog::new(
                RestClient::new(http, &uri, Some(bucket_arn.clone()), None),
                None,
            ))
        }
        config::Catalog::Rest(rest) => {
            Arc::new(RestCatalog::new(rest_client(rest, services).await?, vended))
        }
    };
    Ok(Lake { catalog, storage, host })
}

async fn rest_client(config: &config::RestCatalog, services: &Arc<Services>) -> Result<RestClient> {
    let (http, login) = match config.login.clone() {
        None => (Http::without_redirects(), None),
        Some(CatalogLogin::Token(token)) => {
            (Http::without_redirects(), Some(Login::Token(services.revealer(&token))))
        }
        Some(CatalogLogin::OAuth2 { uri, client_id, client_secret, scope }) => {
            let client_secret = services.revealer(&client_secret);
            (
                Http::without_redirects(),
                Some(Login::OAuth2 { uri, client_id, client_secret, scope }),
            )
        }
        Some(CatalogLogin::SigV4 { service }) => {
            let (aws, region) = services.aws_with_region().await?;
            (Http::signed(Signer::new(aws, &service, region)), None)
        }
    };
    Ok(RestClient::new(http, &config.uri, config.warehouse.clone(), login))
}
