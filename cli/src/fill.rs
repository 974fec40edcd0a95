//! `frazil fill`.

use anyhow::{Context, Result};
use clap::Args;
use frazil_pipeline::Deployment;

use crate::selection::writer_of;
use crate::text::{DRY_RUN, counted, say};

#[derive(Args)]
pub struct Options {
    /// The `table` of a [[pipeline.derive]]
    table: String,
    /// Count what would be added, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn fill(deployment: &Deployment, options: Options) -> Result<()> {
    let (pipeline, table) = writer_of(deployment, &options.table)?;
    let derive = pipeline.config.derived.iter().find(|derive| derive.table == table);
    let derive = derive.with_context(|| format!("{table} is not a derived table"))?;
    let filled = pipeline.fill_derived(derive, options.dry_run).await?;
    say!(
        "{table}: {} added; the SQL fails on {}",
        counted(filled.rows, "row"),
        counted(filled.dead_letters, "record")
    );
    if options.dry_run {
        say!("{DRY_RUN}");
    }
    Ok(())
}
