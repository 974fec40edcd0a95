//! Catalogs that hold only the location of each table's metadata file, which the client writes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use iceberg::TableUpdate;
use iceberg::spec::{Operation, Snapshot, SortOrder, Summary, TableMetadata, TableMetadataBuilder};

use super::{Catalog, Change, NewTable, Outcome, split_name};
use crate::storage::Storage;
use crate::table::metadata_folder;
use crate::{Host, Result, Table};

#[derive(Debug, Clone)]
pub struct Pointer {
    pub metadata_location: String,
    /// Handed back to `swap`.
    pub token: Arc<str>,
}

#[async_trait]
pub trait Pointers: Send + Sync {
    async fn read(&self, name: &str) -> Result<Option<Pointer>>;

    /// Points the table's name at `new` if the pointer is still `old`, and says whether it was.
    async fn swap(&self, old: Option<Pointer>, new: &Table) -> Result<bool>;

    /// The folder of a namespace under the warehouse, by this catalog's convention.
    fn namespace_folder(&self, namespace: &str) -> String {
        namespace.replace('.', "/")
    }
}

pub struct PointerCatalog {
    pointers: Arc<dyn Pointers>,
    storage: Arc<dyn Storage>,
    host: Arc<dyn Host>,
    warehouse: String,
    /// Metadata files never change, so the last one seen of each table need not be read again.
    last_seen: Mutex<HashMap<String, Table>>,
}

impl PointerCatalog {
    pub fn new(
        pointers: Arc<dyn Pointers>,
        storage: Arc<dyn Storage>,
        host: Arc<dyn Host>,
        warehouse: &str,
    ) -> Self {
        Self { pointers, storage, host, warehouse: warehouse.into(), last_seen: Mutex::default() }
    }

    fn remember(&self, table: Table) {
        self.last_seen.lock().expect("not poisoned").insert(table.name.clone(), table);
    }

    async fn read(&self, name: &str, location: &str) -> Result<Table> {
        let seen = self.last_seen.lock().expect("not poisoned").get(name).cloned();
        if let Some(table) = seen.filter(|table| table.metadata_location == location) {
            return Ok(table);
        }
        let table = Table::read(&*self.storage, name, location).await?;
        self.remember(table.clone());
        Ok(table)
    }

    async fn publish(
        &self,
        name: &str,
        base: Option<&Table>,
        metadata: TableMetadata,
        updates: &[TableUpdate],
    ) -> Result<Outcome> {
        let version =
            base.and_then(|base| version_of(&base.metadata_location)).map_or(0, |last| last + 1);
        let location = format!(
            "{}/{version:05}-{}.metadata.json",
            metadata_folder(&metadata),
            self.host.uuid()
        );
        self.storage.put(&location, serde_json::to_vec(&metadata)?.into()).await?;

        let mut refs = base.map(|base| (*base.refs).clone()).unwrap_or_default();
        for update in updates {
            match update {
                TableUpdate::SetSnapshotRef { ref_name, reference } => {
                    refs.insert(ref_name.clone(), reference.clone());
                }
                TableUpdate::RemoveSnapshotRef { ref_name } => {
                    refs.remove(ref_name);
                }
                _ => {}
            }
        }
        let new = Table {
            name: name.into(),
            metadata: metadata.into(),
            refs: refs.into(),
            metadata_location: location,
            token: "".into(),
        };
        let old = base.map(|base| Pointer {
            metadata_location: base.metadata_location.clone(),
            token: base.token.clone(),
        });
        let outcome = Outcome::of(self.pointers.swap(old, &new).await)?;
        if let Outcome::Committed = outcome {
            self.remember(new);
        }
        Ok(outcome)
    }
}

fn version_of(location: &str) -> Option<u64> {
    location.rsplit('/').next()?.split('-').next()?.parse().ok()
}

/// Sets the metadata's `last-updated-ms`, which the builder takes from a snapshot or else from
/// the system clock. It refuses a time more than a minute behind another writer's.
pub(crate) fn stamp(
    builder: TableMetadataBuilder,
    base: &TableMetadata,
    now: i64,
) -> Result<TableMetadataBuilder> {
    const UNUSED_ID: i64 = -2;
    let placeholder = Snapshot::builder()
        .with_snapshot_id(UNUSED_ID)
        .with_sequence_number(base.last_sequence_number())
        .with_timestamp_ms(now.max(base.last_updated_ms()))
        .with_manifest_list("")
        .with_summary(Summary {
            operation: Operation::Append,
            additional_properties: HashMap::new(),
        })
        .with_row_range(base.next_row_id(), 0)
        .build();
    Ok(builder.add_snapshot(placeholder)?.remove_snapshots(&[UNUSED_ID]))
}

#[async_trait]
impl Catalog for PointerCatalog {
    async fn load(&self, name: &str) -> Result<Option<Table>> {
        let Some(pointer) = self.pointers.read(name).await? else { return Ok(None) };
        Ok(Some(Table {
            token: pointer.token,
            ..self.read(name, &pointer.metadata_location).await?
        }))
    }

    async fn create(&self, name: &str, table: NewTable) -> Result<Outcome> {
        let (namespace, short_name) = split_name(name);
        let location = format!(
            "{}/{}/{short_name}",
            self.warehouse,
            self.pointers.namespace_folder(namespace)
        );
        let order = SortOrder::unsorted_order();
        let builder = TableMetadataBuilder::new(
            table.schema,
            table.spec,
            order,
            location,
            table.format_version,
            table.properties,
        )?;
        self.publish(name, None, builder.assign_uuid(self.host.uuid()).build()?.metadata, &[]).await
    }

    /// The swap is conditional on all of `base`, from which the requirements were drawn.
    async fn commit(&self, base: &Table, change: Change) -> Result<Outcome> {
        let mut builder =
            (*base.metadata).clone().into_builder(Some(base.metadata_location.clone()));
        if !change.updates.iter().any(|update| matches!(update, TableUpdate::AddSnapshot { .. })) {
            builder = stamp(builder, &base.metadata, self.host.now())?;
        }
        for update in &change.updates {
            builder = update.clone().apply(builder)?;
        }
        self.publish(&base.name, Some(base), builder.build()?.metadata, &change.updates).await
    }
}
