//! What an operator runs when the world has changed: reset, adopt, replay, redrive and audit.

mod adopt;
mod audit;
mod held;
mod reapply;
mod redrive;
mod replay;
mod reset;

use std::collections::BTreeMap;

use frazil_ledger::{Progress, StreamId};
use frazil_table::Table;
use frazil_table::snapshot::NewSnapshot;
use iceberg::spec::Operation;

pub(crate) use self::adopt::check_adopted;
pub use self::adopt::{Adoption, AdoptionSource};
pub use self::audit::{Audit, Findings};
pub use self::held::spans_of;
pub(crate) use self::redrive::InTransit;
pub use self::redrive::{Fetch, Position, Redrive, Redriven};
pub use self::replay::{Replayed, unwrap_failure};
pub use self::reset::{Reset, ResetReport};
use crate::committed::{Committed, Head};
use crate::deadline::require_committed;
use crate::{Error, Pipeline, Result};

impl Pipeline {
    pub(crate) async fn existing_table(&self) -> Result<Table> {
        self.load_table().await?.ok_or_else(|| Error::configure("the table does not exist"))
    }

    /// Records these streams and a new head. The snapshot adds no file: it is there to make every
    /// commit prepared from an earlier version fail.
    async fn restate(
        &self,
        table: &Table,
        committed: &Committed,
        streams: &BTreeMap<StreamId, Progress>,
        change: impl FnOnce(&mut Head),
    ) -> Result<()> {
        table.check_writable()?;
        let mut snapshot = NewSnapshot::new(&self.lake, Operation::Append);
        let mut head = committed.next_head(table, &snapshot, self.now());
        change(&mut head);
        snapshot.properties = Committed::properties(&head, streams);
        if committed.is_rolled_back(table, false) {
            crate::watermark::withdraw(table, &mut snapshot);
        }
        require_committed(snapshot.commit(&self.lake, table, &self.lake.manifests()).await?)
    }
}
