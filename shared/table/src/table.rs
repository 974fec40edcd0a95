//! One version of a table, as its catalog gave it.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::*;
use serde::Deserialize;
use uuid::Uuid;

use crate::storage::Storage;
use crate::{Error, Result};

pub(crate) const DATA_PATH: &str = TableProperties::PROPERTY_WRITE_DATA_LOCATION;
pub(crate) const METADATA_PATH: &str = TableProperties::PROPERTY_WRITE_METADATA_PATH;

#[derive(Debug, Clone)]
pub struct Table {
    /// `namespace.table`
    pub name: String,
    pub metadata: TableMetadataRef,
    /// Branches and tags, which `TableMetadata` keeps private.
    pub refs: Arc<BTreeMap<String, SnapshotReference>>,
    pub metadata_location: String,
    /// What the catalog needs to make a commit conditional on this version.
    pub(crate) token: Arc<str>,
}

impl Table {
    /// The version in a metadata file.
    pub async fn read(storage: &dyn Storage, name: &str, location: &str) -> Result<Self> {
        let stored = storage.get(location, None).await?;
        if !location.ends_with(".gz.metadata.json") && !location.ends_with(".metadata.json.gz") {
            return Self::parse(name, &stored, location);
        }
        let json = std::io::read_to_string(flate2::read::GzDecoder::new(&*stored));
        Self::parse(
            name,
            json.map_err(|error| Error::Invalid(format!("{location}: {error}")))?.as_bytes(),
            location,
        )
    }

    pub(crate) fn parse(name: &str, json: &[u8], metadata_location: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Refs {
            refs: Option<BTreeMap<String, SnapshotReference>>,
        }
        let unreadable =
            |error| Error::Invalid(format!("the metadata of table {name} is unreadable: {error}"));
        Ok(Self {
            name: name.into(),
            metadata: serde_json::from_slice(json).map_err(unreadable)?,
            refs: serde_json::from_slice::<Refs>(json)
                .map_err(unreadable)?
                .refs
                .unwrap_or_default()
                .into(),
            metadata_location: metadata_location.into(),
            token: "".into(),
        })
    }

    /// Refuses the tables that this release would write wrongly.
    pub fn check_writable(&self) -> Result<()> {
        let problem = if self.metadata.format_version() == FormatVersion::V1 {
            "is in Iceberg format 1; set its `format-version` property to 2"
        } else if self
            .schema()
            .field_id_to_fields()
            .values()
            .any(|field| field.field_type.is_variant())
        {
            "has a variant column, which Frazil cannot write"
        } else if self.spec().fields().iter().any(|field| field.transform == Transform::Unknown) {
            "has a partition transform that Frazil does not know"
        } else if self.metadata.properties().contains_key("encryption.key-id") {
            "uses Iceberg's table encryption, which Frazil cannot write"
        } else {
            return Ok(());
        };
        Err(Error::Refused(format!("table {} {problem}", self.name)))
    }

    pub fn uuid(&self) -> Uuid {
        self.metadata.uuid()
    }

    pub fn schema(&self) -> &SchemaRef {
        self.metadata.current_schema()
    }

    /// The current schema, or else the newest, that has all these fields.
    pub fn newest_schema_with(&self, ids: &[i32]) -> Option<&SchemaRef> {
        let has_all = |schema: &&SchemaRef| ids.iter().all(|id| schema.field_by_id(*id).is_some());
        let older =
            || self.metadata.schemas_iter().filter(has_all).max_by_key(|schema| schema.schema_id());
        Some(self.schema()).filter(has_all).or_else(older)
    }

    pub fn has_key(&self) -> bool {
        self.schema().identifier_field_ids().next().is_some()
    }

    /// Some servers leave nested fields out of their own count.
    pub fn last_field_id(&self) -> i32 {
        self.metadata
            .schemas_iter()
            .map(|schema| schema.highest_field_id())
            .fold(self.metadata.last_column_id(), i32::max)
    }

    pub fn spec(&self) -> &PartitionSpecRef {
        self.metadata.default_partition_spec()
    }

    /// The updates that make these fields the table's order.
    pub fn sort_by(&self, fields: Vec<SortField>) -> Vec<TableUpdate> {
        if let Some(existing) =
            self.metadata.sort_orders_iter().find(|order| order.fields == fields)
        {
            return vec![TableUpdate::SetDefaultSortOrder { sort_order_id: existing.order_id }];
        }
        let next_id =
            self.metadata.sort_orders_iter().map(|order| order.order_id + 1).max().unwrap_or(1);
        let sort_order =
            SortOrder { order_id: if fields.is_empty() { 0 } else { next_id }, fields };
        vec![
            TableUpdate::AddSortOrder { sort_order },
            TableUpdate::SetDefaultSortOrder { sort_order_id: -1 },
        ]
    }

    pub fn property(&self, key: &str) -> Option<&str> {
        self.metadata.properties().get(key).map(String::as_str)
    }

    /// `None` also where the property does not parse.
    pub fn parsed_property<T: FromStr>(&self, key: &str) -> Option<T> {
        self.property(key)?.trim().to_lowercase().parse().ok()
    }

    /// A number in the current snapshot's summary.
    pub fn total(&self, key: &str) -> Option<u64> {
        match self.metadata.current_snapshot() {
            Some(snapshot) => snapshot.summary().additional_properties.get(key)?.parse().ok(),
            None => Some(0),
        }
    }

    /// The current snapshot and its ancestors, newest first, as far as they have not expired.
    pub fn ancestry(&self) -> impl Iterator<Item = &SnapshotRef> {
        self.metadata.current_snapshot_id().into_iter().flat_map(|id| self.ancestry_of(id))
    }

    pub fn ancestry_of(&self, snapshot_id: i64) -> impl Iterator<Item = &SnapshotRef> {
        let parent =
            |snapshot: &&SnapshotRef| self.metadata.snapshot_by_id(snapshot.parent_snapshot_id()?);
        std::iter::successors(self.metadata.snapshot_by_id(snapshot_id), parent)
    }

    pub fn data_folder(&self) -> String {
        folder(&self.metadata, DATA_PATH, "data")
    }

    pub fn metadata_folder(&self) -> String {
        metadata_folder(&self.metadata)
    }
}

pub(crate) fn metadata_folder(metadata: &TableMetadata) -> String {
    folder(metadata, METADATA_PATH, "metadata")
}

fn folder(metadata: &TableMetadata, property: &str, default: &str) -> String {
    match metadata.properties().get(property) {
        Some(path) => path.trim_end_matches('/').into(),
        None => format!("{}/{default}", metadata.location().trim_end_matches('/')),
    }
}
