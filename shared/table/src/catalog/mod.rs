//! Catalogs: where a table's current version is recorded, and changed atomically.

mod draft;
mod glue;
mod pointer;
mod rest;
mod sqlite;

use std::collections::HashMap;

use async_trait::async_trait;
use iceberg::spec::{FormatVersion, Schema, SnapshotReference, UnboundPartitionSpec};
use iceberg::{TableRequirement, TableUpdate};

pub use self::draft::DraftCatalog;
pub use self::glue::GluePointers;
pub(crate) use self::pointer::stamp;
pub use self::pointer::{Pointer, PointerCatalog, Pointers};
pub use self::rest::{Login, RestCatalog, RestClient, Reveal, VendedStorage};
pub use self::sqlite::SqlitePointers;
use crate::{Error, Result, Table};

#[async_trait]
pub trait Catalog: Send + Sync {
    /// The newest version: never one older than a commit that has returned.
    async fn load(&self, name: &str) -> Result<Option<Table>>;

    /// Creates the namespace too. The catalog may renumber fields, so load the table afterwards.
    async fn create(&self, name: &str, table: NewTable) -> Result<Outcome>;

    /// Applies all the updates or none, and none unless the requirements hold. A catalog may also
    /// refuse any commit whose `base` is not the newest version.
    async fn commit(&self, base: &Table, change: Change) -> Result<Outcome>;
}

#[derive(Debug, Clone)]
pub struct NewTable {
    pub schema: Schema,
    pub spec: UnboundPartitionSpec,
    pub format_version: FormatVersion,
    pub properties: HashMap<String, String>,
}

#[derive(Debug)]
pub struct Change {
    pub requirements: Vec<TableRequirement>,
    pub updates: Vec<TableUpdate>,
}

impl Change {
    /// An empty change that applies to this table only, and not to a later one of its name.
    pub fn to(base: &Table) -> Self {
        Self {
            requirements: vec![TableRequirement::UuidMatch { uuid: base.uuid() }],
            updates: Vec::new(),
        }
    }

    /// An empty change that applies only while the schema is the same.
    pub fn on_schema_of(base: &Table) -> Self {
        let mut change = Self::to(base).with_same_schema(base);
        change.requirements.push(TableRequirement::LastAssignedFieldIdMatch {
            last_assigned_field_id: base.metadata.last_column_id(),
        });
        change
    }

    /// Also requires that the current schema is still that of `base`.
    pub fn with_same_schema(mut self, base: &Table) -> Self {
        let current_schema_id = base.metadata.current_schema_id();
        let same = TableRequirement::CurrentSchemaIdMatch { current_schema_id };
        self.requirements.extend(Some(same).filter(|same| !self.requirements.contains(same)));
        self
    }

    /// An empty change that applies only while no branch or tag has moved.
    pub fn on_refs_of(base: &Table) -> Self {
        let mut change = Self::to(base);
        let unmoved = |(name, reference): (&String, &SnapshotReference)| {
            TableRequirement::RefSnapshotIdMatch {
                r#ref: name.clone(),
                snapshot_id: Some(reference.snapshot_id),
            }
        };
        change.requirements.extend(base.refs.iter().map(unmoved));
        change
    }
}

#[derive(Debug)]
#[must_use]
pub enum Outcome {
    Committed,
    /// No proof of failure: a retry on the way can collide with its own first attempt.
    Conflict,
    /// It may have been applied, or may be later.
    Unknown(Error),
}

impl Outcome {
    /// From a conditional write that says whether its condition held.
    pub fn of(write: Result<bool>) -> Result<Self> {
        match write {
            Ok(true) => Ok(Self::Committed),
            Ok(false) => Ok(Self::Conflict),
            Err(error @ Error::Unavailable(_)) => Ok(Self::Unknown(error)),
            Err(error) => Err(error),
        }
    }
}

/// The namespace, which may have several levels, and the table.
pub fn split_name(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}
