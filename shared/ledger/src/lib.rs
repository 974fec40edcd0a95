//! The ledger: what ingest has taken from Kafka, and the files that wait to be committed.

pub mod format;
mod items;
mod spans;
pub mod store;
mod stream;

use std::sync::Arc;

use frazil_table::Result;
use futures::future::try_join_all;
use serde::de::DeserializeOwned;
use uuid::Uuid;

pub use items::*;
pub use spans::Spans;
use store::{Item, Key, MAX_TRANSACTION_ITEMS, Put, Store};
pub use stream::{Fingerprint, Progress, REDRIVE_PREFIX, Reached, StreamId};

/// One transaction holds this many cursors and one result.
pub const MAX_STREAMS: usize = MAX_TRANSACTION_ITEMS - 1;
/// One DynamoDB key takes 1,000 writes a second, so a table's items are spread over several.
const SHARDS: u64 = 4;

/// A value as it was read. A write that names its version succeeds only if it has not changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Versioned<T> {
    pub version: u64,
    pub value: T,
}

pub struct Reading {
    pub control: Option<Versioned<Control>>,
    /// In the order asked for.
    pub cursors: Vec<Option<Versioned<Cursor>>>,
}

pub struct CursorChange {
    pub stream: StreamId,
    /// `None` where there must be no cursor yet.
    pub expected: Option<u64>,
    pub cursor: Cursor,
}

pub struct Pending {
    /// Oldest first.
    pub results: Vec<WriteResult>,
    /// Whether newer ones were left unread.
    pub truncated: bool,
}

/// One main table's part of the ledger. Results and the control item go by the table's name, so
/// that they are found after it is dropped; cursors go by its UUID, so that a new table starts anew.
#[derive(Clone)]
pub struct Ledger {
    store: Arc<dyn Store>,
    table: String,
}

impl Ledger {
    pub fn new(store: Arc<dyn Store>, table: &str) -> Self {
        Self { store, table: table.into() }
    }

    pub fn store(&self) -> Arc<dyn Store> {
        self.store.clone()
    }

    fn control_key(&self, name: &str) -> Key {
        Key { group: format!("control/{}", self.table), name: name.into() }
    }

    fn result_group(&self, shard: u64) -> String {
        format!("result/{}/{}", self.table, shard % SHARDS)
    }

    fn result_key(&self, result: &WriteResult) -> Key {
        Key {
            group: self.result_group(result.id),
            name: format!("{:016x}{:016x}", result.sequence, result.id),
        }
    }

    /// One request, for up to [`MAX_STREAMS`] streams.
    pub async fn read(&self, table: Uuid, streams: &[StreamId]) -> Result<Reading> {
        let keys: Vec<Key> = streams
            .iter()
            .map(|stream| cursor_key(table, stream))
            .chain([self.control_key("control")])
            .collect();
        let mut items = self.store.get(&keys).await?;
        let control = items.pop().flatten().as_ref().map(versioned).transpose()?;
        let cursors = items.iter().map(|item| item.as_ref().map(versioned).transpose());
        Ok(Reading { control, cursors: cursors.collect::<Result<_>>()? })
    }

    pub async fn control(&self) -> Result<Option<Versioned<Control>>> {
        self.get(self.control_key("control")).await
    }

    pub async fn swap_control(
        &self,
        expected: Option<u64>,
        version: u64,
        control: &Control,
    ) -> Result<bool> {
        self.swap(self.control_key("control"), expected, version, control).await
    }

    pub async fn upkeep(&self) -> Result<Option<Versioned<Upkeep>>> {
        self.get(self.control_key("upkeep")).await
    }

    pub async fn swap_upkeep(
        &self,
        expected: Option<u64>,
        version: u64,
        upkeep: &Upkeep,
    ) -> Result<bool> {
        self.swap(self.control_key("upkeep"), expected, version, upkeep).await
    }

    pub async fn release(&self, function: &str) -> Result<Option<Versioned<Release>>> {
        self.get(self.control_key(&format!("function/{function}"))).await
    }

    pub async fn swap_release(
        &self,
        function: &str,
        expected: Option<u64>,
        version: u64,
        release: &Release,
    ) -> Result<bool> {
        self.swap(self.control_key(&format!("function/{function}")), expected, version, release)
            .await
    }

    async fn get<T: DeserializeOwned>(&self, key: Key) -> Result<Option<Versioned<T>>> {
        self.store.get(&[key]).await?.pop().flatten().as_ref().map(versioned).transpose()
    }

    async fn swap(
        &self,
        key: Key,
        expected: Option<u64>,
        version: u64,
        value: &impl format::Stored,
    ) -> Result<bool> {
        self.store.put_all(vec![put(key, expected, version, value)]).await
    }

    /// Moves the cursors and adds the result, or, if a cursor has changed, does neither.
    pub async fn register(&self, result: &WriteResult, changes: &[CursorChange]) -> Result<bool> {
        let cursors = changes.iter().map(|change| {
            put(
                cursor_key(result.table, &change.stream),
                change.expected,
                result.id,
                &change.cursor,
            )
        });
        let puts = cursors.chain([put(self.result_key(result), None, result.id, result)]).collect();
        self.store.put_all(puts).await
    }

    /// About `limit` of the oldest results. This is no snapshot: it may show a result without one
    /// that was registered before it, if both were registered during the call.
    pub async fn pending(&self, limit: usize) -> Result<Pending> {
        let per_shard = limit.div_ceil(SHARDS as usize);
        let shards =
            try_join_all((0..SHARDS).map(|shard| self.list(self.result_group(shard), per_shard)))
                .await?;
        // Past the end of a shard that was cut short, the others' results would have gaps.
        let cut_short = shards.iter().filter(|items| items.len() >= per_shard);
        let horizon = cut_short.filter_map(|items| Some(items.last()?.key.name.clone())).min();
        let mut items: Vec<Item> = shards.into_iter().flatten().collect();
        items.retain(|item| horizon.as_ref().is_none_or(|horizon| item.key.name <= *horizon));
        items.sort_by(|a, b| a.key.name.cmp(&b.key.name));
        let results = items.iter().map(|item| Ok(versioned(item)?.value)).collect::<Result<_>>()?;
        Ok(Pending { results, truncated: horizon.is_some() })
    }

    pub async fn remove(&self, results: &[WriteResult]) -> Result<()> {
        self.store.delete(results.iter().map(|result| self.result_key(result)).collect()).await
    }

    /// The cursors, and only then the results, so that none that the cursors claim is missed.
    pub async fn copy_to(&self, empty: &dyn Store, table: Option<Uuid>) -> Result<()> {
        let mut items = Vec::new();
        if let Some(table) = table {
            items = self.all_of(|shard| cursor_group(table, shard)).await?;
        }
        items.extend(self.all_of(|shard| self.result_group(shard)).await?);
        for items in items.chunks(MAX_TRANSACTION_ITEMS) {
            empty
                .put_all(
                    items.iter().map(|item| Put { item: item.clone(), expected: None }).collect(),
                )
                .await?;
        }
        Ok(())
    }

    async fn all_of(&self, group: impl Fn(u64) -> String) -> Result<Vec<Item>> {
        Ok(try_join_all((0..SHARDS).map(|shard| self.list(group(shard), usize::MAX)))
            .await?
            .concat())
    }

    pub async fn cursors(&self, table: Uuid) -> Result<Vec<(StreamId, Versioned<Cursor>)>> {
        let items = self.all_of(|shard| cursor_group(table, shard)).await?;
        items.iter().map(|item| Ok((item.key.name.parse()?, versioned(item)?))).collect()
    }

    /// Returns how many there were. Ingest starts them again from the table.
    pub async fn remove_cursors(&self, table: Uuid) -> Result<usize> {
        let keys: Vec<Key> = self
            .cursors(table)
            .await?
            .iter()
            .map(|(stream, _)| cursor_key(table, stream))
            .collect();
        let count = keys.len();
        self.store.delete(keys).await.map(|()| count)
    }

    async fn list(&self, group: String, limit: usize) -> Result<Vec<Item>> {
        let mut items: Vec<Item> = Vec::new();
        loop {
            let after = items.last().map(|item| item.key.name.as_str());
            let page = self.store.list(&group, after, limit - items.len()).await?;
            items.extend(page.items);
            if !page.more || items.len() >= limit {
                return Ok(items);
            }
        }
    }
}

fn cursor_group(table: Uuid, shard: u64) -> String {
    format!("cursor/{table}/{}", shard % SHARDS)
}

fn cursor_key(table: Uuid, stream: &StreamId) -> Key {
    Key {
        group: cursor_group(table, stream.partition.unsigned_abs().into()),
        name: stream.to_string(),
    }
}

fn put(key: Key, expected: Option<u64>, version: u64, value: &impl format::Stored) -> Put {
    Put { item: Item { key, version, body: format::encode(value) }, expected }
}

fn versioned<T: DeserializeOwned>(item: &Item) -> Result<Versioned<T>> {
    let what = format!("the ledger's item {} {}", item.key.group, item.key.name);
    Ok(Versioned { version: item.version, value: format::decode(&what, item.body.as_bytes())? })
}
