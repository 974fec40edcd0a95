//! The protocol: ingest, commit and maintenance, for the Lambda functions and the CLI alike.
//!
//! `docs/architecture.md` gives the argument for why each record lands once.

pub mod batch;
mod columns;
pub mod commit;
mod committed;
mod connect;
mod control;
mod cores;
mod deadline;
mod deployment;
pub mod derive;
mod error;
pub mod event;
mod evolve;
pub mod ingest;
pub mod lines;
pub mod maintenance;
pub mod mirror;
pub mod recovery;
pub mod registry;
mod release;
pub mod retype;
mod services;
pub mod status;
mod upsert;
pub mod view;
mod watermark;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use frazil_ledger::store::Store;
use frazil_ledger::{Cursor, Ledger, Progress, StreamId, Versioned};
use frazil_table::catalog::Outcome;
use frazil_table::{Lake, Table};
use itertools::Itertools;

pub use columns::is_own as is_own_column;
use committed::Committed;
pub use deadline::Deadline;
pub use deployment::{Deployment, Reports, all_or_failures};
pub use error::{Error, Remedy, Result};
pub use release::{FUNCTIONS, VERSION};
pub use services::{Services, connect_aws};

/// One topic and its table. Any number of these may work on the same table at once.
pub struct Pipeline {
    pub config: frazil_config::Pipeline,
    pub lake: Lake,
    pub ledger: Ledger,
    pub registry: Option<Arc<registry::Registry>>,
    /// For derived tables.
    pub planner: Option<derive::Planner>,
    target: Mutex<Option<Arc<ingest::Target>>>,
    /// Whether a record has had a usable schema in the registry.
    has_resolved: AtomicBool,
    partition_count: OnceLock<usize>,
}

/// All that is committed or pending of the topic's current generation.
#[derive(Debug, Default, Clone)]
pub struct Taken {
    pub generation: i32,
    pub partitions: BTreeMap<i32, Progress>,
}

impl Taken {
    pub fn of(&self, partition: i32) -> Progress {
        self.partitions.get(&partition).cloned().unwrap_or_default()
    }
}

impl Pipeline {
    pub fn new(config: frazil_config::Pipeline, lake: Lake, store: Arc<dyn Store>) -> Self {
        Self {
            ledger: Ledger::new(store, &config.table),
            config,
            lake,
            registry: None,
            planner: None,
            target: Mutex::default(),
            has_resolved: false.into(),
            partition_count: OnceLock::new(),
        }
    }

    pub async fn load_table(&self) -> Result<Option<Table>> {
        Ok(self.lake.catalog.load(&self.config.table).await?)
    }

    /// A table that was there a moment ago.
    async fn reload(&self, name: &str) -> Result<Table> {
        let table = self.lake.catalog.load(name).await?;
        table.ok_or_else(|| Error::new(Remedy::Retry, "the table has just been dropped"))
    }

    async fn reload_after(&self, name: &str, outcome: Outcome) -> Result<Table> {
        deadline::require_committed(outcome)?;
        self.reload(name).await
    }

    /// Its main table, and those of its others that exist.
    pub async fn tables(&self) -> Result<Vec<String>> {
        let others = self.other_tables(self.load_table().await?.as_ref()).await?;
        let names = others.into_iter().map(|table| table.name);
        Ok([self.config.table.clone()].into_iter().chain(names).collect())
    }

    /// Those that exist of its dead letter, routed and derived tables.
    pub async fn other_tables(&self, main: Option<&Table>) -> Result<Vec<Table>> {
        let routed = main.map(ingest::routed_tables).unwrap_or_default();
        let names = self.config.named_tables().into_iter().chain(routed).unique();
        let mut tables = Vec::new();
        for name in names.filter(|name| *name != self.config.table) {
            tables.extend(self.lake.catalog.load(&name).await?);
        }
        Ok(tables)
    }

    pub async fn taken(&self) -> Result<Taken> {
        let read = async {
            let Some(table) = self.load_table().await? else { return Ok(Taken::default()) };
            let committed = Committed::read(&table)?;
            Ok(Taken {
                generation: committed.generation(&self.config.topic),
                partitions: self.taken_by(&table, &committed).await?,
            })
        };
        read.await.map_err(|error| self.blame(error))
    }

    async fn trusted_cursors(
        &self,
        table: &Table,
        committed: &Committed,
    ) -> Result<Vec<(StreamId, Versioned<Cursor>)>> {
        let mut cursors = self.ledger.cursors(table.uuid()).await?;
        cursors.retain(|(_, cursor)| committed.trusts(&cursor.value));
        Ok(cursors)
    }

    async fn taken_by(
        &self,
        table: &Table,
        committed: &Committed,
    ) -> Result<BTreeMap<i32, Progress>> {
        let cursors = self.trusted_cursors(table, committed).await?;
        let streams = committed
            .streams
            .iter()
            .chain(cursors.iter().map(|(stream, cursor)| (stream, &cursor.value.progress)));
        let (topic, generation) = (&self.config.topic, committed.generation(&self.config.topic));
        let mut taken: BTreeMap<i32, Progress> = BTreeMap::new();
        for (stream, progress) in
            streams.filter(|(stream, _)| stream.source == *topic && stream.generation == generation)
        {
            taken.entry(stream.partition).or_default().absorb(progress);
        }
        Ok(taken)
    }

    fn now(&self) -> i64 {
        self.lake.host.now()
    }

    /// Names the pipeline and the table in an error.
    fn blame(&self, error: Error) -> Error {
        let frazil_config::Pipeline { name, table, .. } = &self.config;
        error.within(if name == table {
            format!("pipeline {name}")
        } else {
            format!("pipeline {name}, table {table}")
        })
    }
}
