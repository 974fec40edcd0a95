//! The one place where snapshots are made.

mod layout;
mod summary;

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::spec::*;
use iceberg::{TableRequirement, TableUpdate};

use crate::catalog::{Change, Outcome};
use crate::manifest::{
    DataFile, EncodedManifest, ManifestFile, Manifests, encode_entries, encode_list,
};
use crate::{Lake, Result, Table, in_parallel};

pub struct NewSnapshot {
    pub id: i64,
    pub operation: Operation,
    pub added: Vec<Arc<DataFile>>,
    /// Files that are live in the base.
    pub removed: Vec<Arc<DataFile>>,
    /// The data sequence number of the added files, where it is not the snapshot's own. Rewritten
    /// rows keep an older one, so that equality deletes made meanwhile still reach them.
    pub sequence_number: Option<i64>,
    /// Table properties to set in the same commit.
    pub properties: HashMap<String, String>,
    /// For its summary, besides the counts.
    pub remarks: HashMap<String, String>,
    /// Made in the same commit, before the snapshot.
    pub schema_change: Option<Change>,
}

impl NewSnapshot {
    pub fn new(lake: &Lake, operation: Operation) -> Self {
        let id = (lake.host.random() >> 1) as i64;
        Self {
            id,
            operation,
            added: Vec::new(),
            removed: Vec::new(),
            sequence_number: None,
            properties: HashMap::new(),
            remarks: HashMap::new(),
            schema_change: None,
        }
    }

    /// The snapshot is of a schema in which one field has taken another's place.
    pub fn change_schema(&mut self, base: &Table, schema: Schema, (old_id, new_id): (i32, i32)) {
        let can_sort =
            schema.field_by_id(new_id).is_some_and(|field| field.field_type.is_primitive());
        let mut change = crate::schema::adopt(base, schema);
        let order = base.metadata.default_sort_order();
        if order.fields.iter().any(|field| field.source_id == old_id) {
            let follow = |field: &SortField| match field.source_id == old_id {
                true => (can_sort && field.transform == Transform::Identity)
                    .then(|| SortField { source_id: new_id, ..field.clone() }),
                false => Some(field.clone()),
            };
            change.updates.extend(base.sort_by(order.fields.iter().filter_map(follow).collect()));
        }
        self.schema_change = Some(change);
    }

    /// The table with this snapshot's schema and properties, for writing its files.
    pub fn preview(&self, base: &Table) -> Result<Table> {
        let mut builder =
            (*base.metadata).clone().into_builder(None).set_properties(self.properties.clone())?;
        for update in self.schema_change.iter().flat_map(|change| &change.updates) {
            builder = update.clone().apply(builder)?;
        }
        // The builder goes by the system's clock, which must not be behind the table's.
        let builder = crate::catalog::stamp(builder, &base.metadata, 0)?;
        Ok(Table { metadata: builder.build()?.metadata.into(), ..base.clone() })
    }

    /// Commits only if the table's current snapshot is still that of `base`. Never rebases, and
    /// whatever the outcome deletes no file.
    pub async fn commit(self, lake: &Lake, base: &Table, manifests: &Manifests) -> Result<Outcome> {
        let mut list = self.write_manifests(lake, base, manifests).await?;
        let added_row_ids = assign_row_ids(base, &mut list);
        let list_path =
            format!("{}/snap-{}-{}.avro", base.metadata_folder(), self.id, lake.host.uuid());
        let list = encode_list(base.metadata.format_version(), &self.list_header(base), &list)?;
        lake.storage.put(&list_path, list.into()).await?;

        let snapshot = Snapshot::builder()
            .with_snapshot_id(self.id)
            .with_parent_snapshot_id(base.metadata.current_snapshot_id())
            .with_sequence_number(base.metadata.next_sequence_number())
            // Another writer's clock may be ahead, and the log must stay in order.
            .with_timestamp_ms(lake.host.now().max(base.metadata.last_updated_ms() + 1))
            .with_manifest_list(list_path)
            .with_summary(summary::summarise(&self, base))
            .with_schema_id(self.new_schema_id().unwrap_or(base.metadata.current_schema_id()));
        let snapshot = match added_row_ids {
            Some(count) => snapshot.with_row_range(base.metadata.next_row_id(), count).build(),
            None => snapshot.build(),
        };
        lake.catalog.commit(base, self.into_change(base, snapshot)).await
    }

    fn new_schema_id(&self) -> Option<i32> {
        match self.schema_change.as_ref()?.updates.first()? {
            TableUpdate::AddSchema { schema } => Some(schema.schema_id()),
            _ => None,
        }
    }

    async fn write_manifests(
        &self,
        lake: &Lake,
        base: &Table,
        manifests: &Manifests,
    ) -> Result<Vec<ManifestFile>> {
        let layout = layout::arrange(self, base, manifests).await?;
        let write = async |entries: &[_]| {
            let path = format!("{}/{}-m.avro", base.metadata_folder(), lake.host.uuid());
            let EncodedManifest { bytes, listing } = encode_entries(base, self.id, path, entries)?;
            lake.storage.put(&listing.path, bytes.into()).await.map(|()| listing)
        };
        let mut list: Vec<_> = in_parallel(layout.new.iter().map(|entries| write(entries))).await?;
        list.extend(layout.kept);
        Ok(list)
    }

    fn list_header(&self, base: &Table) -> Vec<(&'static str, String)> {
        let metadata = &base.metadata;
        let mut header = vec![
            ("snapshot-id", self.id.to_string()),
            (
                "parent-snapshot-id",
                metadata.current_snapshot_id().map_or("null".into(), |id| id.to_string()),
            ),
            ("sequence-number", metadata.next_sequence_number().to_string()),
            ("format-version", (metadata.format_version() as u8).to_string()),
        ];
        if metadata.format_version() >= FormatVersion::V3 {
            header.push(("first-row-id", metadata.next_row_id().to_string()));
        }
        header
    }

    fn into_change(self, base: &Table, snapshot: Snapshot) -> Change {
        let retention = base.refs.get(MAIN_BRANCH).map(|main| main.retention.clone());
        let reference = SnapshotReference::new(
            self.id,
            retention.unwrap_or(SnapshotRetention::branch(None, None, None)),
        );
        // The snapshot names the current schema, which must not have been pruned since.
        let mut change =
            self.schema_change.unwrap_or_else(|| Change::to(base)).with_same_schema(base);
        let snapshot_id = base.metadata.current_snapshot_id();
        change
            .requirements
            .push(TableRequirement::RefSnapshotIdMatch { r#ref: MAIN_BRANCH.into(), snapshot_id });
        change.updates.push(TableUpdate::AddSnapshot { snapshot });
        change
            .updates
            .push(TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.into(), reference });
        if !self.properties.is_empty() {
            change.updates.push(TableUpdate::SetProperties { updates: self.properties });
        }
        change
    }
}

/// In format 3, gives a range of row ids to each data manifest without one, and counts them.
fn assign_row_ids(base: &Table, list: &mut [ManifestFile]) -> Option<u64> {
    (base.metadata.format_version() >= FormatVersion::V3).then(|| {
        let mut assigned = 0;
        for manifest in list
            .iter_mut()
            .filter(|manifest| !manifest.holds_deletes && manifest.first_row_id.is_none())
        {
            manifest.first_row_id = Some((base.metadata.next_row_id() + assigned) as i64);
            assigned += manifest.rows.live();
        }
        assigned
    })
}
