//! `frazil reset` and `frazil adopt`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Args;
use frazil_pipeline::Deployment;
use frazil_pipeline::recovery::{AdoptionSource, Reset, ResetReport};

use crate::selection::TopicSelection;
use crate::text::{DRY_RUN, counted, grouped, say, some_of};

#[derive(Args)]
pub struct ResetOptions {
    #[command(flatten)]
    selection: TopicSelection,
    /// The topic is new: start its offsets afresh, erasing nothing [the default after such a stop]
    #[arg(long, group = "how")]
    new_generation: bool,
    /// The topic only looked new: keep its offsets
    #[arg(long, group = "how")]
    same_topic: bool,
    /// Forget pending results and rolled-back offsets, so that Kafka can supply them again
    #[arg(long, group = "how")]
    rewind: bool,
    /// Go on without the rows that a rollback or a dropped table took
    #[arg(long, group = "how")]
    accept_loss: bool,
    /// Give up on the offsets in holes, as when Kafka no longer has them
    #[arg(long, group = "how")]
    close_holes: bool,
    /// Show what it would do, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn reset(deployment: &Deployment, options: ResetOptions) -> Result<()> {
    let choices = [
        (options.new_generation, Reset::NewGeneration),
        (options.same_topic, Reset::SameTopic),
        (options.rewind, Reset::Rewind),
        (options.accept_loss, Reset::AcceptLoss),
        (options.close_holes, Reset::CloseHoles),
    ];
    let pipeline = options.selection.one(deployment)?;
    let chosen = choices.into_iter().find_map(|(flag, reset)| flag.then_some(reset));
    let ResetReport { reset, generation, discarded, forgotten } =
        pipeline.reset(chosen, options.dry_run).await?;

    let topic = &pipeline.config.topic;
    match reset {
        Reset::NewGeneration => {
            say!("{topic} goes on as generation {generation}; no row is erased.")
        }
        Reset::CloseHoles => say!("Records in the holes of {topic} will no longer be taken."),
        Reset::SameTopic => say!("{topic} keeps its offsets."),
        Reset::Rewind | Reset::AcceptLoss => {
            say!("The reset discards {}.", counted(discarded, "pending record"))
        }
    }
    let fate = if reset == Reset::CloseHoles { "given up" } else { "no longer taken" };
    forgotten.iter().for_each(|(partition, offsets)| {
        say!("  partition {partition}: {fate}: {}", some_of(offsets))
    });
    if !forgotten.is_empty() && reset == Reset::Rewind {
        say!(
            "`frazil run --pipeline {} --until-end` takes them from Kafka again.",
            pipeline.config.name
        );
    }
    say!("{}", if options.dry_run { DRY_RUN } else { "Ingest may go on." });
    Ok(())
}

#[derive(Args)]
pub struct AdoptOptions {
    #[command(flatten)]
    selection: TopicSelection,
    /// The column with each row's Kafka partition [default: one of the usual names]
    #[arg(long, requires = "offset_column", value_name = "COLUMN")]
    partition_column: Option<String>,
    /// The column with each row's offset
    #[arg(long, requires = "partition_column", group = "from", value_name = "COLUMN")]
    offset_column: Option<String>,
    /// Each partition's next offset, in place of columns: 0:1200,1:1187
    #[arg(long, group = "from", value_delimiter = ',', value_parser = by_partition::<u64>, value_name = "PARTITION:OFFSET")]
    offsets: Vec<(i32, u64)>,
    /// The table's rows are not from this topic
    #[arg(long, group = "from")]
    unrelated: bool,
    /// Add no _kafka_* columns and no _rescued; misfits and tombstones become dead letters
    #[arg(long)]
    no_own_columns: bool,
    /// Show the offsets, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// Parses `PARTITION:VALUE`.
pub fn by_partition<T: std::str::FromStr>(text: &str) -> Result<(i32, T), &'static str> {
    let parse = |(partition, value): (&str, &str)| {
        Some((
            partition.trim().parse().ok().filter(|number| *number >= 0)?,
            value.trim().parse().ok()?,
        ))
    };
    text.split_once([':', '='])
        .and_then(parse)
        .ok_or("expected a partition, a colon and its offsets")
}

pub async fn adopt(deployment: &Deployment, options: AdoptOptions) -> Result<()> {
    let given =
        options.offsets.iter().map(|(partition, next)| Ok((*partition, i64::try_from(*next)?)));
    let given: BTreeMap<i32, i64> = given.collect::<Result<_>>()?;
    anyhow::ensure!(given.len() == options.offsets.len(), "--offsets names a partition twice");
    let source = match options.unrelated || !given.is_empty() {
        true => AdoptionSource::Offsets(given),
        false => AdoptionSource::Columns(
            options.partition_column.zip(options.offset_column).map(Into::into),
        ),
    };
    let pipeline = options.selection.one(deployment)?;
    let adoption = pipeline.adopt(&source, !options.no_own_columns, options.dry_run).await?;

    if let Some([partition, offset]) = &adoption.columns {
        say!(
            "From `{partition}` and `{offset}`: {} doubled, {} without a row.",
            counted(adoption.doubled, "offset"),
            grouped(adoption.absent)
        );
    }
    adoption
        .next_offsets
        .iter()
        .for_each(|(partition, next)| say!("  partition {partition}: goes on at offset {next}"));
    match options.dry_run {
        true => say!("{DRY_RUN}"),
        false => say!("{} is adopted. Do not start the other writer again.", pipeline.config.table),
    }
    Ok(())
}
