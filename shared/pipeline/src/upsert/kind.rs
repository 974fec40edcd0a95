//! The hidden column of an upsert's pending files and of its memory.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;

use crate::columns;

/// What a pending row does. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Write = 0,
    /// A write from a snapshot.
    Read = 1,
    Delete = 2,
    /// The key that the row before this one had until now.
    Former = 3,
    /// The same, where no other event deletes it.
    FormerDeleted = 4,
    /// A delete of a row that goes on under another key.
    Move = 5,
    /// Only in the memory, as are the rest: a key that was deleted.
    Gone = 6,
    /// The values of a row that has left its key.
    Departed = 7,
    /// The same, once its new key has had them.
    Claimed = 8,
    /// A key whose row lacks such values.
    Waiting = 9,
}

impl Kind {
    const ALL: [Self; 10] = {
        use Kind::*;
        [Write, Read, Delete, Former, FormerDeleted, Move, Gone, Departed, Claimed, Waiting]
    };

    pub(super) fn of_rows(rows: &RecordBatch) -> Vec<Self> {
        let kind = |number| Self::ALL.into_iter().find(|kind| Some(*kind as i32) == number);
        let numbers = rows[columns::CHANGE].as_primitive::<Int32Type>();
        numbers.iter().map(|number| kind(number).unwrap_or(Self::Write)).collect()
    }
}
