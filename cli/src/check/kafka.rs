//! What a topic holds, and where its mapping's consumer group stands.

use anyhow::Result;
use frazil_config::{Config, Pipeline, Start};
use frazil_pipeline::{Deployment, Taken};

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
    taken: Option<Taken>,
) {
    let has_mapping = live_groups.as_ref().is_some_and(|groups| !groups.is_empty());
    let planned = terraform::mappings(config).ok().and_then(|mut all| all.remove(&*pipeline.topic));
    let group =
        live_groups.into_iter().flatten().next().or(planned.map(|mapping| mapping.consumer_group));
    let outcome = inspect(findings, cluster, pipeline, group.as_deref(), has_mapping, taken);
    findings.attempt(
        &pipeline.topic,
        outcome,
        "Check [kafka], and run this from where the brokers can be reached",
    );
}

/// Where a pattern gives each topic a table, names the topics beside them that no pipeline reads.
pub(super) fn check_unlisted(findings: &mut Findings, config: &Config, cluster: &Cluster) {
    let prefix = |topic: &str| topic.rsplit_once('.').map(|(prefix, _)| prefix.to_owned());
    let patterned: Vec<_> =
        config.pipelines.iter().filter(|pipeline| pipeline.is_patterned).collect();
    let Some(first) = patterned.first() else { return };
    let all = Topic::of(cluster, first).and_then(|topic| topic.all_names());
    let mut unlisted =
        findings.attempt("Kafka", all, "Allow listing the topics").unwrap_or_default();
    unlisted.retain(|topic| {
        let is_beside = prefix(topic).is_some()
            && patterned.iter().any(|pipeline| prefix(&pipeline.topic) == prefix(topic));
        is_beside && config.pipelines.iter().all(|pipeline| pipeline.topic != *topic)
    });
    unlisted.sort();
    for topic in unlisted {
        findings.warn(
            &topic,
            "is in no pipeline, and so has no mapping and no table. Add it to `topic`",
        );
    }
}

fn inspect(
    findings: &mut Findings,
    cluster: &Cluster,
    pipeline: &Pipeline,
    mapping_group: Option<&str>,
    has_mapping: bool,
    taken: Option<Taken>,
) -> Result<()> {
    let name = &pipeline.topic;
    let topic = Topic::connect(cluster, name, mapping_group.unwrap_or(&pipeline.consumer_group()))?;
    let extents = topic.all_extents()?;
    findings.pass(name, format!("has {}", counted(extents.len(), "partition")));
    // `frazil run` skips aborted records, and pays no heed to its group's offsets.
    let Some(group) = mapping_group else { return Ok(()) };

    if !pipeline.reading.accept_aborted_transactions && topic.has_transactions(&extents)? {
        let text = "is written in transactions, and Lambda may deliver the records of aborted ones. \
                    Read it with `frazil run`, or set `accept_aborted_transactions = true`";
        if has_mapping { findings.fail(name, text) } else { findings.warn(name, text) }
    }
    let Some(taken) = taken else { return Ok(()) };
    let offsets = topic.group_offsets(&extents)?;
    let skipped = extents.iter().filter(|(partition, extent)| {
        let first = taken.of(**partition).spans.start().or(offsets.get(partition).copied());
        first > Some(extent.start)
    });
    let (table, backfill) =
        (&pipeline.table, format!("`frazil run --pipeline {} --from earliest`", pipeline.name));
    match skipped.count() {
        0 => {}
        _ if taken.partitions.is_empty() => findings.fail(
            name,
            format!(
                "the consumer group {group} already has offsets, but {table} has taken nothing, so Lambda would skip \
                 the earlier records. Set a new `consumer_group`, or run {backfill}"
            ),
        ),
        count if pipeline.reading.start == Start::Earliest => findings.warn(
            name,
            format!(
                "{table} begins after Kafka's earliest offset in {}, and may lack those records. {backfill} takes them",
                counted(count, "partition")
            ),
        ),
        _ => {}
    }
    Ok(())
}
