//! `frazil audit`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::Args;
use frazil_config::{Config, Kafka};
use frazil_ledger::Spans;
use frazil_pipeline::Deployment;
use frazil_pipeline::recovery::{Audit, Findings};
use rdkafka::Message;
use rdkafka::error::KafkaError;

use crate::Selection;
use crate::kafka::Topic;
use crate::text::{counted, say, some_of};

const SILENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    /// Do not read the topic, even though the config has [kafka]
    #[arg(long)]
    no_kafka: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn audit(config: &Config, deployment: &Deployment, options: Options) -> Result<()> {
    let mut audits = Vec::new();
    for pipeline in deployment.select(options.selection.name())? {
        let mut audit = pipeline.audit().await?;
        if let Some(kafka) = config.kafka.as_ref().filter(|_| !options.no_kafka) {
            let compared =
                tokio::task::block_in_place(|| compare(kafka, &pipeline.config, &mut audit));
            compared.unwrap_or_else(|error| tracing::warn!("not compared with Kafka: {error:#}"));
        }
        audits.push(audit);
    }
    match options.json {
        true => {
            say!("{}", serde_json::to_string_pretty(&serde_json::json!({ "pipelines": audits }))?)
        }
        false => audits.iter().for_each(print),
    }
    ensure!(
        audits.iter().flat_map(|audit| &audit.streams).all(Findings::is_sound),
        "the audit found doubled or missing records"
    );
    Ok(())
}

fn compare(kafka: &Kafka, config: &frazil_config::Pipeline, audit: &mut Audit) -> Result<()> {
    let topic = Topic::connect(kafka, &config.topic, &config.consumer_group)?;
    let in_kafka = topic.extents(&topic.partitions()?)?;
    let current =
        audit.streams.iter_mut().filter(|findings| findings.generation == audit.generation);
    let overlap = |findings: &Findings| {
        let held =
            in_kafka.get(&findings.partition).filter(|held| held.end >= findings.extent.end)?;
        Some(held.start.max(findings.extent.start)..findings.extent.end)
    };
    let streams: Vec<_> =
        current.filter_map(|findings| Some((overlap(findings)?, findings))).collect();
    let records = read_offsets(
        &topic,
        streams.iter().map(|(range, findings)| (findings.partition, range.clone())).collect(),
    )?;
    for (range, findings) in streams {
        findings.compare_with_kafka(
            range,
            &records.get(&findings.partition).cloned().unwrap_or_default(),
        );
    }
    Ok(())
}

/// The offsets of the committed records in these ranges.
fn read_offsets(
    topic: &Topic,
    mut unread: BTreeMap<i32, Range<i64>>,
) -> Result<BTreeMap<i32, Spans>> {
    unread.retain(|_, range| !range.is_empty());
    topic.assign(unread.iter().map(|(partition, range)| (*partition, range.start)))?;
    let (mut records, mut last_heard) = (BTreeMap::<i32, Spans>::new(), Instant::now());
    while !unread.is_empty() {
        match topic.poll(Duration::from_secs(1)) {
            Some(Ok(message)) => match unread.get(&message.partition()) {
                Some(range) if message.offset() < range.end => records
                    .entry(message.partition())
                    .or_default()
                    .insert(message.offset()..message.offset() + 1),
                _ => _ = unread.remove(&message.partition()),
            },
            Some(Err(KafkaError::PartitionEOF(partition))) => _ = unread.remove(&partition),
            _ if last_heard.elapsed() > SILENCE => {
                bail!("Kafka stopped answering. {}", topic.last_error())
            }
            _ => continue,
        }
        last_heard = Instant::now();
    }
    Ok(records)
}

fn print(audit: &Audit) {
    say!("{}", audit.pipeline);
    for findings in &audit.streams {
        let generation = if audit.generation > 0 {
            format!("generation {}, ", findings.generation)
        } else {
            String::new()
        };
        let verdict = if findings.is_sound() { ", each once" } else { "" };
        let basis = if findings.compared_with_kafka {
            "compared with Kafka"
        } else {
            "not compared with Kafka"
        };
        say!(
            "  {generation}partition {}: {}{verdict} ({basis})",
            findings.partition,
            counted(findings.held, "record")
        );
        let missing = if findings.compared_with_kafka {
            "MISSING"
        } else {
            "MISSING, unless transaction markers, compacted or deleted"
        };
        let lines = [
            ("DOUBLED", &findings.doubled),
            ("UNRECORDED, and so liable to be taken again", &findings.unrecorded),
            (missing, &findings.missing),
            ("never taken; `frazil run --from` takes them", &findings.holes),
            ("without a row, and too old for Kafka to say", &findings.beyond_retention),
            ("not committed in Kafka: aborted, or compacted since", &findings.not_in_kafka),
        ];
        lines
            .iter()
            .filter(|(_, offsets)| !offsets.is_empty())
            .for_each(|(label, offsets)| say!("    {label}: {}", some_of(offsets)));
    }
}
