//! The read-only part of Iceberg's REST catalog.
//!
//! A view is the first level of a namespace. For engines that know only one level it can be the
//! warehouse instead, which comes back as the prefix of each path.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::get;
use axum::{Json, Router};
use frazil_pipeline::view::{DRAFTS, Set};
use frazil_table::Table;
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::text;
use super::{Failure, Server};
use crate::views::split_view;

const ENDPOINTS: [&str; 6] = [
    "GET /v1/{prefix}/namespaces",
    "GET /v1/{prefix}/namespaces/{namespace}",
    "HEAD /v1/{prefix}/namespaces/{namespace}",
    "GET /v1/{prefix}/namespaces/{namespace}/tables",
    "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}",
    "HEAD /v1/{prefix}/namespaces/{namespace}/tables/{table}",
];
/// Between the levels of a namespace.
const SEPARATOR: char = '\u{1f}';

const BACKDATING_MS: i64 = 86_400_000;

type Reply = Result<Json<Value>, Failure>;
type Shared = State<Arc<Server>>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Address {
    prefix: Option<String>,
    namespace: String,
    table: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    warehouse: String,
    parent: String,
}

pub fn routes() -> Router<Arc<Server>> {
    let mut routes = Router::new()
        .route("/v1/config", get(config))
        .route("/v1/tables/rename", axum::routing::any(refuse));
    for start in ["/v1", "/v1/{prefix}"] {
        routes = routes
            .route(&format!("{start}/namespaces"), get(namespaces).fallback(refuse))
            .route(&format!("{start}/namespaces/{{namespace}}"), get(namespace).fallback(refuse))
            .route(
                &format!("{start}/namespaces/{{namespace}}/tables"),
                get(tables).fallback(refuse),
            )
            .route(
                &format!("{start}/namespaces/{{namespace}}/tables/{{table}}"),
                get(load).head(exists).fallback(refuse),
            );
    }
    routes
}

async fn refuse() -> Failure {
    Failure::forbidden("this catalog is read-only")
}

fn no_such(kind: &'static str, name: &str) -> Failure {
    Failure::new(StatusCode::NOT_FOUND, kind, format!("{name} does not exist"))
}

async fn config(Query(Parameters { warehouse, .. }): Query<Parameters>) -> Reply {
    let overrides = match Set::named(&warehouse) {
        Some(set) => json!({"prefix": set.name()}),
        None if warehouse.is_empty() => json!({}),
        None => {
            return Err(Failure::bad_request(
                "the warehouse must be coldset, hotset, merged or none",
            ));
        }
    };
    Ok(Json(json!({"defaults": {}, "overrides": overrides, "endpoints": ENDPOINTS})))
}

impl Address {
    fn dotted(levels: &str) -> String {
        levels.replace(SEPARATOR, ".")
    }

    /// Every table's full name, as it is under this prefix.
    async fn names(&self, server: &Server) -> Result<Vec<String>, Failure> {
        let tables = server.views.tables().await?;
        if self.prefix.is_some() {
            return Ok(tables);
        }
        let in_views = Set::ALL
            .iter()
            .flat_map(|set| tables.iter().map(|table| format!("{}.{table}", set.name())));
        Ok(in_views.chain(tables.iter().cloned()).collect())
    }

    /// The rest of each name that is in this namespace, at any depth.
    async fn within(&self, server: &Server, namespace: &str) -> Result<Vec<String>, Failure> {
        let start =
            if namespace.is_empty() { String::new() } else { Self::dotted(namespace) + "." };
        let inside = |name: String| {
            let (first, rest) = name.split_at_checked(start.len())?;
            first.eq_ignore_ascii_case(&start).then(|| rest.to_owned())
        };
        let found = Vec::from_iter(self.names(server).await?.into_iter().filter_map(inside));
        match found.is_empty() && !start.is_empty() {
            true => Err(no_such("NoSuchNamespaceException", &Self::dotted(namespace))),
            false => Ok(found),
        }
    }
}

fn levels(namespace: &str) -> Vec<&str> {
    namespace.split([SEPARATOR, '.']).filter(|level| !level.is_empty()).collect()
}

async fn namespaces(
    State(server): Shared,
    address: Option<Path<Address>>,
    Query(parameters): Query<Parameters>,
) -> Reply {
    let inside =
        address.map(|path| path.0).unwrap_or_default().within(&server, &parameters.parent).await?;
    let children =
        BTreeSet::from_iter(inside.iter().filter_map(|name| Some(name.split_once('.')?.0)));
    let full = children.into_iter().map(|child| [levels(&parameters.parent), vec![child]].concat());
    Ok(Json(json!({"namespaces": Vec::from_iter(full)})))
}

async fn namespace(State(server): Shared, Path(address): Path<Address>) -> Reply {
    address.within(&server, &address.namespace).await?;
    Ok(Json(json!({"namespace": levels(&address.namespace), "properties": {}})))
}

async fn tables(State(server): Shared, Path(address): Path<Address>) -> Reply {
    let inside = address.within(&server, &address.namespace).await?;
    let identifier = |name| json!({"namespace": levels(&address.namespace), "name": name});
    Ok(Json(
        json!({"identifiers": Vec::from_iter(inside.iter().filter(|name| !name.contains('.')).map(identifier))}),
    ))
}

async fn exists(
    State(server): Shared,
    Path(address): Path<Address>,
) -> Result<StatusCode, Failure> {
    let inside = address.within(&server, &address.namespace).await?;
    let is_there = inside.iter().any(|name| name.eq_ignore_ascii_case(&address.table));
    Ok(if is_there { StatusCode::NO_CONTENT } else { StatusCode::NOT_FOUND })
}

async fn load(State(server): Shared, Path(address): Path<Address>, headers: HeaderMap) -> Reply {
    let typed = format!("{}.{}", Address::dotted(&address.namespace), address.table);
    let (named, name) = split_view(&typed);
    let set = named.or(address.prefix.as_deref().and_then(Set::named)).unwrap_or(Set::Cold);
    let view = {
        let _turn = server.turns.acquire_many((set != Set::Cold).into()).await?;
        server.views.open(set, name, true).await?
    };
    let view = view.ok_or_else(|| no_such("NoSuchTableException", &typed))?;
    let table = view.table.clone();
    server.leases.grant(view).await?;

    let scheme = if text(&headers, "x-forwarded-proto") == "https" { "https" } else { "http" };
    let config = json!({
        "s3.endpoint": format!("{scheme}://{}", text(&headers, header::HOST)),
        "s3.access-key-id": server.object_key,
        "s3.secret-access-key": "unused",
        "s3.path-style-access": "true",
        // Without a region, a client asks AWS where the bucket is.
        "s3.region": "us-east-1",
        "client.region": "us-east-1",
    });
    // DuckDB uses a lone entry, or `config`, only under the table's location.
    let credentials = [DRAFTS, table.metadata.location()]
        .map(|prefix| json!({"prefix": prefix, "config": config}));
    Ok(Json(json!({
        "metadata-location": table.metadata_location,
        "metadata": without_history(&table),
        "config": config,
        "storage-credentials": credentials,
    })))
}

/// Only the current snapshot's files are served. It is dated back, since DuckDB reads a table as it
/// was when its transaction began, which is before the view was made.
fn without_history(table: &Table) -> Value {
    let (mut metadata, current) = (json!(&*table.metadata), table.metadata.current_snapshot_id());
    let time =
        table.metadata.last_updated_ms().min(chrono::Utc::now().timestamp_millis() - BACKDATING_MS);
    let mut snapshots = metadata["snapshots"].as_array().into_iter().flatten();
    let mut snapshot =
        snapshots.find(|snapshot| snapshot["snapshot-id"].as_i64() == current).cloned();
    snapshot.iter_mut().for_each(|snapshot| snapshot["timestamp-ms"] = json!(time));
    metadata["snapshots"] = snapshot.into_iter().collect();
    metadata["snapshot-log"] =
        current.iter().map(|id| json!({"snapshot-id": id, "timestamp-ms": time})).collect();
    metadata["refs"] =
        current.iter().map(|id| ("main", json!({"snapshot-id": id, "type": "branch"}))).collect();
    metadata["last-updated-ms"] = json!(time);
    ["metadata-log", "statistics", "partition-statistics"]
        .into_iter()
        .for_each(|key| metadata[key] = json!([]));
    metadata
}
