//! Registries with Confluent's REST API.

use std::collections::HashSet;
use std::sync::Arc;

use frazil_decode::{MAX_SCHEMA_BYTES, SchemaId};
use frazil_table::http::Http;
use serde::Deserialize;
use tokio::sync::OnceCell;
use url::Url;

use super::{Registered, compile};
use crate::{Error, Result, Services};

/// No such subject, version or schema. Any other 404 is a wrong URL.
const ABSENT: [u64; 3] = [40401, 40402, 40403];
const MAX_REFERENCES: usize = 1000;

pub(super) struct Confluent {
    url: Url,
    config: frazil_config::Registry,
    services: Arc<Services>,
    http: OnceCell<Http>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

impl Confluent {
    pub fn new(url: &str, config: &frazil_config::Registry, services: &Arc<Services>) -> Self {
        let url = Url::parse(url).expect("checked by the config");
        Self { url, config: config.clone(), services: services.clone(), http: OnceCell::new() }
    }

    async fn http(&self) -> frazil_table::Result<Http> {
        match &self.config.root_ca {
            Some(root) => Http::trusting(&self.services.reveal(root).await?),
            None => Ok(Http::default()),
        }
    }

    async fn authorization(&self) -> Result<Option<String>> {
        let (config, services) = (&self.config, &self.services);
        let (username, password) = match (
            &config.token,
            &config.credentials,
            config.username.clone().zip(config.password.as_ref()),
        ) {
            (Some(token), ..) => {
                return Ok(Some(format!("Bearer {}", services.reveal(token).await?)));
            }
            (_, Some(both), _) => (
                services.reveal(&both.member("username")).await?,
                services.reveal(&both.member("password")).await?,
            ),
            (_, _, Some((username, password))) => (username, services.reveal(password).await?),
            _ => return Ok(None),
        };
        Ok(Some(format!(
            "Basic {}",
            base64_simd::STANDARD.encode_to_string(format!("{username}:{password}"))
        )))
    }

    async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Option<Stored>> {
        let (action, mut url) = (format!("the schema registry at {}", self.url), self.url.clone());
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        let (http, authorization) =
            (self.http.get_or_try_init(|| self.http()).await?, self.authorization().await?);
        let reply = http.send(&action, |client| {
            authorization.into_iter().fold(client.get(url).query(query), |request, value| {
                request.header("authorization", value)
            })
        });
        match reply.await? {
            reply if reply.succeeded() => serde_json::from_slice(&reply.body)
                .map(Some)
                .map_err(|_| Error::configure(format!("{action} answers, but not with a schema"))),
            reply
                if reply.json()["error_code"]
                    .as_u64()
                    .is_some_and(|code| ABSENT.contains(&code)) =>
            {
                Ok(None)
            }
            reply => Err(reply.failure(&action).into()),
        }
    }

    pub async fn fetch(&self, id: u32) -> Result<Option<Registered>> {
        // Ids are signed there, and a larger one would be refused as a wrong URL.
        let Ok(signed) = i32::try_from(id) else { return Ok(None) };
        let Some(root) = self.get(&["schemas", "ids", &signed.to_string()], &[]).await? else {
            return Ok(None);
        };
        let (mut seen, mut finished, mut size) = (HashSet::new(), Vec::new(), 0);
        // Depth first, so that each is finished after those that it refers to.
        let mut open = vec![(String::new(), root)];
        loop {
            let Some(next) =
                open.last_mut().and_then(|(_, stored)| stored.references.as_mut()?.pop())
            else {
                let (name, stored) = open.pop().expect("the root ends the loop");
                if open.is_empty() {
                    let kind = stored.schema_type.as_deref().unwrap_or("AVRO");
                    return Ok(Some(compile(
                        SchemaId::Confluent(id),
                        kind,
                        &stored.schema,
                        finished,
                    )));
                }
                finished.push((name, stored.schema));
                continue;
            };
            if !seen.insert(next.name.clone()) {
                continue;
            }
            let path = ["subjects", &next.subject, "versions", &next.version.to_string()];
            let Some(stored) = self.get(&path, &[("deleted", "true")]).await? else {
                return Ok(None);
            };
            size += stored.schema.len();
            if seen.len() > MAX_REFERENCES || size > MAX_SCHEMA_BYTES {
                return Ok(Some(Err(format!(
                    "schema {id} has over {MAX_REFERENCES} references, or {} MiB of them",
                    MAX_SCHEMA_BYTES >> 20
                ))));
            }
            open.push((next.name, stored));
        }
    }
}
