//! `frazil run` on a broker's TLS, SCRAM, PLAIN, mTLS and IAM listeners.

use frazil_tests::http::{Server, json_reply};
use frazil_tests::kafka::Topic;
use frazil_tests::project::{Project, failed, succeeded};
use frazil_tests::{assert_mentions, aws, service};
use serde_json::json;

const PASSWORD: &str = r#"pa ss"word"#;

fn pem(name: &str) -> String {
    format!("{}/{name}", service("FRAZIL_TEST_CERTIFICATES"))
}

/// A project on a topic of three records, with these lines in `[kafka]`.
async fn project(kafka: &str) -> Project {
    let project = Project::local("").await;
    Topic::create(&project.name, 1).await.produce_numbered(0..3);
    project.write_config(&format!("[kafka]\n{kafka}"), "");
    project
}

fn on(listener: &str, settings: &str) -> String {
    let servers = service(&format!("FRAZIL_TEST_KAFKA_{listener}"));
    format!("bootstrap_servers = '{servers}'\nroot_ca_file = '{}'\n{settings}", pem("ca.pem"))
}

async fn assert_reads(kafka: String, environment: &[(&str, &str)]) {
    let project = project(&kafka).await;
    let output =
        project.command(&["run", "--until-end"]).envs(environment.iter().copied()).output();
    assert_mentions(succeeded(output.await.unwrap()), &[": 3 rows"]);
}

#[tokio::test]
async fn each_kind_of_login_reads_the_topic() {
    let text = |name| std::fs::read_to_string(pem(name)).unwrap();
    let scram = aws::create_secret(&json!({"username": "frazil", "password": PASSWORD})).await;
    let mutual = json!({"certificate": text("client.pem"), "privateKey": text("client-encrypted.key"), "privateKeyPassword": "key-password"});
    let mutual = aws::create_secret(&mutual).await;
    let files = format!(
        "certificate_file = '{}'\nprivate_key_file = '{}'",
        pem("client.pem"),
        pem("client.key")
    );
    let cases = [
        on("TLS", ""),
        on("SASL", "auth = 'iam'"),
        on("SASL", &format!("auth = 'scram-sha-512'\ncredentials_secret = '{scram}'")),
        on("SASL", "auth = 'scram-sha-256'\nusername = 'frazil'\npassword_env = 'PASSWORD'"),
        on(
            "SASL",
            &format!("auth = 'plain'\nusername = 'frazil'\npassword_secret = '{scram}#password'"),
        ),
        on("MTLS", &format!("auth = 'mtls'\n{files}")),
        on("MTLS", &format!("auth = 'mtls'\ncredentials_secret = '{mutual}'")),
    ];
    for kafka in cases {
        assert_reads(kafka, &[("PASSWORD", PASSWORD)]).await;
    }
}

#[tokio::test]
async fn msk_is_asked_for_its_brokers() {
    let msk = Server::start(async |request: hyper::Request<_>| {
        assert_eq!(
            request.uri().path(),
            "/v1/clusters/arn%3Aaws%3Akafka%3Aus-east-1%3A1%3Acluster%2Fc%2F1/bootstrap-brokers"
        );
        json_reply(200, &json!({"bootstrapBrokerStringSaslIam": service("FRAZIL_TEST_KAFKA_SASL")}))
    })
    .await;
    let kafka = format!(
        "cluster_arn = 'arn:aws:kafka:us-east-1:1:cluster/c/1'\nroot_ca_file = '{}'",
        pem("ca.pem")
    );
    assert_reads(kafka, &[("AWS_ENDPOINT_URL_KAFKA", &msk.url())]).await;
}

#[tokio::test]
async fn a_refused_login_names_its_cause_and_no_secret() {
    let scram =
        on("SASL", "auth = 'scram-sha-512'\nusername = 'frazil'\npassword_env = 'PASSWORD'");
    let untrusted =
        format!("bootstrap_servers = '{}'\ntls = true", service("FRAZIL_TEST_KAFKA_TLS"));
    let cases = [
        (scram.clone(), "PASSWORD", "invalid credentials"),
        (scram, "OTHER", "PASSWORD is not set"),
        (on("SASL", "auth = 'iam'"), "AWS_SECRET_ACCESS_KEY", "signature does not match"),
        (untrusted, "OTHER", "certificate verify failed"),
    ];
    let attempt = async |(kafka, variable, cause): (String, &str, &str)| {
        let project = project(&kafka).await;
        let printed = failed(
            project
                .command(&["run", "--until-end"])
                .env(variable, "hunter2")
                .output()
                .await
                .unwrap(),
        );
        assert!(printed.contains(cause) && !printed.contains("hunter2"), "{printed}");
    };
    futures::future::join_all(cases.map(attempt)).await;
}
