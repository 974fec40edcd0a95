//! What a topic holds, and where its mapping's consumer group stands.

use anyhow::Result;
use frazil_config::{Config, Pipeline};
use frazil_pipeline::Deployment;

use super::Findings;
use crate::kafka::{Cluster, Topic};
use crate::terraform;
use crate::text::counted;

pub(super) async fn find(
    findings: &mut Findings,
    config: &Config,
    deployment: &Deployment,
) -> Option<Cluster> {
    if config.kafka.is_none() {
        findings.warn("Kafka", "not checked, because the config has no [kafka]");
        return None;
    }
    findings.attempt("Kafka", Cluster::find(config, &deployment.services).await, "")
}

/// `live_groups` are those of the topic's mappings, where the functions have been deployed.
pub(super) fn check(
    findings: &mut Findings,
    config: &Config,
    cluster: &Cluster,
    pipeline: &Pipeline,
    live_groups: Option<Vec<String>>,
    table_is_empty: bool,
) {
    let has_mapping = live_groups.as_ref().is_some_and(|groups| !groups.is_empty());
    let planned = terraform::mappings(config).ok().and_then(|mut all| all.remove(&*pipeline.topic));
    let group =
        live_groups.into_iter().flatten().next().or(planned.map(|mapping| mapping.consumer_group));
    let outcome =
        inspect(findings, cluster, pipeline, group.as_deref(), has_mapping, table_is_empty);
    findings.attempt(
        &pipeline.topic,
        outcome,
        "Check [kafka], and run this from where the brokers can be reached",
    );
}

fn inspect(
    findings: &mut Findings,
    cluster: &Cluster,
    pipeline: &Pipeline,
    mapping_group: Option<&str>,
    has_mapping: bool,
    table_is_empty: bool,
) -> Result<()> {
    let name = &pipeline.topic;
    let topic = Topic::connect(cluster, name, mapping_group.unwrap_or(&pipeline.consumer_group()))?;
    let extents = topic.extents(&topic.partitions()?)?;
    findings.pass(name, format!("has {}", counted(extents.len(), "partition")));
    // `frazil run` skips aborted records, and pays no heed to its group's offsets.
    let Some(group) = mapping_group else { return Ok(()) };

    if !pipeline.reading.accept_aborted_transactions && topic.has_transactions(&extents)? {
        let text = "is written in transactions, and Lambda may deliver the records of aborted ones. \
                    Read it with `frazil run`, or set `accept_aborted_transactions = true`";
        if has_mapping { findings.fail(name, text) } else { findings.warn(name, text) }
    }
    let offsets = if table_is_empty { topic.group_offsets(&extents)? } else { Default::default() };
    if offsets.iter().any(|(partition, offset)| *offset > extents[partition].start) {
        findings.fail(
            name,
            format!(
                "the consumer group {group} already has offsets, but {} has taken nothing, so Lambda would skip the \
                 earlier records. Set a new `consumer_group`, or run `frazil run --pipeline {} --from earliest`",
                pipeline.table, pipeline.name
            ),
        );
    }
    Ok(())
}
