//! `frazil check --live`.

use frazil_tests::http::{Server, json_reply};
use frazil_tests::kafka::{self, TIMEOUT, Topic};
use frazil_tests::project::{Project, Setup, failed, succeeded};
use frazil_tests::{assert_mentions, service};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::Producer;
use rdkafka::{Offset, TopicPartitionList};
use serde_json::{Value, json};

fn safe_mapping(project: &Project) -> Value {
    json!({
        "Topics": [project.name], "State": "Enabled", "StartingPosition": "TRIM_HORIZON", "BatchSize": 10000,
        "MaximumBatchingWindowInSeconds": 20, "MaximumRetryAttempts": -1, "FunctionResponseTypes": [],
        "MetricsConfig": {"Metrics": ["EventCount"]}, "AmazonManagedKafkaEventSourceConfig": {"ConsumerGroupId": project.name},
    })
}

/// No emulator holds Kafka mappings, so these come from a stand-in, on its second page.
async fn check_live(project: &Project, mappings: Value) -> std::process::Output {
    let lambda = Server::start(move |request: hyper::Request<_>| {
        let is_second_page = request.uri().query().unwrap().ends_with("-ingest&Marker=next");
        let page = if is_second_page {
            json!({"EventSourceMappings": mappings})
        } else {
            json!({"NextMarker": "next"})
        };
        async move { json_reply(200, &page) }
    })
    .await;
    project
        .command(&["check", "--live"])
        .env("AWS_ENDPOINT_URL_LAMBDA", lambda.url())
        .output()
        .await
        .unwrap()
}

#[tokio::test]
async fn check_live_passes_a_sound_setup_and_fails_each_unsafe_mapping() {
    let project = Project::new(Setup::Glue, "").await;
    Topic::create(&project.name, 2).await.produce_numbered(0..4);
    let printed = succeeded(check_live(&project, json!([safe_mapping(&project)])).await);
    assert_mentions(
        printed,
        &["can be written and read", "its settings are safe", "has 2 partitions", "Passed."],
    );

    for (key, value, mend) in [
        ("StartingPosition", json!("LATEST"), "TRIM_HORIZON"),
        ("MaximumRetryAttempts", json!(3), "MaximumRetryAttempts to -1"),
        ("MaximumRecordAgeInSeconds", json!(60), "MaximumRecordAgeInSeconds to -1"),
        (
            "FunctionResponseTypes",
            json!(["ReportBatchItemFailures"]),
            "Remove FunctionResponseTypes",
        ),
        (
            "DestinationConfig",
            json!({"OnFailure": {"Destination": "arn:aws:sqs:us-east-1:1:q"}}),
            "use S3",
        ),
        (
            "AmazonManagedKafkaEventSourceConfig",
            json!({"ConsumerGroupId": "g", "SchemaRegistryConfig": {"SchemaRegistryURI": "u"}}),
            "S3 failure destination",
        ),
        ("State", json!("Disabled"), "not `paused`"),
        ("ConsumptionMode", json!("Queue"), "without ConsumptionMode"),
        ("LastProcessingResult", json!("PROBLEM: no route"), "reports a problem"),
        ("Topics", json!(["another"]), "nothing reads the topic"),
    ] {
        let mut mapping = safe_mapping(&project);
        mapping[key] = value;
        assert_mentions(
            failed(check_live(&project, json!([mapping])).await),
            &["FAILED   mapping of", mend],
        );
    }

    let mut risky = safe_mapping(&project);
    for (key, value) in [
        ("FilterCriteria", json!({"Filters": [{"Pattern": "{}"}]})),
        ("DestinationConfig", json!({"OnFailure": {"Destination": "arn:aws:s3:::failures"}})),
        ("BisectBatchOnFunctionError", json!(true)),
        ("BatchSize", json!(100)),
        ("MaximumBatchingWindowInSeconds", json!(300)),
        ("ProvisionedPollerConfig", json!({"MinimumPollers": 1})),
        ("MetricsConfig", json!({})),
    ] {
        risky[key] = value;
    }
    assert_mentions(
        succeeded(check_live(&project, json!([risky])).await),
        &[
            "a filter",
            "`frazil replay`",
            "bisects",
            "BatchSize",
            "too long",
            "EventCount",
            "6 warnings",
        ],
    );
}

#[tokio::test]
async fn check_live_names_transactions_and_a_group_that_is_ahead_of_an_empty_table() {
    let mut project = Project::new(Setup::Glue, "").await;
    let topic = Topic::create(&project.name, 1).await;
    let producer = topic.transactional_producer();
    producer.begin_transaction().unwrap();
    topic.produce_with(&producer, ["{}", "{}"]);
    let mappings = json!([safe_mapping(&project)]);
    assert_mentions(
        failed(check_live(&project, mappings.clone()).await),
        &["is written in transactions"],
    );
    producer.commit_transaction(TIMEOUT).unwrap();
    assert_mentions(
        failed(check_live(&project, mappings.clone()).await),
        &["is written in transactions"],
    );
    project.reconfigure("accept_aborted_transactions = true").await;
    succeeded(check_live(&project, mappings.clone()).await);

    let member: BaseConsumer =
        kafka::client_config().set("group.id", &project.name).create().unwrap();
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(&project.name, 0, Offset::Offset(2)).unwrap();
    member.commit(&offsets, CommitMode::Sync).unwrap();
    assert_mentions(
        failed(check_live(&project, mappings.clone()).await),
        &["already has offsets", "--from earliest"],
    );
    project.frazil(&["run", "--from", "earliest"]).await;
    assert_mentions(succeeded(check_live(&project, mappings).await), &["Passed."]);
}

#[tokio::test]
async fn check_live_names_a_table_that_began_late_and_a_derived_column_that_athena_cannot_read() {
    let derive = "[[pipeline.derive]]\ntable = '{ns}.d'\nsql = \"SELECT n, TIME '12:00:00' AS noon FROM source\"";
    let project = Project::new(Setup::Glue, derive).await;
    Topic::create(&project.name, 1).await.produce_numbered(0..4);
    let check = async || succeeded(check_live(&project, json!([safe_mapping(&project)])).await);
    project.frazil(&["run", "--from", "2"]).await;
    assert_mentions(
        check().await,
        &["begins after Kafka's earliest offset in 1 partition", ".d: `noon`", "2 warnings"],
    );
    project.frazil(&["run", "--from", "earliest"]).await;
    assert_mentions(check().await, &["1 warning."]);
}

#[tokio::test]
async fn check_live_reports_every_broken_service_at_once() {
    let project = Project::local("").await;
    let services = format!(
        "[catalog]\ntype = 'glue'\nwarehouse = 's3://no-such-bucket'\n[ledger]\ndynamodb_table = 'absent'\n[kafka]\nbootstrap_servers = '{}'",
        service("FRAZIL_TEST_KAFKA")
    );
    project.write_config(&services, "");
    assert_mentions(
        failed(check_live(&project, json!([safe_mapping(&project)])).await),
        &["FAILED   ledger", "NoSuchBucket", "does not exist on", "3 checks failed"],
    );
}
