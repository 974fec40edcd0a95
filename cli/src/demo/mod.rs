//! `frazil demo`: the real ingest, commit and compaction, on generated events and local files.

mod trips;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use frazil_config::{Catalog, Config};
use frazil_pipeline::ingest::Ingested;
use frazil_pipeline::{Deadline, Deployment, event};
use serde_json::json;

use crate::reports::{describe_commit, describe_ingest, describe_maintenance};
use crate::status;
use crate::text::say;

const CONFIG: &str = r#"# With no [catalog] and no [ledger], all is kept in frazil-data/ beside this file.
[[pipeline]]
topic = "demo.trips"
table = "demo.trips"
columns = { fare = "decimal(10,2)", tip = "decimal(10,2)" }
"#;

/// Lambda delivers at least once, so two of the batches come twice.
const DELIVERIES: [i64; 18] = [0, 1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 10, 9, 11, 12, 13, 14, 15];

pub async fn run(folder: &Path) -> Result<()> {
    let config = write_config(folder)?;
    let deployment = Deployment::connect(&config).await?;
    let pipeline = &deployment.pipelines[0];

    say!(
        "Delivering {} Lambda events of made-up taxi trips; two come twice, and two records are bad.\n",
        DELIVERIES.len()
    );
    let mut counts = Ingested::default();
    for number in DELIVERIES {
        let event = event::encode(&trips::batch(number));
        counts += deployment.ingest(&event::parse(&event)?, Deadline::NONE).await?;
    }
    say!("ingest   {}", describe_ingest(counts));
    say!("commit   {}", describe_commit(pipeline.commit(Deadline::NONE).await?));
    say!("compact  {}", describe_maintenance(pipeline.maintain(Deadline::NONE).await?));

    let status = pipeline.status().await?;
    say!("\n{}", status::render(&status, &deployment.config_hash));
    let (Some(table), Catalog::Local { database, .. }) = (status.main, config.catalog) else {
        unreachable!("the demo has made a local table")
    };
    print_snippets(&table.metadata_location, database.to_string_lossy().as_ref());
    Ok(())
}

fn write_config(folder: &Path) -> Result<Config> {
    let path = folder.join("frazil.toml");
    let is_free = std::fs::read(&path).map_or(true, |existing| existing == CONFIG.as_bytes());
    ensure!(is_free, "{} is not the demo's own; choose another folder with --dir", path.display());
    let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, CONFIG));
    written.with_context(|| path.display().to_string())?;
    Ok(Config::load(&path)?)
}

/// A JSON string is a Python string too, so any path stays text.
fn print_snippets(metadata_location: &str, database: &str) {
    let (metadata, uri) = (
        json!(metadata_location),
        json!(format!("sqlite:///{}", database.replace('%', "%25").replace('?', "%3F"))),
    );
    say!(
        r#"
# Read it with DuckDB: pip install duckdb
import duckdb
duckdb.sql("INSTALL iceberg; LOAD iceberg")
query = "SELECT payment, count(*) AS trips, sum(fare) AS fares FROM iceberg_scan(?) GROUP BY 1 ORDER BY 1"
duckdb.sql(query, params=[{metadata}]).show()

# Read it with PyIceberg: pip install 'pyiceberg[pyarrow,sql-sqlite]'
from pyiceberg.catalog.sql import SqlCatalog
catalog = SqlCatalog("frazil", uri={uri})
trips = catalog.load_table("demo.trips").scan().to_arrow()
print(trips.num_rows, "rows, such as", trips.select(["miles", "payment", "fare"]).slice(0, 2).to_pylist())"#
    );
}
