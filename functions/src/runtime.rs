//! Lambda's runtime API. `lambda_runtime` would collect each event and copy it before any of it
//! could be read, by when it has left the processor's cache.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use frazil_pipeline::{Deadline, Error, Remedy, Result};
use frazil_table::http::local_client;
use futures::FutureExt;
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde_json::json;

/// Enough to report an error before Lambda ends the invocation.
const DEADLINE_MARGIN: Duration = Duration::from_secs(2);
/// Sent back with the reply, so that Lambda can refuse one that comes after a timeout.
const INVOCATION_ID: &str = "lambda-runtime-invocation-id";

/// Ends the process.
pub(crate) type Fatal = Box<dyn std::error::Error>;

/// An invocation's event, which is still arriving.
pub(crate) struct Event(Response);

impl Event {
    /// Lambda states it only for a small one.
    pub fn size(&self) -> Option<usize> {
        self.0.content_length().map(|size| size as usize)
    }

    pub async fn next_piece(&mut self) -> Result<Option<Bytes>> {
        self.0.chunk().await.map_err(broke_off)
    }

    pub async fn whole(self) -> Result<Bytes> {
        self.0.bytes().await.map_err(broke_off)
    }
}

fn broke_off(error: reqwest::Error) -> Error {
    let cause = frazil_table::Error::describe(&error);
    Error::new(Remedy::Retry, format!("the event broke off: {cause}"))
}

/// Serves invocations one after another.
pub(crate) async fn serve<T: Serialize>(
    handle: impl AsyncFn(Event, Deadline) -> Result<T>,
) -> std::result::Result<Infallible, Fatal> {
    let api = std::env::var("AWS_LAMBDA_RUNTIME_API")
        .map_err(|_| "AWS_LAMBDA_RUNTIME_API is not set, so this is not running on Lambda")?;
    // `cargo lambda watch` gives a whole URL.
    let api = api.trim_start_matches("http://").trim_end_matches('/');
    let invocations = format!("http://{api}/2018-06-01/runtime/invocation");
    // Lambda freezes the process while it waits, which must not pass for a broken connection.
    let client =
        local_client().tcp_keepalive(None).tcp_keepalive_interval(None).tcp_keepalive_retries(None);
    #[cfg(target_os = "linux")]
    let client = client.tcp_user_timeout(None);
    let client = client.build()?;
    loop {
        let next = client.get(format!("{invocations}/next")).send().await?.error_for_status()?;
        // An emulator's way to say that there is none yet.
        if next.status() == StatusCode::NO_CONTENT {
            continue;
        }
        let headers = next.headers();
        let id = text(headers, "lambda-runtime-aws-request-id")
            .ok_or("the invocation has no request id")?;
        let url = format!("{invocations}/{id}");
        let echoed = HeaderMap::from_iter(
            headers
                .get(INVOCATION_ID)
                .map(|id| (INVOCATION_ID.parse().expect("a name"), id.clone())),
        );
        let deadline = deadline(headers);
        let reply = reply(&client, url, handle(Event(next), deadline)).await;
        let answer = reply.headers(echoed).send().await?;
        if !answer.status().is_success() {
            tracing::error!(status = answer.status().as_u16(), "Lambda has refused the reply");
        }
        // Read to its end, the connection can be used again.
        answer.bytes().await?;
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// `cargo lambda watch` gives a deadline in 1970, which counts as none.
fn deadline(headers: &HeaderMap) -> Deadline {
    let remaining = || {
        let end = Duration::from_millis(text(headers, "lambda-runtime-deadline-ms")?.parse().ok()?);
        end.checked_sub(UNIX_EPOCH.elapsed().ok()?)
    };
    remaining()
        .map_or(Deadline::NONE, |remaining| Deadline::after(remaining).earlier_by(DEADLINE_MARGIN))
}

/// The request that tells Lambda how `handling` has ended.
async fn reply<T: Serialize>(
    client: &Client,
    url: String,
    handling: impl Future<Output = Result<T>>,
) -> RequestBuilder {
    match AssertUnwindSafe(handling).catch_unwind().await {
        Ok(Ok(reply)) => client.post(url + "/response").json(&reply),
        Ok(Err(error)) => failure(client, url, error.remedy.name(), &error.message),
        Err(_) => failure(client, url, "Panic", "a bug in Frazil; the log says where"),
    }
}

fn failure(client: &Client, url: String, error_type: &str, error: &str) -> RequestBuilder {
    tracing::error!(error_type, error, "the invocation has failed");
    client
        .post(url + "/error")
        .header("lambda-runtime-function-error-type", "unhandled")
        .json(&json!({"errorType": error_type, "errorMessage": error}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_the_invocations_error() {
        let client = local_client().build().unwrap();
        let handling = async { panic!("on purpose") };
        let request = reply::<()>(&client, "http://lambda.invalid/7".into(), handling).await;

        let request = request.build().unwrap();
        let body = request.body().unwrap().as_bytes().unwrap();
        let body: serde_json::Value = serde_json::from_slice(body).unwrap();
        assert_eq!(request.url().path(), "/7/error");
        assert_eq!(body["errorType"], "Panic");
    }
}
