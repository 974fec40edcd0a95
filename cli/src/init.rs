//! `frazil init`: a commented config to start from.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use clap::Args;
use frazil_config::Config;
use serde_json::json;

use crate::text::say;

const SCHEMA_FILE: &str = "frazil.schema.json";

#[derive(Args)]
pub struct Options {
    #[arg(long, default_value = "taxi.raw_trips")]
    topic: String,
    /// As namespace.name
    #[arg(long, default_value = "bronze.raw_trips")]
    table: String,
    /// An s3:// location for Glue, or a table bucket's ARN for S3 Tables [default: all is local]
    #[arg(long)]
    warehouse: Option<String>,
    /// An MSK cluster
    #[arg(long, value_name = "ARN")]
    cluster_arn: Option<String>,
    /// Any other cluster
    #[arg(
        long,
        default_value = "localhost:9092",
        conflicts_with = "cluster_arn",
        value_name = "HOST:PORT"
    )]
    bootstrap_servers: String,
    /// Print the config, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn init(path: &Path, options: &Options) -> Result<()> {
    let text = compose(options);
    Config::parse(&text, path).map_err(|error| {
        anyhow::anyhow!(
            Vec::from_iter(error.problems.into_iter().map(|problem| problem.message)).join("\n")
        )
    })?;
    if options.dry_run {
        say!("{}", text.trim_end());
        return Ok(());
    }
    let written =
        std::fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("{} was not written", path.display()))?;
    let schema = path.with_file_name(SCHEMA_FILE);
    std::fs::write(&schema, frazil_config::json_schema())
        .with_context(|| schema.display().to_string())?;
    say!(
        "Wrote {}, and {SCHEMA_FILE} for editors. Edit it, then run `frazil check --live`.",
        path.display()
    );
    Ok(())
}

/// A JSON string is a TOML string too, so any argument stays text.
fn compose(options: &Options) -> String {
    let storage = match &options.warehouse {
        Some(warehouse) => {
            let kind = if warehouse.starts_with("arn:") { "s3tables" } else { "glue" };
            format!(
                "[catalog]\ntype = \"{kind}\"\nwarehouse = {}\n\n\
                 # Terraform creates this table, and names the functions after it.\n\
                 [ledger]\ndynamodb_table = \"frazil\"",
                json!(warehouse)
            )
        }
        None => "# Without these two sections, all is kept in frazil-data/ beside this file.\n\
                 # [catalog]\n# type = \"glue\"\n# warehouse = \"s3://lake/warehouse\"\n#\n\
                 # [ledger]\n# dynamodb_table = \"frazil\""
            .into(),
    };
    let cluster = match &options.cluster_arn {
        Some(arn) => format!("cluster_arn = {}", json!(arn)),
        None => format!("bootstrap_servers = {}", json!(options.bootstrap_servers)),
    };
    format!(
        r#"#:schema ./{SCHEMA_FILE}
# `frazil schema --markdown` lists every setting.

{storage}

[kafka]
{cluster}
# MSK logs in with IAM by default. For SCRAM, name a secret that has a username and a password:
# auth = "scram-sha-512"
# credentials_secret = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:AmazonMSK_frazil-AbC123"

# One of these for each topic. Only `topic` and `table` are needed.
[[pipeline]]
topic = {topic}
table = {table}

# Columns are inferred from the records. Declare those whose type matters:
# columns = {{ fare = "decimal(10,2)", pickup = "timestamptz" }}

# The default is the day of the Kafka timestamp:
# partition_by = ["day(pickup)"]

# How soon a record should show in the table. Shorter costs more.
# freshness = "2m"
"#,
        topic = json!(options.topic),
        table = json!(options.table),
    )
}
