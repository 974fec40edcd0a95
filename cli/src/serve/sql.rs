//! The SQL endpoint. Each query is a `frazil sql` of its own, so that none can take the server down.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytesize::ByteSize;
use clap::Args;
use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::{Failure, Server};

const MAX_REPLY_BYTES: u64 = 64 << 20;

#[derive(Args)]
pub struct Limits {
    /// How long one query may take
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = humantime::parse_duration)]
    query_timeout: Duration,
    /// How much memory one query may take
    #[arg(long, default_value = "1GiB", value_name = "SIZE")]
    query_memory: ByteSize,
    /// How many rows a query's reply may have
    #[arg(long, default_value_t = 10_000, value_name = "NUMBER")]
    query_rows: usize,
}

#[derive(Deserialize)]
pub struct Question {
    query: String,
}

pub async fn answer(
    State(server): State<Arc<Server>>,
    question: Result<Json<Question>, JsonRejection>,
) -> Result<Response, Failure> {
    let question = question.map_err(|why| Failure::bad_request(why.body_text()))?;
    let (limits, _turn) = (&server.limits, server.turns.acquire().await?);
    // A process that is ended leaves its temporary files behind.
    let scratch = tempfile::TempDir::with_prefix("frazil-")?;
    let mut child = Command::new(std::env::current_exe()?)
        .arg("--config")
        .arg(&server.config_file)
        .args(["sql", "--only-own", "--format=reply", "-"])
        .arg(format!("--max-rows={}", limits.query_rows))
        .arg(format!("--memory={}", limits.query_memory.0))
        .arg(format!("--timeout={}ms", limits.query_timeout.as_millis()))
        .env("TMPDIR", scratch.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("starting the query")?;
    let piped = "it is piped";
    // One that has failed already reads nothing, and says why below.
    _ = child.stdin.take().expect(piped).write_all(question.query.as_bytes()).await;
    let (mut output, mut errors) =
        (child.stdout.take().expect(piped), child.stderr.take().expect(piped));
    let (mut reply, mut complaints) = (Vec::new(), String::new());
    let read = async {
        match (&mut output).take(MAX_REPLY_BYTES).read_to_end(&mut reply).await? as u64 {
            MAX_REPLY_BYTES => Err(Failure::bad_request(format!(
                "the reply would be larger than {} MiB",
                MAX_REPLY_BYTES >> 20
            ))),
            _ => Ok(()),
        }
    };
    tokio::try_join!(read, async { Ok(errors.read_to_string(&mut complaints).await?) })?;
    if !child.wait().await?.success() {
        let why =
            Vec::from_iter(complaints.lines().filter_map(|line| line.strip_prefix("error: ")))
                .join("\n");
        return Err(Failure::bad_request(if why.is_empty() {
            "the query was ended, perhaps for want of memory".into()
        } else {
            why
        }));
    }
    Ok(([(header::CONTENT_TYPE, "application/json")], reply).into_response())
}
