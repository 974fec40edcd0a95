//! As much of S3 as it takes to read a loaded view's files: `GET` and `HEAD`, by path.

use std::ops::{Bound, Range};
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use frazil_table::storage::Storage;
use futures::{StreamExt, stream};
use headers::HeaderMapExt;
use percent_encoding::percent_decode_str;

use super::Server;
use super::access::{is_secret, text};
use super::leases::Leased;

/// A client that asks for the rest of a large file often reads only a little of it.
const CHUNK_BYTES: u64 = 4 << 20;

pub struct Refusal(StatusCode, &'static str, &'static str);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, code, message) = self;
        let xml = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
        (status, [(header::CONTENT_TYPE, "application/xml")], xml).into_response()
    }
}

const NO_SUCH_KEY: Refusal = Refusal(
    StatusCode::NOT_FOUND,
    "NoSuchKey",
    "No view that was loaded lately has this file. Load the table again.",
);

impl From<frazil_table::Error> for Refusal {
    fn from(error: frazil_table::Error) -> Self {
        if let frazil_table::Error::Missing(_) = error {
            return NO_SUCH_KEY;
        }
        tracing::warn!("{error}");
        Self(
            StatusCode::SERVICE_UNAVAILABLE,
            "ServiceUnavailable",
            "The storage of the table has failed.",
        )
    }
}

/// The key is secret and random, and so serves as a bearer token. The signature is not checked.
fn has_key(server: &Server, headers: &HeaderMap) -> bool {
    let credential = text(headers, header::AUTHORIZATION).split_once("Credential=");
    credential
        .and_then(|(_, rest)| rest.split_once('/'))
        .is_some_and(|(key, _)| is_secret(key, &server.object_key))
}

pub async fn serve(
    State(server): State<Arc<Server>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    if !has_key(&server, &headers) || ![Method::GET, Method::HEAD].contains(&method) {
        return Err(Refusal(
            StatusCode::FORBIDDEN,
            "AccessDenied",
            "Files can only be read, with the key that the catalog gives.",
        ));
    }
    let url = format!("s3:/{}", percent_decode_str(uri.path()).decode_utf8_lossy());
    let (storage, size): (Arc<dyn Storage>, _) =
        match server.leases.find(&url).ok_or(NO_SUCH_KEY)? {
            Leased::Spooled(spool) => (spool.clone(), spool.size_of(&url)),
            Leased::Stored { size } => (server.views.deployment.lake.storage.clone(), size),
        };
    // Only metadata files have no recorded size, and they are small.
    let whole = if size.is_none() { storage.get(&url, None).await? } else { Bytes::new() };
    let (is_read, size) = (size.is_none(), size.unwrap_or(whole.len() as u64));
    let asked = asked_range(&headers, size)?;
    let range = asked.clone().unwrap_or(0..size);

    let body =
        match is_read {
            _ if method == Method::HEAD => Body::empty(),
            true => whole.slice(range.start as usize..range.end as usize).into(),
            false => Body::from_stream(
                stream::iter(range.clone().step_by(CHUNK_BYTES as usize)).then(move |start| {
                    let (storage, url) = (storage.clone(), url.clone());
                    async move {
                        storage.get(&url, Some(start..range.end.min(start + CHUNK_BYTES))).await
                    }
                }),
            ),
        };
    let status = if asked.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let mut response = (status, body).into_response();
    let reply = response.headers_mut();
    reply.typed_insert(headers::ContentType::octet_stream());
    reply.typed_insert(headers::ContentLength(range.end - range.start));
    reply.typed_insert(headers::AcceptRanges::bytes());
    reply.typed_insert(headers::LastModified::from(std::time::UNIX_EPOCH));
    asked
        .and_then(|range| headers::ContentRange::bytes(range, size).ok())
        .into_iter()
        .for_each(|range| reply.typed_insert(range));
    Ok(response)
}

fn asked_range(headers: &HeaderMap, size: u64) -> Result<Option<Range<u64>>, Refusal> {
    let Some(asked) = headers.typed_get::<headers::Range>() else { return Ok(None) };
    let range = match asked.satisfiable_ranges(size).next() {
        Some((Bound::Included(first), Bound::Included(last))) => {
            first..size.min(last.saturating_add(1))
        }
        Some((Bound::Included(first), _)) => first..size,
        // More of its end than there is.
        _ => 0..size,
    };
    match range.is_empty() {
        true => Err(Refusal(
            StatusCode::RANGE_NOT_SATISFIABLE,
            "InvalidRange",
            "The range is outside the file.",
        )),
        false => Ok(Some(range)),
    }
}
