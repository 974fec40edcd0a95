//! What `frazil serve` offers, and what it refuses. `tests/console` has its web pages.

use frazil_tests::assert_mentions;
use frazil_tests::engines::Engine;
use frazil_tests::kafka::Topic;
use frazil_tests::project::Setup;
use frazil_tests::served::Served;
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::common::with_rows;

const TOKEN: &str = "a-token-for-the-tests";

async fn status_of(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn only_a_token_opens_the_server_to_other_hosts_and_then_everyone_needs_it() {
    let project = with_rows(Setup::Rest, 0..3).await;
    Topic::create(&project.name, 1).await;
    // An address for documentation, which no machine has.
    assert_mentions(
        project.frazil_fails(&["serve", "--listen", "192.0.2.1:8181"]).await,
        &["FRAZIL_TOKEN"],
    );
    let open = Served::start(&project, None, &[]).await;
    let ask = || open.request(Method::GET, "/api/pipelines");
    assert_eq!(status_of(ask()).await, 200);
    assert_eq!(status_of(ask().header("host", "rebound.example")).await, 403);
    assert_eq!(status_of(ask().header("sec-fetch-site", "cross-site")).await, 403);

    let guarded = Served::start(&project, Some(TOKEN), &[]).await;
    for (method, path) in [
        (Method::GET, "/v1/config"),
        (Method::GET, "/v1/namespaces"),
        (Method::GET, "/api/pipelines"),
        (Method::POST, "/api/sql"),
    ] {
        assert_eq!(
            status_of(guarded.request(method, path).bearer_auth("another")).await,
            401,
            "{path}"
        );
    }
    for engine in [Engine::PyIceberg, Engine::Spark] {
        assert_eq!(
            guarded.query(
                engine,
                &format!("merged.{}", project.table),
                "SELECT max(n) AS n FROM t"
            ),
            json!([{"n": 2}])
        );
    }
}

#[tokio::test]
async fn the_catalog_lists_the_views_changes_nothing_and_serves_only_their_files() {
    let (project, other) = (with_rows(Setup::Rest, 0..3).await, with_rows(Setup::Rest, 0..3).await);
    let (served, name) = (Served::start(&project, None, &[]).await, &project.name);
    assert_eq!(
        served.get("/v1/namespaces").await["namespaces"],
        json!([["coldset"], ["hotset"], ["merged"], [name]])
    );
    let listed = served.get(&format!("/v1/namespaces/merged%1F{name}/tables")).await;
    assert_eq!(listed["identifiers"], json!([{"namespace": ["merged", name], "name": "t"}]));
    assert_eq!(served.get("/v1/config?warehouse=merged").await["overrides"]["prefix"], "merged");
    assert_eq!(served.get("/v1/merged/namespaces").await["namespaces"], json!([[name]]));
    let foreign = served.get(&format!("/v1/namespaces/{}/tables/t", other.name)).await;
    assert_eq!(foreign["error"]["type"], "NoSuchTableException");
    let path = format!("/v1/namespaces/{name}/tables/t");
    for method in [Method::POST, Method::DELETE] {
        assert_eq!(status_of(served.request(method, &path)).await, 403);
    }

    let key = served.get(&path).await["config"]["s3.access-key-id"].as_str().unwrap().to_owned();
    let object = |method, url: &str, key: &str| {
        let authorization =
            format!("AWS4-HMAC-SHA256 Credential={key}/20270101/us-east-1/s3/aws4_request");
        served
            .request(method, url.strip_prefix("s3:/").unwrap())
            .header("authorization", authorization)
    };
    let (own, others) =
        (project.load().await.metadata_location, other.load().await.metadata_location);
    assert_eq!(
        object(Method::GET, &own, &key)
            .header("range", "bytes=0-0")
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap(),
        "{"
    );
    assert_eq!(status_of(object(Method::GET, &own, "another")).await, 403);
    assert_eq!(status_of(object(Method::PUT, &own, &key)).await, 403);
    assert_eq!(status_of(object(Method::GET, &others, &key)).await, 404);
}

#[tokio::test]
async fn the_sql_endpoint_reaches_only_the_tables_and_keeps_to_its_limits() {
    let (project, other) = (with_rows(Setup::Rest, 0..5).await, with_rows(Setup::Rest, 0..1).await);
    let limits = ["--query-rows", "2", "--query-memory", "300MiB"];
    let served = Served::start(&project, None, &limits).await;
    let file = project.path(&project.write("secret.csv", "a\n1\n")).display().to_string();
    for (query, words) in [
        (format!("SELECT * FROM '{file}'"), "there is no table"),
        (format!("SELECT * FROM read_csv('{file}')"), "not found"),
        (format!("SELECT * FROM {}", other.table), "there is no table"),
        (format!("CREATE EXTERNAL TABLE x STORED AS CSV LOCATION '{file}'"), "found: CSV"),
        (format!("CREATE EXTERNAL TABLE x STORED AS PARQUET LOCATION '{file}'"), "only SELECT"),
        (format!("COPY (SELECT 2) TO '{file}'"), "only SELECT"),
        ("SELECT 1 AS a INTO x".into(), "not supported"),
        (
            "SELECT length(repeat('x', 1000000000 + n)) FROM t WHERE n = 0".into(),
            "needs more than its 300",
        ),
    ] {
        let reply = served.sql(&query).await;
        assert_mentions(
            reply["error"]["message"].as_str().unwrap_or_else(|| panic!("{query}: {reply}")),
            &[words],
        );
    }
    let expected =
        json!({"columns": [{"name": "n", "numeric": true}], "rows": [[0], [1]], "truncated": true});
    assert_eq!(served.sql("SELECT n FROM t ORDER BY n").await, expected);
    assert_eq!(std::fs::read_to_string(file).unwrap(), "a\n1\n");
}

#[tokio::test]
async fn a_query_that_takes_too_long_is_ended_and_the_server_lives_on() {
    let project = with_rows(Setup::Rest, 0..1).await;
    let served = Served::start(&project, None, &["--query-timeout", "5s"]).await;
    let reply = served.sql("SELECT sum(value % 7) FROM range(1000000000000)").await;
    assert_mentions(&reply["error"]["message"], &["took longer than its 5s"]);
    assert_eq!(served.sql("SELECT 1 AS n").await["rows"], json!([[1]]));
}
