//! A `frazil.toml` with one pipeline, in a folder of its own and with names of its own.

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::sync::Arc;

use frazil_config::Config;
use frazil_pipeline::batch::Batch;
use frazil_pipeline::commit::CommitReport;
use frazil_pipeline::ingest::Ingested;
use frazil_pipeline::maintenance::MaintenanceReport;
use frazil_pipeline::{Deadline, Deployment, Pipeline, event};
use frazil_table::manifest::Entry;
use frazil_table::{Lake, Table};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::aws::{create_ledger_table, delete_ledger_table};
use crate::engines::{ENGINES, Engine};
use crate::{program, records, service, unique_name};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Setup {
    /// The default: SQLite and local files.
    Local,
    /// Glue, S3 and DynamoDB.
    Glue,
    /// A REST catalog, S3 and DynamoDB.
    Rest,
}

pub const SETUPS: [Setup; 3] = [Setup::Local, Setup::Glue, Setup::Rest];

pub struct Project {
    folder: TempDir,
    pub setup: Setup,
    /// Of the topic, the namespace and the DynamoDB table.
    pub name: String,
    pub table: String,
    pub pipeline: Arc<Pipeline>,
}

impl Project {
    pub async fn local(settings: &str) -> Self {
        Self::new(Setup::Local, settings).await
    }

    /// `settings` are further lines of the `[[pipeline]]`, in which `{ns}` is the namespace.
    pub async fn new(setup: Setup, settings: &str) -> Self {
        let (folder, name) = (TempDir::new().unwrap(), unique_name());
        if setup != Setup::Local {
            create_ledger_table(&name).await;
        }
        let pipeline = configure(folder.path(), setup, &name, &name, settings).await;
        Self { folder, setup, table: format!("{name}.t"), name, pipeline }
    }

    /// As a new process would start after the file was edited.
    pub async fn reconfigure(&mut self, settings: &str) {
        self.read_topic(&self.name.clone(), settings).await;
    }

    /// The same, for a topic that other projects may read too.
    pub async fn read_topic(&mut self, topic: &str, settings: &str) {
        self.pipeline =
            configure(self.folder.path(), self.setup, &self.name, topic, settings).await;
    }

    /// Another process on the same table, whose catalog or storage may be wrapped.
    pub fn second_pipeline(&self, change: impl FnOnce(&mut Lake)) -> Pipeline {
        let mut lake = self.pipeline.lake.clone();
        change(&mut lake);
        Pipeline::new(self.pipeline.config.clone(), lake, self.pipeline.ledger.store())
    }

    /// Another process with clients and caches of its own, and this clock.
    pub async fn connect_anew(&self, host: Arc<dyn frazil_table::Host>) -> Pipeline {
        let fresh = Deployment::connect(&Config::load(&self.path("frazil.toml")).unwrap())
            .await
            .unwrap()
            .pipelines
            .remove(0);
        Pipeline::new(
            fresh.config.clone(),
            Lake { host, ..fresh.lake.clone() },
            fresh.ledger.store(),
        )
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), contents).unwrap();
        name.into()
    }

    /// Other services, for the programs only: `pipeline` stays as it was.
    pub fn write_config(&self, services: &str, settings: &str) {
        self.write("frazil.toml", config_text(services, &self.name, &self.name, settings));
    }

    /// Replaces text in the file, also for the programs only.
    pub fn edit_config(&self, old: &str, new: &str) {
        let text = std::fs::read_to_string(self.path("frazil.toml")).unwrap();
        assert!(text.contains(old), "expected {old:?} in: {text}");
        self.write("frazil.toml", text.replace(old, new));
    }

    /// Through a Lambda event, as the function gets it.
    pub async fn try_deliver(&self, batch: &Batch) -> frazil_pipeline::Result<Ingested> {
        let batches = event::parse(&event::encode(batch))?;
        Ok(self.pipeline.ingest(&batches[0], Deadline::NONE).await?.counts)
    }

    pub async fn deliver(&self, batch: &Batch) -> Ingested {
        self.try_deliver(batch).await.unwrap()
    }

    pub async fn deliver_values(
        &self,
        first_offset: i64,
        values: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Ingested {
        self.deliver(&records::values(&self.name, first_offset, values)).await
    }

    pub async fn deliver_numbered(&self, offsets: impl IntoIterator<Item = i64>) -> Ingested {
        self.deliver(&records::numbered(&self.name, offsets)).await
    }

    pub async fn commit(&self) -> CommitReport {
        self.pipeline.commit(Deadline::NONE).await.unwrap()
    }

    pub async fn compact(&self) -> MaintenanceReport {
        self.pipeline.maintain(Deadline::NONE).await.unwrap()
    }

    pub async fn load(&self) -> Table {
        self.pipeline.load_table().await.unwrap().expect("the table exists")
    }

    pub async fn snapshot_id(&self) -> i64 {
        self.load().await.metadata.current_snapshot_id().expect("the table has a snapshot")
    }

    pub async fn live_files(&self) -> Vec<Entry> {
        let table = self.load().await;
        self.pipeline.lake.manifests().live(&table).await.unwrap()
    }

    /// Deleted rows count until compaction drops them. Zero while there is no table.
    pub async fn committed_rows(&self) -> u64 {
        let table = self.pipeline.load_table().await.unwrap();
        table.and_then(|table| table.total("total-records")).unwrap_or(0)
    }

    /// The type of a column, as `frazil.toml` spells it.
    pub async fn column_type(&self, name: &str) -> Option<String> {
        Some(frazil_table::schema::type_name(
            &self.load().await.schema().field_by_name(name)?.field_type,
        ))
    }

    pub fn change_local_ledger(&self, sql: &str) {
        frazil_table::sqlite::Database::open(&self.path("frazil-data/ledger.db"), sql).unwrap();
    }

    /// Loses every item, as when the ledger is deleted and made again.
    pub async fn wipe_ledger(&self) {
        if self.setup == Setup::Local {
            return self.change_local_ledger("DELETE FROM ledger");
        }
        delete_ledger_table(&self.name).await;
        create_ledger_table(&self.name).await;
    }

    /// The `frazil` command, run in the project's folder.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.command_of(&program("frazil"), arguments)
    }

    pub fn command_of(&self, program: &Path, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&self.folder)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    /// What a command that must succeed prints.
    pub async fn frazil(&self, arguments: &[&str]) -> String {
        succeeded(self.command(arguments).output().await.unwrap())
    }

    /// All that a command that must fail prints.
    pub async fn frazil_fails(&self, arguments: &[&str]) -> String {
        failed(self.command(arguments).output().await.unwrap())
    }

    pub async fn status(&self) -> Value {
        serde_json::from_str::<Value>(&self.frazil(&["status", "--json"]).await).unwrap()["pipelines"][0].take()
    }

    /// The rows that `frazil sql` gives. `{ns}` stands for the project's namespace.
    pub async fn sql(&self, query: &str) -> Value {
        serde_json::from_str(
            &self.frazil(&["sql", "--format", "json", &query.replace("{ns}", &self.name)]).await,
        )
        .unwrap()
    }

    /// Another table of the project's namespace is `t` in the query.
    pub fn query_table(&self, engine: Engine, table: &str, sql: &str) -> Value {
        engine
            .ask(&json!({"table": self.address(&format!("{}.{table}", self.name)), "sql": sql}))
            .into()
    }

    /// How `read.py` finds a table of this project.
    pub fn address(&self, table: &str) -> Value {
        json!({"catalog": format!("{:?}", self.setup).to_lowercase(), "db": self.path("frazil-data/catalog.db"), "name": table})
    }

    /// The table is `t` in the query.
    pub fn query(&self, engine: Engine, sql: &str) -> Value {
        self.query_table(engine, "t", sql)
    }

    pub fn dead_letters(&self, engine: Engine, sql: &str) -> Value {
        self.query_table(engine, "t_dead_letters", sql)
    }

    #[track_caller]
    pub fn assert_every_engine_reads(&self, sql: &str, expected: Value) {
        for engine in ENGINES {
            assert_eq!(self.query(engine, sql), expected, "{engine:?} on {:?}: {sql}", self.setup);
        }
    }

    /// Holds if the table has this many rows, and no two from one position.
    #[track_caller]
    pub fn assert_rows_once(&self, rows: usize) {
        let sql = "SELECT count(*) AS rows, count(DISTINCT (_kafka_generation, _kafka_partition, _kafka_offset)) AS positions FROM t";
        assert_eq!(self.query(Engine::DuckDb, sql), json!([{"rows": rows, "positions": rows}]));
    }
}

pub fn failed(output: Output) -> String {
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(1), "it printed: {printed}");
    printed
}

pub fn succeeded(output: Output) -> String {
    assert!(
        output.status.success(),
        "{}: {}{}",
        output.status,
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// From the topic `t` to the table `n.t`, for work that needs no project.
pub fn pipeline_config(settings: &str) -> frazil_config::Pipeline {
    let text = config_text("", "n", "t", settings);
    Config::parse(&text, Path::new("frazil.toml")).unwrap().pipelines.remove(0)
}

fn config_text(services: &str, name: &str, topic: &str, settings: &str) -> String {
    let settings = settings.replace("{ns}", name);
    format!("{services}\n[[pipeline]]\ntopic = '{topic}'\ntable = '{name}.t'\n{settings}\n")
}

async fn configure(
    folder: &Path,
    setup: Setup,
    name: &str,
    topic: &str,
    settings: &str,
) -> Arc<Pipeline> {
    let ledger = format!("[ledger]\ndynamodb_table = '{name}'");
    let services = match setup {
        Setup::Local => String::new(),
        Setup::Glue => format!(
            "[catalog]\ntype = 'glue'\nwarehouse = 's3://{}/glue'\n{ledger}",
            service("FRAZIL_TEST_BUCKET")
        ),
        Setup::Rest => {
            format!("[catalog]\ntype = 'rest'\nuri = '{}'\n{ledger}", service("FRAZIL_TEST_REST"))
        }
    };
    let kafka = format!("[kafka]\nbootstrap_servers = '{}'", service("FRAZIL_TEST_KAFKA"));
    let path = folder.join("frazil.toml");
    std::fs::write(&path, config_text(&format!("{services}\n{kafka}"), name, topic, settings))
        .unwrap();
    let config = Config::load(&path).unwrap_or_else(|error| panic!("{error}"));
    let services = frazil_pipeline::Services::with_planner(Some(frazil_sql::derive::planner()));
    Deployment::connect_with(&config, services).await.unwrap().pipelines.remove(0)
}
