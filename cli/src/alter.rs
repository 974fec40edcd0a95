//! `frazil alter`.

use anyhow::Result;
use clap::{Args, ValueEnum};
use frazil_pipeline::Deployment;
use frazil_pipeline::mirror::Answer;

use crate::selection::writer_of;
use crate::text::{DRY_RUN, say};

#[derive(Args)]
pub struct Options {
    /// The table of a Debezium pipeline that has stopped at a change of its source
    table: String,
    #[command(flatten)]
    answer: Choice,
    /// Check the answer, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Choice {
    /// The source's column was renamed
    #[arg(long, num_args = 2, action = clap::ArgAction::Set, value_names = ["OLD", "NEW"])]
    rename: Vec<String>,
    /// The source's column was dropped
    #[arg(long, value_name = "COLUMN")]
    drop: Option<String>,
    /// The source's new column has this value in its old rows; rewrites the table
    #[arg(long, num_args = 2, action = clap::ArgAction::Set, allow_negative_numbers = true, value_names = ["COLUMN", "VALUE"])]
    fill: Vec<String>,
    /// Add the source's new column, and leave it null in the old rows
    #[arg(long, value_name = "COLUMN")]
    add: Option<String>,
    /// What Debezium's new snapshot does to the rows that the table has
    #[arg(long)]
    snapshot: Option<Snapshot>,
    /// The source's key has changed; empties the table for a new snapshot
    #[arg(long)]
    rekey: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Snapshot {
    /// They all go
    Replace,
    /// Those that the snapshot lacks stay
    Merge,
}

impl Choice {
    fn answer(self) -> Answer {
        match (<[String; 2]>::try_from(self.rename), <[String; 2]>::try_from(self.fill)) {
            (Ok([old, new]), _) => Answer::Rename { old, new },
            (_, Ok([column, value])) => Answer::Fill(column, Some(value)),
            _ if let Some(column) = self.drop => Answer::Drop(column),
            _ if let Some(column) = self.add => Answer::Fill(column, None),
            _ if let Some(snapshot) = self.snapshot => {
                Answer::Snapshot(snapshot == Snapshot::Replace)
            }
            _ => Answer::Rekey,
        }
    }
}

pub async fn alter(deployment: &Deployment, options: Options) -> Result<()> {
    let (pipeline, table) = writer_of(deployment, &options.table)?;
    match pipeline.alter(&options.answer.answer(), options.dry_run).await? {
        Some(question) => say!("{table}: there is more to answer: {question}"),
        None if options.dry_run => say!("{table}: this answers it."),
        None => say!("{table}: done, and the pipeline can go on."),
    }
    if options.dry_run {
        say!("{DRY_RUN}");
    }
    Ok(())
}
