//! Snapshot expiry. It changes metadata only; the sweep removes the files later.

use std::collections::HashSet;

use frazil_table::Table;
use frazil_table::catalog::Change;
use iceberg::TableUpdate;
use iceberg::spec::{MAIN_BRANCH, SnapshotRef, SnapshotRetention};

use super::Maintainer;
use crate::deadline::{DAY_MS, HOUR_MS, require_committed};
use crate::{Result, evolve};

/// A snapshot stays for this long after the next one, so that readers of it can finish.
const READER_GRACE_MS: i64 = HOUR_MS;
const DEFAULT_MAX_AGE_MS: i64 = DAY_MS;
const DEFAULT_MAX_SNAPSHOTS: usize = 500;
/// A catalog that maintains tables goes by age alone, which at a commit every few seconds would
/// take the metadata past its own limit.
const MANAGED: Policy = Policy { max_age_ms: i64::MAX, fewest: 1, most: 10_000 };

#[derive(Clone, Copy)]
struct Policy {
    max_age_ms: i64,
    fewest: usize,
    most: usize,
}

impl Policy {
    /// An age that someone chose is not cut short by the default count.
    fn with(self, max_age_ms: Option<i64>, fewest: Option<usize>) -> Self {
        Self {
            max_age_ms: max_age_ms.unwrap_or(self.max_age_ms),
            fewest: fewest.unwrap_or(self.fewest),
            most: if max_age_ms.is_some() { usize::MAX } else { self.most },
        }
    }
}

impl Maintainer<'_> {
    pub(super) fn expirable(&self, table: &Table) -> Vec<i64> {
        if !allows_removal(table) {
            return Vec::new();
        }
        let now = self.lake.host.now();
        let max_age = self.config.keep_snapshots_for.map(|age| age.as_millis() as i64);
        let mut policy =
            Policy { max_age_ms: DEFAULT_MAX_AGE_MS, fewest: 1, most: DEFAULT_MAX_SNAPSHOTS }.with(
                max_age.or(table.parsed_property("history.expire.max-snapshot-age-ms")),
                table.parsed_property("history.expire.min-snapshots-to-keep"),
            );
        if self.is_managed {
            policy = MANAGED;
        }
        policy.most = self.config.max_snapshots.unwrap_or(policy.most);

        let mut kept: HashSet<i64> = table.metadata.current_snapshot_id().into_iter().collect();
        let mut on_a_branch = HashSet::new();
        for (name, reference) in table.refs.iter() {
            kept.insert(reference.snapshot_id);
            if let SnapshotRetention::Branch {
                min_snapshots_to_keep, max_snapshot_age_ms, ..
            } = reference.retention
            {
                let policy = policy
                    .with(max_snapshot_age_ms, min_snapshots_to_keep.map(|count| count as usize));
                let policy = if name == MAIN_BRANCH {
                    policy
                } else {
                    Policy { most: usize::MAX, ..policy }
                };
                let history: Vec<_> = table.ancestry_of(reference.snapshot_id).collect();
                on_a_branch.extend(history.iter().map(|snapshot| snapshot.snapshot_id()));
                kept.extend(retained(&history, policy, now));
            }
        }
        // Snapshots on no branch were rolled back or are staged. They go by age alone.
        let is_young = |snapshot: &SnapshotRef| {
            now - snapshot.timestamp_ms() < policy.max_age_ms.max(READER_GRACE_MS)
        };
        let expirable = table.metadata.snapshots().filter(|snapshot| {
            !kept.contains(&snapshot.snapshot_id())
                && (on_a_branch.contains(&snapshot.snapshot_id()) || !is_young(snapshot))
        });
        let mut ids: Vec<_> = expirable.map(|snapshot| snapshot.snapshot_id()).collect();
        ids.sort_unstable();
        ids
    }

    /// Returns how many snapshots it removed.
    pub(super) async fn expire(&self) -> Result<u64> {
        let Some(table) = self.load().await? else { return Ok(0) };
        let snapshot_ids = self.expirable(&table);
        let count = snapshot_ids.len() as u64;
        if count > 0 {
            require_committed(
                self.lake.catalog.commit(&table, removal(&table, &snapshot_ids)).await?,
            )?;
        }
        let expired = if count > 0 && table.metadata.schemas_iter().len() > 1 {
            self.load().await?
        } else {
            Some(table)
        };
        if let Some(table) = expired {
            evolve::prune_schemas(self.lake, &table).await;
        }
        Ok(count)
    }
}

fn removal(table: &Table, snapshot_ids: &[i64]) -> Change {
    let (metadata, ids) = (&table.metadata, || snapshot_ids.iter().copied());
    let statistics = ids()
        .filter(|id| metadata.statistics_for_snapshot(*id).is_some())
        .map(|snapshot_id| TableUpdate::RemoveStatistics { snapshot_id });
    let partition_statistics = ids()
        .filter(|id| metadata.partition_statistics_for_snapshot(*id).is_some())
        .map(|snapshot_id| TableUpdate::RemovePartitionStatistics { snapshot_id });
    // One update each: servers before Iceberg 1.9 take no more.
    let snapshots = ids().map(|id| TableUpdate::RemoveSnapshots { snapshot_ids: vec![id] });
    let mut change = Change::on_refs_of(table);
    change.updates.extend(statistics.chain(partition_statistics).chain(snapshots));
    change
}

/// `history` is a branch's, newest first.
fn retained(history: &[&SnapshotRef], policy: Policy, now: i64) -> Vec<i64> {
    let keeps = |(index, snapshot): &(usize, &&SnapshotRef)| {
        let was_current_lately = index
            .checked_sub(1)
            .is_none_or(|next| now - history[next].timestamp_ms() < READER_GRACE_MS);
        was_current_lately
            || *index < policy.fewest
            || (*index < policy.most && now - snapshot.timestamp_ms() < policy.max_age_ms)
    };
    history
        .iter()
        .enumerate()
        .take_while(keeps)
        .map(|(_, snapshot)| snapshot.snapshot_id())
        .collect()
}

/// A table that shares files with another turns this off.
pub(super) fn allows_removal(table: &Table) -> bool {
    table.parsed_property("gc.enabled").unwrap_or(true)
}
