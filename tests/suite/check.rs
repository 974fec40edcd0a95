//! `init`, `check`, `terraform`, and the generated schema and completions.

use frazil_tests::project::{Project, succeeded};
use frazil_tests::{assert_mentions, service};
use serde_json::{Value, json};
use tokio::process::Command;

const CLUSTER: &str = "arn:aws:kafka:eu-west-1:111122223333:cluster/main/1a2b-2";

async fn plan(project: &Project) -> Value {
    let outer: Value = serde_json::from_str(&project.frazil(&["terraform"]).await).unwrap();
    serde_json::from_str(outer["json"].as_str().unwrap()).unwrap()
}

#[tokio::test]
async fn init_writes_a_config_that_checks_deploys_and_fits_its_schema() {
    let project = Project::local("").await;
    assert_mentions(project.frazil_fails(&["init"]).await, &["was not written", "exists"]);
    std::fs::remove_file(project.path("frazil.toml")).unwrap();
    assert_mentions(
        project.frazil_fails(&["init", "--topic", "a\"\nb"]).await,
        &["Kafka topic's name"],
    );
    project.frazil(&["init", "--warehouse", "s3://lake/w", "--cluster-arn", CLUSTER]).await;
    assert_mentions(project.frazil(&["check"]).await, &["Passed."]);

    let plan = plan(&project).await;
    assert_eq!(
        plan["topics"]["taxi.raw_trips"],
        json!({"consumer_group": "frazil.lambda.taxi.raw_trips", "starting_position": "TRIM_HORIZON", "starting_timestamp": null,
               "batch_window_seconds": 20, "enabled": true, "lambda_validates": []})
    );
    assert_eq!(
        plan["pipelines"]["bronze.raw_trips"]["tables"][1]["location"],
        "s3://lake/w/bronze.db/raw_trips_dead_letters"
    );
    assert_eq!(plan["kafka"]["auth"], "iam");

    // Every commented setting is a valid one too.
    let text = std::fs::read_to_string(project.path("frazil.toml")).unwrap();
    let uncommented = text
        .lines()
        .map(|line| if line.contains(" = ") { line.trim_start_matches("# ") } else { line });
    project.write("frazil.toml", Vec::from_iter(uncommented).join("\n"));
    project.frazil(&["check"]).await;
    let validate = "import json, sys, tomllib, jsonschema\n\
        schema, config = json.load(open('frazil.schema.json')), tomllib.load(open('frazil.toml', 'rb'))\n\
        jsonschema.validate(config, schema)\n\
        config['pipeline'][0]['tabel'] = 'x'\n\
        assert not jsonschema.Draft7Validator(schema).is_valid(config)";
    let mut python = Command::new(service("FRAZIL_TEST_PYTHON"));
    succeeded(python.args(["-c", validate]).current_dir(project.path("")).output().await.unwrap());
}

#[tokio::test]
async fn completions_complete_a_command() {
    let project = Project::local("").await;
    let script = project.frazil(&["completions", "bash"]).await;
    let ask = format!(
        "{script}\nCOMP_WORDS=(frazil chec); COMP_CWORD=1; _frazil frazil chec frazil; echo $COMPREPLY"
    );
    project.write("ask", ask);
    assert_eq!(
        succeeded(Command::new("bash").arg(project.path("ask")).output().await.unwrap()),
        "check\n"
    );
}

#[tokio::test]
async fn terraform_refuses_what_would_lose_records_or_leak() {
    let project = Project::local("").await;
    let aws = format!(
        "[catalog]\ntype = 'glue'\nwarehouse = 's3://lake'\n[ledger]\ndynamodb_table = 'frazil'\n[kafka]\ncluster_arn = '{CLUSTER}'"
    );
    let second = format!("[[pipeline]]\ntopic = '{}'\ntable = 'n.other'", project.name);
    for (services, settings, cause) in [
        (aws.clone(), "start = 'latest'".into(), "can miss records"),
        (aws.clone(), format!("paused = true\n{second}"), "share one event source mapping"),
        (format!("{aws}\nproperties.sasl.password = 'hunter2'"), String::new(), "knows nothing of"),
        (
            format!(
                "{aws}\nauth = 'mtls'\ncredentials_secret = 'arn:aws:secretsmanager:r:1:secret:s'"
            ),
            String::new(),
            "six characters",
        ),
        (
            format!("{aws}\nauth = 'scram-sha-512'\ncredentials_env = 'X'"),
            String::new(),
            "needs `credentials_secret`",
        ),
        (String::new(), String::new(), "needs a [catalog]"),
    ] {
        project.write_config(&services, &settings);
        let printed = project.frazil_fails(&["terraform"]).await;
        assert!(printed.contains(cause) && !printed.contains("hunter2"), "{printed}");
    }
    project.write_config(
        &format!("{aws}\nproperties.client.id = 'hunter2'"),
        &format!("freshness = '10s' # hunter2\n{second}"),
    );
    let plan = plan(&project).await;
    assert!(!plan.to_string().contains("hunter2"), "{plan}");
    assert_eq!(plan["topics"][&project.name]["batch_window_seconds"], 2);
    assert_mentions(&plan["pipelines"][&project.table]["commit_event"], &["repeat_for_seconds"]);
}

#[tokio::test]
async fn check_names_what_athena_or_snowflake_cannot_read_and_writes_nothing() {
    let project = Project::local("columns = { f = 'fixed(4)', m = 'map<double, int>', 'geo.zone' = 'int' }\npartition_by = 'geo.zone'\nformat_version = 3").await;
    std::fs::remove_dir_all(project.path("frazil-data")).unwrap();
    assert_mentions(
        project.frazil(&["check"]).await,
        &[
            "`f`: Athena cannot read fixed",
            "nested field `geo.zone`",
            "format 3",
            "`m`: Snowflake cannot read",
            "4 warnings",
        ],
    );
    assert!(!project.path("frazil-data").exists());
}
