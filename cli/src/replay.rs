//! `frazil replay`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Args;
use frazil_ledger::Spans;
use frazil_pipeline::recovery::{Replayed, unwrap_failure};
use frazil_pipeline::{Deployment, event};
use frazil_table::storage::{LocalStorage, S3Storage, Storage, list_all};

use crate::invoke::read_json;
use crate::reports::describe_ingest;
use crate::selection::{Selection, by_partition};
use crate::text::{DRY_RUN, say};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    /// Lambda events or failure records: files, folders, or s3:// objects and prefixes
    #[arg(required = true, value_name = "FILE")]
    sources: Vec<String>,
    /// Also take these offsets, which count as taken, if no table has them: 3:41 or 3:40-49
    #[arg(long, value_parser = by_partition::<Spans>, value_name = "PARTITION:OFFSETS")]
    offsets: Vec<(i32, Spans)>,
    /// Count what it would take, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn replay(deployment: &Deployment, options: Options) -> Result<()> {
    // Offsets mean something for one table only: another may have had those rows deleted.
    let only = match options.selection.name().is_some() || !options.offsets.is_empty() {
        true => Some(options.selection.table(deployment)?.config.name.clone()),
        false => None,
    };
    let mut named: BTreeMap<i32, Spans> = BTreeMap::new();
    options
        .offsets
        .iter()
        .for_each(|(partition, offsets)| named.entry(*partition).or_default().extend(offsets));
    let mut outcomes: BTreeMap<String, Replayed> = BTreeMap::new();
    for source in &options.sources {
        let s3 = if source.starts_with("s3://") {
            Some(S3Storage::new(deployment.services.aws().await))
        } else {
            None
        };
        for file in expand(source, s3.as_ref()).await? {
            let json = match &s3 {
                Some(s3) => s3.get(&file, None).await?.into(),
                None => read_json(Path::new(&file))?,
            };
            let batches = unwrap_failure(&json).and_then(|event| event::parse(&event));
            for mut batch in batches.with_context(|| file.clone())? {
                let readers = deployment.reading(&batch.topic).with_context(|| file.clone())?;
                for pipeline in readers.iter().filter(|pipeline| {
                    only.as_ref().is_none_or(|only| *only == pipeline.config.name)
                }) {
                    let so_far = outcomes.entry(pipeline.config.name.clone()).or_default();
                    pipeline
                        .replay(&mut batch, &named, options.dry_run, so_far)
                        .await
                        .with_context(|| file.clone())?;
                }
            }
        }
    }
    outcomes.iter().for_each(|(pipeline, replayed)| print(pipeline, replayed));
    if options.dry_run {
        say!("{DRY_RUN}");
    } else if outcomes
        .values()
        .any(|replayed| replayed.counts.rows + replayed.counts.dead_letters > 0)
    {
        say!("The next commit adds them to the table.");
    }
    Ok(())
}

/// The files under a folder or a prefix, or else the source itself.
async fn expand(source: &str, s3: Option<&S3Storage>) -> Result<Vec<String>> {
    let objects = match s3 {
        Some(s3) => list_all(s3, source, |_| true).await?,
        None if Path::new(source).is_dir() => {
            let found =
                list_all(&LocalStorage, &std::path::absolute(source)?.to_string_lossy(), |_| true)
                    .await?;
            ensure!(!found.is_empty(), "{source} holds no file");
            found
        }
        None => Vec::new(),
    };
    let mut files: Vec<_> = objects
        .into_iter()
        .filter(|object| object.size > 0)
        .map(|object| object.url.trim_start_matches("file://").to_owned())
        .collect();
    files.sort();
    Ok(if files.is_empty() { vec![source.into()] } else { files })
}

fn print(pipeline: &str, replayed: &Replayed) {
    say!("{pipeline}: {}", describe_ingest(replayed.counts));
    if !replayed.absent.is_empty() {
        let flags: Vec<_> = replayed
            .absent
            .iter()
            .map(|(partition, offsets)| format!("--offsets {partition}:{offsets}"))
            .collect();
        say!(
            "  Some count as taken but are in neither table: Lambda skipped them, or they were deleted."
        );
        say!("  To take them, add: --pipeline {pipeline} {}", flags.join(" "));
    }
}
