//! Runs a function's real binary against Lambda's runtime API.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::{Method, Request, Response};
use serde_json::Value;
use tokio::process::{Child, Command};
use tokio::sync::{Mutex, mpsc, watch};

use crate::http::Server;
use crate::project::Project;

const INVOCATION_ID: &str = "lambda-runtime-invocation-id";
/// Lambda's own limit, which leaves room for a debug build on a slow machine.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(900);

pub struct Function {
    pub process: Child,
    pub timeout: Duration,
    events: mpsc::UnboundedSender<(Bytes, Duration)>,
    replies: mpsc::UnboundedReceiver<Result<Value, Value>>,
    started: Instant,
    polls: watch::Receiver<Option<Instant>>,
    _api: Server,
}

impl Function {
    /// `name` is that of the binary, less `frazil-`. Its log is `<name>.log` in the project's folder.
    pub async fn start(project: &Project, name: &str, environment: &[(&str, String)]) -> Self {
        Self::start_program(&crate::program(&format!("frazil-{name}")), project, name, environment)
            .await
    }

    pub async fn start_program(
        program: &Path,
        project: &Project,
        name: &str,
        environment: &[(&str, String)],
    ) -> Self {
        let (poll_seen, polls) = watch::channel(None);
        let ((events, queue), (report, replies)) =
            (mpsc::unbounded_channel::<(Bytes, Duration)>(), mpsc::unbounded_channel());
        let queue = Arc::new(Mutex::new(queue));
        let api = Server::start(move |request: Request<Bytes>| {
            poll_seen.send_modify(|first| _ = first.get_or_insert_with(Instant::now));
            let (queue, report) = (queue.clone(), report.clone());
            async move {
                if request.method() == Method::GET {
                    let (event, timeout) = queue.lock().await.recv().await?;
                    return Some(invocation(event, timeout));
                }
                let id = request.headers()[INVOCATION_ID].to_str().unwrap();
                assert!(request.uri().path().contains(&format!("/request-{id}/")));
                let body = serde_json::from_slice(request.body()).unwrap();
                report
                    .send(if request.uri().path().ends_with("/response") {
                        Ok(body)
                    } else {
                        Err(body)
                    })
                    .ok()?;
                Response::builder().status(202).body(Bytes::new()).ok()
            }
        })
        .await;
        let log = std::fs::File::options()
            .create(true)
            .append(true)
            .open(project.path(&format!("{name}.log")))
            .unwrap();
        let started = Instant::now();
        let process = Command::new(program)
            .current_dir(project.path(""))
            .env("AWS_LAMBDA_RUNTIME_API", &api.address)
            .envs([
                ("AWS_LAMBDA_FUNCTION_NAME", name),
                ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "1024"),
                ("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST"),
            ])
            .envs(environment.iter().cloned())
            .stdin(Stdio::null())
            .stdout(log)
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Self { process, timeout: LONGEST_TIMEOUT, events, replies, started, polls, _api: api }
    }

    pub async fn time_to_first_poll(&mut self) -> Duration {
        self.polls.wait_for(Option::is_some).await.unwrap().unwrap() - self.started
    }

    /// The function's reply, or else its error, which is null if the process has ended.
    pub async fn invoke(&mut self, event: impl Into<Bytes>) -> Result<Value, Value> {
        self.events.send((event.into(), self.timeout)).unwrap();
        tokio::select! {
            reply = self.replies.recv() => reply.unwrap(),
            _ = self.process.wait() => Err(Value::Null),
        }
    }
}

fn invocation(event: Bytes, timeout: Duration) -> Response<Bytes> {
    let id = crate::unique_name();
    Response::builder()
        .header("lambda-runtime-aws-request-id", format!("request-{id}"))
        .header(INVOCATION_ID, id)
        .header("lambda-runtime-deadline-ms", (chrono::Utc::now() + timeout).timestamp_millis())
        .header(
            "lambda-runtime-invoked-function-arn",
            "arn:aws:lambda:us-east-1:000000000000:function:frazil",
        )
        // As Lambda sends all but the smallest.
        .header("transfer-encoding", "chunked")
        .body(event)
        .unwrap()
}
