//! Ingest: writes a batch's new records as Parquet, and registers them in the ledger.
//!
//! Registering moves each stream's cursor on condition that it has not moved since it was read,
//! so no two results of one ledger hold the same offset. Files that lose are never referenced.

mod awaited;
mod changes;
mod claim;
mod dead_letters;
mod derived;
mod files;
mod input;
mod invocation;
mod keyed;
mod layout;
mod own_columns;
mod preview;
mod route;
mod rows;
mod schemas;
mod sink;
mod target;
mod turn;

use std::collections::BTreeMap;

use frazil_ledger::{MAX_STREAMS, Progress};
use serde::Serialize;

pub(crate) use self::claim::TINY_HOLE;
pub use self::dead_letters::{DEAD_LETTER_FORMAT, dead_letters};
pub(crate) use self::derived::Deriver;
pub(crate) use self::files::write_pending;
pub use self::input::Input;
use self::invocation::{Group, Invocation};
pub use self::preview::TablePreview;
pub(crate) use self::route::routed_tables;
pub use self::rows::{RowWriter, Rows};
pub use self::sink::check_settings;
pub(crate) use self::target::Target;
use self::turn::Stage;
pub use self::turn::Turn;
use crate::batch::{Batch, Source};
use crate::{Deadline, Pipeline, Result};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Ingested {
    pub rows: u64,
    /// Those of the rows that have rescued values.
    pub rescued: u64,
    pub dead_letters: u64,
    /// Records that had been taken before.
    pub duplicates: u64,
    /// Over all derived tables.
    #[serde(skip_serializing_if = "is_zero")]
    pub derived_rows: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub derived_dead_letters: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl std::ops::AddAssign for Ingested {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.rescued += other.rescued;
        self.dead_letters += other.dead_letters;
        self.duplicates += other.duplicates;
        self.derived_rows += other.derived_rows;
        self.derived_dead_letters += other.derived_dead_letters;
    }
}

impl std::iter::Sum for Ingested {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        let mut total = Self::default();
        counts.for_each(|counts| total += counts);
        total
    }
}

pub struct Receipt {
    pub counts: Ingested,
    /// All that has been taken from each of the batch's partitions.
    pub progress: BTreeMap<i32, Progress>,
}

impl Pipeline {
    /// When this returns, every record of the batch is in a registered result or in the table.
    pub async fn ingest(&self, batch: &Batch, deadline: Deadline) -> Result<Receipt> {
        self.ingest_in_turn(batch, deadline, &Turn::default()).await
    }

    /// The same, for one of several batches that are on their way at once.
    pub async fn ingest_in_turn(
        &self,
        batch: &Batch,
        deadline: Deadline,
        turn: &Turn,
    ) -> Result<Receipt> {
        // What a change means depends on all that was taken before it.
        let is_in_step = self.config.takes_changes() || batch.partitions.len() > MAX_STREAMS;
        turn.wait_for(if is_in_step { Stage::Registered } else { Stage::Decoded }).await?;
        let invocation = Invocation::new(self, batch, turn);
        let mut receipt = Receipt { counts: Ingested::default(), progress: BTreeMap::new() };
        let partitions: Vec<_> =
            batch.partitions.iter().map(|(partition, records)| (*partition, records)).collect();
        for group in partitions.chunks(MAX_STREAMS) {
            let taken = deadline.limit(invocation.take_all(group, &mut receipt)).await;
            taken.map_err(|error| self.blame(error.within(describe(batch, group))))?;
        }
        turn.wait_for(Stage::Registered).await?;
        turn.reach(Stage::Registered);
        let counts = &mut receipt.counts;
        counts.duplicates =
            (batch.record_count() as u64).saturating_sub(counts.rows + counts.dead_letters);
        Ok(receipt)
    }
}

fn describe(batch: &Batch, group: &Group) -> String {
    let (partition, first) = group[0];
    let others =
        if group.len() > 1 { format!(" and {} more", group.len() - 1) } else { String::new() };
    match batch.source {
        Source::File(_) => format!("from line {}", first.covers.start),
        Source::Redrive(_) => "dead letters".into(),
        _ => format!("partition {partition} from offset {}{others}", first.covers.start),
    }
}
