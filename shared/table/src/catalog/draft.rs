//! A catalog whose changes last no longer than it does.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use iceberg::TableUpdate;

use super::{Catalog, Change, NewTable, Outcome, Pointer, PointerCatalog, Pointers};
use crate::storage::Spool;
use crate::table::{DATA_PATH, METADATA_PATH};
use crate::{Lake, Result, Table};

/// Each table starts as it is in another catalog when it is first loaded.
pub struct DraftCatalog {
    beneath: Arc<dyn Catalog>,
    drafts: PointerCatalog,
    /// Where new files go.
    folder: String,
    /// By each table that has been looked for, the last sequence number whose files have no new row.
    old_until: Mutex<HashMap<String, i64>>,
    adopting: futures::lock::Mutex<()>,
}

#[derive(Default)]
struct MemoryPointers(Mutex<HashMap<String, String>>);

#[async_trait]
impl Pointers for MemoryPointers {
    async fn read(&self, name: &str) -> Result<Option<Pointer>> {
        let location = self.0.lock().expect("not poisoned").get(name).cloned();
        Ok(location.map(|metadata_location| Pointer { metadata_location, token: "".into() }))
    }

    async fn swap(&self, old: Option<Pointer>, new: &Table) -> Result<bool> {
        let mut locations = self.0.lock().expect("not poisoned");
        let old = old.map(|old| old.metadata_location);
        let is_current =
            locations.get(&new.name).is_none_or(|current| Some(current) == old.as_ref());
        locations.extend(is_current.then(|| (new.name.clone(), new.metadata_location.clone())));
        Ok(is_current)
    }
}

impl DraftCatalog {
    pub fn over(lake: &Lake, spool: Arc<Spool>, folder: String) -> Self {
        let pointers = Arc::new(MemoryPointers::default());
        Self {
            beneath: lake.catalog.clone(),
            drafts: PointerCatalog::new(pointers, spool, lake.host.clone(), &folder),
            folder,
            old_until: Mutex::default(),
            adopting: Default::default(),
        }
    }

    /// Makes this the version that a table starts as.
    pub async fn start_from(&self, name: &str, table: Option<&Table>) -> Result<()> {
        if let Some(table) = table {
            let mut change = Change::to(table);
            let paths = [DATA_PATH, METADATA_PATH].map(|key| (key.into(), self.folder.clone()));
            change.updates.push(TableUpdate::SetProperties { updates: paths.into() });
            _ = self.drafts.commit(table, change).await?;
        }
        let last = table.map_or(0, |table| table.metadata.last_sequence_number());
        self.old_until.lock().expect("not poisoned").insert(name.into(), last);
        Ok(())
    }

    /// Files with a later sequence number than this have been added in the draft.
    pub fn old_until(&self, name: &str) -> Option<i64> {
        self.old_until.lock().expect("not poisoned").get(name).copied()
    }
}

#[async_trait]
impl Catalog for DraftCatalog {
    async fn load(&self, name: &str) -> Result<Option<Table>> {
        let _turn = self.adopting.lock().await;
        if self.old_until(name).is_none() {
            self.start_from(name, self.beneath.load(name).await?.as_ref()).await?;
        }
        self.drafts.load(name).await
    }

    async fn create(&self, name: &str, table: NewTable) -> Result<Outcome> {
        self.drafts.create(name, table).await
    }

    async fn commit(&self, base: &Table, change: Change) -> Result<Outcome> {
        // Such a snapshot only rewrites old rows for the new schema.
        if let [TableUpdate::AddSchema { .. }, rest @ ..] = &*change.updates
            && rest.iter().any(|update| matches!(update, TableUpdate::AddSnapshot { .. }))
        {
            let next = base.metadata.next_sequence_number();
            self.old_until.lock().expect("not poisoned").insert(base.name.clone(), next);
        }
        self.drafts.commit(base, change).await
    }
}
