//! Sends dead letters through the pipeline again.
//!
//! One commit takes them out of their table and names the files that now hold them. Those are then
//! ingested as a stream of their own, which makes a repeat harmless, and any that fail again come
//! back as new dead letters. A last commit forgets the files. So a redrive that was cut short is
//! finished by the next, and a record is never both a row and a dead letter.

mod letters;
mod take;

use frazil_ledger::{PendingFile, Spans, format};
use frazil_table::Table;
use frazil_table::snapshot::NewSnapshot;
use iceberg::spec::Operation;
use serde::{Deserialize, Serialize};

pub use self::letters::{Fetch, Position};
use crate::batch::{INPUT_PARTITION, Source};
use crate::commit::Arrival;
use crate::committed::{Committed, stored_property};
use crate::deadline::{require_committed, retrying};
use crate::ingest::Ingested;
use crate::{Deadline, Error, Pipeline, Remedy, Result};

const IN_TRANSIT: &str = "frazil.redrive";

/// Dead letters that have left their table, and may not have arrived yet.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct InTransit {
    /// In the stream of all of the table's redrives.
    first_offset: i64,
    pub files: Vec<PendingFile>,
}

impl format::Stored for InTransit {
    fn format(&self) -> u32 {
        2
    }
}

impl InTransit {
    pub fn of(dead_letters: &Table) -> Result<Self> {
        Ok(stored_property::<Self>(dead_letters, IN_TRANSIT)?.unwrap_or_default())
    }

    pub fn count(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
    }

    fn offsets(&self) -> std::ops::Range<i64> {
        self.first_offset..self.first_offset + self.count() as i64
    }

    fn record_in(&self, snapshot: &mut NewSnapshot) {
        snapshot.properties.insert(IN_TRANSIT.into(), format::encode(self));
    }
}

#[derive(Debug, Default)]
pub struct Redriven {
    pub counts: Ingested,
    /// Whether these were left by a redrive that was cut short, and no others were taken.
    pub was_resumed: bool,
}

pub struct Redrive<'a> {
    /// Only the dead letters whose cause holds this text.
    pub cause: &'a str,
    pub fetch: &'a dyn Fetch,
    pub dry_run: bool,
}

impl Pipeline {
    pub async fn redrive(&self, request: &Redrive<'_>) -> Result<Redriven> {
        self.try_redrive(request).await.map_err(|error| self.blame(error))
    }

    async fn load_dead_letters(&self) -> Result<Option<Table>> {
        Ok(self.lake.catalog.load(&self.config.dead_letter_table()).await?)
    }

    async fn try_redrive(&self, request: &Redrive<'_>) -> Result<Redriven> {
        let host = &*self.lake.host;
        if self.config.upsert.is_some() {
            return Err(Error::configure(
                "a change that is taken late could undo a newer one, or bring back a deleted row. Run `frazil run --from OFFSET` with the first dead letter's offset, which applies all since then again, in order",
            ));
        }
        if !request.dry_run {
            // For those that are still pending, and to find a stop before any is taken out.
            self.commit(Deadline::NONE).await?;
            retrying(host, || self.check_running()).await?;
        }
        let Some(before) = retrying(host, || self.load_dead_letters()).await? else {
            return Ok(Redriven::default());
        };
        let mut report =
            Redriven { was_resumed: InTransit::of(&before)?.count() > 0, ..Redriven::default() };
        if request.dry_run {
            report.counts = self.rehearse(&before, request).await?;
            return Ok(report);
        }
        let (table, transit) = retrying(host, || self.take_dead_letters(request)).await?;
        let mut offset = transit.first_offset;
        for file in &transit.files {
            let rows = retrying(host, || async {
                Arrival::whole(file).read_dead_letters(&self.lake).await
            })
            .await?;
            let batch =
                self.letters_as_batch(&rows, Source::Redrive(table.uuid()), offset, request.fetch)?;
            report.counts += self.ingest(&batch, Deadline::NONE).await?.counts;
            offset += file.rows as i64;
        }
        self.commit(Deadline::NONE).await?;
        retrying(host, || self.forget(&transit)).await.map(|()| report)
    }

    async fn forget(&self, transit: &InTransit) -> Result<()> {
        let Some(table) = self.load_dead_letters().await? else { return Ok(()) };
        if transit.files.is_empty() || InTransit::of(&table)? != *transit {
            return Ok(());
        }
        let stream = Source::Redrive(table.uuid()).stream(&self.config.topic, 0, INPUT_PARTITION);
        let committed = Committed::read(&self.existing_table().await?)?;
        if !committed
            .streams
            .get(&stream)
            .is_some_and(|progress| progress.spans.covers(&Spans::from(transit.offsets())))
        {
            return Err(Error::new(
                Remedy::Retry,
                "the redriven records are not all committed; run `frazil redrive` again",
            ));
        }
        let mut snapshot = NewSnapshot::new(&self.lake, Operation::Append);
        InTransit { first_offset: transit.offsets().end, files: Vec::new() }
            .record_in(&mut snapshot);
        require_committed(snapshot.commit(&self.lake, &table, &self.lake.manifests()).await?)
    }
}
