//! Resources in the emulated AWS services.

use frazil_pipeline::connect_aws;
use frazil_table::aws::{Api, DYNAMODB, SECRETS_MANAGER};
use serde_json::{Value, json};

use crate::{service, unique_name};

/// Gives its ARN.
pub async fn create_secret(value: &Value) -> String {
    // Without an endpoint, the call would go to AWS.
    service("AWS_ENDPOINT_URL");
    let api = Api::new(&connect_aws().await, SECRETS_MANAGER, &service("AWS_REGION"));
    let input = json!({"Name": unique_name(), "SecretString": value.to_string()});
    api.call("CreateSecret", "a test", &input, &[]).await.unwrap().unwrap()["ARN"]
        .as_str()
        .unwrap()
        .into()
}

/// Gives its ARN. The emulator keeps its objects itself, so S3 must be pointed there.
pub async fn create_table_bucket(name: &str) -> String {
    let request = crate::http::client()
        .put(format!("{}/buckets", service("AWS_ENDPOINT_URL")))
        .header(
            "authorization",
            "AWS4-HMAC-SHA256 Credential=frazil/20260101/us-east-1/s3tables/aws4_request",
        )
        .json(&json!({"name": name}));
    request.send().await.unwrap().json::<Value>().await.unwrap()["arn"].as_str().unwrap().into()
}

async fn call_dynamodb(operation: &str, input: Value) {
    service("AWS_ENDPOINT_URL_DYNAMODB");
    let api = Api::new(&connect_aws().await, DYNAMODB, &service("AWS_REGION"));
    api.call(operation, "a test's table", &input, &[]).await.unwrap().unwrap();
}

pub async fn create_ledger_table(name: &str) {
    let input = json!({
        "TableName": name,
        "BillingMode": "PAY_PER_REQUEST",
        "AttributeDefinitions": [
            {"AttributeName": "pk", "AttributeType": "S"},
            {"AttributeName": "sk", "AttributeType": "S"},
        ],
        "KeySchema": [
            {"AttributeName": "pk", "KeyType": "HASH"},
            {"AttributeName": "sk", "KeyType": "RANGE"},
        ],
    });
    call_dynamodb("CreateTable", input).await;
}

pub async fn delete_ledger_table(name: &str) {
    call_dynamodb("DeleteTable", json!({"TableName": name})).await;
}
