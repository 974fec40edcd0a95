//! What the three Lambda functions share: start-up, deadlines and replies.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use frazil_config::{Catalog, Config, Ledger};
use frazil_pipeline::{Deadline, Deployment, Error, Reports};
use lambda_runtime::{Context, Diagnostic};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Enough to report an error before Lambda ends the invocation.
const DEADLINE_MARGIN: std::time::Duration = std::time::Duration::from_secs(2);

/// The event of the commit and compact functions. Any other members, such as a scheduler's, are
/// ignored.
#[derive(Deserialize)]
pub struct Schedule {
    /// All pipelines if absent.
    pub pipeline: Option<String>,
}

/// Connects once, at cold start, and then serves invocations.
pub async fn run<F>(serve: impl FnOnce(&'static Deployment) -> F) -> ExitCode
where
    F: Future<Output = Result<(), lambda_runtime::Error>>,
{
    let levels = Targets::new().with_target("frazil", Level::INFO).with_default(Level::WARN);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().json().flatten_event(true))
        .with(levels)
        .init();
    let served = async { serve(Box::leak(Box::new(connect().await?))).await };
    match served.await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(%error, "the function cannot run");
            ExitCode::FAILURE
        }
    }
}

async fn connect() -> Result<Deployment, lambda_runtime::Error> {
    let config = Config::load(
        &std::env::var_os("FRAZIL_CONFIG").map_or("frazil.toml".into(), PathBuf::from),
    )?;
    let on_lambda = std::env::var_os("AWS_LAMBDA_INITIALIZATION_TYPE").is_some();
    if on_lambda
        && (matches!(config.catalog, Catalog::Local { .. })
            || matches!(config.ledger, Ledger::Sqlite { .. }))
    {
        return Err("a function's disk does not last, so the config needs a [catalog] and a `dynamodb_table`".into());
    }
    Ok(Deployment::connect(&config).await?)
}

/// `cargo lambda watch` gives a deadline in 1970, which counts as none.
pub fn deadline(context: &Context) -> Deadline {
    let remaining = context.deadline().duration_since(SystemTime::now());
    remaining
        .map_or(Deadline::NONE, |remaining| Deadline::after(remaining).earlier_by(DEADLINE_MARGIN))
}

/// The runtime logs it.
pub fn diagnostic(error: Error) -> Diagnostic {
    Diagnostic { error_type: error.remedy.name().into(), error_message: error.message }
}

/// Each pipeline's report by its name, or else all the failures.
pub fn reply<T: Serialize>(
    work: &str,
    reports: Result<Reports<T>, Error>,
) -> Result<Value, Diagnostic> {
    let (mut reply, mut failures) = (json!({}), Vec::new());
    for (pipeline, report) in reports.map_err(diagnostic)? {
        match report {
            Ok(report) => {
                reply[&pipeline] = json!(report);
                tracing::info!(pipeline, report = %reply[&pipeline], "{work}");
            }
            Err(error) => failures.push(error),
        }
    }
    let all =
        failures.into_iter().reduce(|all, next| Error::new(all.remedy, format!("{all}; {next}")));
    all.map_or(Ok(reply), |error| Err(diagnostic(error)))
}
