//! A loopback proxy in front of a test service, which counts requests and can spoil replies.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use hyper::{Request, Response};

use crate::http::{Server, forward};

pub const AWS_ENDPOINTS: [&str; 3] =
    ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_DYNAMODB", "AWS_ENDPOINT_URL_GLUE"];

#[derive(Debug, Clone, Copy)]
pub enum Fate {
    Pass,
    /// The service acts, and the connection closes without its reply.
    LoseReply,
    DelayReply(Duration),
    /// The connection closes, and the service gets the request only after this long.
    LandLate(Duration),
    /// The service never sees it; the client gets this status and body.
    Answer(u16, &'static str),
}

pub struct Proxy {
    /// The environment variable that holds the service's URL.
    variable: &'static str,
    server: Server,
    operations: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    /// `decide` gets the operation: its name for DynamoDB and Glue, and else the HTTP method.
    pub async fn start(
        variable: &'static str,
        mut decide: impl FnMut(&str) -> Fate + Send + 'static,
    ) -> Self {
        Self::inspecting(variable, move |operation, _| decide(operation)).await
    }

    /// `decide` gets the whole request too.
    pub async fn inspecting(
        variable: &'static str,
        decide: impl FnMut(&str, &Request<Bytes>) -> Fate + Send + 'static,
    ) -> Self {
        let (operations, decide) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(decide)));
        let (seen, upstream) = (operations.clone(), crate::service(variable));
        let server = Server::start(move |request: Request<Bytes>| {
            let target = request
                .headers()
                .get("x-amz-target")
                .and_then(|target| target.to_str().ok()?.rsplit('.').next());
            let operation = target.unwrap_or(request.method().as_str()).to_owned();
            let fate = decide.lock().unwrap()(&operation, &request);
            seen.lock().unwrap().push(operation);
            let upstream = upstream.clone();
            suffer(async move { forward(&upstream, request).await }, fate)
        })
        .await;
        Self { variable, server, operations }
    }

    /// What sends a process's requests through the proxy.
    pub fn setting(&self) -> (&'static str, String) {
        (self.variable, self.server.url())
    }

    /// The operations since the last call.
    pub fn take_operations(&self) -> Vec<String> {
        std::mem::take(&mut self.operations.lock().unwrap())
    }
}

async fn suffer(
    request: impl Future<Output = Option<Response<Bytes>>> + Send + 'static,
    fate: Fate,
) -> Option<Response<Bytes>> {
    match fate {
        Fate::Answer(status, body) => {
            return Response::builder().status(status).body(body.into()).ok();
        }
        Fate::LandLate(delay) => {
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                request.await
            });
            return None;
        }
        _ => {}
    }
    let reply = request.await;
    if let Fate::DelayReply(delay) = fate {
        tokio::time::sleep(delay).await;
    }
    reply.filter(|_| !matches!(fate, Fate::LoseReply))
}
