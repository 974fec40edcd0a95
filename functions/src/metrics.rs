//! Metrics in CloudWatch's embedded format: log lines that it turns into metrics.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

pub fn now_in_milliseconds() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

/// Leaves out the metrics that have no value. Those named `…Seconds` are in seconds.
pub fn emit(deployment: &str, pipeline: &str, metrics: &[(&str, Option<u64>)]) {
    let mut line = json!({"Deployment": deployment, "Pipeline": pipeline});
    let mut definitions = Vec::new();
    for (name, value) in metrics.iter().filter(|(_, value)| value.is_some()) {
        line[*name] = json!(value);
        definitions.push(json!({"Name": name, "Unit": if name.ends_with("Seconds") { "Seconds" } else { "Count" }}));
    }
    line["_aws"] = json!({
        "Timestamp": now_in_milliseconds(),
        "CloudWatchMetrics": [{"Namespace": "Frazil", "Dimensions": [["Deployment", "Pipeline"]], "Metrics": definitions}],
    });
    println!("{line}");
}
