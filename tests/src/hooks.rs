//! Ways to get between the steps of real work on real services.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use frazil_table::catalog::{Catalog, Change, NewTable, Outcome};
use frazil_table::storage::{Object, Storage, Upload};
use frazil_table::{Host, Lake, Result, SystemHost, Table};
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use iceberg::TableUpdate;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    /// The hook runs just before the commit is sent.
    Before,
    /// The commit lands, the hook runs, and the reply is a conflict, as after an SDK's retry.
    AfterLostReply,
}

struct Hooked {
    catalog: Arc<dyn Catalog>,
    when: When,
    hook: Mutex<Option<BoxFuture<'static, ()>>>,
}

/// Runs `hook` at the lake's first commit of a snapshot.
pub fn on_first_snapshot(
    lake: &mut Lake,
    when: When,
    hook: impl Future<Output = ()> + Send + 'static,
) {
    lake.catalog =
        Arc::new(Hooked { catalog: lake.catalog.clone(), when, hook: Some(hook.boxed()).into() });
}

#[async_trait]
impl Catalog for Hooked {
    async fn load(&self, name: &str) -> Result<Option<Table>> {
        self.catalog.load(name).await
    }

    async fn create(&self, name: &str, table: NewTable) -> Result<Outcome> {
        self.catalog.create(name, table).await
    }

    async fn commit(&self, base: &Table, change: Change) -> Result<Outcome> {
        let adds_snapshot =
            change.updates.iter().any(|update| matches!(update, TableUpdate::AddSnapshot { .. }));
        let Some(hook) = self.hook.lock().unwrap().take_if(|_| adds_snapshot) else {
            return self.catalog.commit(base, change).await;
        };
        if self.when == When::Before {
            hook.await;
            return self.catalog.commit(base, change).await;
        }
        assert!(matches!(self.catalog.commit(base, change).await?, Outcome::Committed));
        hook.await;
        Ok(Outcome::Conflict)
    }
}

struct HookedStorage {
    storage: Arc<dyn Storage>,
    hook: Mutex<Option<BoxFuture<'static, ()>>>,
}

/// Runs `hook` just before the lake's first object is stored.
pub fn on_first_put(lake: &mut Lake, hook: impl Future<Output = ()> + Send + 'static) {
    let hook = Some(hook.boxed()).into();
    lake.storage = Arc::new(HookedStorage { storage: lake.storage.clone(), hook });
}

#[async_trait]
impl Storage for HookedStorage {
    async fn get(&self, url: &str, range: Option<Range<u64>>) -> Result<Bytes> {
        self.storage.get(url, range).await
    }

    async fn put(&self, url: &str, bytes: Bytes) -> Result<()> {
        let hook = self.hook.lock().unwrap().take();
        OptionFuture::from(hook).await;
        self.storage.put(url, bytes).await
    }

    async fn upload(&self, url: &str) -> Result<Box<dyn Upload>> {
        self.storage.upload(url).await
    }

    async fn list(&self, folder: &str, after: Option<&str>) -> Result<Vec<Object>> {
        self.storage.list(folder, after).await
    }

    async fn delete(&self, urls: &[String]) -> Result<()> {
        self.storage.delete(urls).await
    }
}

struct Ahead(i64);

/// Sets the lake's clock this many hours ahead.
pub fn hours_later(hours: i64) -> impl FnOnce(&mut Lake) {
    move |lake| lake.host = Arc::new(Ahead(hours * 3_600_000))
}

impl Host for Ahead {
    fn now(&self) -> i64 {
        SystemHost.now() + self.0
    }

    fn uuid(&self) -> uuid::Uuid {
        SystemHost.uuid()
    }
}
