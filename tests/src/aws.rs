//! Resources in the emulated AWS services.

use frazil_pipeline::connect_aws;
use frazil_table::aws::{Api, SECRETS_MANAGER};
use serde_json::{Value, json};

use crate::{service, unique_name};

/// Gives its ARN.
pub async fn create_secret(value: &Value) -> String {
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
