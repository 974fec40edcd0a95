//! The key-value store beneath the ledger.

mod dynamodb;
mod sqlite;

use async_trait::async_trait;
use frazil_table::Result;

pub use self::dynamodb::DynamoDbStore;
pub use self::sqlite::SqliteStore;

pub const MAX_TRANSACTION_ITEMS: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub group: String,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Item {
    pub key: Key,
    /// Random, so that none comes back after the ledger is wiped or restored.
    pub version: u64,
    pub body: String,
}

#[derive(Debug, Clone)]
pub struct Put {
    pub item: Item,
    /// The version that the item must have; `None` where it must not exist.
    pub expected: Option<u64>,
}

pub struct Page {
    pub items: Vec<Item>,
    /// Whether more may follow.
    pub more: bool,
}

/// Each item read reflects every write that returned before the call, but a call that reads
/// several is no snapshot. A write that fails as `Unavailable` may have been applied, or may yet.
#[async_trait]
pub trait Store: Send + Sync {
    /// Up to [`MAX_TRANSACTION_ITEMS`] distinct keys, answered in order.
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>>;

    /// Writes all, if every expectation holds, or none. Says which.
    async fn put_all(&self, puts: Vec<Put>) -> Result<bool>;

    /// Up to `limit` items of a group, by name, starting after `after`.
    async fn list(&self, group: &str, after: Option<&str>, limit: usize) -> Result<Page>;

    /// Any number of keys, present or not. Not atomic.
    async fn delete(&self, keys: Vec<Key>) -> Result<()>;
}
