//! Reaches each table's files with the S3 credentials that its catalog gives.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use aws_sdk_s3::config::{IdentityCache, Region};
use aws_types::SdkConfig;
use serde::Deserialize;

use super::client::{RestClient, Settings};
use crate::aws::lasts;
use crate::storage::{Route, S3Storage, Storage, canonical};
use crate::{Error, Result, Table};

/// Settings for the objects under one folder.
#[derive(Deserialize)]
pub(super) struct Grant {
    prefix: String,
    config: Settings,
}

impl Grant {
    /// One for each of the table's folders. A server may offer a prefix as wide as `s3` with
    /// credentials that suit this table alone.
    pub fn for_table(table: &Table, general: &Settings, offered: Vec<Self>) -> Vec<Self> {
        let grant = |folder: &str| {
            let prefix = canonical(&format!("{}/", folder.trim_end_matches('/')));
            let fitting =
                offered.iter().filter(|grant| prefix.starts_with(&canonical(&grant.prefix)));
            let mut config = general.clone();
            config.extend(
                fitting
                    .max_by_key(|grant| grant.prefix.len())
                    .into_iter()
                    .flat_map(|grant| grant.config.clone()),
            );
            Self { prefix, config }
        };
        [table.metadata.location(), &table.data_folder(), &table.metadata_folder()]
            .map(grant)
            .into()
    }

    fn setting(&self, key: &str) -> Option<&str> {
        self.config.get(key)?.as_str()
    }

    fn credentials(&self) -> Option<Credentials> {
        let expiry =
            self.setting("s3.session-token-expires-at-ms").and_then(|time| time.parse().ok());
        Some(Credentials::new(
            self.setting("s3.access-key-id")?,
            self.setting("s3.secret-access-key")?,
            self.setting("s3.session-token").map(String::from),
            expiry.map(|time| UNIX_EPOCH + Duration::from_millis(time)),
            "the catalog",
        ))
    }
}

/// The newest credentials for one folder. Work that outlasts them loads the table again.
#[derive(Clone)]
struct Lease {
    client: Arc<RestClient>,
    table: String,
    prefix: String,
    newest: Arc<Mutex<Credentials>>,
}

impl Lease {
    async fn current(&self) -> Result<Credentials> {
        let held = self.newest.lock().expect("not poisoned").clone();
        if lasts(&held) {
            return Ok(held);
        }
        let grants =
            self.client.load(&self.table).await?.map(|(_, grants)| grants).unwrap_or_default();
        let fresh = grants
            .iter()
            .find(|grant| grant.prefix == self.prefix)
            .and_then(Grant::credentials)
            .unwrap_or(held);
        *self.newest.lock().expect("not poisoned") = fresh.clone();
        Ok(fresh)
    }
}

impl std::fmt::Debug for Lease {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "credentials for {}", self.prefix)
    }
}

impl ProvideCredentials for Lease {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.current().await.map_err(CredentialsError::provider_error)
        })
    }
}

type Leased = (Lease, Arc<dyn Storage>);

pub struct VendedStorage {
    aws: SdkConfig,
    folders: Mutex<BTreeMap<String, Leased>>,
}

impl VendedStorage {
    pub fn new(aws: &SdkConfig) -> Self {
        Self { aws: aws.clone(), folders: Mutex::default() }
    }

    pub(super) fn accept(
        &self,
        client: &Arc<RestClient>,
        table: &str,
        grant: &Grant,
    ) -> Result<()> {
        let credentials = grant.credentials().ok_or_else(|| {
            Error::Refused(format!(
                "the catalog gave no S3 credentials for {table}; let it, or unset `vended_credentials`"
            ))
        })?;
        let mut folders = self.folders.lock().expect("not poisoned");
        if let Some((lease, _)) = folders.get(&grant.prefix) {
            *lease.newest.lock().expect("not poisoned") = credentials;
            return Ok(());
        }
        let newest = Arc::new(Mutex::new(credentials));
        let lease = Lease {
            client: client.clone(),
            table: table.into(),
            prefix: grant.prefix.clone(),
            newest,
        };
        let mut config = S3Storage::config(&self.aws)
            .credentials_provider(lease.clone())
            .identity_cache(IdentityCache::no_cache());
        if let Some(region) = grant.setting("s3.region").or(grant.setting("client.region")) {
            config = config.region(Region::new(region.to_owned()));
        }
        if let Some(endpoint) = grant.setting("s3.endpoint") {
            config = config
                .endpoint_url(endpoint)
                .force_path_style(grant.setting("s3.path-style-access") == Some("true"));
        }
        folders.insert(grant.prefix.clone(), (lease, Arc::new(S3Storage::with(config))));
        Ok(())
    }
}

impl Route for VendedStorage {
    fn storage(&self, url: &str) -> Result<Arc<dyn Storage>> {
        let (folders, inside) = (self.folders.lock().expect("not poisoned"), canonical(url) + "/");
        let found = inside.rmatch_indices('/').find_map(|(end, _)| folders.get(&inside[..=end]));
        let (_, storage) = found
            .ok_or_else(|| Error::Refused(format!("the catalog gave no credentials for {url}")))?;
        Ok(storage.clone())
    }
}
