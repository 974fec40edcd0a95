//! What ingest knows of its tables, which it keeps between invocations.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use frazil_ledger::StreamId;
use frazil_table::Table;

use super::Input;
use super::derived::Prepared;
use super::files::Outlet;
use super::sink::{Sink, new_table};
use crate::batch::Batch;
use crate::committed::Committed;
use crate::deadline::MINUTE_MS;
use crate::{Error, Pipeline, Remedy, Result};

const CACHE_MS: i64 = MINUTE_MS;

pub(crate) struct Target {
    pub committed: Committed,
    /// That of the control item just before the main table was loaded.
    pub control_version: Option<u64>,
    main_name: String,
    /// By table. `None` for one that records must not be routed to.
    pub(super) sinks: Mutex<HashMap<String, Option<Arc<Sink>>>>,
    /// By derived table.
    pub(super) derived: Mutex<HashMap<String, Arc<Prepared>>>,
    pub(super) derived_letters: Mutex<HashMap<String, Arc<Outlet>>>,
    loaded_at: i64,
}

impl Target {
    pub fn main(&self) -> Arc<Sink> {
        self.sinks.lock().expect("not poisoned")[&self.main_name]
            .clone()
            .expect("the main table takes any record")
    }

    pub(super) fn keep(&self, sink: Arc<Sink>) -> Arc<Sink> {
        self.sinks
            .lock()
            .expect("not poisoned")
            .insert(sink.table.name.clone(), Some(sink.clone()));
        sink
    }

    pub fn stream(&self, batch: &Batch, partition: i32) -> StreamId {
        batch.source.stream(&batch.topic, self.committed.generation(&batch.topic), partition)
    }
}

impl Pipeline {
    pub(super) fn cached_target(&self) -> Option<Arc<Target>> {
        let cached = self.target.lock().expect("not poisoned").clone();
        cached.filter(|target| (0..CACHE_MS).contains(&(self.now() - target.loaded_at)))
    }

    /// After a change to a table has failed, which may mean that another process has changed it.
    pub(super) fn forget_target(&self) {
        *self.target.lock().expect("not poisoned") = None;
    }

    /// Creates the main table for `batch` if there is none.
    pub(super) async fn load_target(&self, batch: &Batch) -> Result<Arc<Target>> {
        let control_version = self.check_running().await?;
        let table = match self.load_table().await? {
            Some(table) => table,
            None => self.create_main(batch).await?,
        };
        let sink = self.open_sink(table).await?;
        let target = Arc::new(Target {
            committed: Committed::read(&sink.table)?,
            control_version,
            main_name: self.config.table.clone(),
            sinks: Mutex::default(),
            derived: Mutex::default(),
            derived_letters: Mutex::default(),
            loaded_at: self.now(),
        });
        target.keep(sink);
        *self.target.lock().expect("not poisoned") = Some(target.clone());
        Ok(target)
    }

    async fn create_main(&self, batch: &Batch) -> Result<Table> {
        let (name, none) = (&self.config.table, Default::default());
        let schemas = self.schemas_for(&Input::whole(&self.config, batch, &none), None).await?;
        let (own_share, _) = Input::whole(&self.config, batch, &schemas).by_table()?;
        let table = new_table(name, &own_share.for_new_table())?;
        self.reload_after(name, self.lake.catalog.create(name, table).await?).await
    }

    /// The main table's own properties are about to be needed afresh.
    pub(super) async fn refresh_main(&self, target: &Target) -> Result<Arc<Sink>> {
        let table = self.reload(&self.config.table).await?;
        if table.uuid() != target.main().table.uuid() {
            return Err(Error::new(Remedy::Retry, "the table has just been replaced"));
        }
        Ok(target.keep(self.open_sink(table).await?))
    }
}
