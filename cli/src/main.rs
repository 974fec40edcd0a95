//! The `frazil` command.

mod adopt;
mod allocator;
mod alter;
mod audit;
mod check;
mod demo;
mod fill;
mod init;
mod invoke;
mod kafka;
mod preview;
mod redrive;
mod replay;
mod reports;
mod reset;
mod retype;
mod run;
mod selection;
mod serve;
mod sql;
mod status;
mod terraform;
mod text;
mod views;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{CommandFactory, Parser, Subcommand};
use frazil_config::{Config, Job};
use frazil_pipeline::{Deployment, Services};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::selection::Selection;
use crate::text::say;
use crate::views::Views;

/// Exactly-once ingestion from Kafka into Apache Iceberg.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The pipeline file, or a job file of one step
    #[arg(
        short,
        long,
        global = true,
        env = "FRAZIL_CONFIG",
        default_value = "frazil.toml",
        value_name = "FILE"
    )]
    config: PathBuf,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run generated events through a local pipeline; needs no service
    Demo {
        /// The folder for the demo's config and table
        #[arg(long, default_value = "frazil-demo")]
        dir: PathBuf,
    },
    /// Write a commented config to start from
    Init(init::Options),
    /// Validate the config, and with --live try every service that it names
    Check(check::Options),
    /// Show the schema and the rows that some records would give, and write nothing
    Preview(preview::Options),
    /// Read Kafka, and ingest, commit and compact
    Run(run::Options),
    #[command(flatten)]
    Configured(Configured),
    /// Query the tables, with or without the records that are not committed yet
    Sql(sql::Options),
    /// Offer the tables through a read-only REST catalog, a SQL endpoint and a web console
    Serve(serve::Options),
    /// Print what the Terraform module needs to know of the config
    Terraform,
    /// Print the config's JSON Schema, for editors
    Schema {
        /// Print the reference of all settings instead
        #[arg(long)]
        markdown: bool,
    },
    /// Print a script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
}

fn is_job_file(path: &std::path::Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"))
}

/// A job file stands for its pipeline, and takes all else from the `frazil.toml` beside it.
fn load(path: &std::path::Path) -> Result<Config> {
    let config = match is_job_file(path) {
        true => match <[_; 1]>::try_from(Job::load_all(path, &path.with_file_name("frazil.toml"))?)
        {
            Ok([job]) => job.config,
            Err(_) => bail!(
                "{} has several steps, and only `frazil run JOB.json` takes that",
                path.display()
            ),
        },
        false => Config::load(path)?,
    };
    frazil_sql::derive::check(&config)
        .map_err(|why| anyhow::anyhow!("{}: {why}", path.display()))?;
    Ok(config)
}

async fn connect(config: &Config) -> Result<Deployment> {
    Ok(Deployment::connect_with(
        config,
        Services::with_planner(Some(frazil_sql::derive::planner())),
    )
    .await?)
}

impl Cli {
    async fn execute(self) -> Result<()> {
        let config = || load(&self.config);
        match self.command {
            Command::Demo { dir } => demo::run(&dir).await?,
            Command::Init(options) => init::init(&self.config, &options)?,
            Command::Check(options) => check::check(&config()?, options).await?,
            Command::Preview(options) => preview::preview(config()?, options).await?,
            Command::Configured(command) => command.execute(&config()?).await?,
            Command::Run(options) => run::run(&self.config, options).await?,
            Command::Sql(options) => tokio::task::block_in_place(|| sql::sql(config()?, options))?,
            Command::Serve(options) => {
                serve::serve(
                    Views::connect(config()?).await?,
                    std::path::absolute(&self.config)?,
                    options,
                )
                .await?
            }
            Command::Terraform => terraform::print(&config()?)?,
            Command::Schema { markdown: true } => {
                say!("{}", frazil_config::reference_page().trim_end())
            }
            Command::Schema { markdown: false } => {
                say!("{}", frazil_config::json_schema().trim_end())
            }
            Command::Completions { shell } => {
                // The generator would panic if the reader went away.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "frazil", &mut script);
                say!("{}", String::from_utf8(script)?.trim_end());
            }
        }
        Ok(())
    }
}

#[derive(Subcommand)]
enum Configured {
    /// Take Lambda Kafka events, or with --topic JSON Lines files, as pending results
    Ingest {
        /// Read JSON Lines files, plain or .gz, through this topic's pipeline
        #[arg(long)]
        topic: Option<String>,
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Append pending results to their tables
    Commit(Selection),
    /// Merge small files, apply retention, expire snapshots and remove unreferenced files
    Compact {
        #[command(flatten)]
        selection: Selection,
        /// Show the plan and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Show offsets, holes, pending results, freshness and the health of each table
    Status {
        #[command(flatten)]
        selection: Selection,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Check that every record is in the table or its dead letters exactly once
    Audit(audit::Options),
    /// Take saved events again, such as those in a Lambda failure destination
    Replay(replay::Options),
    /// Send dead letters through their pipeline again, once their cause is mended
    Redrive(redrive::Options),
    /// Change a column's type, and fold its rescued values back in
    Retype(retype::Options),
    /// Give a derived table the rows that it lacks, from its pipeline's own table
    Fill(fill::Options),
    /// Say what a change to a mirror's source table means
    Alter(alter::Options),
    /// Get a stopped pipeline going again
    Reset(reset::Options),
    /// Take over a table that Kafka Connect, Flink or another tool has written
    Adopt(adopt::Options),
}

impl Configured {
    async fn execute(self, config: &Config) -> Result<()> {
        anyhow::ensure!(
            !config.pipelines.is_empty(),
            "the config has no [[pipeline]]; for a job's, pass --config JOB.json"
        );
        let deployment = &connect(config).await?;
        match self {
            Self::Ingest { topic, files } => {
                invoke::ingest(deployment, topic.as_deref(), &files).await
            }
            Self::Commit(selection) => invoke::commit(deployment, selection.name()).await,
            Self::Compact { selection, dry_run: false } => {
                invoke::compact(deployment, selection.name()).await
            }
            Self::Compact { selection, dry_run: true } => {
                invoke::show_plan(deployment, selection.name()).await
            }
            Self::Audit(options) => audit::audit(config, deployment, options).await,
            Self::Replay(options) => replay::replay(deployment, options).await,
            Self::Redrive(options) => redrive::redrive(config, deployment, options).await,
            Self::Alter(options) => alter::alter(deployment, options).await,
            Self::Retype(options) => retype::retype(deployment, options).await,
            Self::Reset(options) => reset::reset(deployment, options).await,
            Self::Adopt(options) => adopt::adopt(deployment, options).await,
            Self::Fill(options) => fill::fill(deployment, options).await,
            Self::Status { selection, json } => {
                status::show(deployment, selection.name(), json).await
            }
        }
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    // librdkafka's errors come to us as events, and are reported from there.
    let levels = Targets::new().with_target("frazil", Level::WARN);
    let format = tracing_subscriber::fmt::layer()
        .with_target(false)
        .without_time()
        .with_writer(std::io::stderr);
    tracing_subscriber::registry().with(format).with(levels).init();

    let Err(error) = cli.execute().await else { return ExitCode::SUCCESS };
    format!("{error:#}").lines().for_each(|line| eprintln!("error: {line}"));
    ExitCode::FAILURE
}
