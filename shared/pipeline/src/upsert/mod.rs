//! Turns a round's changes into data files and position deletes, for one version of the table.

mod assemble;
mod current;
mod fold;
mod kind;
mod memory;
mod moves;
mod order;
mod staged;
mod unavailable;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::Array;
use arrow_buffer::BooleanBuffer;
use frazil_ledger::PendingFile;
use frazil_table::Table;
use frazil_table::deletes::{DeleteIndex, write_deletes};
use frazil_table::lookup::Keys;
use frazil_table::manifest::{Content, DataFile, Entry, Manifests};
use frazil_table::snapshot::NewSnapshot;
use iceberg::spec::Operation;
use itertools::Itertools;

use self::assemble::Assembler;
use self::current::{Findings, Hits, Search};
use self::fold::{Fold, KeyState, Origin, Version};
pub(crate) use self::kind::Kind;
use self::memory::Ending;
use self::moves::{Departures, MoveId};
pub(crate) use self::order::Stamp;
use self::staged::Staged;
use crate::commit::Taken;
use crate::committed::Head;
use crate::cores::{self, on_all_cores};
use crate::{Error, Pipeline, Result, columns};

/// Most files are small, and their search mostly waits.
const SPARE_SEARCHES: usize = 6;

pub(crate) struct Upserts {
    staged: Staged,
    keys: Arc<Keys>,
    /// The number of each staged row's key, where the round changes it.
    row_keys: Vec<Option<u32>>,
    memory: Option<PendingFile>,
    unavailable: Vec<(usize, BooleanBuffer)>,
    /// By data file, kept from one attempt to the next.
    hits: HashMap<String, Hits>,
}

impl Upserts {
    /// `None` if there is no change among the results.
    pub async fn read(
        pipeline: &Pipeline,
        table: &Table,
        head: &Head,
        taken: &[Taken],
    ) -> Result<Option<Self>> {
        let staged = Staged::read(pipeline, table, head, taken).await?;
        let has_key = table.has_key();
        if staged.kinds.len() == staged.notes.len() && (staged.truncates.is_empty() || !has_key) {
            return Ok(None);
        }
        if !has_key {
            return Err(Error::configure(
                "changes are pending, but the table has lost its identifier fields; set them again",
            ));
        }
        let is_wanted = |row| row >= staged.notes.len() || staged.kinds[row] == Kind::Waiting;
        let (keys, row_keys) = Keys::of(table, &staged.rows, is_wanted)?;
        let unavailable = if pipeline.config.is_debezium() {
            unavailable::find(&staged.rows)
        } else {
            Vec::new()
        };
        Ok(Some(Self {
            staged,
            keys: keys.into(),
            row_keys,
            memory: head.memory.clone(),
            unavailable,
            hits: HashMap::new(),
        }))
    }

    pub fn last_truncate(&self) -> Option<Stamp> {
        self.staged
            .truncates
            .iter()
            .copied()
            .filter(|truncate| truncate.time.is_some())
            .max_by_key(|truncate| truncate.time)
    }

    /// Adds to the snapshot what these changes do to this version of the table. Gives the file
    /// that later rounds are to recall.
    pub async fn apply(
        &mut self,
        pipeline: &Pipeline,
        table: &Table,
        manifests: &Manifests,
        snapshot: &mut NewSnapshot,
    ) -> Result<Option<PendingFile>> {
        let (lake, live) = (&pipeline.lake, manifests.live(table).await?);
        let index = DeleteIndex::new(&live, table);
        let data = live
            .iter()
            .filter(|entry| entry.file.content == Content::Data)
            .sorted_by_key(|entry| entry.sequence_number)
            .collect_vec();
        let findings = self.search(pipeline, table, &data, &index).await?;
        let (states, departures) = self.fold(&findings)?;

        let mut deletes = Vec::new();
        for (entry, found) in data.iter().zip(findings) {
            let replaced = found.hits.iter().filter(|(_, key)| states[*key as usize].is_changed);
            let mut positions = &found.deleted | &found.truncated;
            positions.extend(replaced.map(|(position, _)| *position));
            if positions.len() == found.deleted.len() {
                continue;
            }
            snapshot.removed.extend(index.files_only_for(entry));
            match !found.truncated.is_empty() && positions.len() == entry.file.rows {
                true => snapshot.removed.push(entry.file.clone()),
                false => deletes.push((entry.file.clone(), positions)),
            }
        }

        let keeps_deleted =
            pipeline.config.upsert.as_ref().is_some_and(|upsert| upsert.soft_deletes);
        let written =
            states.iter().filter(|state| state.is_changed && (keeps_deleted || !state.is_deleted));
        let versions = written
            .filter_map(|state| Some((state.version.as_ref()?, state.is_deleted)))
            .collect_vec();
        let files: Vec<Arc<DataFile>> = data.iter().map(|entry| entry.file.clone()).collect();
        let assembler = Assembler { lake, table, staged: &self.staged.rows, files: &files };
        let ending = Ending {
            staged: &self.staged,
            keys: &self.row_keys,
            states: &states,
            departures: &departures,
            keeps_deleted,
            now: pipeline.now(),
        };
        let (rows, memory) =
            (assembler.write(&versions), ending.remember(&assembler, self.memory.as_ref()));
        let deletes = async { Ok(write_deletes(lake, table, &deletes).await?) };
        let (rows, deletes, memory) = tokio::try_join!(rows, deletes, memory)?;
        snapshot.operation =
            match (rows.is_empty(), deletes.is_empty() && snapshot.removed.is_empty()) {
                (_, true) => Operation::Append,
                (true, false) => Operation::Delete,
                (false, false) => Operation::Overwrite,
            };
        snapshot.added = [rows, deletes].concat();
        Ok(memory)
    }

    async fn search(
        &mut self,
        pipeline: &Pipeline,
        table: &Table,
        data: &[&Entry],
        index: &DeleteIndex<'_>,
    ) -> Result<Vec<Findings>> {
        let changes = &self.staged.stamps[self.staged.notes.len()..];
        let search = Arc::new(Search {
            lake: pipeline.lake.clone(),
            table: table.clone(),
            keys: self.keys.clone(),
            first_topic: pipeline.config.topics[0].clone(),
            large_files: tokio::sync::Semaphore::new(cores::count()),
            truncates: self.staged.truncates.clone(),
            oldest_change: changes.iter().filter_map(|stamp| stamp.time).min(),
        });
        let examine = |entry: &&Entry| {
            search.clone().examine(
                entry.file.clone(),
                index.files_for(entry),
                self.hits.get(&entry.file.path).cloned(),
            )
        };
        let findings = on_all_cores(data.iter().map(examine).collect(), SPARE_SEARCHES).await?;
        self.hits = data
            .iter()
            .zip(&findings)
            .map(|(entry, found)| (entry.file.path.clone(), found.hits.clone()))
            .collect();
        Ok(findings)
    }

    fn fold(&self, findings: &[Findings]) -> Result<(Vec<KeyState>, Departures)> {
        let mut states = stored_states(findings, self.keys.count());
        let names = self.staged.rows.schema_ref().fields().iter().map(|field| field.name());
        let own_columns = names
            .positions(|name| columns::is_own(name) && !name.eq_ignore_ascii_case(columns::RESCUED))
            .collect_vec();
        let keys = self.keys.columns(&self.staged.rows)?;
        let positions = &self.staged.log_positions;
        let move_id = |row| {
            let position = positions.is_valid(row).then(|| positions.value(row));
            MoveId::new(&Keys::spell(&keys, row), position)
        };
        let (staged, keys, unavailable) = (&self.staged, &self.row_keys, &self.unavailable);
        let departures =
            Fold { staged, keys, move_id: &move_id, unavailable, own_columns: &own_columns }
                .apply(&mut states);
        Ok((states, departures))
    }
}

/// What the table has for each key. `findings` are in the order in which their files were written.
fn stored_states(findings: &[Findings], key_count: usize) -> Vec<KeyState> {
    let mut states = vec![KeyState { is_deleted: true, ..KeyState::default() }; key_count];
    for (file, found) in findings.iter().enumerate() {
        for (number, (position, key)) in found.hits.iter().enumerate() {
            let is_deleted =
                found.deleted.contains(*position) || found.truncated.contains(*position);
            let state = &mut states[*key as usize];
            if state.is_deleted || !is_deleted {
                let stamp = found.stamps.get(number).copied().filter(|_| !is_deleted);
                *state = KeyState {
                    stamp,
                    version: Some(Version::whole(Origin::Stored((file, *position)))),
                    is_deleted,
                    ..KeyState::default()
                };
            }
        }
    }
    states
}
