//! The Iceberg REST catalog protocol.

use std::collections::HashMap;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use url::Url;

use super::http::{Http, Reply};
use super::{Catalog, Change, NewTable, Outcome, split_name};
use crate::{Error, Result, Table};

const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;

pub struct RestCatalog {
    http: Http,
    uri: String,
    warehouse: Option<String>,
    token: Option<String>,
    /// `<uri>/v1/<prefix>/namespaces`, where the server chooses the prefix.
    namespaces: OnceCell<Url>,
}

impl RestCatalog {
    pub fn new(uri: &str, warehouse: Option<String>, token: Option<String>) -> Self {
        Self {
            http: Http::new(None),
            uri: uri.trim_end_matches('/').into(),
            warehouse,
            token,
            namespaces: OnceCell::new(),
        }
    }

    /// Posts `body` if there is one. Any failing status but the `expected` ones is an error.
    async fn call(
        &self,
        action: &str,
        url: Url,
        body: Option<&Value>,
        expected: &[u16],
    ) -> Result<Reply> {
        let action = format!("REST catalog, {action}");
        let request = |client: &reqwest::Client| {
            let request = body.map_or(client.get(url.clone()), |body| client.post(url).json(body));
            self.token.iter().fold(request, |request, token| request.bearer_auth(token))
        };
        let reply = self.http.send(&action, request).await?;
        if reply.succeeded() || expected.contains(&reply.status) {
            return Ok(reply);
        }
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let message = body["error"]["message"].as_str().unwrap_or_default();
        Err(Error::from_status(
            Some(reply.status),
            format!("{action}: HTTP {} {message}", reply.status),
        ))
    }

    fn under_v1(&self, path: &str) -> Result<Url> {
        Url::parse(&format!("{}/v1/{path}", self.uri))
            .map_err(|error| Error::Refused(format!("REST catalog: {error}")))
    }

    async fn discover(&self) -> Result<Url> {
        #[derive(Deserialize)]
        struct Settings {
            #[serde(default)]
            defaults: HashMap<String, Value>,
            #[serde(default)]
            overrides: HashMap<String, Value>,
        }
        let mut url = self.under_v1("config")?;
        if let Some(warehouse) = &self.warehouse {
            url.query_pairs_mut().append_pair("warehouse", warehouse);
        }
        let settings: Settings =
            serde_json::from_slice(&self.call("reading its settings", url, None, &[]).await?.body)?;
        match settings
            .overrides
            .get("prefix")
            .or(settings.defaults.get("prefix"))
            .and_then(Value::as_str)
        {
            Some(prefix) if !prefix.is_empty() => {
                self.under_v1(&format!("{}/namespaces", prefix.trim_matches('/')))
            }
            _ => self.under_v1("namespaces"),
        }
    }

    async fn url(&self, segments: &[&str]) -> Result<Url> {
        let mut url = self.namespaces.get_or_try_init(|| self.discover()).await?.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").extend(segments);
        Ok(url)
    }

    async fn table_url(&self, name: &str) -> Result<Url> {
        let (namespace, table) = split_name(name);
        self.url(&[&namespace_segment(namespace), "tables", table]).await
    }

    async fn create_namespaces(&self, namespace: &str) -> Result<()> {
        let levels: Vec<&str> = namespace.split('.').collect();
        for depth in 1..=levels.len() {
            let body = json!({"namespace": levels[..depth], "properties": {}});
            self.call(
                &format!("creating {namespace}"),
                self.url(&[]).await?,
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
        let body = json!({"name": short_name, "schema": table.schema, "partition-spec": spec, "properties": table.properties});
        let (action, url) = (
            format!("creating {name}"),
            self.url(&[&namespace_segment(namespace), "tables"]).await?,
        );
        let mut reply =
            self.call(&action, url.clone(), Some(&body), &[CONFLICT, NOT_FOUND]).await?;
        if reply.status == NOT_FOUND {
            self.create_namespaces(namespace).await?;
            reply = self.call(&action, url, Some(&body), &[CONFLICT]).await?;
        }
        Ok(reply.succeeded())
    }
}

fn namespace_segment(namespace: &str) -> String {
    namespace.replace('.', "\u{1f}")
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn load(&self, name: &str) -> Result<Option<Table>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Loaded<'a> {
            metadata_location: Option<String>,
            #[serde(borrow)]
            metadata: &'a RawValue,
        }
        let reply = self
            .call(&format!("loading {name}"), self.table_url(name).await?, None, &[NOT_FOUND])
            .await?;
        if !reply.succeeded() {
            return Ok(None);
        }
        let loaded: Loaded = serde_json::from_slice(&reply.body)?;
        Table::parse(
            name,
            loaded.metadata.get().as_bytes(),
            &loaded.metadata_location.unwrap_or_default(),
        )
        .map(Some)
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
            (format!("committing to {}", base.name), self.table_url(&base.name).await?);
        Outcome::of(
            self.call(&action, url, Some(&body), &[CONFLICT, NOT_FOUND])
                .await
                .map(|reply| reply.succeeded()),
        )
    }
}
