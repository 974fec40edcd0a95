//! `frazil check`: finds what would go wrong, before any record does.

mod engines;
mod kafka;
mod mappings;
mod storage;

use std::fmt::Display;

use anyhow::{Result, ensure};
use clap::Args;
use frazil_config::Config;
use frazil_pipeline::Deployment;
use frazil_pipeline::ingest::check_settings;

use crate::selection::Selection;
use crate::terraform;
use crate::text::{counted, say};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    /// Also try the catalog, storage, ledger, registry and Kafka, and inspect Lambda's mappings
    #[arg(long)]
    live: bool,
}

/// Prints each finding as it is made.
#[derive(Default)]
struct Findings {
    failures: usize,
    warnings: usize,
}

impl Findings {
    fn pass(&mut self, subject: &str, text: impl Display) {
        say!("ok       {subject}: {text}");
    }

    fn warn(&mut self, subject: &str, text: impl Display) {
        self.warnings += 1;
        say!("warning  {subject}: {text}");
    }

    fn fail(&mut self, subject: &str, text: impl Display) {
        self.failures += 1;
        say!("FAILED   {subject}: {text}");
    }

    /// Notes a failure, with how to `mend` it unless its own message says.
    fn attempt<T>(
        &mut self,
        subject: &str,
        outcome: Result<T, impl Into<anyhow::Error>>,
        mend: &str,
    ) -> Option<T> {
        let stop = if mend.is_empty() { "" } else { ". " };
        outcome.map_err(|error| self.fail(subject, format!("{:#}{stop}{mend}", error.into()))).ok()
    }
}

pub async fn check(config: &Config, options: Options) -> Result<()> {
    let mut findings = Findings::default();
    let pipelines = config.select(options.selection.name()).map_err(anyhow::Error::msg)?;
    findings.pass(
        "config",
        format!("{}, hash {}", counted(config.pipelines.len(), "pipeline"), config.bundle.hash()),
    );
    if let Some(kafka) = &config.kafka {
        findings.attempt("config", crate::kafka::check_properties(kafka), "");
    }
    if !config.is_on_disk()
        && let Err(error) = terraform::describe(config)
    {
        findings.warn("config", format!("Terraform would refuse it: {error:#}"));
    }
    for pipeline in pipelines {
        let table = findings.attempt(&pipeline.table, check_settings(pipeline), "");
        if let Some(table) = table.filter(|_| !options.live) {
            engines::check_new(&mut findings, pipeline, &table);
        }
    }
    if options.live
        && let Some(deployment) =
            findings.attempt("services", Deployment::connect(config).await, "")
    {
        check_live(&mut findings, config, &deployment, options.selection.name()).await?;
    }
    ensure!(findings.failures == 0, "{} failed", counted(findings.failures, "check"));
    say!(
        "Passed{}.",
        if findings.warnings > 0 {
            format!(", with {}", counted(findings.warnings, "warning"))
        } else {
            String::new()
        }
    );
    Ok(())
}

async fn check_live(
    findings: &mut Findings,
    config: &Config,
    deployment: &Deployment,
    name: Option<&str>,
) -> Result<()> {
    let live_mappings = mappings::list(findings, config, deployment).await;
    let cluster = kafka::find(findings, config, deployment).await;
    if let Some(cluster) = &cluster {
        tokio::task::block_in_place(|| kafka::check_unlisted(findings, config, cluster));
    }
    let pipelines = deployment.select(name)?;
    let Some(first) = pipelines.first() else { return Ok(()) };
    storage::check_ledger(findings, first, live_mappings.is_some()).await;
    if let Some(registry) = &first.registry
        && findings
            .attempt(
                "registry",
                registry.probe().await,
                "Check [schema_registry] and your permissions",
            )
            .is_some()
    {
        findings.pass("registry", format!("{} answers", registry.address));
    }
    for pipeline in pipelines {
        let taken =
            storage::check_table(findings, config, &pipeline, &deployment.config_hash).await;
        let groups =
            live_mappings.as_ref().map(|live| mappings::check(findings, &pipeline.config, live));
        if let Some(cluster) = &cluster {
            tokio::task::block_in_place(|| {
                kafka::check(findings, config, cluster, &pipeline.config, groups, taken)
            });
        }
    }
    Ok(())
}
