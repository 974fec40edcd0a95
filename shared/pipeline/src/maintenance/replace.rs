//! Commits finished rewrites, after checking each against the table as it now is.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use frazil_table::Table;
use frazil_table::deletes::DeleteIndex;
use frazil_table::manifest::{Content, DataFile, Entry};
use frazil_table::snapshot::NewSnapshot;
use iceberg::spec::Operation;

use super::Maintainer;
use super::plan::Task;
use crate::Result;
use crate::deadline::{check_not_stale, require_committed, retrying};

pub(super) struct Finished {
    pub task: Task,
    /// `None` where no row was left.
    pub output: Option<Arc<DataFile>>,
    pub started: i64,
}

#[derive(Default)]
pub(super) struct Replaced {
    pub files_removed: u64,
    pub files_added: u64,
    pub bytes_added: u64,
    /// Tasks that another writer's change made void.
    pub overtaken: u64,
}

impl Maintainer<'_> {
    /// `planned` is the version of the table that the tasks read.
    pub(super) async fn replace(
        &self,
        planned: &Table,
        finished: &[Finished],
        operation: Operation,
    ) -> Result<Replaced> {
        retrying(&*self.lake.host, || self.try_replace(planned, finished, operation.clone())).await
    }

    async fn try_replace(
        &self,
        planned: &Table,
        finished: &[Finished],
        operation: Operation,
    ) -> Result<Replaced> {
        let Some(table) = self.load().await?.filter(|table| table.uuid() == planned.uuid()) else {
            return Ok(Replaced::default());
        };
        let live = self.manifests.live(&table).await?;
        let planned_at =
            planned.metadata.current_snapshot().map(|snapshot| snapshot.sequence_number());
        let index = DeleteIndex::new(&live, &table);
        let by_path: HashMap<_, _> = live.iter().map(|entry| (&entry.file.path, entry)).collect();

        // Later equality deletes reach the output through its sequence number. Any other change
        // to an input's deletes, a rollback of one included, makes the output wrong.
        let is_valid = |done: &&Finished| {
            done.task.inputs.iter().all(|input| {
                by_path.get(&input.entry.file.path).is_some_and(|entry| {
                    let binding = index.applying_to(entry).filter(|delete| {
                        delete.file.content == Content::PositionDeletes
                            || delete.sequence_number <= planned_at
                    });
                    let binding: HashSet<_> =
                        binding.map(|delete| delete.file.identity()).collect();
                    binding == input.deletes.iter().map(|delete| delete.identity()).collect()
                })
            })
        };
        let valid: Vec<_> = finished
            .iter()
            .filter(is_valid)
            .filter(|done| check_not_stale(&*self.lake.host, done.started).is_ok())
            .collect();

        let mut snapshot = NewSnapshot::new(self.lake, operation);
        snapshot.sequence_number = planned_at;
        snapshot.added = valid.iter().filter_map(|done| done.output.clone()).collect();
        snapshot.removed = valid
            .iter()
            .flat_map(|done| &done.task.inputs)
            .map(|input| input.entry.file.clone())
            .collect();
        let removed: HashSet<_> = snapshot.removed.iter().map(|file| &file.path).collect();
        let spent = dangling(&index, &live, |data| !removed.contains(&data.file.path));
        let spent: Vec<_> = spent
            .into_iter()
            .filter(|delete| delete.sequence_number <= planned_at)
            .map(|delete| delete.file.clone())
            .collect();
        snapshot.removed.extend(spent);

        let replaced = Replaced {
            files_removed: snapshot.removed.len() as u64,
            files_added: snapshot.added.len() as u64,
            bytes_added: snapshot.added.iter().map(|file| file.size).sum(),
            overtaken: (finished.len() - valid.len()) as u64,
        };
        if !snapshot.removed.is_empty() {
            require_committed(snapshot.commit(self.lake, &table, &self.manifests).await?)?;
        }
        Ok(replaced)
    }
}

/// The delete files that apply to none of the data files that stay.
pub(super) fn dangling<'a>(
    index: &DeleteIndex,
    live: &'a [Entry],
    stays: impl Fn(&Entry) -> bool,
) -> Vec<&'a Entry> {
    let (data, mut deletes): (Vec<_>, Vec<_>) =
        live.iter().partition(|entry| entry.file.content == Content::Data);
    if !deletes.is_empty() {
        let needed = data
            .into_iter()
            .filter(|entry| stays(entry))
            .flat_map(|entry| index.applying_to(entry));
        let needed: HashSet<_> = needed.map(|delete| delete.file.identity()).collect();
        deletes.retain(|delete| !needed.contains(&delete.file.identity()));
    }
    deletes
}
