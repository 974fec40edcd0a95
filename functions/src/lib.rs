//! What the three Lambda functions share: start-up, metrics and replies.

pub mod ingest;
mod metrics;
mod runtime;

use std::collections::HashSet;
use std::convert::Infallible;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use frazil_config::{Config, Ledger};
use frazil_pipeline::derive::Planner;
use frazil_pipeline::{Deadline, Deployment, Error, Pipeline, Reports, Services, all_or_failures};
use frazil_table::storage::{S3Storage, Storage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::runtime::{Event, Fatal};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ANNOUNCEMENT_TIMEOUT: Duration = Duration::from_secs(1);

/// The event of the commit and compact functions. Any other members, such as a scheduler's, are
/// ignored.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Schedule {
    /// All pipelines if absent.
    pub pipeline: Option<String>,
    pub repeat_for_seconds: u64,
}

pub struct Function {
    pub deployment: Deployment,
    name: &'static str,
    /// The ledger's name, which is the deployment's.
    deployment_name: String,
    /// The pipelines for which this instance's release is on record.
    announced: Mutex<HashSet<String>>,
}

/// Connects once, at cold start, and then serves invocations.
async fn run<T: Serialize>(
    name: &'static str,
    planner: Option<Planner>,
    handle: impl AsyncFn(&Function, Event, Deadline) -> Result<T, Error>,
) -> ExitCode {
    let levels = Targets::new().with_target("frazil", Level::INFO).with_default(Level::WARN);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().json().flatten_event(true))
        .with(levels)
        .init();
    let serve = async || -> Result<Infallible, Fatal> {
        let function = Function::start(name, planner).await?;
        runtime::serve(async |event, deadline| handle(&function, event, deadline).await).await
    };
    let Err(error) = serve().await;
    tracing::error!(error = frazil_table::Error::describe(&*error), "the function cannot run");
    ExitCode::FAILURE
}

/// The `main` of a function that a schedule invokes.
#[tokio::main]
pub async fn serve_schedule(
    name: &'static str,
    handle: impl AsyncFn(&Function, Schedule, Deadline) -> Result<Value, Error>,
) -> ExitCode {
    run(name, None, async |function, event, deadline| {
        let schedule: Option<Schedule> = serde_json::from_slice(&event.whole().await?)
            .map_err(|error| Error::configure(format!("not a schedule's event: {error}")))?;
        handle(function, schedule.unwrap_or_default(), deadline).await
    })
    .await
}

async fn load_config(services: &Services) -> Result<Config, Fatal> {
    let place = std::env::var("FRAZIL_CONFIG").unwrap_or("frazil.toml".into());
    if !place.starts_with("s3://") {
        return Ok(Config::load(Path::new(&place))?);
    }
    let bundle = S3Storage::new(services.aws().await).get(&place, None).await?;
    Ok(Config::unpack(&bundle, Path::new("frazil.toml"))?)
}

impl Function {
    async fn start(name: &'static str, planner: Option<Planner>) -> Result<Self, Fatal> {
        let services = Services::with_planner(planner);
        let config = load_config(&services).await?;
        if std::env::var_os("AWS_LAMBDA_INITIALIZATION_TYPE").is_some() {
            config.lasting_ledger()?;
        }
        let deployment_name = match &config.ledger {
            Ledger::DynamoDb { table } => table.clone(),
            Ledger::Sqlite { .. } => "local".into(),
        };
        let deployment = Deployment::connect_with(&config, services).await?;
        tracing::info!(
            version = frazil_pipeline::VERSION,
            config_hash = deployment.config_hash,
            "started"
        );
        Ok(Self { deployment, name, deployment_name, announced: Mutex::default() })
    }

    /// Puts this instance's release on record, once. It is not worth failing for.
    pub async fn announce(&self, pipelines: &[Arc<Pipeline>]) {
        for pipeline in pipelines {
            let name = &pipeline.config.name;
            if !self.announced.lock().expect("not poisoned").contains(name) {
                let announcement = pipeline.announce(self.name, &self.deployment.config_hash);
                if let Ok(Ok(())) = tokio::time::timeout(ANNOUNCEMENT_TIMEOUT, announcement).await {
                    self.announced.lock().expect("not poisoned").insert(name.clone());
                }
            }
        }
    }
}

/// Logs each pipeline's report, and gives them all, or else all the failures.
fn logged<T: Serialize>(work: &str, reports: Reports<T>) -> Result<Vec<(String, T)>, Error> {
    for (pipeline, report) in &reports {
        if let Ok(report) = report {
            tracing::info!(pipeline, report = %json!(report), "{work}");
        }
    }
    all_or_failures(reports)
}

/// Each pipeline's report by its name.
pub fn reply<T: Serialize>(work: &str, reports: Reports<T>) -> Result<Value, Error> {
    Ok(logged(work, reports)?
        .into_iter()
        .map(|(pipeline, report)| (pipeline, json!(report)))
        .collect())
}
