//! Lets the values that Debezium leaves out follow a row to its new key.
//!
//! A change of key is a delete and a create, which may be in different partitions, come in either
//! order, and be sent again. They are paired by the old key and their place in the source's log.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::fold::Version;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct MoveId(u64);

impl MoveId {
    /// A flattened row has no `log_position`.
    pub fn new(old_key: &[u8], log_position: Option<i64>) -> Self {
        let hash = xxh3_64_with_seed(old_key, log_position.unwrap_or(0) as u64);
        Self(hash << 1 | u64::from(log_position.is_some()))
    }

    /// Whether no other change of key has it.
    pub fn is_unique(self) -> bool {
        self.0 & 1 == 1
    }
}

/// Columns whose values are a guess, until a delete brings the true ones.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Wait<Column = usize> {
    pub id: MoveId,
    pub columns: Vec<Column>,
}

impl Wait {
    /// `None` if none of its columns is among these.
    pub fn within(mut self, columns: &[usize]) -> Option<Self> {
        self.columns.retain(|column| columns.contains(column));
        (!self.columns.is_empty()).then_some(self)
    }
}

/// The last values that a row had under its old key.
#[derive(Clone)]
pub(super) struct Departure {
    pub version: Version,
    pub wait: Option<Wait>,
    /// Its create has come, so that it is kept only in case that is sent again.
    pub is_claimed: bool,
    /// When an earlier round first noted it.
    pub since: Option<i64>,
}

#[derive(Default)]
pub(super) struct Departures(pub BTreeMap<MoveId, Departure>);

impl Departures {
    /// Of a delete that is sent again, the first knew the values best.
    pub fn add(&mut self, id: MoveId, departure: Departure) {
        if !id.is_unique() || !self.0.contains_key(&id) {
            self.0.insert(id, departure);
        }
    }

    /// Gives a version what it waits for, as far as that has come. Says whether anything has.
    pub fn settle(&mut self, version: &mut Version, wait: &mut Option<Wait>) -> bool {
        let mut followed = Vec::new();
        while let Some(Wait { id, columns }) = wait.take_if(|wait| self.0.contains_key(&wait.id)) {
            let departure = self.0.get_mut(&id).expect("just seen");
            version.borrow(&columns, &departure.version);
            departure.is_claimed = true;
            followed.push(id);
            // The old key may itself have been new.
            let earlier = departure.wait.clone().filter(|earlier| !followed.contains(&earlier.id));
            *wait = earlier.and_then(|earlier| earlier.within(&columns));
            if !id.is_unique() {
                self.0.remove(&id);
            }
        }
        !followed.is_empty()
    }

    /// The same for the departures' own values.
    pub fn settle_own(&mut self) {
        for id in
            Vec::from_iter(self.0.iter().filter(|(_, one)| one.wait.is_some()).map(|(id, _)| *id))
        {
            if let Some(mut departure) = self.0.remove(&id) {
                self.settle(&mut departure.version, &mut departure.wait);
                self.0.insert(id, departure);
            }
        }
    }
}
