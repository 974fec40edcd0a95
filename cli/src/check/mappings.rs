//! Settings of Lambda's event source mappings that lose records, or cost too much.

use frazil_config::{Config, Pipeline};
use frazil_pipeline::Deployment;
use frazil_table::aws::{Api, LAMBDA};
use serde_json::Value;

use super::Findings;
use crate::terraform;

/// `None` where there is no ingest function to have any.
pub(super) async fn list(
    findings: &mut Findings,
    config: &Config,
    deployment: &Deployment,
) -> Option<Vec<Value>> {
    let function = format!("{}-ingest", terraform::deployment_name(config).ok()?);
    let listed = async {
        let (aws, region) = deployment.services.aws_with_region().await?;
        let (api, mut mappings, mut marker) =
            (Api::new(aws, LAMBDA, region), Vec::new(), None::<String>);
        loop {
            let query = Vec::from_iter(
                [("FunctionName", &*function)]
                    .into_iter()
                    .chain(marker.as_deref().map(|marker| ("Marker", marker))),
            );
            let page = api
                .get("ListEventSourceMappings", &["2015-03-31", "event-source-mappings"], &query)
                .await?
                .unwrap_or_default();
            mappings.extend(page["EventSourceMappings"].as_array().into_iter().flatten().cloned());
            marker = page["NextMarker"].as_str().map(String::from);
            if marker.is_none() {
                return anyhow::Ok(mappings);
            }
        }
    };
    let mappings =
        findings.attempt("Lambda", listed.await, "You need lambda:ListEventSourceMappings")?;
    if mappings.is_empty() {
        findings.warn("Lambda", format!("{function} has no event source mapping. That is right before `terraform apply`, and with `frazil run`"));
        return None;
    }
    for topic in mappings.iter().filter_map(|mapping| mapping["Topics"][0].as_str()) {
        if !config.pipelines.iter().any(|pipeline| pipeline.topic == topic) {
            findings.fail(topic, "has a mapping but no pipeline, so every invocation fails. Add a pipeline, or remove the mapping");
        }
    }
    Some(mappings)
}

/// Gives the consumer groups of the pipeline's mappings.
pub(super) fn check(findings: &mut Findings, pipeline: &Pipeline, live: &[Value]) -> Vec<String> {
    let subject = format!("mapping of {}", pipeline.topic);
    let mappings: Vec<_> =
        live.iter().filter(|mapping| mapping["Topics"][0] == *pipeline.topic).collect();
    match mappings.len() {
        0 => findings.fail(&subject, "there is none, so nothing reads the topic. `terraform apply` creates it"),
        1 => {}
        _ => findings.warn(&subject, "there are several. No record is doubled, but each is paid for twice. Remove all but one"),
    }
    for mapping in &mappings {
        let before = findings.failures + findings.warnings;
        losses(pipeline, mapping).for_each(|text| findings.fail(&subject, text));
        risks(pipeline, mapping).for_each(|text| findings.warn(&subject, text));
        if before == findings.failures + findings.warnings {
            findings.pass(&subject, "its settings are safe");
        }
    }
    let group = |mapping: &&Value| {
        kafka_settings(mapping)["ConsumerGroupId"]
            .as_str()
            .or(mapping["UUID"].as_str())
            .map(String::from)
    };
    mappings.iter().filter_map(group).collect()
}

fn kafka_settings(mapping: &Value) -> &Value {
    mapping
        .get("AmazonManagedKafkaEventSourceConfig")
        .unwrap_or(&mapping["SelfManagedKafkaEventSourceConfig"])
}

/// The service to which Lambda sends the batches that it gives up on.
fn destination(mapping: &Value) -> Option<&str> {
    let address = mapping["DestinationConfig"]["OnFailure"]["Destination"]
        .as_str()
        .filter(|address| !address.is_empty())?;
    Some(if address.starts_with("arn:") { address.split(':').nth(2)? } else { "kafka" })
}

fn is_filled(list: &Value) -> bool {
    list.as_array().is_some_and(|items| !items.is_empty())
}

fn found<const N: usize>(rules: [(bool, &'static str); N]) -> impl Iterator<Item = &'static str> {
    rules.into_iter().filter_map(|(is_broken, text)| is_broken.then_some(text))
}

fn losses(pipeline: &Pipeline, mapping: &Value) -> impl Iterator<Item = &'static str> + use<> {
    let is_limited = |key: &str| mapping[key].as_i64().is_some_and(|limit| limit >= 0);
    let has_registry =
        kafka_settings(mapping)["SchemaRegistryConfig"]["SchemaRegistryURI"].is_string();
    let format = kafka_settings(mapping)["SchemaRegistryConfig"]["EventRecordFormat"].as_str();
    let expected = pipeline.encoding.through_lambda.map(terraform::event_record_format);
    let is_queue = [mapping, kafka_settings(mapping)].iter().any(|settings| {
        settings["ConsumptionMode"].as_str().is_some_and(|mode| mode.eq_ignore_ascii_case("queue"))
    });
    found([
        (
            mapping["StartingPosition"] == "LATEST",
            "it starts at LATEST, which can miss records whenever it changes. Create it anew at TRIM_HORIZON or AT_TIMESTAMP",
        ),
        (
            is_limited("MaximumRetryAttempts"),
            "it limits retries, and so skips batches during an outage. Set MaximumRetryAttempts to -1",
        ),
        (
            is_limited("MaximumRecordAgeInSeconds"),
            "it skips old records. Set MaximumRecordAgeInSeconds to -1",
        ),
        (
            is_filled(&mapping["FunctionResponseTypes"]),
            "it takes partial responses, which Frazil does not give. Remove FunctionResponseTypes",
        ),
        (
            is_queue,
            "it consumes as a queue, so a batch may lack records between its first and last. Create it anew without ConsumptionMode",
        ),
        (
            destination(mapping).is_some_and(|service| service != "s3"),
            "its failure destination makes Lambda skip a batch after ten retries, and is not one that `frazil replay` reads. Remove it, or use S3",
        ),
        (
            has_registry && destination(mapping) != Some("s3"),
            "Lambda's schema registry drops the records that it cannot decode. Remove it and let Frazil decode, or add an S3 failure destination",
        ),
        (
            has_registry && format != expected,
            "its registry integration gives another format than `through_lambda` says. `terraform apply` makes them agree",
        ),
        (
            mapping["State"] == "Disabled" && !pipeline.reading.paused,
            "it is disabled, but the pipeline is not `paused`. `terraform apply` enables it",
        ),
        (
            mapping["LastProcessingResult"]
                .as_str()
                .is_some_and(|result| result.starts_with("PROBLEM")),
            "Lambda reports a problem. `aws lambda list-event-source-mappings` shows it as LastProcessingResult",
        ),
    ])
}

fn risks(pipeline: &Pipeline, mapping: &Value) -> impl Iterator<Item = &'static str> + use<> {
    let counts_events = mapping["MetricsConfig"]["Metrics"]
        .as_array()
        .is_some_and(|groups| groups.contains(&"EventCount".into()));
    let window = mapping["MaximumBatchingWindowInSeconds"].as_u64().unwrap_or(0);
    found([
        (
            is_filled(&mapping["FilterCriteria"]["Filters"]),
            "it has a filter, and what that leaves out counts as taken. Remove it unless that is meant",
        ),
        (
            destination(mapping) == Some("s3"),
            "after ten retries Lambda sends a batch to S3 and moves on. Run `frazil replay` on that bucket after an outage",
        ),
        (
            mapping["BisectBatchOnFunctionError"] == true,
            "it bisects failed batches, which only makes small files. Turn BisectBatchOnFunctionError off",
        ),
        (
            mapping["BatchSize"].as_u64() < Some(10_000),
            "small batches cost more for each record. Set BatchSize to 10000",
        ),
        (
            window == 0,
            "it has no batch window, so a trickle of records makes a file for each. Set MaximumBatchingWindowInSeconds",
        ),
        (
            window > pipeline.reading.mapping_window(),
            "its batch window is too long for `freshness`. `terraform apply` shortens it",
        ),
        (
            !counts_events && mapping["ProvisionedPollerConfig"]["MinimumPollers"].is_number(),
            "it does not count dropped records. Turn on the EventCount metrics",
        ),
        (
            mapping["State"] == "Enabled" && pipeline.reading.paused,
            "it is enabled, though the pipeline is `paused`. `terraform apply` disables it",
        ),
    ])
}
