//! The catalog, the bucket and the ledger, with the caller's own permissions.

use anyhow::{Result, ensure};
use frazil_config::Config;
use frazil_pipeline::ingest::check_settings;
use frazil_pipeline::{Pipeline, Taken, VERSION};
use frazil_table::Lake;

use super::{Findings, engines};

const MEND_CATALOG: &str = "Check [catalog] and your permissions";

pub(super) async fn check_ledger(findings: &mut Findings, pipeline: &Pipeline, is_deployed: bool) {
    match pipeline.ledger.control().await {
        Ok(_) => findings.pass("ledger", "can be read"),
        Err(error) if !is_deployed && error.to_string().contains("ResourceNotFound") => {
            findings.warn("ledger", error)
        }
        Err(error) => findings.fail(
            "ledger",
            format!(
                "{error}. It needs the string keys `pk` and `sk`, and your permission to read it"
            ),
        ),
    }
}

/// Gives what the table has taken from its topic, if that can be read.
pub(super) async fn check_table(
    findings: &mut Findings,
    config: &Config,
    pipeline: &Pipeline,
    config_hash: &str,
) -> Option<Taken> {
    let name = &pipeline.config.table;
    let table = findings.attempt(name, pipeline.load_table().await, MEND_CATALOG)?;
    let folder = table
        .as_ref()
        .map(|table| table.data_folder())
        .or(config.catalog.warehouse().map(String::from));
    match &table {
        Some(table) => {
            if findings.attempt(name, pipeline.check_table(table).await, "").is_some() {
                findings.pass(name, "exists, and suits the config");
            }
            engines::check_existing(findings, table);
            let others = pipeline.other_tables(Some(table)).await;
            for other in findings.attempt(name, others, MEND_CATALOG).unwrap_or_default() {
                engines::check_existing(findings, &other);
            }
        }
        None => {
            findings.pass(name, "the catalog answers; the first records will create the table");
            check_settings(&pipeline.config)
                .iter()
                .for_each(|table| engines::check_new(findings, &pipeline.config, table));
        }
    }
    if let Some(folder) = folder {
        let probed =
            probe(&pipeline.lake, &folder, !pipeline.config.catalog.maintains_tables).await;
        if findings
            .attempt(name, probed, "Check that the bucket exists, and your permissions on it")
            .is_some()
        {
            findings.pass(name, format!("{folder} can be written and read"));
        }
    }
    check_functions(findings, pipeline, config_hash).await;
    if table.is_none() { Some(Taken::default()) } else { pipeline.taken().await.ok() }
}

/// A catalog that maintains its tables allows no deletes, and removes the object itself.
async fn probe(lake: &Lake, folder: &str, may_delete: bool) -> Result<()> {
    const TEXT: &[u8] = b"frazil check";
    let url = format!("{folder}/frazil-check-{}", lake.host.uuid());
    lake.storage.put(&url, TEXT.into()).await?;
    let read = lake.storage.get(&url, None).await;
    if may_delete {
        lake.storage.delete(&[url]).await?;
    }
    ensure!(read? == TEXT, "an object did not read back as it was written");
    Ok(())
}

/// A ledger that cannot be read has been reported already.
async fn check_functions(findings: &mut Findings, pipeline: &Pipeline, config_hash: &str) {
    let name = &pipeline.config.name;
    if let Some(stop) =
        pipeline.ledger.control().await.ok().flatten().and_then(|control| control.value.stop)
    {
        findings.fail(name, format!("stopped: {}", stop.message));
    }
    for (function, release) in pipeline.releases().await.unwrap_or_default() {
        if release.config_hash != config_hash {
            findings.warn(name, format!("the {function} function last ran with another config, {}. `terraform apply` gives it this one", release.config_hash));
        }
        if release.version != VERSION {
            findings.warn(
                name,
                format!(
                    "the {function} function last ran release {}, and this is {VERSION}",
                    release.version
                ),
            );
        }
    }
}
