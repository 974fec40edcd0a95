//! S3 Tables, and REST catalogs that want a login or vend credentials.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use frazil_pipeline::event;
use frazil_tests::engines::Engine;
use frazil_tests::http::{Server, forward, json_reply};
use frazil_tests::lambda::Function;
use frazil_tests::project::{Project, Setup, failed, succeeded};
use frazil_tests::proxy::{Fate, Proxy};
use frazil_tests::{assert_mentions, aws, records, service};
use hyper::Request;
use serde_json::{Value, json};

/// What a catalog's front door has seen, and how it is to behave.
#[derive(Default)]
struct Door {
    tokens_issued: u32,
    token_seconds: u32,
    revoked: bool,
    authorizations: Vec<String>,
    loads: u32,
    /// The secret key to vend, and how many minutes it lasts.
    vends: Option<(String, i64)>,
}

/// In front of the real REST catalog.
async fn front_door(door: &Arc<Mutex<Door>>) -> Server {
    let door = door.clone();
    Server::start(move |request: Request<Bytes>| {
        let door = door.clone();
        async move {
            let header = |name| {
                request.headers().get(name).map_or("", |value| value.to_str().unwrap()).to_owned()
            };
            let wants_credentials = header("x-iceberg-access-delegation") == "vended-credentials";
            if let Some(refusal) = door.lock().unwrap().admit(&request, header("authorization")) {
                return refusal;
            }
            let reply = forward(&service("FRAZIL_TEST_REST"), request).await?;
            let mut body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
            if wants_credentials && body["metadata"].is_object() {
                door.lock().unwrap().vend(&mut body);
            }
            json_reply(reply.status().as_u16(), &body)
        }
    })
    .await
}

impl Door {
    fn admit(
        &mut self,
        request: &Request<Bytes>,
        authorization: String,
    ) -> Option<Option<hyper::Response<Bytes>>> {
        if request.uri().path() == "/v1/oauth/tokens" {
            if request.body()
                != "grant_type=client_credentials&client_id=me&client_secret=a%26b&scope=catalog"
            {
                return Some(json_reply(401, &json!({"error": "invalid_client"})));
            }
            (self.tokens_issued, self.revoked) = (self.tokens_issued + 1, false);
            return Some(json_reply(
                200,
                &json!({"access_token": format!("t{}", self.tokens_issued), "expires_in": self.token_seconds}),
            ));
        }
        let is_stale = self.tokens_issued > 0
            && (self.revoked || authorization != format!("Bearer t{}", self.tokens_issued));
        self.authorizations.push(authorization);
        is_stale.then(|| json_reply(401, &json!({"error": {"message": "the token has expired"}})))
    }

    fn vend(&mut self, loaded: &mut Value) {
        self.loads += 1;
        let Some((secret, minutes)) = &self.vends else { return };
        let expiry = chrono::Utc::now().timestamp_millis() + minutes * 60_000;
        let keys = json!({"s3.access-key-id": service("AWS_ACCESS_KEY_ID"), "s3.secret-access-key": secret, "s3.session-token-expires-at-ms": expiry.to_string()});
        let decoy = json!({"s3.access-key-id": "wrong", "s3.secret-access-key": "wrong"});
        loaded["config"] =
            json!({"s3.endpoint": service("AWS_ENDPOINT_URL_S3"), "s3.path-style-access": "true"});
        loaded["storage-credentials"] = json!([{"prefix": "s3", "config": decoy}, {"prefix": loaded["metadata"]["location"], "config": keys}]);
    }
}

async fn behind_door(door: Door, settings: &str) -> (Project, Arc<Mutex<Door>>, Server) {
    let (project, door) = (Project::new(Setup::Rest, "").await, Arc::new(Mutex::new(door)));
    let server = front_door(&door).await;
    project.write_config(
        &format!("[catalog]\ntype = 'rest'\nuri = '{}'\n{settings}", server.url()),
        "",
    );
    project.write(
        "event.json",
        event::encode(&records::values(&project.name, 0, [r#"{"n":1}"#, "garbage"])),
    );
    (project, door, server)
}

#[tokio::test]
async fn an_oauth2_token_is_renewed_when_it_expires_or_is_refused() {
    let secret = aws::create_secret(&json!({"secret": "a&b"})).await;
    let settings = format!("client_id = 'me'\nclient_secret_secret = '{secret}#secret'");
    let (project, door, _server) =
        behind_door(Door { token_seconds: 3600, ..Door::default() }, &settings).await;
    let mut commit = Function::start(&project, "commit", &[]).await;
    let mut tokens_after_commit = async || {
        commit.invoke("{}").await.unwrap();
        door.lock().unwrap().tokens_issued
    };
    assert_eq!([tokens_after_commit().await, tokens_after_commit().await], [1, 1]);
    {
        let mut door = door.lock().unwrap();
        (door.revoked, door.token_seconds) = (true, 0);
    }
    assert_eq!(tokens_after_commit().await, 2, "after a refusal");
    assert_eq!(tokens_after_commit().await, 3, "as that one has expired");

    project.frazil(&["ingest", "event.json"]).await;
    project.frazil(&["commit"]).await;
    project.assert_rows_once(1);
}

#[tokio::test]
async fn a_removed_branch_is_gone_from_the_table_that_the_catalog_remembers() {
    use frazil_table::catalog::{Change, Outcome};

    let project = Project::local("").await;
    project.deliver_numbered(0..1).await;
    project.commit().await;
    let table = project.load().await;
    assert!(table.refs.contains_key("main"));
    let mut change = Change::to(&table);
    change.updates.push(iceberg::TableUpdate::RemoveSnapshotRef { ref_name: "main".into() });
    let outcome = project.pipeline.lake.catalog.commit(&table, change).await.unwrap();
    assert!(matches!(outcome, Outcome::Committed));
    assert!(project.load().await.refs.is_empty());
}

#[tokio::test]
async fn a_wrong_client_secret_is_named_and_not_shown() {
    let (project, _door, _server) =
        behind_door(Door::default(), "client_id = 'me'\nclient_secret_env = 'SECRET'").await;
    let printed =
        failed(project.command(&["status"]).env("SECRET", "hunter2").output().await.unwrap());
    assert!(printed.contains("invalid_client") && !printed.contains("hunter2"), "{printed}");
}

/// A client that followed it would ask with GET, and take the reply for that of its commit.
#[tokio::test]
async fn a_commit_that_is_redirected_fails_and_keeps_its_results() {
    let project = Project::new(Setup::Rest, "").await;
    project.deliver_numbered(0..3).await;
    let mover = Server::start(|request: Request<Bytes>| async move {
        if request.method() != "POST" {
            return forward(&service("FRAZIL_TEST_REST"), request).await;
        }
        let moved = hyper::Response::builder().status(301).header("location", request.uri().path());
        moved.body(Bytes::new()).ok()
    })
    .await;
    project.edit_config(&service("FRAZIL_TEST_REST"), &mover.url());
    assert_mentions(project.frazil_fails(&["commit"]).await, &["HTTP 301"]);
    project.commit().await;
    project.assert_rows_once(3);
}

#[tokio::test]
async fn a_token_or_a_signature_goes_with_every_request() {
    for (settings, expected) in [
        ("token_env = 'TOKEN'", "Bearer abc"),
        ("sigv4_service = 'glue'", "/us-east-1/glue/aws4_request"),
    ] {
        let (project, door, _server) = behind_door(Door::default(), settings).await;
        succeeded(
            project
                .command(&["ingest", "event.json"])
                .env("TOKEN", "abc\n")
                .output()
                .await
                .unwrap(),
        );
        let seen = &door.lock().unwrap().authorizations;
        assert!(
            seen.len() > 2 && seen.iter().all(|authorization| authorization.contains(expected)),
            "{seen:?}"
        );
    }
}

#[tokio::test]
async fn vended_credentials_reach_the_files_and_are_renewed() {
    let (project, door, _server) = behind_door(Door::default(), "vended_credentials = true").await;
    let run = async |arguments: &[&str]| {
        project.command(arguments).env("AWS_SECRET_ACCESS_KEY", "of no use").output().await.unwrap()
    };
    assert_mentions(failed(run(&["ingest", "event.json"]).await), &["gave no S3 credentials"]);

    let mut loads = Vec::new();
    for minutes in [60, 1] {
        door.lock().unwrap().vends = Some((service("AWS_SECRET_ACCESS_KEY"), minutes));
        for arguments in [&["ingest", "event.json"][..], &["commit"], &["compact"]] {
            succeeded(run(arguments).await);
        }
        door.lock().unwrap().loads = 0;
        succeeded(run(&["status"]).await);
        loads.push(door.lock().unwrap().loads);
    }
    assert!(
        loads[0] == 2 && loads[1] > 2,
        "credentials near their end are fetched again: {loads:?}"
    );
    project.assert_rows_once(1);
    assert_eq!(
        project.dead_letters(Engine::DuckDb, "SELECT count(*) AS n FROM t"),
        json!([{"n": 1}])
    );
}

#[tokio::test]
async fn s3_tables_gets_lower_case_names_and_keeps_its_own_maintenance() {
    let project = Project::local("").await;
    let bucket = aws::create_table_bucket(&project.name).await;
    project.write_config(
        &format!("[catalog]\ntype = 's3tables'\nwarehouse = '{bucket}'"),
        "columns = { 'Geo.Lat' = 'double' }",
    );
    let storage = Proxy::start("AWS_ENDPOINT_URL", |_| Fate::Pass).await;
    let run = async |arguments: &[&str]| {
        succeeded(
            project
                .command(arguments)
                .env("AWS_ENDPOINT_URL_S3", storage.setting().1)
                .output()
                .await
                .unwrap(),
        )
    };
    for (offset, value) in [
        (0, r#"{"userId":1,"Geo":{"Lat":2}}"#),
        (1, r#"{"userId":2,"Geo":{"Lon":3.5}}"#),
        (1, "{}"),
    ] {
        project
            .write("event.json", event::encode(&records::values(&project.name, offset, [value])));
        run(&["ingest", "event.json"]).await;
        run(&["commit"]).await;
    }
    storage.take_operations();
    assert_mentions(run(&["compact"]).await, &["nothing to tidy"]);
    assert_eq!(storage.take_operations(), Vec::<String>::new());

    let table = json!({"catalog": "s3tables", "bucket": bucket, "name": project.table});
    assert_eq!(
        Engine::PyIceberg.ask(
            &json!({"table": table, "sql": "SELECT COLUMNS('^[^_]') FROM t ORDER BY _kafka_offset"})
        ),
        [
            json!({"userid": 1, "geo": {"lat": 2.0, "lon": null}}),
            json!({"userid": 2, "geo": {"lat": null, "lon": 3.5}})
        ]
    );
}
