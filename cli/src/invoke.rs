//! `ingest`, `commit` and `compact`: what one invocation of each function does.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use frazil_pipeline::batch::Batch;
use frazil_pipeline::ingest::Ingested;
use frazil_pipeline::lines::{LinesFile, open_input};
use frazil_pipeline::maintenance::Preview;
use frazil_pipeline::{Deadline, Deployment, Reports, event};

use crate::reports::{describe_commit, describe_ingest, describe_maintenance};
use crate::text::{bytes, counted, grouped, say};

const TASKS_SHOWN: usize = 20;

pub async fn ingest(deployment: &Deployment, topic: Option<&str>, files: &[PathBuf]) -> Result<()> {
    let mut total = Ingested::default();
    for file in files {
        let counts = match topic {
            Some(topic) => ingest_lines(deployment, topic, file).await?,
            None => deployment
                .ingest(&read_event(file)?, Deadline::NONE)
                .await
                .with_context(|| file.display().to_string())?,
        };
        say!("{}: {}", file.display(), describe_ingest(counts));
        total += counts;
    }
    if total.rows + total.dead_letters > 0 {
        say!("Run `frazil commit` to add them to the table.");
    }
    Ok(())
}

pub fn read_json(file: &Path) -> Result<Vec<u8>> {
    let mut json = Vec::new();
    let read = open_input(file)
        .and_then(|input| input.take(event::MAX_EVENT_BYTES as u64 + 1).read_to_end(&mut json));
    read.with_context(|| file.display().to_string())?;
    Ok(json)
}

fn read_event(file: &Path) -> Result<Vec<Batch>> {
    event::parse(&read_json(file)?).map_err(|error| {
        anyhow!("{}: {error}. For a JSON Lines file, pass --topic", file.display())
    })
}

/// Fails unless they can all read JSON Lines.
pub fn lines_batch_size(pipelines: &[std::sync::Arc<frazil_pipeline::Pipeline>]) -> Result<usize> {
    if let Some(binary) =
        pipelines.iter().find(|pipeline| pipeline.config.encoding.value.format.has_schema())
    {
        bail!("pipeline {} does not read JSON, and so no JSON Lines file", binary.config.name);
    }
    Ok(pipelines[0].config.reading.batch_size)
}

/// Reads the next batch while the last is being taken.
async fn ingest_lines(deployment: &Deployment, topic: &str, file: &Path) -> Result<Ingested> {
    let size = lines_batch_size(&deployment.reading(topic)?)?;
    let (mut lines, topic, now) =
        (LinesFile::open(file)?, topic.to_owned(), chrono::Utc::now().timestamp_millis());
    let (sender, mut batches) = tokio::sync::mpsc::channel(1);
    std::thread::spawn(move || {
        let mut read = std::iter::from_fn(|| lines.next_batch(&topic, size, now).transpose());
        read.try_for_each(|batch| sender.blocking_send(batch).ok())
    });
    let mut counts = Ingested::default();
    while let Some(batch) = batches.recv().await {
        counts += deployment
            .ingest(&[batch?], Deadline::NONE)
            .await
            .with_context(|| file.display().to_string())?;
    }
    Ok(counts)
}

pub async fn commit(deployment: &Deployment, name: Option<&str>) -> Result<()> {
    print_reports(deployment.commit(name, Deadline::NONE).await?, describe_commit)
}

pub async fn compact(deployment: &Deployment, name: Option<&str>) -> Result<()> {
    print_reports(deployment.maintain(name, Deadline::NONE).await?, describe_maintenance)
}

fn print_reports<T>(reports: Reports<T>, describe: fn(T) -> String) -> Result<()> {
    let mut failures = Vec::new();
    for (pipeline, report) in reports {
        match report {
            Ok(report) => say!("{pipeline}: {}", describe(report)),
            Err(error) => failures.push(error.message),
        }
    }
    if !failures.is_empty() {
        bail!(failures.join("\n"));
    }
    Ok(())
}

pub async fn show_plan(deployment: &Deployment, name: Option<&str>) -> Result<()> {
    for pipeline in deployment.tables(name)? {
        let previews = pipeline.preview_maintenance().await?;
        if previews.is_empty() {
            say!("{}: no table yet", pipeline.config.table);
        }
        previews.iter().for_each(print_preview);
    }
    Ok(())
}

fn print_preview(Preview { table, plan, expirable_snapshots, litter }: &Preview) {
    let inputs: usize = plan.tasks.iter().map(|task| task.inputs.len()).sum();
    say!("{}", table.name);
    say!("  would merge {} into {}", counted(inputs, "file"), grouped(plan.tasks.len() as u64));
    for task in plan.tasks.iter().take(TASKS_SHOWN) {
        say!(
            "    {}, {}: {}",
            counted(task.inputs.len(), "file"),
            bytes(task.size()),
            task.describe_partition(table)
        );
    }
    if plan.tasks.len() > TASKS_SHOWN {
        say!("    and {} more", grouped((plan.tasks.len() - TASKS_SHOWN) as u64));
    }
    say!("  would drop {} past retention", counted(plan.expired.len(), "file"));
    say!("  would expire {}", counted(*expirable_snapshots, "snapshot"));
    say!("  would remove {} at its next sweep", counted(litter.len(), "unreferenced file"));
}
