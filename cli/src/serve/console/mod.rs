//! The console's pages, and what they ask the server for.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::{Json, Router};
use frazil_pipeline::Pipeline;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Failure, Server};

const SCRIPT: &str = "text/javascript; charset=utf-8";
const PAGES: [(&str, &str, &str); 7] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/console.css", "text/css; charset=utf-8", include_str!("console.css")),
    ("/console.js", SCRIPT, include_str!("console.js")),
    ("/parts.js", SCRIPT, include_str!("parts.js")),
    ("/pipeline.js", SCRIPT, include_str!("pipeline.js")),
    ("/plot.js", SCRIPT, include_str!("plot.js")),
    ("/query.js", SCRIPT, include_str!("query.js")),
];

/// They hold no data, and so need no token.
pub fn pages() -> Router<Arc<Server>> {
    let add = |routes: Router<_>, (path, kind, text)| {
        routes.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], text)))
    };
    PAGES.into_iter().fold(Router::new(), add)
}

fn summary(server: &Server, pipeline: &Pipeline) -> Value {
    let config = &pipeline.config;
    let mut summary = json!(server.samples.of(pipeline));
    for (key, text) in [("name", &config.name), ("topic", &config.topic), ("table", &config.table)]
    {
        summary[key] = json!(text);
    }
    summary["paused"] = json!(config.reading.paused);
    summary
}

pub async fn pipelines(State(server): State<Arc<Server>>) -> Json<Value> {
    Json(
        server
            .views
            .deployment
            .pipelines
            .iter()
            .map(|pipeline| summary(&server, pipeline))
            .collect(),
    )
}

#[derive(Deserialize)]
pub struct Choice {
    name: String,
    topic: String,
}

pub async fn pipeline(
    State(server): State<Arc<Server>>,
    Query(choice): Query<Choice>,
) -> Result<Json<Value>, Failure> {
    let mut all = server.views.deployment.pipelines.iter();
    let pipeline = all
        .find(|pipeline| {
            pipeline.config.name == choice.name && pipeline.config.topic == choice.topic
        })
        .ok_or(Failure::new(StatusCode::NOT_FOUND, "NotFound", "there is no such pipeline"))?;
    let (status, schemas) = tokio::try_join!(pipeline.status(), pipeline.schema_histories())?;
    Ok(Json(json!({"status": status, "schemas": schemas})))
}
