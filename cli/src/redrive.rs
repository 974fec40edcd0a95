//! `frazil redrive`.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use clap::Args;
use frazil_config::Config;
use frazil_pipeline::batch::Batch;
use frazil_pipeline::recovery::{Fetch, Position, Redrive};
use frazil_pipeline::{Deployment, Error};
use rdkafka::Message;

use crate::kafka::{self, Cluster, Topic};
use crate::reports::describe_ingest;
use crate::selection::Selection;
use crate::text::{DRY_RUN, say};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    /// Only the dead letters whose `error` holds this text
    #[arg(long, default_value = "", hide_default_value = true, value_name = "TEXT")]
    error: String,
    /// Count what would become of them, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// The cluster is an error only once it is needed.
struct FromKafka {
    cluster: Result<Cluster>,
    group: String,
}

impl FromKafka {
    fn read(&self, topic: &str, wanted: HashSet<(i32, i64)>) -> Result<Batch> {
        let cluster = self
            .cluster
            .as_ref()
            .map_err(|error| anyhow::anyhow!("these dead letters hold no values, and {error:#}"))?;
        let (reader, mut batch) =
            (Topic::connect(cluster, topic, &self.group)?, Batch::new(topic, 0));
        let (extents, mut ranges) = (reader.all_extents()?, BTreeMap::new());
        for (partition, offset) in wanted.iter().filter(|(partition, offset)| {
            extents.get(partition).is_some_and(|held| held.contains(offset))
        }) {
            let range = ranges.entry(*partition).or_insert(*offset..*offset);
            *range = range.start.min(*offset)..range.end.max(offset + 1);
        }
        reader.read(ranges, |message| {
            if wanted.contains(&(message.partition(), message.offset())) {
                kafka::push(&mut batch, message);
            }
        })?;
        Ok(batch)
    }
}

impl Fetch for FromKafka {
    fn fetch(&self, wanted: &[Position]) -> frazil_pipeline::Result<Vec<Batch>> {
        let mut by_topic: BTreeMap<&str, HashSet<_>> = BTreeMap::new();
        wanted.iter().for_each(|(topic, partition, offset)| {
            _ = by_topic.entry(topic).or_default().insert((*partition, *offset))
        });
        let read = || {
            by_topic
                .into_iter()
                .map(|(topic, wanted)| self.read(topic, wanted))
                .collect::<Result<_>>()
        };
        tokio::task::block_in_place(read).map_err(|error| Error::configure(format!("{error:#}")))
    }
}

pub async fn redrive(config: &Config, deployment: &Deployment, options: Options) -> Result<()> {
    let pipeline = options.selection.table(deployment)?;
    let fetch = FromKafka {
        cluster: Cluster::find(config, &deployment.services).await,
        group: pipeline.config.consumer_group(),
    };
    let report = pipeline
        .redrive(&Redrive { cause: &options.error, fetch: &fetch, dry_run: options.dry_run })
        .await?;
    say!("{}: {}", pipeline.config.name, describe_ingest(report.counts));
    if report.was_resumed {
        say!("These were left by a redrive that was cut short. Run it again for any others.");
    }
    if options.dry_run {
        say!("{DRY_RUN}");
    }
    Ok(())
}
