//! Storage, the ledger's store and both kinds of catalog, over the simulated world.

use std::ops::{Bound, Range};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use frazil_ledger::store::{Item, Key, MAX_TRANSACTION_ITEMS, Page, Put, Store};
use frazil_table::catalog::{
    Catalog, Change, NewTable, Outcome, Pointer, PointerCatalog, Pointers,
};
use frazil_table::storage::{Object, Storage, Upload};
use frazil_table::{Error, Host, Lake, Result, Table};
use futures::FutureExt;

use super::world::Link;

impl Link {
    /// `rest` chooses a catalog that checks only a commit's requirements, as a REST server does.
    pub fn lake(&self, rest: bool) -> Lake {
        let (storage, host) = (Arc::new(self.clone()), self.world.clone());
        let catalog: Arc<dyn Catalog> = match rest {
            true => Arc::new(RestCatalog {
                server: Link { crashed: None, ..self.clone() }.lake(false).catalog,
                link: self.clone(),
            }),
            false => Arc::new(PointerCatalog::new(
                storage.clone(),
                storage.clone(),
                host.clone(),
                "s3://lake",
            )),
        };
        Lake { catalog, storage, host }
    }

    /// Pages are small while there are faults, so that others get between them.
    fn page_size(&self) -> usize {
        if self.faults().is_some() { self.world.rng().usize(1..6) } else { 1000 }
    }
}

#[async_trait]
impl Storage for Link {
    async fn get(&self, url: &str, range: Option<Range<u64>>) -> Result<Bytes> {
        let url = url.to_owned();
        let bytes = self
            .request(move |world| {
                Ok(world.state().objects.get(&url).ok_or(Error::Missing(url.clone()))?.0.clone())
            })
            .await?;
        Ok(range
            .map_or(bytes.clone(), |range| bytes.slice(range.start as usize..range.end as usize)))
    }

    async fn put(&self, url: &str, bytes: Bytes) -> Result<()> {
        let url = url.to_owned();
        self.request(move |world| {
            let mut state = world.state();
            state.data_bytes_written +=
                if url.ends_with(".parquet") { bytes.len() as u64 } else { 0 };
            state.objects.insert(url.clone(), (bytes.clone(), world.now()));
            Ok(())
        })
        .await
    }

    async fn upload(&self, url: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(Parts { link: self.clone(), url: url.into(), bytes: Vec::new() }))
    }

    async fn list(&self, folder: &str, after: Option<&str>) -> Result<Vec<Object>> {
        let (prefix, count) = (format!("{folder}/"), self.page_size() * 20);
        let start = Bound::Excluded(after.unwrap_or(&prefix).to_owned());
        self.request(move |world| {
            let state = world.state();
            let inside = state
                .objects
                .range((start.clone(), Bound::Unbounded))
                .take_while(|(url, _)| url.starts_with(&prefix));
            Ok(inside
                .take(count)
                .map(|(url, (bytes, modified))| Object {
                    url: url.clone(),
                    size: bytes.len() as u64,
                    modified: *modified,
                })
                .collect())
        })
        .await
    }

    async fn delete(&self, urls: &[String]) -> Result<()> {
        let urls = urls.to_vec();
        self.request(move |world| {
            urls.iter().for_each(|url| _ = world.state().objects.remove(url));
            Ok(())
        })
        .await
    }
}

struct Parts {
    link: Link,
    url: String,
    bytes: Vec<u8>,
}

#[async_trait]
impl Upload for Parts {
    async fn add_part(&mut self, bytes: Bytes) -> Result<()> {
        self.bytes.extend(bytes);
        Ok(())
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        self.link.put(&self.url, self.bytes.into()).await
    }
}

#[async_trait]
impl Store for Link {
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>> {
        let mut items = Vec::new();
        for keys in keys.chunks(self.page_size()).map(<[Key]>::to_vec) {
            items.extend(
                self.request(move |world| {
                    Ok(Vec::from_iter(
                        keys.iter().map(|key| world.state().ledger.get(key).cloned()),
                    ))
                })
                .await?,
            );
        }
        Ok(items)
    }

    async fn put_all(&self, puts: Vec<Put>) -> Result<bool> {
        assert!(puts.len() <= MAX_TRANSACTION_ITEMS);
        self.request(move |world| {
            let ledger = &mut world.state().ledger;
            let holds = puts
                .iter()
                .all(|put| ledger.get(&put.item.key).map(|item| item.version) == put.expected);
            ledger.extend(
                puts.iter().filter(|_| holds).map(|put| (put.item.key.clone(), put.item.clone())),
            );
            Ok(holds)
        })
        .await
    }

    async fn list(&self, group: &str, after: Option<&str>, limit: usize) -> Result<Page> {
        let (start, count) = (
            Key { group: group.into(), name: after.unwrap_or_default().into() },
            self.page_size().min(limit),
        );
        self.request(move |world| {
            let state = world.state();
            let later = state
                .ledger
                .range((Bound::Excluded(&start), Bound::Unbounded))
                .map(|(_, item)| item);
            let items: Vec<_> = later
                .take_while(|item| item.key.group == start.group)
                .take(count)
                .cloned()
                .collect();
            Ok(Page { more: items.len() == count, items })
        })
        .await
    }

    async fn delete(&self, mut keys: Vec<Key>) -> Result<()> {
        self.world.rng().shuffle(&mut keys);
        for keys in keys.chunks(self.page_size()).map(<[Key]>::to_vec) {
            self.request(move |world| {
                keys.iter().for_each(|key| _ = world.state().ledger.remove(key));
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Pointers for Link {
    async fn read(&self, name: &str) -> Result<Option<Pointer>> {
        let name = name.to_owned();
        let location =
            self.request(move |world| Ok(world.state().pointers.get(&name).cloned())).await?;
        Ok(location.map(|metadata_location| Pointer { metadata_location, token: "".into() }))
    }

    async fn swap(&self, old: Option<Pointer>, new: &Table) -> Result<bool> {
        let (name, location) = (new.name.clone(), new.metadata_location.clone());
        self.request(move |world| {
            let pointers = &mut world.state().pointers;
            let holds = pointers.get(&name) == old.as_ref().map(|old| &old.metadata_location);
            pointers.extend(holds.then(|| (name.clone(), location.clone())));
            Ok(holds)
        })
        .await
    }
}

struct RestCatalog {
    link: Link,
    server: Arc<dyn Catalog>,
}

/// The result of work that does not wait.
pub fn at_once<T>(work: impl Future<Output = T>) -> T {
    tokio::task::unconstrained(work).now_or_never().expect("requests without faults do not wait")
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn load(&self, name: &str) -> Result<Option<Table>> {
        let (server, name) = (self.server.clone(), name.to_owned());
        self.link.request(move |_| at_once(server.load(&name))).await
    }

    async fn create(&self, name: &str, table: NewTable) -> Result<Outcome> {
        let (server, name) = (self.server.clone(), name.to_owned());
        Outcome::of(
            self.link
                .request(move |_| {
                    Ok(matches!(at_once(server.create(&name, table.clone()))?, Outcome::Committed))
                })
                .await,
        )
    }

    async fn commit(&self, base: &Table, change: Change) -> Result<Outcome> {
        let (server, name) = (self.server.clone(), base.name.clone());
        let apply = move |_: &_| {
            let Some(current) = at_once(server.load(&name))? else { return Ok(false) };
            if change
                .requirements
                .iter()
                .any(|requirement| requirement.check(Some(&current.metadata)).is_err())
            {
                return Ok(false);
            }
            // An update that no longer applies, such as a snapshot with a used sequence number.
            Ok(at_once(server.commit(
                &current,
                Change { requirements: Vec::new(), updates: change.updates.clone() },
            ))
            .is_ok())
        };
        Outcome::of(self.link.request(apply).await)
    }
}
