//! The ledger in a local file.

use std::path::Path;

use async_trait::async_trait;
use frazil_table::Result;
use frazil_table::sqlite::Database;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};

use super::{Item, Key, Page, Put, Store};

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS ledger (
    pk TEXT NOT NULL, sk TEXT NOT NULL, version INTEGER NOT NULL, body TEXT NOT NULL,
    PRIMARY KEY (pk, sk)) WITHOUT ROWID";

pub struct SqliteStore(Database);

impl SqliteStore {
    pub fn open(path: &Path) -> Result<Self> {
        Database::open(path, SCHEMA).map(Self)
    }
}

fn item(row: &Row) -> rusqlite::Result<Item> {
    let key = Key { group: row.get("pk")?, name: row.get("sk")? };
    Ok(Item { key, version: row.get::<_, i64>("version")? as u64, body: row.get("body")? })
}

fn get(db: &Connection, key: &Key) -> rusqlite::Result<Option<Item>> {
    db.prepare_cached("SELECT * FROM ledger WHERE pk = ? AND sk = ?")?
        .query_row([&key.group, &key.name], item)
        .optional()
}

#[async_trait]
impl Store for SqliteStore {
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>> {
        let keys = keys.to_vec();
        self.0.run(move |db| keys.iter().map(|key| get(db, key)).collect()).await
    }

    async fn put_all(&self, puts: Vec<Put>) -> Result<bool> {
        let write = move |db: &mut Connection| {
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for Put { item, expected } in puts {
                if get(&transaction, &item.key)?.map(|old| old.version) != expected {
                    return Ok(false);
                }
                let values = params![item.key.group, item.key.name, item.version as i64, item.body];
                transaction
                    .prepare_cached("REPLACE INTO ledger VALUES (?, ?, ?, ?)")?
                    .execute(values)?;
            }
            transaction.commit().map(|()| true)
        };
        self.0.run(write).await
    }

    async fn list(&self, group: &str, after: Option<&str>, limit: usize) -> Result<Page> {
        let arguments = (
            group.to_owned(),
            after.unwrap_or_default().to_owned(),
            i64::try_from(limit).unwrap_or(i64::MAX),
        );
        let query = "SELECT * FROM ledger WHERE pk = ? AND sk > ? ORDER BY sk LIMIT ?";
        let items: Vec<Item> = self
            .0
            .run(move |db| db.prepare_cached(query)?.query_map(arguments, item)?.collect())
            .await?;
        Ok(Page { more: items.len() == limit, items })
    }

    async fn delete(&self, keys: Vec<Key>) -> Result<()> {
        let write = move |db: &mut Connection| {
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for key in keys {
                transaction
                    .prepare_cached("DELETE FROM ledger WHERE pk = ? AND sk = ?")?
                    .execute([key.group, key.name])?;
            }
            transaction.commit()
        };
        self.0.run(write).await
    }
}
