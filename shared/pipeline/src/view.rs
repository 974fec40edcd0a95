//! A table with the records that have not been committed yet.
//!
//! The pipeline itself ingests and commits them, but to a draft of its ledger and its tables. So
//! a view has what a real commit would give, each record once, and nothing real is written.

use std::path::Path;
use std::sync::Arc;

use frazil_ledger::store::SqliteStore;
use frazil_table::catalog::{Catalog, Change, DraftCatalog};
use frazil_table::manifest::DataFile;
use frazil_table::snapshot::NewSnapshot;
use frazil_table::storage::Spool;
use frazil_table::{Lake, Table};
use iceberg::TableUpdate;
use iceberg::spec::{MAIN_BRANCH, Operation};

use crate::committed::Committed;
use crate::deadline::{require_committed, retrying};
use crate::{Error, Pipeline, Remedy, Result};

/// No bucket of this name is ever asked: only a spool has its files.
pub const DRAFTS: &str = "s3://frazil-views/";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Set {
    Cold,
    Hot,
    Merged,
}

impl Set {
    pub const ALL: [Self; 3] = [Self::Cold, Self::Hot, Self::Merged];

    pub fn name(self) -> &'static str {
        ["coldset", "hotset", "merged"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|set| set.name().eq_ignore_ascii_case(name))
    }
}

/// Its own files last as long as its spool.
#[derive(Clone)]
pub struct View {
    pub table: Table,
    /// Reads through the spool.
    pub lake: Lake,
    pub spool: Arc<Spool>,
}

impl View {
    pub fn of_committed(lake: &Lake, table: Table) -> Self {
        let spool = Arc::new(Spool::over(lake.storage.clone()));
        Self { table, lake: Lake { storage: spool.clone(), ..lake.clone() }, spool }
    }
}

pub struct Draft {
    /// One for each topic. The caller gives them what Kafka has beyond what they have taken.
    pub pipelines: Vec<Pipeline>,
    name: String,
    catalog: Arc<DraftCatalog>,
    spool: Arc<Spool>,
}

impl Draft {
    /// `real` are the pipelines of one main table, and `name` is any table that they write to.
    pub async fn begin(real: &[Arc<Pipeline>], name: &str) -> Result<Self> {
        let first = &real[0];
        if let Err(error) = first.check_running().await
            && matches!(error.remedy, Remedy::Resolve(cause) if cause.needs_reset())
        {
            return Err(first.blame(error));
        }
        retrying(&*first.lake.host, || Self::try_begin(real, name)).await
    }

    /// In this order, whatever the cursors claim is pending or in the main table, and the other
    /// table has had just those deliveries that the main one knows of.
    async fn try_begin(real: &[Arc<Pipeline>], name: &str) -> Result<Self> {
        let (first, store) = (&real[0], Arc::new(SqliteStore::open(Path::new(":memory:"))?));
        let (lake, is_main) = (&first.lake, name == first.config.table);
        let before = first.load_table().await?;
        first.ledger.copy_to(store.as_ref(), before.as_ref().map(Table::uuid)).await?;
        let other = if is_main { None } else { lake.catalog.load(name).await? };
        let main = first.load_table().await?;
        let state = |table: &Option<Table>| -> Result<_> {
            let committed = table.as_ref().filter(|_| !is_main).map(Committed::read).transpose()?;
            Ok((table.as_ref().map(Table::uuid), committed))
        };
        if state(&before)? != state(&main)? {
            return Err(Error::new(Remedy::Retry, "commits kept coming while the view was begun"));
        }

        let spool = Arc::new(Spool::over(lake.storage.clone()));
        let folder = format!("{DRAFTS}{}", lake.host.uuid());
        let catalog = Arc::new(DraftCatalog::over(lake, spool.clone(), folder));
        catalog.start_from(&first.config.table, main.as_ref()).await?;
        if !is_main {
            catalog.start_from(name, other.as_ref()).await?;
        }
        let lake =
            Lake { catalog: catalog.clone(), storage: spool.clone(), host: lake.host.clone() };
        let draft = |real: &Arc<Pipeline>| {
            let mut config = real.config.clone();
            config.derived.retain(|derive| derive.tables().iter().any(|table| table == name));
            Pipeline {
                registry: real.registry.clone(),
                planner: real.planner,
                ..Pipeline::new(config, lake.clone(), store.clone())
            }
        };
        Ok(Self { pipelines: real.iter().map(draft).collect(), name: name.into(), catalog, spool })
    }

    /// `None` if not even the draft has the table.
    pub async fn finish(self, set: Set) -> Result<Option<View>> {
        let pipeline = &self.pipelines[0];
        pipeline.commit_unwatched().await.map_err(|error| pipeline.blame(error))?;
        let Some(mut table) = self.catalog.load(&self.name).await? else { return Ok(None) };
        if set == Set::Hot {
            table = self.without_old_files(&table).await?;
        }
        Ok(Some(View { table, lake: pipeline.lake.clone(), spool: self.spool }))
    }

    async fn without_old_files(&self, table: &Table) -> Result<Table> {
        let (pipeline, old_until) = (&self.pipelines[0], self.catalog.old_until(&self.name));
        let manifests = pipeline.lake.manifests();
        let mut live = manifests.live(table).await?;
        live.retain(|entry| entry.file_sequence_number > old_until);
        let mut snapshot = NewSnapshot::new(&pipeline.lake, Operation::Overwrite);
        let added = live
            .iter()
            .map(|entry| DataFile { first_row_id: None, ..(*entry.file).clone() }.into());
        snapshot.added = added.collect();

        let mut change = Change::to(table);
        change.updates.push(TableUpdate::RemoveSnapshotRef { ref_name: MAIN_BRANCH.into() });
        let empty =
            pipeline.reload_after(&self.name, self.catalog.commit(table, change).await?).await?;
        require_committed(snapshot.commit(&pipeline.lake, &empty, &manifests).await?)?;
        pipeline.reload(&self.name).await
    }
}
