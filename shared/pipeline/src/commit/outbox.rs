//! Delivers what the main table owes to others.
//!
//! Two tables cannot be committed to at once. So the main table's commit alone decides what
//! became of each offset, and names the dead letters and routed rows that it owes. Delivery repeats
//! until it has succeeded, and each table records the last one so that none is made twice.

use std::collections::BTreeMap;
use std::sync::Arc;

use frazil_decode::Inferred;
use frazil_ledger::{PendingFile, format};
use frazil_table::catalog::Change;
use frazil_table::manifest::DataFile;
use frazil_table::snapshot::NewSnapshot;
use frazil_table::writer::TableWriter;
use frazil_table::{Lake, Table};
use iceberg::TableUpdate;
use iceberg::spec::Operation;
use serde::{Deserialize, Serialize};

use super::files::Arrival;
use crate::committed::{Committed, outbox_key, owed_key, stored_property};
use crate::deadline::{check_not_stale, require_committed};
use crate::{Error, Pipeline, Result, columns, evolve};

const DELIVERED_PREFIX: &str = "frazil.delivered.";

#[derive(Serialize, Deserialize)]
struct Delivered {
    /// Of the main table's commit.
    sequence_number: i64,
}

impl format::Stored for Delivered {}

/// What one commit of a main table owes to one other table.
#[derive(Clone, Copy)]
pub(super) struct Delivery<'a> {
    main: &'a Table,
    sequence_number: i64,
}

impl Delivery<'_> {
    fn property(self) -> String {
        format!("{DELIVERED_PREFIX}{}", self.main.uuid())
    }

    pub fn has_reached(self, table: &Table) -> Result<bool> {
        let last = stored_property::<Delivered>(table, &self.property())?;
        Ok(last.is_some_and(|last| last.sequence_number >= self.sequence_number))
    }

    pub async fn commit(
        self,
        lake: &Lake,
        table: &Table,
        files: Vec<Arc<DataFile>>,
        started: i64,
    ) -> Result<()> {
        let mut snapshot =
            NewSnapshot { added: files, ..NewSnapshot::new(lake, Operation::Append) };
        snapshot.properties.insert(
            self.property(),
            format::encode(&Delivered { sequence_number: self.sequence_number }),
        );
        check_not_stale(&*lake.host, started)?;
        require_committed(snapshot.commit(lake, table, &lake.manifests()).await?)
    }
}

pub(crate) async fn is_missing(lake: &Lake, file: &PendingFile) -> Result<bool> {
    match lake.storage.get(&file.path, Some(0..1)).await {
        Err(frazil_table::Error::Missing(_)) => Ok(true),
        found => Ok(found.map(|_| false)?),
    }
}

impl Pipeline {
    /// Empties the main table's outbox, and says whether there was anything in it.
    pub(crate) async fn deliver_outbox(&self, main: &Table, committed: &Committed) -> Result<bool> {
        let delivery = |sequence_number: &i64| Delivery { main, sequence_number: *sequence_number };
        for (number, file) in &committed.outbox {
            let delivered = self.deliver_dead_letters(file, delivery(number)).await;
            delivered.map_err(|error| {
                error.within(format!("table {}", self.config.dead_letter_table()))
            })?;
        }
        for (number, list) in &committed.owed {
            self.deliver_owed(main, list, delivery(number)).await?;
        }
        let paid: Vec<_> = committed
            .outbox
            .keys()
            .copied()
            .map(outbox_key)
            .chain(committed.owed.keys().copied().map(owed_key))
            .collect();
        if paid.is_empty() {
            return Ok(false);
        }
        self.clear_outbox(main, paid).await.map(|()| true)
    }

    async fn clear_outbox(&self, main: &Table, removals: Vec<String>) -> Result<()> {
        let mut change = Change::to(main);
        change.updates.push(TableUpdate::RemoveProperties { removals });
        require_committed(self.lake.catalog.commit(main, change).await?)
    }

    /// Gives up on dead letters whose file another tool has removed, and counts them.
    pub(crate) async fn write_off_lost_outbox(&self, dry_run: bool) -> Result<u64> {
        let Some(main) = self.load_table().await? else { return Ok(0) };
        let mut lost = BTreeMap::new();
        for (sequence_number, file) in Committed::read(&main)?.outbox {
            if is_missing(&self.lake, &file).await? {
                lost.insert(outbox_key(sequence_number), file.rows);
            }
        }
        if !dry_run && !lost.is_empty() {
            self.clear_outbox(&main, lost.keys().cloned().collect()).await?;
        }
        Ok(lost.values().sum())
    }

    /// A new main table takes the topic anew, and would deliver the same rows again.
    pub(crate) async fn check_no_earlier_deliveries(&self, name: &str, main: &Table) -> Result<()> {
        let table = self.lake.catalog.load(name).await?;
        table.map_or(Ok(()), |table| self.check_no_deliveries_in(&table, main))
    }

    pub(crate) fn check_no_deliveries_in(&self, table: &Table, main: &Table) -> Result<()> {
        let mut senders =
            table.metadata.properties().keys().filter_map(|key| key.strip_prefix(DELIVERED_PREFIX));
        if senders.any(|uuid| uuid != main.uuid().to_string()) {
            let what = match &table.name {
                name if *name == self.config.dead_letter_table() => "dead letters",
                _ if self.config.derived.is_empty() => "routed rows",
                _ => "derived rows",
            };
            return Err(Error::configure(format!(
                "{} holds the {what} of an earlier table named {}, which would be doubled; drop or rename it",
                table.name, main.name
            )));
        }
        Ok(())
    }

    async fn deliver_dead_letters(&self, file: &PendingFile, delivery: Delivery<'_>) -> Result<()> {
        let (lake, started) = (&self.lake, self.now());
        let table = self.dead_letter_table(&self.config.dead_letter_table()).await?;
        if delivery.has_reached(&table)? {
            return Ok(());
        }
        let writer = TableWriter::new(lake, &table)?;
        let batches = Arrival::whole(file).read_dead_letters(lake).await?;
        let batches = batches
            .iter()
            .map(|rows| columns::by_names(rows, &writer.format))
            .collect::<Result<Vec<_>>>()?;
        delivery.commit(lake, &table, writer.regroup(&batches).await?, started).await
    }

    /// Creates the table if there is none, and adds the columns that it lacks.
    pub(crate) async fn dead_letter_table(&self, name: &str) -> Result<Table> {
        let catalog = &self.lake.catalog;
        let fields = columns::dead_letter_fields(self.config.topics.len() > 1);
        let outcome = match catalog.load(name).await? {
            None => {
                catalog
                    .create(
                        name,
                        evolve::new_table(
                            name,
                            evolve::schema_of(fields)?,
                            &[],
                            self.config.format_version,
                        )?,
                    )
                    .await?
            }
            Some(table) => {
                table.check_writable()?;
                let missing = Inferred {
                    fields: evolve::missing_fields(table.schema(), &fields)?,
                    ..Inferred::default()
                };
                let Some(outcome) = evolve::alter(&self.lake, &table, &missing, None).await? else {
                    return Ok(table);
                };
                outcome
            }
        };
        self.reload_after(name, outcome).await
    }
}
