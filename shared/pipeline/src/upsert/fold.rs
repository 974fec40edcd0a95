//! Plays a round's changes on the rows that their keys have, to see what each key ends with.

use arrow_buffer::BooleanBuffer;

use super::order::Reached;
use super::staged::Staged;
use super::{Kind, Stamp};

/// The two events of a change of key are sent within this time.
const MOVE_MS: u64 = 60_000;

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

    /// All that a version has from the table is from one row.
    pub fn stored(&self) -> Option<Place> {
        let mut origins = self.borrowed.iter().map(|(_, origin)| origin).chain([&self.base]);
        origins
            .find_map(|origin| if let Origin::Stored(place) = origin { Some(*place) } else { None })
    }
}

#[derive(Clone, Default)]
pub(super) struct KeyState {
    /// Of its last change, where that could outrank one of this round.
    pub stamp: Option<Stamp>,
    /// Its last values, which a delete leaves.
    pub version: Option<Version>,
    pub is_deleted: bool,
    /// The staged row that changed it last.
    pub changed_by: Option<usize>,
    pub departures: Vec<Departure>,
    /// The first of its staged rows that must be played again once its former key is deleted.
    pub replay_from: Option<usize>,
}

/// The values that a delete took from a key. A change of key is a delete and then a create.
#[derive(Clone)]
pub(super) struct Departure {
    /// The staged one.
    pub row: usize,
    pub version: Version,
    /// Whether the values do not themselves wait for a former key.
    is_final: bool,
}

pub(super) struct Fold<'a> {
    pub staged: &'a Staged,
    /// The number of each staged row's key, but for a recalled one that this round has no use for.
    pub keys: &'a [Option<u32>],
    /// By column, the rows that lack its value.
    pub unavailable: &'a [(usize, BooleanBuffer)],
    /// The columns that say where a row's last change came from.
    pub own_columns: &'a [usize],
}

impl Fold<'_> {
    pub fn apply(&self, states: &mut [KeyState]) {
        let Staged { kinds, stamps, .. } = self.staged;
        let has_former = |row: usize| kinds.get(row + 1).is_some_and(|next| next.is_former());
        let reached = Reached::by(stamps);
        let (changes, notes): (Vec<_>, Vec<_>) =
            (0..kinds.len()).partition(|row| kinds[*row].is_change());
        for row in
            notes.into_iter().chain(Stamp::merged_order(stamps, changes.into_iter(), has_former))
        {
            let Some(key) = self.keys[row].map(|key| key as usize) else { continue };
            match kinds[row] {
                Kind::Former => {}
                Kind::Gone if states[key].is_deleted => states[key].stamp = Some(stamps[row]),
                Kind::Gone => {}
                Kind::FormerDeleted if row == 0 || self.keys[row - 1] == self.keys[row] => {}
                Kind::Departure => {
                    let version = Version::whole(Origin::Staged(row));
                    states[key].departures.push(Departure { row, version, is_final: true })
                }
                _ if states[key].stamp.is_some_and(|last| last.outranks(stamps[row])) => {}
                Kind::Write | Kind::Read => {
                    let former = self.keys.get(row + 1).filter(|_| has_former(row));
                    let inherited = former.and_then(|former| {
                        self.inherit(row, key, (*former)? as usize, states, &reached)
                    });
                    let last = inherited.as_ref().or(states[key].version.as_ref());
                    let version = self.written(row, last);
                    self.change(&mut states[key], row, version, false);
                }
                Kind::Delete | Kind::Move | Kind::FormerDeleted => {
                    let last = states[key].version.take();
                    let had_values = last.is_some() && !states[key].is_deleted;
                    let version = self.deleted(row, last);
                    if had_values {
                        let is_final = states[key].replay_from.is_none();
                        states[key].departures.push(Departure {
                            row,
                            version: version.clone(),
                            is_final,
                        });
                    }
                    self.change(&mut states[key], row, version, true);
                }
            }
        }
    }

    /// The values that a row brings along from its former key.
    fn inherit(
        &self,
        row: usize,
        key: usize,
        former: usize,
        states: &mut [KeyState],
        reached: &Reached,
    ) -> Option<Version> {
        let Staged { kinds, stamps, .. } = self.staged;
        let (time, is_replayed) = (stamps[row].time, states[key].replay_from.is_some());
        let from = &mut states[former];
        let left_at = |departure: &Departure| stamps[departure.row].time;
        let is_near = |departure: &Departure| {
            time.zip(left_at(departure)).is_none_or(|(time, left)| time.abs_diff(left) < MOVE_MS)
        };
        // The last before it, or by another broker's clock the first after.
        from.departures.sort_by_key(left_at);
        let before = from.departures.iter().rposition(|one| is_near(one) && left_at(one) <= time);
        let (version, is_final) = match before.or_else(|| from.departures.iter().position(is_near))
        {
            Some(index) => {
                let Departure { row: left, version, is_final } = from.departures[index].clone();
                // The former key may have been taken and left again, in a partition that lags.
                let is_final = is_final && reached.has_all_before(stamps[left], stamps[row]);
                if is_final && !is_replayed {
                    from.departures.remove(index);
                }
                (Some(version), is_final)
            }
            // Until its delete comes, the best guess is the row that the former key still has.
            None => {
                let is_older = from.stamp.is_none_or(|stamp| stamp.time <= time);
                let has_values = !from.is_deleted || from.changed_by.is_none();
                let version = from.version.clone().filter(|_| is_older && has_values);
                (version, kinds[row + 1] == Kind::FormerDeleted)
            }
        };
        if !is_final && self.unavailable.iter().any(|(_, rows)| rows.value(row)) {
            states[key].replay_from.get_or_insert(row);
        }
        version
    }

    fn change(&self, state: &mut KeyState, row: usize, version: Version, is_deleted: bool) {
        (state.stamp, state.changed_by) = (Some(self.staged.stamps[row]), Some(row));
        (state.version, state.is_deleted) = (Some(version), is_deleted);
    }

    fn written(&self, row: usize, last: Option<&Version>) -> Version {
        let lacking = self.unavailable.iter().filter(|(_, rows)| rows.value(row));
        let borrowed = lacking.filter_map(|(column, _)| Some((*column, last?.origin(*column))));
        Version { base: Origin::Staged(row), borrowed: borrowed.collect() }
    }

    fn deleted(&self, row: usize, last: Option<Version>) -> Version {
        let Some(mut version) = last else { return Version::whole(Origin::Staged(row)) };
        version.borrowed.retain(|(column, _)| !self.own_columns.contains(column));
        version
            .borrowed
            .extend(self.own_columns.iter().map(|column| (*column, Origin::Staged(row))));
        version
    }
}
