//! Removes the files in a table's folder that nothing refers to: replaced files, old metadata,
//! and what failed attempts left. It is the only code that deletes a file.
//!
//! No file is published once it is thirteen hours old: writers give up, and the committer copies
//! old pending files. So a file that is a day old, and neither pending nor in the table, never will be.

use std::collections::HashSet;

use frazil_table::storage::{MAX_DELETES, Object, canonical, list_all};
use frazil_table::{Error as TableError, Table, in_parallel};
use iceberg::spec::SnapshotRef;

use super::Maintainer;
use super::expire::allows_removal;
use crate::commit::Owed;
use crate::committed::Committed;
use crate::deadline::DAY_MS;
use crate::evolve::CREATED_AS;
use crate::recovery::InTransit;
use crate::{Error, Result};

const MIN_AGE_MS: i64 = DAY_MS;
/// Every writer puts `table-uuid` near the start of a metadata file.
const METADATA_HEAD_BYTES: u64 = 2048;
/// How many manifests are held in memory at once.
const MANIFESTS_AT_ONCE: usize = 64;

impl Maintainer<'_> {
    /// The files that may be removed.
    pub(super) async fn litter(&self) -> Result<Vec<String>> {
        let newest = self.lake.host.now() - MIN_AGE_MS;
        // In this order: a file that is on its way no more is then sure to be in the table.
        let on_their_way = self.files_on_their_way().await?;
        let Some(table) = self.load().await?.filter(allows_removal) else { return Ok(Vec::new()) };
        let mut needed = self.referenced(&table).await?;
        needed.extend(on_their_way.iter().map(|path| canonical(path)));

        let location = canonical(table.metadata.location().trim_end_matches('/'));
        if !canonical(&table.data_folder()).starts_with(&format!("{location}/data")) {
            tracing::warn!(
                table = table.name,
                "`write.data.path` may be shared with other tables, so replaced files are not removed from it"
            );
        }
        let unreferenced = list_all(&*self.lake.storage, &location, |object| {
            !needed.contains(&canonical(&object.url))
        })
        .await?;
        let metadata_files = unreferenced.iter().filter(|object| {
            object.url.contains(".metadata.json") && !object.url.ends_with(".crc")
        });
        in_parallel(metadata_files.map(|object| self.check_own(&table, object))).await?;

        let is_litter = |object: &Object| {
            let inside = object.url.strip_prefix(&location).unwrap_or_default();
            let name = inside.rsplit('/').next().unwrap_or_default();
            let is_marker =
                name.is_empty() || name.starts_with(['.', '_']) || name == "version-hint.text";
            object.modified < newest
                && !is_marker
                && (inside.starts_with("/data/") || inside.starts_with("/metadata/"))
        };
        Ok(unreferenced.into_iter().filter(is_litter).map(|object| object.url).collect())
    }

    /// Returns how many files it removed.
    pub(super) async fn sweep(&self) -> Result<u64> {
        let litter = self.litter().await?;
        in_parallel(litter.chunks(MAX_DELETES).map(|urls| self.lake.storage.delete(urls))).await?;
        Ok(litter.len() as u64)
    }

    /// Pending files, and then those that the main table owes to routed ones.
    async fn files_on_their_way(&self) -> Result<Vec<String>> {
        let pending = self.pipeline.ledger.pending(usize::MAX).await?.results;
        let mut paths: Vec<_> = pending
            .iter()
            .flat_map(|result| result.files())
            .map(|file| file.path.clone())
            .collect();
        if let Some(main) = self.pipeline.load_table().await? {
            for list in Committed::read(&main)?.owed.values() {
                paths.extend(
                    Owed::read(self.lake, list)
                        .await?
                        .arrivals()
                        .map(|arrival| arrival.file.path.clone()),
                );
            }
        }
        Ok(paths)
    }

    async fn referenced(&self, table: &Table) -> Result<HashSet<String>> {
        let metadata = &table.metadata;
        let (committed, transit) = (Committed::read(table)?, InTransit::of(table)?);
        let direct = [&*table.metadata_location]
            .into_iter()
            .chain(metadata.metadata_log().iter().map(|earlier| &*earlier.metadata_file))
            .chain(metadata.statistics_iter().map(|file| &*file.statistics_path))
            .chain(metadata.partition_statistics_iter().map(|file| &*file.statistics_path))
            .chain(metadata.snapshots().map(|snapshot| snapshot.manifest_list()))
            .chain(committed.outbox.values().chain(&transit.files).map(|file| &*file.path))
            .chain(committed.head.iter().filter_map(|head| Some(&*head.memory.as_ref()?.path)))
            .chain(committed.owed.values().map(|list| &*list.path));
        let mut needed: HashSet<String> = direct.map(canonical).collect();

        let mut snapshots: Vec<&SnapshotRef> = metadata.snapshots().collect();
        snapshots.sort_by_key(|snapshot| snapshot.sequence_number());
        let mut manifests = Vec::new();
        for snapshots in snapshots.chunks(MANIFESTS_AT_ONCE) {
            let lists =
                in_parallel(snapshots.iter().map(|snapshot| self.manifests.list(snapshot))).await?;
            manifests.extend(
                lists
                    .into_iter()
                    .flatten()
                    .filter(|manifest| needed.insert(canonical(&manifest.path))),
            );
        }
        for manifests in manifests.chunks(MANIFESTS_AT_ONCE) {
            let entries = self.lake.manifests().entries_of(manifests).await?;
            let live =
                entries.iter().flat_map(|entries| entries.iter()).filter(|entry| entry.is_live());
            needed.extend(live.map(|entry| canonical(&entry.file.path)));
        }
        Ok(needed)
    }

    /// Another table's files look just like litter.
    async fn check_own(&self, table: &Table, file: &Object) -> Result<()> {
        let uuid = table.uuid().to_string();
        let names_the_table = |json: &[u8]| String::from_utf8_lossy(json).contains(&uuid);
        let head = self
            .lake
            .storage
            .get(&file.url, Some(0..METADATA_HEAD_BYTES.min(file.size).max(1)))
            .await;
        if head.is_ok_and(|head| names_the_table(&head)) {
            return Ok(());
        }
        match Table::read(&*self.lake.storage, &table.name, &file.url).await {
            Ok(other) if other.uuid() != table.uuid() && !lost_the_race(&other, table) => {
                Err(Error::configure(format!(
                    "no file was removed, because the table's folder also holds another table's metadata, {}. \
                 Move that table away, or delete its files if it has been dropped",
                    file.url
                )))
            }
            // Gone by now, or cut short by a crash and so part of no table.
            Ok(_) | Err(TableError::Missing(_) | TableError::Invalid(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

/// Whether `other` is the first version of a table that was to be created in this one's place.
fn lost_the_race(other: &Table, table: &Table) -> bool {
    let created_as = other.property(CREATED_AS);
    created_as.is_some()
        && created_as == table.property(CREATED_AS)
        && other.metadata.metadata_log().is_empty()
}
