//! The event source mappings that a config asks for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use frazil_config::{Config, Pipeline, Start};
use serde::Serialize;

use super::deployment_name;

const MAX_GROUP_LENGTH: usize = 200;

/// One topic's event source mapping.
#[derive(PartialEq, Serialize)]
pub struct Mapping {
    pub consumer_group: String,
    starting_position: &'static str,
    starting_timestamp: Option<String>,
    batch_window_seconds: u64,
    enabled: bool,
    lambda_validates: Vec<&'static str>,
}

pub fn mappings(config: &Config) -> Result<BTreeMap<&str, Mapping>> {
    let mut mappings: BTreeMap<&str, Mapping> = BTreeMap::new();
    for pipeline in &config.pipelines {
        let mut wanted = mapping(deployment_name(config)?, pipeline)
            .with_context(|| format!("pipeline {}", pipeline.name))?;
        if let Some(other) = mappings.remove(&*pipeline.topic) {
            wanted.batch_window_seconds =
                wanted.batch_window_seconds.min(other.batch_window_seconds);
            ensure!(
                wanted == Mapping { batch_window_seconds: wanted.batch_window_seconds, ..other },
                "the pipelines of {} share one event source mapping, so they need the same `start`, `consumer_group` and `paused`, and with `through_lambda` the same formats",
                pipeline.topic
            );
        }
        mappings.insert(&pipeline.topic, wanted);
    }
    Ok(mappings)
}

fn mapping(deployment: &str, pipeline: &Pipeline) -> Result<Mapping> {
    let is_printable =
        pipeline.name.len() <= 255 && pipeline.name.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    ensure!(is_printable, "CloudWatch needs a `name` of up to 255 printable ASCII characters");
    let reading = &pipeline.reading;
    let (starting_position, time) = match reading.start {
        Start::Earliest => ("TRIM_HORIZON", None),
        Start::At(time) => ("AT_TIMESTAMP", Some(time)),
        Start::Latest => bail!(
            "with `start = \"latest\"` Lambda can miss records whenever its mapping changes: give the present time instead"
        ),
    };
    let consumer_group =
        reading.consumer_group.clone().unwrap_or(format!("{deployment}.lambda.{}", pipeline.topic));
    ensure!(
        consumer_group.len() <= MAX_GROUP_LENGTH
            && consumer_group.chars().all(|c| c.is_ascii_alphanumeric() || "-/*:_+=.@".contains(c)),
        "Lambda needs a `consumer_group` of up to {MAX_GROUP_LENGTH} letters, digits and -/*:_+=.@"
    );
    let encoding = &pipeline.encoding;
    let decoded = [("KEY", encoding.key.as_ref()), ("VALUE", Some(&encoding.value))];
    Ok(Mapping {
        consumer_group,
        starting_position,
        starting_timestamp: time
            .map(|time| time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)),
        batch_window_seconds: reading.mapping_window(),
        enabled: !reading.paused,
        lambda_validates: decoded
            .into_iter()
            .filter(|(_, codec)| {
                encoding.through_lambda.is_some()
                    && codec.is_some_and(|codec| codec.format.has_schema())
            })
            .map(|(part, _)| part)
            .collect(),
    })
}
