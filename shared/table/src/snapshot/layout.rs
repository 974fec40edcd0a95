//! Which manifests a new snapshot keeps, and which entries go into new ones.

use std::collections::{BTreeMap, HashSet};

use super::NewSnapshot;
use crate::manifest::{Content, Entry, ManifestFile, Manifests, Status};
use crate::{Error, Result, Table};

/// This many manifests of one size class are merged, so an entry is rewritten once a class.
const MERGE_FACTOR: u64 = 8;
/// Manifests with this many entries are left alone.
const FULL_ENTRIES: u64 = MERGE_FACTOR.pow(4);
const MAX_ENTRIES: usize = 2 * FULL_ENTRIES as usize;

pub(super) struct Layout {
    pub kept: Vec<ManifestFile>,
    pub new: Vec<Vec<Entry>>,
}

pub(super) async fn arrange(
    snapshot: &NewSnapshot,
    base: &Table,
    manifests: &Manifests,
) -> Result<Layout> {
    let mut list = manifests.current_list(base).await?;
    list.retain(|manifest| manifest.files.live() > 0);
    let mut removed: HashSet<_> = snapshot.removed.iter().map(|file| file.identity()).collect();

    let mut rewrite = due_for_merging(base, &list);
    if !removed.is_empty() {
        for (flag, entries) in rewrite.iter_mut().zip(manifests.entries_of(&list).await?) {
            *flag |= entries
                .iter()
                .any(|entry| entry.is_live() && removed.contains(&entry.file.identity()));
        }
    }
    let mut flags = rewrite.into_iter();
    let (rewritten, kept): (Vec<_>, Vec<_>) =
        list.into_iter().partition(|_| flags.next() == Some(true));

    let old_entries = manifests.entries_of(&rewritten).await?;
    let live =
        old_entries.iter().flat_map(|entries| entries.iter()).filter(|entry| entry.is_live());
    let mut carried = Vec::new();
    for entry in live {
        carried.push(match removed.remove(&entry.file.identity()) {
            true => Entry { status: Status::Deleted, snapshot_id: snapshot.id, ..entry.clone() },
            false => Entry { status: Status::Existing, ..entry.clone() },
        });
    }
    if let Some((path, _)) = removed.into_iter().next() {
        return Err(Error::Invalid(format!(
            "{path} cannot be removed from {}, which does not hold it",
            base.name
        )));
    }

    let added = snapshot.added.iter().map(|file| Entry {
        status: Status::Added,
        snapshot_id: snapshot.id,
        sequence_number: snapshot.sequence_number,
        file_sequence_number: None,
        file: file.clone(),
    });
    Ok(Layout { kept, new: into_manifests(added.chain(carried)) })
}

fn due_for_merging(base: &Table, list: &[ManifestFile]) -> Vec<bool> {
    let enabled = base.parsed_property("commit.manifest-merge.enabled").unwrap_or(true);
    let class = |manifest: &ManifestFile| {
        let entries = manifest.files.live();
        (enabled && entries < FULL_ENTRIES)
            .then(|| (manifest.spec_id, manifest.holds_deletes, entries.ilog(MERGE_FACTOR)))
    };
    let sizes = itertools::Itertools::counts(list.iter().filter_map(class));
    list.iter()
        .map(|manifest| class(manifest).is_some_and(|class| sizes[&class] as u64 >= MERGE_FACTOR))
        .collect()
}

/// Sorted by partition, so that readers can skip whole manifests.
fn into_manifests(entries: impl Iterator<Item = Entry>) -> Vec<Vec<Entry>> {
    let mut groups: BTreeMap<_, Vec<Entry>> = BTreeMap::new();
    for entry in entries {
        groups
            .entry((entry.file.content != Content::Data, entry.file.spec_id))
            .or_default()
            .push(entry);
    }
    let split = |mut entries: Vec<Entry>| {
        entries.sort_by(|a, b| a.file.partition.cmp(&b.file.partition));
        let size = entries.len().div_ceil(entries.len().div_ceil(MAX_ENTRIES));
        entries.chunks(size).map(<[Entry]>::to_vec).collect::<Vec<_>>()
    };
    groups.into_values().flat_map(split).collect()
}
