//! The local catalog, in the layout of PyIceberg's `SqlCatalog` and Java's `JdbcCatalog`.

use std::path::Path;

use async_trait::async_trait;
use rusqlite::{OptionalExtension, params};

use super::{Pointer, Pointers, split_name};
use crate::sqlite::Database;
use crate::{Result, Table};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL,
        table_namespace VARCHAR(255) NOT NULL,
        table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000),
        previous_metadata_location VARCHAR(1000),
        iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name));
    CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL,
        namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255) NOT NULL,
        property_value VARCHAR(1000) NOT NULL,
        PRIMARY KEY (catalog_name, namespace, property_key));";

const READ: &str = "SELECT metadata_location FROM iceberg_tables
    WHERE catalog_name = 'frazil' AND table_namespace = ?1 AND table_name = ?2";
const INSERT: &str = "INSERT OR IGNORE INTO iceberg_tables
    (catalog_name, table_namespace, table_name, metadata_location) VALUES ('frazil', ?1, ?2, ?3)";
const INSERT_NAMESPACE: &str =
    "INSERT OR IGNORE INTO iceberg_namespace_properties VALUES ('frazil', ?1, 'exists', 'true')";
const UPDATE: &str = "UPDATE iceberg_tables SET metadata_location = ?3, previous_metadata_location = ?4
    WHERE catalog_name = 'frazil' AND table_namespace = ?1 AND table_name = ?2 AND metadata_location = ?4";

pub struct SqlitePointers(Database);

impl SqlitePointers {
    pub fn open(path: &Path) -> Result<Self> {
        Database::open(path, SCHEMA).map(Self)
    }
}

#[async_trait]
impl Pointers for SqlitePointers {
    async fn read(&self, name: &str) -> Result<Option<Pointer>> {
        let name = name.to_owned();
        let location = self
            .0
            .run(move |db| db.query_row(READ, split_name(&name), |row| row.get(0)).optional());
        Ok(location.await?.map(|metadata_location| Pointer { metadata_location, token: "".into() }))
    }

    async fn swap(&self, old: Option<Pointer>, new: &Table) -> Result<bool> {
        let (name, location) = (new.name.clone(), new.metadata_location.clone());
        let changed_rows = self.0.run(move |db| {
            let (namespace, table) = split_name(&name);
            match old {
                Some(old) => {
                    db.execute(UPDATE, params![namespace, table, location, old.metadata_location])
                }
                None => {
                    db.execute(INSERT_NAMESPACE, [namespace])?;
                    db.execute(INSERT, [namespace, table, &location])
                }
            }
        });
        Ok(changed_rows.await? == 1)
    }
}
