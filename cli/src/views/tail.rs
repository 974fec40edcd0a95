//! The records that Kafka has beyond all that a pipeline has taken.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use frazil_pipeline::batch::Batch;
use frazil_pipeline::{Deadline, Pipeline};
use rdkafka::Message;

use crate::kafka::{self, Cluster, Ranges, Topic, bounds};

/// Their Parquet goes to a temporary folder.
const MAX_TAIL_BYTES: usize = 8 << 30;

/// Reads the next batch while the last is being taken.
pub async fn ingest(cluster: Cluster, pipeline: &Pipeline) -> Result<()> {
    let (config, taken) = (pipeline.config.clone(), pipeline.taken().await?);
    let (sender, mut batches) = tokio::sync::mpsc::channel(1);
    let reading = tokio::task::spawn_blocking(move || {
        let topic = Topic::of(&cluster, &config)?;
        let tails = bounds::tails(&topic, config.reading.start, &taken)?;
        read_batches(&topic, &config, tails, |batch| sender.blocking_send(batch).is_ok())
    });
    while let Some(batch) = batches.recv().await {
        pipeline.ingest(&batch, Deadline::NONE).await?;
    }
    reading.await?
}

fn read_batches(
    topic: &Topic,
    config: &frazil_config::Pipeline,
    ranges: Ranges,
    mut send: impl FnMut(Batch) -> bool,
) -> Result<()> {
    let mut next: BTreeMap<_, _> =
        ranges.iter().map(|(partition, range)| (*partition, range.start)).collect();
    let (mut batch, mut sent) = (Batch::new(&config.topic, 0), 0);
    topic.read_while(ranges, |message| {
        let next = next.get_mut(&message.partition()).expect("it was asked for");
        batch.open(message.partition(), std::mem::replace(next, message.offset() + 1));
        kafka::push(&mut batch, message);
        if !batch.is_full(config.reading.batch_size) {
            return true;
        }
        sent += config.reading.batch_size;
        sent <= MAX_TAIL_BYTES && send(std::mem::replace(&mut batch, Batch::new(&config.topic, 0)))
    })?;
    ensure!(
        sent <= MAX_TAIL_BYTES,
        "over {} GiB of it have not been ingested; let the pipeline catch up, or query the coldset",
        MAX_TAIL_BYTES >> 30
    );
    if batch.record_count() > 0 {
        send(batch);
    }
    Ok(())
}
