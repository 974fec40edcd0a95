//! `frazil audit`.

use anyhow::{Result, ensure};
use clap::Args;
use frazil_config::Config;
use frazil_pipeline::Deployment;
use frazil_pipeline::recovery::{Audit, Findings};

use crate::kafka::{Cluster, Topic};
use crate::selection::Selection;
use crate::text::{counted, say, some_of};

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
        if config.kafka.is_some() && !options.no_kafka {
            let cluster = Cluster::find(config, &deployment.services).await;
            let compared =
                tokio::task::block_in_place(|| compare(&cluster?, &pipeline.config, &mut audit));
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

fn compare(cluster: &Cluster, config: &frazil_config::Pipeline, audit: &mut Audit) -> Result<()> {
    let topic = Topic::of(cluster, config)?;
    let in_kafka = topic.all_extents()?;
    let current =
        audit.streams.iter_mut().filter(|findings| findings.generation == audit.generation);
    let overlap = |findings: &Findings| {
        let held =
            in_kafka.get(&findings.partition).filter(|held| held.end >= findings.extent.end)?;
        Some(held.start.max(findings.extent.start)..findings.extent.end)
    };
    let streams: Vec<_> =
        current.filter_map(|findings| Some((overlap(findings)?, findings))).collect();
    let records = topic.record_offsets(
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

fn print(audit: &Audit) {
    say!("{} from {}", audit.pipeline, audit.topic);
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
