//! `frazil adopt`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Args;
use frazil_pipeline::Deployment;
use frazil_pipeline::recovery::AdoptionSource;

use crate::selection::{TopicSelection, by_partition};
use crate::text::{DRY_RUN, counted, grouped, say};

#[derive(Args)]
pub struct Options {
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

pub async fn adopt(deployment: &Deployment, options: Options) -> Result<()> {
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
