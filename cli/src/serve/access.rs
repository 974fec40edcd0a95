//! Who may ask.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;

use super::{Failure, Server};

const POLICY: &str =
    "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'none'";

pub fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub fn is_secret(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// Without a token, a web page must not get in, by its own name for this address or from afar.
pub async fn guard(
    State(server): State<Arc<Server>>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let is_from_afar =
        text(request.headers(), "sec-fetch-site").ends_with("-site") && request.uri().path() != "/";
    if server.token.is_none()
        && (!is_loopback(text(request.headers(), header::HOST)) || is_from_afar)
    {
        let why =
            "without a token, this server answers only programs on its own machine, as localhost";
        return Err(Failure::forbidden(why));
    }
    let mut response = next.run(request).await;
    response.headers_mut().extend([
        (header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY)),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    Ok(response)
}

pub async fn require_token(
    State(server): State<Arc<Server>>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let (scheme, given) =
        text(request.headers(), header::AUTHORIZATION).split_once(' ').unwrap_or_default();
    let is_allowed =
        |token: &String| scheme.eq_ignore_ascii_case("bearer") && is_secret(given.trim(), token);
    if !server.token.as_ref().is_none_or(is_allowed) {
        return Err(Failure::new(
            StatusCode::UNAUTHORIZED,
            "NotAuthorizedException",
            "this server needs its bearer token",
        ));
    }
    Ok(next.run(request).await)
}
