//! Requests to a REST catalog: their URLs, their login and their failures.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::OnceCell;
use url::Url;

use super::login::{Login, Session};
use super::vended::Grant;
use crate::catalog::split_name;
use crate::http::{Http, Reply};
use crate::{Error, Result, Table};

pub(super) const NOT_FOUND: u16 = 404;
pub(super) const CONFLICT: u16 = 409;
const TOKEN_REFUSED: [u16; 2] = [401, 419];

pub(super) type Settings = HashMap<String, Value>;

pub struct RestClient {
    http: Http,
    uri: String,
    warehouse: Option<String>,
    session: Option<Session>,
    pub(super) asks_for_credentials: bool,
    server: OnceCell<Server>,
}

struct Server {
    /// `<uri>/v1/<prefix>/namespaces`, where the server chooses the prefix.
    namespaces: Url,
    settings: Settings,
}

impl RestClient {
    pub fn new(http: Http, uri: &str, warehouse: Option<String>, login: Option<Login>) -> Self {
        let (uri, session) = (uri.trim_end_matches('/').into(), login.map(Session::new));
        Self { http, uri, warehouse, session, asks_for_credentials: false, server: OnceCell::new() }
    }

    async fn send(&self, action: &str, url: &Url, body: Option<&Value>) -> Result<Reply> {
        let token = match &self.session {
            Some(session) => Some(session.token().await?),
            None => None,
        };
        let request = |client: &reqwest::Client| {
            let mut request =
                body.map_or(client.get(url.clone()), |body| client.post(url.clone()).json(body));
            if self.asks_for_credentials {
                request = request.header("x-iceberg-access-delegation", "vended-credentials");
            }
            token.iter().fold(request, |request, token| request.bearer_auth(token))
        };
        self.http.send(action, request).await
    }

    /// Posts `body` if there is one. Any failing status but the `expected` ones is an error.
    pub(super) async fn call(
        &self,
        action: &str,
        url: Url,
        body: Option<&Value>,
        expected: &[u16],
    ) -> Result<Reply> {
        let action = format!("REST catalog, {action}");
        let mut reply = self.send(&action, &url, body).await?;
        if let Some(session) =
            self.session.as_ref().filter(|_| TOKEN_REFUSED.contains(&reply.status))
            && session.forget().await
        {
            reply = self.send(&action, &url, body).await?;
        }
        if reply.succeeded() || expected.contains(&reply.status) {
            Ok(reply)
        } else {
            Err(reply.failure(&action))
        }
    }

    fn under_v1(&self, path: &str) -> Result<Url> {
        Url::parse(&format!("{}/v1/{path}", self.uri))
            .map_err(|error| Error::Refused(format!("REST catalog: {error}")))
    }

    async fn discover(&self) -> Result<Server> {
        #[derive(Deserialize)]
        struct Offered {
            #[serde(default)]
            defaults: Settings,
            #[serde(default)]
            overrides: Settings,
        }
        let mut url = self.under_v1("config")?;
        if let Some(warehouse) = &self.warehouse {
            url.query_pairs_mut().append_pair("warehouse", warehouse);
        }
        let offered: Offered =
            serde_json::from_slice(&self.call("reading its settings", url, None, &[]).await?.body)?;
        let settings: Settings = offered.defaults.into_iter().chain(offered.overrides).collect();
        let namespaces = match settings.get("prefix").and_then(Value::as_str) {
            Some(prefix) if !prefix.is_empty() => {
                self.under_v1(&format!("{}/namespaces", prefix.trim_matches('/')))
            }
            _ => self.under_v1("namespaces"),
        };
        Ok(Server { namespaces: namespaces?, settings })
    }

    async fn server(&self) -> Result<&Server> {
        self.server.get_or_try_init(|| self.discover()).await
    }

    pub(super) async fn url(&self, segments: &[&str]) -> Result<Url> {
        let mut url = self.server().await?.namespaces.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").extend(segments);
        Ok(url)
    }

    pub(super) async fn table_url(&self, name: &str) -> Result<Url> {
        let (namespace, table) = split_name(name);
        self.url(&[&namespace_segment(namespace), "tables", table]).await
    }

    /// With the storage credentials that came with it.
    pub(super) async fn load(&self, name: &str) -> Result<Option<(Table, Vec<Grant>)>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Loaded<'a> {
            metadata_location: Option<String>,
            #[serde(borrow)]
            metadata: &'a RawValue,
            config: Option<Settings>,
            storage_credentials: Option<Vec<Grant>>,
        }
        let reply = self
            .call(&format!("loading {name}"), self.table_url(name).await?, None, &[NOT_FOUND])
            .await?;
        if !reply.succeeded() {
            return Ok(None);
        }
        let loaded: Loaded = serde_json::from_slice(&reply.body)?;
        let table = Table::parse(
            name,
            loaded.metadata.get().as_bytes(),
            &loaded.metadata_location.unwrap_or_default(),
        )?;
        let general = self
            .server()
            .await?
            .settings
            .clone()
            .into_iter()
            .chain(loaded.config.unwrap_or_default());
        let grants = Grant::for_table(
            &table,
            &general.collect(),
            loaded.storage_credentials.unwrap_or_default(),
        );
        Ok(Some((table, grants)))
    }
}

pub(super) fn namespace_segment(namespace: &str) -> String {
    namespace.replace('.', "\u{1f}")
}
