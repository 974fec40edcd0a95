//! The Iceberg REST catalog protocol.

mod client;
mod login;
mod vended;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;

pub use self::client::RestClient;
use self::client::{CONFLICT, NOT_FOUND, namespace_segment};
pub use self::login::{Login, Reveal};
pub use self::vended::VendedStorage;
use super::{Catalog, Change, NewTable, Outcome, split_name};
use crate::{Result, Table};

pub struct RestCatalog {
    client: Arc<RestClient>,
    vended: Option<Arc<VendedStorage>>,
}

impl RestCatalog {
    /// `vended` gets the storage credentials of each table that is loaded.
    pub fn new(mut client: RestClient, vended: Option<Arc<VendedStorage>>) -> Self {
        client.asks_for_credentials = vended.is_some();
        Self { client: client.into(), vended }
    }

    async fn create_namespaces(&self, namespace: &str) -> Result<()> {
        let levels: Vec<&str> = namespace.split('.').collect();
        for depth in 1..=levels.len() {
            let body = json!({"namespace": levels[..depth], "properties": {}});
            self.client
                .call(
                    &format!("creating {namespace}"),
                    self.client.url(&[]).await?,
                    Some(&body),
                    &[CONFLICT],
                )
                .await?;
        }
        Ok(())
    }

    async fn create_table(&self, name: &str, mut table: NewTable) -> Result<bool> {
        let (namespace, short_name) = split_name(name);
        table.properties.insert("format-version".into(), (table.format_version as u8).to_string());
        let spec = table.spec.bind(table.schema.clone())?;
        let body = json!({
            "name": short_name,
            "schema": table.schema,
            "partition-spec": spec,
            "properties": table.properties,
            // Optional in the specification, but the emulator of S3 Tables requires it.
            "stage-create": false,
        });
        let (action, url) = (
            format!("creating {name}"),
            self.client.url(&[&namespace_segment(namespace), "tables"]).await?,
        );
        let mut reply =
            self.client.call(&action, url.clone(), Some(&body), &[CONFLICT, NOT_FOUND]).await?;
        if reply.status == NOT_FOUND {
            self.create_namespaces(namespace).await?;
            reply = self.client.call(&action, url, Some(&body), &[CONFLICT]).await?;
        }
        Ok(reply.succeeded())
    }
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn load(&self, name: &str) -> Result<Option<Table>> {
        let Some((table, grants)) = self.client.load(name).await? else { return Ok(None) };
        if let Some(vended) = &self.vended {
            grants.iter().try_for_each(|grant| vended.accept(&self.client, name, grant))?;
        }
        Ok(Some(table))
    }

    async fn create(&self, name: &str, table: NewTable) -> Result<Outcome> {
        Outcome::of(self.create_table(name, table).await)
    }

    async fn commit(&self, base: &Table, change: Change) -> Result<Outcome> {
        let (namespace, name) = split_name(&base.name);
        let identifier =
            json!({"namespace": namespace.split('.').collect::<Vec<_>>(), "name": name});
        let body = json!({"identifier": identifier, "requirements": change.requirements, "updates": change.updates});
        let (action, url) =
            (format!("committing to {}", base.name), self.client.table_url(&base.name).await?);
        Outcome::of(
            self.client
                .call(&action, url, Some(&body), &[CONFLICT, NOT_FOUND])
                .await
                .map(|reply| reply.succeeded()),
        )
    }
}
