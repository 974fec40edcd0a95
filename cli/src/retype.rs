//! `frazil retype`.

use anyhow::Result;
use clap::Args;
use frazil_pipeline::Deployment;

use crate::selection::writer_of;
use crate::text::{DRY_RUN, bytes, counted, say};

#[derive(Args)]
pub struct Options {
    /// A pipeline's table, or one that it routes to or derives
    table: String,
    /// With dots into structs, and `element` or `value` into lists and maps
    column: String,
    /// As in `columns`: string, double, "decimal(10,2)", "timestamptz(ms)", json …
    #[arg(value_name = "TYPE")]
    spelling: String,
    /// Count what would happen to its values, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn retype(deployment: &Deployment, options: Options) -> Result<()> {
    let Options { table, column, spelling, dry_run } = &options;
    let (pipeline, table) = writer_of(deployment, table)?;
    let report = pipeline.retype(&table, column, spelling, *dry_run).await?;
    if report.was_done_before {
        say!("`{column}` has been retyped to {spelling} already.");
        return Ok(());
    }
    say!(
        "{table}: `{column}` from {} to {spelling}, in {} ({})",
        report.from,
        counted(report.files, "file"),
        bytes(report.bytes)
    );
    say!("  {} folded in from `_rescued`", counted(report.folded, "value"));
    say!(
        "  {} moved to `_rescued`, which the new type cannot hold",
        counted(report.set_aside, "value")
    );
    if *dry_run {
        say!("{DRY_RUN}");
    }
    Ok(())
}
