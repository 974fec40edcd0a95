//! Real records through the real binaries, read back by other engines.

use frazil_pipeline::event;
use frazil_tests::engines::Engine;
use frazil_tests::kafka::Topic;
use frazil_tests::lambda::Function;
use frazil_tests::project::{Project, Setup, succeeded};
use frazil_tests::proxy::{AWS_ENDPOINTS, Fate, Proxy};
use frazil_tests::{assert_mentions, data, program, records, service};
use futures::future::join_all;
use serde_json::json;
use tokio::process::Command;

fn assert_holds_the_trips(project: &Project, trips: &data::Trips) {
    let sql = "SELECT count(*) AS trips, sum(CAST(total_amount AS DECIMAL(12,2))) AS total FROM t";
    project.assert_every_engine_reads(
        sql,
        json!([{"trips": trips.lines.len(), "total": trips.total}]),
    );
    project.assert_rows_once(trips.lines.len());
}

#[tokio::test]
async fn trips_go_from_kafka_through_the_three_functions_into_glue() {
    let (project, trips) = (Project::new(Setup::Glue, "").await, data::trips());
    let topic = Topic::create(&project.name, 6).await;
    topic.produce(&trips.lines);

    let mut ingest = Function::start(&project, "ingest", &[]).await;
    let (poller, size) =
        (topic.poller((0..6).map(|partition| (partition, 0))), trips.lines.len() / 30);
    for number in 0..30 {
        let event = event::encode(&poller.batch(size));
        assert_eq!(ingest.invoke(event.clone()).await.unwrap()["rows"], size);
        if number % 4 == 0 {
            assert_eq!(
                ingest.invoke(event).await.unwrap(),
                json!({"rows": 0, "rescued": 0, "dead_letters": 0, "duplicates": size})
            );
        }
    }
    let committed = Function::start(&project, "commit", &[]).await.invoke("{}").await.unwrap();
    assert_eq!(committed[&project.table]["rows"], trips.lines.len());
    assert_holds_the_trips(&project, &trips);

    let compacted = Function::start(&project, "compact", &[]).await.invoke("{}").await.unwrap();
    assert!(compacted[&project.table]["files_replaced"].as_u64() >= Some(29), "{compacted}");
    assert_eq!(
        project.spark("SELECT operation FROM {table}.snapshots ORDER BY committed_at"),
        json!([{"operation": "append"}, {"operation": "replace"}])
    );
    assert_holds_the_trips(&project, &trips);
}

#[tokio::test]
async fn trips_go_through_frazil_run_into_a_rest_catalog() {
    let (project, trips) = (
        Project::new(Setup::Rest, "partition_by = 'month(tpep_pickup_datetime)'").await,
        data::trips(),
    );
    Topic::create(&project.name, 6).await.produce(&trips.lines);
    project.frazil(&["run", "--until-end"]).await;
    assert_holds_the_trips(&project, &trips);
    assert_mentions(project.frazil(&["run", "--until-end"]).await, &[": 0 rows"]);
}

#[tokio::test]
async fn trips_go_from_a_file_into_the_local_default() {
    let (project, trips) =
        (Project::local("columns = { total_amount = 'decimal(10,2)' }").await, data::trips());
    let file = project.write("trips.jsonl", trips.lines.join("\n"));
    project.frazil(&["ingest", "--topic", &project.name, &file]).await;
    project.frazil(&["commit"]).await;
    assert_mentions(
        project.frazil(&["ingest", "--topic", &project.name, &file]).await,
        &[": 0 rows"],
    );
    project.frazil(&["compact"]).await;
    assert_holds_the_trips(&project, &trips);
}

#[tokio::test]
async fn a_warm_invocation_makes_one_ledger_read_one_ledger_write_and_one_put() {
    let (project, trips) = (Project::new(Setup::Glue, "").await, data::trips());
    let proxies =
        join_all(AWS_ENDPOINTS.map(|variable| Proxy::start(variable, |_| Fate::Pass))).await;
    let mut ingest =
        Function::start(&project, "ingest", &Vec::from_iter(proxies.iter().map(Proxy::setting)))
            .await;
    let mut requests_for = async |event: Vec<u8>| {
        ingest.invoke(event).await.unwrap();
        proxies.iter().flat_map(Proxy::take_operations).collect::<Vec<_>>()
    };
    let mut events = records::full_events(&project.name, &trips.lines).map(|(event, _)| event);
    requests_for(events.next().unwrap()).await;

    let event = events.next().unwrap();
    assert_eq!(requests_for(event.clone()).await, ["PUT", "BatchGetItem", "TransactWriteItems"]);
    assert_eq!(requests_for(event).await, ["BatchGetItem"]);

    // Timestamps on this many days, and so in as many partitions.
    for (days, puts) in [(4, 4), (700, 1)] {
        let mut batch = records::numbered(&project.name, []);
        for day in 0..days {
            let value = batch.store(trips.lines[0].as_bytes());
            batch.push(0, days * 100_000 + day, Some(day * records::DAY_MS), None, Some(value));
        }
        assert_eq!(
            requests_for(event::encode(&batch)).await,
            [vec!["PUT"; puts], vec!["BatchGetItem", "TransactWriteItems"]].concat()
        );
    }
}

#[tokio::test]
async fn a_function_names_what_is_wrong_logs_no_value_and_lives_on() {
    let project = Project::new(Setup::Glue, "").await;
    let mut ingest = Function::start(&project, "ingest", &[]).await;
    let stray =
        ingest.invoke(event::encode(&records::numbered("other-topic", 0..1))).await.unwrap_err();
    assert_eq!(stray["errorType"], "Misconfigured");
    assert_mentions(&stray["errorMessage"], &["no pipeline reads the topic", "other-topic"]);
    assert_mentions(
        ingest.invoke(r#"{"records":"hunter2"}"#).await.unwrap_err(),
        &["not a Kafka event"],
    );

    let event = event::encode(&records::values(
        &project.name,
        0,
        ["hunter2", r#"{"a":1}"#, r#"{"a":"hunter2"}"#],
    ));
    assert_eq!(
        ingest.invoke(event).await.unwrap(),
        json!({"rows": 2, "rescued": 1, "dead_letters": 1, "duplicates": 0})
    );
    let log = std::fs::read_to_string(project.path("ingest.log")).unwrap();
    assert!(log.contains("ingested") && !log.contains("hunter2"), "{log}");
}

#[tokio::test]
async fn a_function_on_lambda_refuses_to_keep_its_ledger_on_disk() {
    let project = Project::local("").await;
    let mut ingest = Function::start(
        &project,
        "ingest",
        &[("AWS_LAMBDA_INITIALIZATION_TYPE", "on-demand".into())],
    )
    .await;
    assert!(!ingest.process.wait().await.unwrap().success());
    assert_mentions(
        std::fs::read_to_string(project.path("ingest.log")).unwrap(),
        &["needs a [catalog]"],
    );
}

#[tokio::test]
async fn the_demo_needs_nothing_and_its_snippets_work_as_printed() {
    let folder = tempfile::Builder::new().prefix("it's a folder ").tempdir().unwrap();
    let printed = succeeded(
        Command::new(program("frazil"))
            .arg("demo")
            .env_clear()
            .current_dir(&folder)
            .output()
            .await
            .unwrap(),
    );
    assert_mentions(&printed, &["committed 119,999 rows", "1 dead letter", "15,000 duplicates"]);

    let snippets = &printed[printed.find("# Read it with DuckDB").unwrap()..];
    let mut python = Command::new(service("FRAZIL_TEST_PYTHON"));
    python.args(["-c", snippets]).env("HOME", service("FRAZIL_TEST_DUCKDB_HOME"));
    assert_mentions(succeeded(python.output().await.unwrap()), &["card", "cash", "119999 rows"]);
}

#[tokio::test]
async fn the_sample_events_land_as_their_names_say() {
    let project = Project::local("").await;
    let samples = frazil_tests::repository().join("events");
    std::fs::copy(samples.join("frazil.toml"), project.path("frazil.toml")).unwrap();
    succeeded(
        project.command(&["ingest"]).args(data::json_files(&samples)).output().await.unwrap(),
    );
    assert_mentions(project.frazil(&["commit"]).await, &["7 rows", "1 dead letter"]);
    let request = json!({"table": project.address("bronze.raw_trips"), "sql": "SELECT sum(fare) AS fares, max(_rescued) AS rescued FROM t"});
    assert_eq!(
        Engine::DuckDb.ask(&request),
        [json!({"fares": "71.25", "rescued": r#"{"zone":"unknown"}"#})]
    );
}
