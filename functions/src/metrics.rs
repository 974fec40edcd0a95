//! Metrics in CloudWatch's embedded format: log lines that it turns into metrics.

use serde_json::json;

use crate::Function;

impl Function {
    /// Leaves out the metrics that have no value. Those named `…Seconds` are in seconds.
    pub fn measure(&self, pipeline: &str, metrics: &[(&str, Option<u64>)]) {
        let mut line = json!({"Deployment": self.deployment_name, "Pipeline": pipeline});
        let mut definitions = Vec::new();
        for (name, value) in metrics.iter().filter(|(_, value)| value.is_some()) {
            line[*name] = json!(value);
            definitions.push(json!({"Name": name, "Unit": if name.ends_with("Seconds") { "Seconds" } else { "Count" }}));
        }
        line["_aws"] = json!({
            "Timestamp": self.deployment.lake.host.now(),
            "CloudWatchMetrics": [{"Namespace": "Frazil", "Dimensions": [["Deployment", "Pipeline"]], "Metrics": definitions}],
        });
        println!("{line}");
    }
}
