//! Plays a round's changes on the rows that their keys have, to see what each key ends with.

use arrow_buffer::BooleanBuffer;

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
    /// Its last values, which a delete leaves: a change of key is a delete and then a create.
    pub version: Option<Version>,
    pub is_deleted: bool,
    pub is_changed: bool,
}

pub(super) struct Fold<'a> {
    pub staged: &'a Staged,
    /// The number of each staged row's key.
    pub keys: &'a [u32],
    /// By column, the rows that lack its value.
    pub unavailable: &'a [(usize, BooleanBuffer)],
    /// The columns that say where a row's last change came from.
    pub own_columns: &'a [usize],
}

impl Fold<'_> {
    pub fn apply(&self, states: &mut [KeyState]) {
        let kinds = &self.staged.kinds;
        let has_former =
            |row: usize| matches!(kinds.get(row + 1), Some(Kind::Former | Kind::FormerDeleted));
        for row in Stamp::merged_order(&self.staged.stamps, has_former) {
            let (key, kind) = (self.keys[row] as usize, kinds[row]);
            let former = has_former(row).then(|| self.keys[row + 1] as usize);
            match kind {
                Kind::Former => {}
                Kind::FormerDeleted if row == 0 || self.keys[row - 1] == self.keys[row] => {}
                _ if states[key]
                    .stamp
                    .is_some_and(|last| last.outranks(self.staged.stamps[row])) => {}
                Kind::Write | Kind::Read => {
                    let version = self.written(row, states[former.unwrap_or(key)].version.as_ref());
                    states[key] = self.state(row, version, false);
                }
                Kind::Delete | Kind::FormerDeleted => {
                    let version = self.deleted(row, states[key].version.take());
                    states[key] = self.state(row, version, true);
                }
            }
        }
    }

    fn state(&self, row: usize, version: Version, is_deleted: bool) -> KeyState {
        KeyState {
            stamp: Some(self.staged.stamps[row]),
            version: Some(version),
            is_deleted,
            is_changed: true,
        }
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
