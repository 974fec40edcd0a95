//! `frazil serve`: a REST catalog with its files, a SQL endpoint and a console, all read-only.

mod access;
mod catalog;
mod console;
mod leases;
mod objects;
mod samples;
mod sql;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use clap::Args;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;

use self::leases::Leases;
use self::samples::Samples;
use crate::text::say;
use crate::views::Views;

const SHORTEST_TOKEN: usize = 16;

#[derive(Args)]
pub struct Options {
    /// Any but a loopback address needs a token
    #[arg(long, default_value = "127.0.0.1:8181", value_name = "ADDRESS:PORT")]
    listen: SocketAddr,
    /// Ask every client for this bearer token; prefer the variable, which other users cannot see
    #[arg(long, env = "FRAZIL_TOKEN", hide_env_values = true)]
    token: Option<String>,
    #[command(flatten)]
    limits: sql::Limits,
}

struct Server {
    views: Views,
    config_file: PathBuf,
    token: Option<String>,
    /// The access key of the S3 endpoint, which only the catalog hands out.
    object_key: String,
    limits: sql::Limits,
    /// Turns to make a view or to run a query.
    turns: Semaphore,
    leases: Leases,
    samples: Samples,
}

/// In the form of Iceberg's REST errors.
struct Failure {
    status: StatusCode,
    kind: &'static str,
    message: String,
}

impl Failure {
    fn new(status: StatusCode, kind: &'static str, message: impl Into<String>) -> Self {
        Self { status, kind, message: message.into() }
    }

    fn bad_request(why: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequestException", why)
    }

    fn forbidden(why: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, "ForbiddenException", why)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "ServerError", format!("{:#}", error.into()))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let error =
            json!({"message": self.message, "type": self.kind, "code": self.status.as_u16()});
        (self.status, Json(json!({"error": error}))).into_response()
    }
}

pub async fn serve(views: Views, config_file: PathBuf, options: Options) -> Result<()> {
    let Options { listen, token, limits } = options;
    let token = token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
    ensure!(
        listen.ip().is_loopback() || token.is_some(),
        "anyone who can reach {listen} could read the tables: set FRAZIL_TOKEN, or listen on 127.0.0.1"
    );
    ensure!(
        token.as_ref().is_none_or(|token| token.len() >= SHORTEST_TOKEN
            && token.bytes().all(|byte| byte.is_ascii_graphic())),
        "the token needs at least {SHORTEST_TOKEN} characters of ASCII, and no spaces"
    );
    let server = Arc::new(Server {
        views,
        config_file,
        token,
        object_key: uuid::Uuid::new_v4().simple().to_string(),
        limits,
        turns: Semaphore::new(std::thread::available_parallelism()?.get().max(2)),
        leases: Leases::default(),
        samples: Samples::default(),
    });
    let routes = catalog::routes()
        .route("/api/sql", post(sql::answer))
        .route("/api/pipelines", get(console::pipelines))
        .route("/api/pipeline", get(console::pipeline))
        .layer(middleware::from_fn_with_state(server.clone(), access::require_token));
    let routes = Router::new()
        .merge(routes)
        .merge(console::pages())
        .fallback(objects::serve)
        .layer(middleware::from_fn_with_state(server.clone(), access::guard))
        .with_state(server.clone());

    let listener = tokio::net::TcpListener::bind(listen)
        .await
        .with_context(|| format!("listening on {listen}"))?;
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    say!("The console and the REST catalog are at http://{}", listener.local_addr()?);
    let served = tokio::select! {
        served = axum::serve(listener, routes).into_future() => served,
        () = server.samples.keep_taking(&server.views) => Ok(()),
        () = server.leases.keep_expiring() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    server.leases.end_all();
    Ok(served?)
}
