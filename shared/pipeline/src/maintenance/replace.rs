//! Commits finished rewrites, after checking each against the table as it now is.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use frazil_table::deletes::{DeleteIndex, DeleteLoader, write_deletes};
use frazil_table::manifest::{Content, DataFile, Entry};
use frazil_table::rewrite::{Input, Rewritten};
use frazil_table::snapshot::NewSnapshot;
use frazil_table::{Table, in_parallel};
use iceberg::spec::Operation;
use roaring::RoaringTreemap;

use super::Maintainer;
use super::plan::Task;
use crate::Result;
use crate::deadline::{check_not_stale, require_committed, retrying};

pub(super) struct Finished {
    pub task: Task,
    /// `None` where no row was left.
    pub output: Option<Rewritten>,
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

        let fresh =
            finished.iter().filter(|done| check_not_stale(&*self.lake.host, done.started).is_ok());
        let checks = fresh.map(async |done| {
            self.deleted_meanwhile(&table, done, &by_path, &index, planned_at)
                .await
                .map(|deleted| Some((done, deleted?)))
        });
        let (valid, deleted): (Vec<_>, Vec<_>) =
            in_parallel(checks).await?.into_iter().flatten().unzip();
        let outputs = valid.iter().zip(deleted).filter_map(|(done, deleted)| {
            Some((Arc::new(done.output.as_ref()?.file.clone()), deleted))
        });
        let mut outputs: Vec<_> = outputs.collect();

        let mut snapshot = NewSnapshot::new(self.lake, operation);
        snapshot.sequence_number = planned_at;
        snapshot.added = outputs.iter().map(|(file, _)| file.clone()).collect();
        outputs.retain(|(_, deleted)| !deleted.is_empty());
        snapshot.added.extend(write_deletes(self.lake, &table, &outputs).await?);
        snapshot.removed = valid
            .iter()
            .flat_map(|done| &done.task.inputs)
            .map(|input| input.entry.file.clone())
            .collect();
        let removed: HashSet<_> = snapshot.removed.iter().map(|file| &file.path).collect();
        let spent = dangling(&index, &live, |data| !removed.contains(&data.file.path));
        let spent: Vec<_> = spent
            .into_iter()
            .filter(|delete| is_binding(delete, planned_at))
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

    /// The positions in the output of the rows that have been deleted from its inputs since they
    /// were read. `None` if the output has become wrong in any other way, as by a rollback.
    async fn deleted_meanwhile(
        &self,
        table: &Table,
        done: &Finished,
        live: &HashMap<&String, &Entry>,
        index: &DeleteIndex<'_>,
        planned_at: Option<i64>,
    ) -> Result<Option<RoaringTreemap>> {
        let origins =
            done.output.as_ref().map_or(Some(&[][..]), |output| output.origins.as_deref());
        let (mut changed, mut first_row) = (Vec::new(), 0);
        for input in &done.task.inputs {
            let Some(entry) = live.get(&input.entry.file.path) else { return Ok(None) };
            let now: Vec<_> = index
                .applying_to(entry)
                .filter(|delete| is_binding(delete, planned_at))
                .map(|delete| delete.file.clone())
                .collect();
            let differing = now
                .iter()
                .filter(|delete| !input.deletes.contains(delete))
                .chain(input.deletes.iter().filter(|delete| !now.contains(delete)));
            let differing: Vec<_> = differing.map(|delete| delete.content).collect();
            if differing.contains(&Content::EqualityDeletes)
                || (origins.is_none() && !differing.is_empty())
            {
                return Ok(None);
            }
            changed.extend((!differing.is_empty()).then_some((input, now, first_row)));
            first_row += input.entry.file.rows;
        }
        let compare =
            async |(input, now, first_row): &(&Input, Vec<Arc<DataFile>>, u64)| -> Result<_> {
                let mut loader = DeleteLoader::new(&self.lake.storage, table);
                let before = loader.filter(&input.entry.file, &input.deletes).await?.positions;
                let now = loader.filter(&input.entry.file, now).await?.positions;
                Ok(before.is_subset(&now).then(|| {
                    Vec::from_iter((now - before).iter().map(|position| first_row + position))
                }))
            };
        let Some(gone) =
            in_parallel(changed.iter().map(compare)).await?.into_iter().collect::<Option<Vec<_>>>()
        else {
            return Ok(None);
        };
        let mut is_gone = vec![false; if gone.is_empty() { 0 } else { first_row as usize }];
        gone.into_iter().flatten().for_each(|origin| is_gone[origin as usize] = true);
        let rows = (0..).zip(origins.filter(|_| !is_gone.is_empty()).unwrap_or_default());
        Ok(Some(
            rows.filter(|(_, origin)| is_gone[**origin as usize])
                .map(|(position, _)| position)
                .collect(),
        ))
    }
}

/// Later equality deletes reach the output through its sequence number.
fn is_binding(delete: &Entry, planned_at: Option<i64>) -> bool {
    delete.file.content == Content::PositionDeletes || delete.sequence_number <= planned_at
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
