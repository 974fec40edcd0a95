//! `frazil reset`.

use anyhow::Result;
use clap::Args;
use frazil_pipeline::Deployment;
use frazil_pipeline::recovery::{Reset, ResetReport};

use crate::selection::TopicSelection;
use crate::text::{DRY_RUN, counted, say, some_of};

#[derive(Args)]
pub struct Options {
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

pub async fn reset(deployment: &Deployment, options: Options) -> Result<()> {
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
