//! `frazil run`: reads Kafka itself, and does the work of all three functions.

mod progress;
mod reader;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use frazil_config::Job;
use frazil_ledger::Cause;
use frazil_pipeline::{Deadline, Error, Pipeline, Remedy};
use futures::future::join_all;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use self::progress::Tally;
use self::reader::Reader;
use crate::kafka::Cluster;
use crate::kafka::bounds::Position;
use crate::reports::describe_ingest;
use crate::selection::TopicSelection;
use crate::text::say;

const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(600);
/// A run that has an end gives up on a failing service after this long. Any other never does.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Args, Clone)]
pub struct Options {
    /// A job file, to run in place of the config's pipelines
    #[arg(value_name = "JOB.json", conflicts_with_all = ["from", "pipeline", "topic"])]
    job: Option<PathBuf>,
    #[command(flatten)]
    selection: TopicSelection,
    /// Stop at the topic's present end, with everything committed
    #[arg(long)]
    until_end: bool,
    /// Backfill from this offset or time, or "earliest"; safe beside the live pipeline
    #[arg(long, value_name = "OFFSET|TIME")]
    from: Option<Position>,
    /// End the backfill with this offset, or before this time [default: the present end]
    #[arg(long, requires = "from", value_name = "OFFSET|TIME")]
    to: Option<Position>,
    /// Backfill only this partition; may be repeated
    #[arg(long, requires = "from", value_name = "NUMBER")]
    partition: Vec<i32>,
}

impl Options {
    fn has_end(&self) -> bool {
        self.until_end || self.from.is_some()
    }
}

/// What one pipeline's reader and its timers share.
struct Worker {
    pipeline: Arc<Pipeline>,
    cluster: Cluster,
    options: Options,
    /// Only one of those that feed a table does.
    maintains: bool,
    tally: Arc<Tally>,
    stopping: Arc<AtomicBool>,
}

/// One for each pipeline that is to be run.
async fn workers(
    config_file: &Path,
    options: Options,
    stopping: &Arc<AtomicBool>,
) -> Result<Vec<Arc<Worker>>> {
    let config = crate::load(config_file)?;
    ensure!(!crate::is_job_file(config_file), "a job file is run as `frazil run JOB.json`");
    let jobs = match &options.job {
        Some(file) => Job::load_all(file, config_file)?,
        None => vec![Job { config, max_offset: None }],
    };
    let (mut workers, mut tables) = (Vec::new(), HashSet::new());
    for Job { config, max_offset } in jobs {
        ensure!(!config.pipelines.is_empty(), "the config has no [[pipeline]]; name a job file");
        let deployment = crate::connect(&config).await?;
        let cluster = Cluster::find(&config, &deployment.services).await?;
        let pipelines = match options.from {
            Some(_) => vec![options.selection.one(&deployment)?],
            None => options.selection.all(&deployment)?,
        };
        let to = max_offset.map(Position::Offset).or(options.to);
        let options =
            Options { until_end: options.until_end || max_offset.is_some(), to, ..options.clone() };
        workers.extend(pipelines.into_iter().map(|pipeline| {
            Arc::new(Worker {
                maintains: tables.insert(pipeline.config.table.clone()),
                pipeline,
                cluster: cluster.clone(),
                options: options.clone(),
                tally: Arc::default(),
                stopping: stopping.clone(),
            })
        }));
    }
    Ok(workers)
}

pub async fn run(config_file: &Path, options: Options) -> Result<()> {
    let stopping = Arc::new(AtomicBool::new(false));
    let workers = workers(config_file, options, &stopping).await?;
    tokio::spawn(stop_on_signal(stopping)?);
    let line = progress::Line::start(workers.iter().map(|worker| worker.tally.clone()).collect());
    let outcomes =
        join_all(workers.iter().map(|worker| worker.clone().run(workers.len() > 1))).await;
    drop(line);

    let mut failures = Vec::new();
    for (worker, outcome) in workers.iter().zip(outcomes) {
        match outcome {
            Ok(()) => {
                say!("{}: {}", worker.pipeline.config.name, describe_ingest(worker.tally.counts()))
            }
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    ensure!(failures.is_empty(), failures.join("\n"));
    Ok(())
}

fn stop_on_signal(stopping: Arc<AtomicBool>) -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            if stopping.swap(true, Ordering::Relaxed) {
                std::process::exit(130);
            }
            eprintln!(
                "\nCommitting what has been read. Press Ctrl-C again to quit at once; nothing is lost either way."
            );
        }
    })
}

impl Worker {
    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    async fn run(self: Arc<Self>, has_company: bool) -> Result<()> {
        let outcome = self.clone().work().await;
        if let (Err(error), true) = (&outcome, has_company) {
            tracing::error!("{error:#}; the other pipelines go on");
        }
        outcome
    }

    async fn work(self: Arc<Self>) -> Result<()> {
        // This also lifts a stop whose cause has been mended.
        self.commit().await?;
        if self.pipeline.config.reading.paused && self.options.from.is_none() {
            tracing::warn!("{} is paused, so its topic is not read", self.pipeline.config.name);
            return Ok(());
        }
        let mut timers = tokio::task::JoinSet::new();
        timers.spawn(self.clone().commit_regularly());
        if !self.options.has_end() && self.maintains {
            timers.spawn(self.clone().maintain_regularly());
        }
        let (worker, runtime) = (self.clone(), tokio::runtime::Handle::current());
        let read =
            tokio::task::spawn_blocking(move || Reader::start(&worker, runtime)?.read()).await?;
        timers.shutdown().await;

        let committed = self.commit().await;
        read.and(committed.map_err(Into::into))?;
        if self.options.until_end && !self.is_stopping() {
            self.persevere(|| self.pipeline.maintain(Deadline::NONE)).await?;
        }
        Ok(())
    }

    async fn commit(&self) -> Result<(), Error> {
        self.persevere(|| self.pipeline.commit(Deadline::NONE))
            .await
            .map(|report| self.tally.add_commit(report))
    }

    /// A commit that cannot succeed stops ingest, which then ends the run with the reason.
    async fn commit_regularly(self: Arc<Self>) {
        loop {
            sleep(self.pipeline.config.reading.commit_interval).await;
            self.commit().await.unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }

    async fn maintain_regularly(self: Arc<Self>) {
        loop {
            sleep(MAINTENANCE_INTERVAL).await;
            if let Err(error) = self.pipeline.maintain(Deadline::after(MAINTENANCE_INTERVAL)).await
            {
                tracing::warn!("{error}");
            }
        }
    }

    /// Waits out a failing service or a backlog.
    async fn persevere<T, F: Future<Output = Result<T, Error>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, Error> {
        let mut failing_since = None;
        loop {
            let error = match attempt().await {
                Err(error)
                    if matches!(error.remedy, Remedy::Retry | Remedy::Resolve(Cause::Backlog)) =>
                {
                    error
                }
                outcome => return outcome,
            };
            let failing_for = failing_since.get_or_insert_with(Instant::now).elapsed();
            if self.is_stopping() || (self.options.has_end() && failing_for > PATIENCE) {
                return Err(error);
            }
            tracing::warn!("{error}; trying again");
            sleep(Duration::from_secs(1)).await;
        }
    }
}
