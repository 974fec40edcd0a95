//! A project's `frazil serve`.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::engines::Engine;
use crate::project::Project;

pub struct Served {
    pub uri: String,
    token: Option<String>,
    pub process: Child,
}

impl Served {
    pub async fn start(project: &Project, token: Option<&str>, arguments: &[&str]) -> Self {
        let mut command =
            project.command(&[&["serve", "--listen", "127.0.0.1:0"], arguments].concat());
        // A process that is killed cannot remove its temporary files.
        command.env("FRAZIL_TOKEN", token.unwrap_or_default()).env("TMPDIR", project.path(""));
        let (mut process, mut line) =
            (command.stderr(std::process::Stdio::inherit()).spawn().unwrap(), String::new());
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).await.unwrap();
        let uri = line.split_whitespace().last().expect("it says where it listens").into();
        Self { uri, token: token.map(String::from), process }
    }

    /// The table is `t` in the query.
    pub fn query(&self, engine: Engine, table: &str, sql: &str) -> Value {
        let address =
            json!({"catalog": "served", "uri": self.uri, "token": self.token, "name": table});
        engine.ask(&json!({"table": address, "sql": sql})).into()
    }

    /// Without the token.
    pub fn request(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        crate::http::client().request(method, format!("{}{path}", self.uri))
    }

    pub async fn get(&self, path: &str) -> Value {
        self.send(self.request(reqwest::Method::GET, path)).await
    }

    /// The reply of the SQL endpoint, be it an error.
    pub async fn sql(&self, query: &str) -> Value {
        self.send(self.request(reqwest::Method::POST, "/api/sql").json(&json!({"query": query})))
            .await
    }

    async fn send(&self, request: reqwest::RequestBuilder) -> Value {
        request
            .bearer_auth(self.token.as_deref().unwrap_or("none"))
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap()
    }
}
