//! Plays a round's changes on the rows that their keys have, to see what each key ends with.

use arrow_buffer::BooleanBuffer;

use super::moves::{Departure, Departures, MoveId, Wait};
use super::staged::Staged;
use super::{Kind, Stamp};

/// A data file's number, and a position in it.
pub(super) type Place = (usize, u64);

#[derive(Clone, Copy)]
pub(super) enum Origin {
    Staged(usize),
    Stored(Place),
}

/// A row, some of whose values come from other rows.
#[derive(Clone)]
pub(super) struct Version {
    base: Origin,
    /// By column.
    borrowed: Vec<(usize, Origin)>,
}

impl Version {
    pub fn whole(base: Origin) -> Self {
        Self { base, borrowed: Vec::new() }
    }

    pub fn origin(&self, column: usize) -> Origin {
        self.borrowed
            .iter()
            .find(|(index, _)| *index == column)
            .map_or(self.base, |(_, origin)| *origin)
    }

    pub fn borrowed_columns(&self) -> impl Iterator<Item = usize> {
        self.borrowed.iter().map(|(column, _)| *column)
    }

    pub fn borrow(&mut self, columns: &[usize], from: &Self) {
        self.borrowed.retain(|(column, _)| !columns.contains(column));
        self.borrowed.extend(columns.iter().map(|column| (*column, from.origin(*column))));
    }

    /// The table's rows that it has values from.
    pub fn stored(&self) -> impl Iterator<Item = Place> {
        let origins = self.borrowed.iter().map(|(_, origin)| origin).chain([&self.base]);
        origins.filter_map(
            |origin| if let Origin::Stored(place) = origin { Some(*place) } else { None },
        )
    }
}

#[derive(Clone, Default)]
pub(super) struct KeyState {
    /// Of its last change, where that could outrank one of this round.
    pub stamp: Option<Stamp>,
    /// Its last values, which a delete leaves.
    pub version: Option<Version>,
    /// Whether those are only what a delete has said of a row that was never seen.
    pub is_blank: bool,
    pub is_deleted: bool,
    pub is_changed: bool,
    /// The last staged row that has changed it, or that recalls its wait.
    pub row: usize,
    pub wait: Option<Wait>,
}

impl KeyState {
    fn values(&self) -> Option<&Version> {
        self.version.as_ref().filter(|_| !self.is_blank)
    }
}

pub(super) struct Fold<'a> {
    pub staged: &'a Staged,
    /// The number of each staged row's key, but for a recalled one that this round has no use for.
    pub keys: &'a [Option<u32>],
    /// Of the change of key in which a staged row has the old key.
    pub move_id: &'a dyn Fn(usize) -> MoveId,
    /// By column, the rows that lack its value.
    pub unavailable: &'a [(usize, BooleanBuffer)],
    /// The columns that say where a row's last change came from.
    pub own_columns: &'a [usize],
}

impl Fold<'_> {
    pub fn apply(&self, states: &mut [KeyState]) -> Departures {
        let Staged { kinds, stamps, notes, .. } = self.staged;
        let mut departures = self.recall(states);
        let has_former =
            |row: usize| matches!(kinds.get(row + 1), Some(Kind::Former | Kind::FormerDeleted));
        for row in Stamp::merged_order(stamps, notes.len()..kinds.len(), has_former) {
            let key = self.key(row);
            match kinds[row] {
                Kind::FormerDeleted if row == 0 || self.keys[row - 1] == self.keys[row] => {}
                _ if states[key].stamp.is_some_and(|last| last.outranks(stamps[row])) => {}
                Kind::Write | Kind::Read if has_former(row) => {
                    self.enter(row, states, &mut departures)
                }
                Kind::Write | Kind::Read => {
                    let (state, lacking) = (&mut states[key], self.lacking(row));
                    let (version, wait) =
                        (self.written(row, &lacking, state.values()), state.wait.take());
                    *state =
                        self.changed(row, version, wait.and_then(|wait| wait.within(&lacking)));
                }
                Kind::Delete | Kind::Move | Kind::FormerDeleted => {
                    self.delete(row, &mut states[key], &mut departures)
                }
                _ => {}
            }
        }
        departures.settle_own();
        for state in states {
            if let Some(version) = &mut state.version {
                state.is_changed |= departures.settle(version, &mut state.wait);
            }
        }
        departures
    }

    fn key(&self, row: usize) -> usize {
        self.keys[row].expect("the key of every change is looked up") as usize
    }

    fn recall(&self, states: &mut [KeyState]) -> Departures {
        let mut departures = Departures::default();
        for (row, note) in self.staged.notes.iter().enumerate() {
            let state = self.keys[row].map(|key| &mut states[key as usize]);
            match (self.staged.kinds[row], state, note.id) {
                (Kind::Gone, Some(state), _) if state.is_deleted => {
                    state.stamp = Some(self.staged.stamps[row])
                }
                (Kind::Waiting, Some(state), _) if !state.is_deleted => {
                    (state.wait, state.row) = (note.wait.clone(), row)
                }
                (kind @ (Kind::Departed | Kind::Claimed), _, Some(id)) => {
                    let (version, wait) = (Version::whole(Origin::Staged(row)), note.wait.clone());
                    departures.add(
                        id,
                        Departure {
                            version,
                            wait,
                            is_claimed: kind == Kind::Claimed,
                            since: Some(note.since),
                        },
                    );
                }
                _ => {}
            }
        }
        departures
    }

    fn lacking(&self, row: usize) -> Vec<usize> {
        self.unavailable
            .iter()
            .filter(|(_, rows)| rows.value(row))
            .map(|(column, _)| *column)
            .collect()
    }

    fn written(&self, row: usize, lacking: &[usize], last: Option<&Version>) -> Version {
        let mut version = Version::whole(Origin::Staged(row));
        last.into_iter().for_each(|last| version.borrow(lacking, last));
        version
    }

    fn changed(&self, row: usize, version: Version, wait: Option<Wait>) -> KeyState {
        let stamp = Some(self.staged.stamps[row]);
        KeyState {
            stamp,
            version: Some(version),
            is_changed: true,
            row,
            wait,
            ..KeyState::default()
        }
    }

    /// A row that had another key until now, which the next staged row has.
    fn enter(&self, row: usize, states: &mut [KeyState], departures: &mut Departures) {
        let (own, former, lacking) =
            (&states[self.key(row)], &states[self.key(row + 1)], self.lacking(row));
        let is_paired = self.staged.kinds[row + 1] == Kind::Former;
        // The new key has a row already if the create has been sent before.
        let repeats = own.values().filter(|_| is_paired && !own.is_deleted);
        let is_older = !is_paired
            || former.stamp.is_none_or(|stamp| stamp.time <= self.staged.stamps[row].time);
        let mut version =
            self.written(row, &lacking, repeats.or(former.values().filter(|_| is_older)));

        let id = is_paired.then(|| (self.move_id)(row + 1));
        let id =
            id.filter(|id| id.is_unique() || repeats.is_none() || departures.0.contains_key(id));
        if lacking.is_empty() {
            id.iter().for_each(|id| _ = departures.0.remove(id));
        }
        let mut wait = id.and_then(|id| Wait { id, columns: lacking.clone() }.within(&lacking));
        departures.settle(&mut version, &mut wait);
        states[self.key(row)] = self.changed(row, version, wait);
    }

    fn delete(&self, row: usize, state: &mut KeyState, departures: &mut Departures) {
        let (own, is_blank) = (Version::whole(Origin::Staged(row)), state.values().is_none());
        let mut version = state.version.take().unwrap_or(own.clone());
        version.borrow(self.own_columns, &own);
        if self.staged.kinds[row] == Kind::Move && !state.is_deleted {
            let departure = Departure {
                version: version.clone(),
                wait: state.wait.take(),
                is_claimed: false,
                since: None,
            };
            departures.add((self.move_id)(row), departure);
        }
        *state = KeyState { is_deleted: true, is_blank, ..self.changed(row, version, None) };
    }
}
