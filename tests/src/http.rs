//! A small HTTP server on loopback.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

pub struct Server {
    /// `127.0.0.1:<port>`
    pub address: String,
    task: JoinHandle<()>,
}

impl Server {
    /// A handler that gives `None` closes the connection without a reply.
    pub async fn start<F>(
        handler: impl Fn(Request<Bytes>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Option<Response<Bytes>>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let service = hyper::service::service_fn(move |request: Request<hyper::body::Incoming>| {
            let handler = handler.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await.map_err(|_| "the request broke off")?.to_bytes();
                handler(Request::from_parts(head, body))
                    .await
                    .map(|reply| reply.map(Full::new))
                    .ok_or("no reply")
            }
        });
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                connections.spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(hyper_util::rt::TokioIo::new(socket), service.clone()),
                );
                while connections.try_join_next().is_some() {}
            }
        });
        Self { address, task }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

pub fn client() -> reqwest::Client {
    static CLIENT: std::sync::LazyLock<reqwest::Client> = std::sync::LazyLock::new(|| {
        // Each test has a runtime of its own, which a pooled connection would not outlive.
        frazil_table::http::local_client().pool_max_idle_per_host(0).build().unwrap()
    });
    CLIENT.clone()
}

pub fn json_reply(status: u16, body: &serde_json::Value) -> Option<Response<Bytes>> {
    Response::builder().status(status).body(body.to_string().into()).ok()
}

/// Hands a request on to another server.
pub async fn forward(upstream: &str, request: Request<Bytes>) -> Option<Response<Bytes>> {
    let (head, body) = request.into_parts();
    let answer = client()
        .request(head.method, format!("{upstream}{}", head.uri))
        .headers(head.headers)
        .body(body)
        .send()
        .await
        .ok()?;
    let mut reply = Response::builder().status(answer.status());
    reply.headers_mut()?.extend(answer.headers().clone());
    reply.headers_mut()?.remove("transfer-encoding");
    reply.body(answer.bytes().await.ok()?).ok()
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}
