//! Delivers dead letters to their table.
//!
//! Two tables cannot be committed to at once. So the main table's commit alone decides what
//! became of each offset, and names the dead letters that it owes. Delivery repeats until it has
//! succeeded, and the dead letter table records the last one so that none is made twice.

use std::collections::BTreeMap;

use arrow_array::{RecordBatch, new_null_array};
use frazil_ledger::{PendingFile, format};
use frazil_table::Table;
use frazil_table::catalog::Change;
use frazil_table::manifest::Manifests;
use frazil_table::parquet::FileFormat;
use frazil_table::snapshot::NewSnapshot;
use frazil_table::writer::TableWriter;
use iceberg::TableUpdate;
use iceberg::spec::Operation;
use serde::{Deserialize, Serialize};

use crate::committed::{Committed, outbox_key};
use crate::deadline::{check_not_stale, require_committed};
use crate::ingest::DEAD_LETTER_FORMAT;
use crate::{Error, Pipeline, Remedy, Result, columns, evolve};

const DELIVERED_PREFIX: &str = "frazil.delivered.";

#[derive(Serialize, Deserialize)]
struct Delivered {
    /// Of the main table's commit.
    sequence_number: i64,
}

impl format::Stored for Delivered {}

impl Pipeline {
    /// Empties the main table's outbox, and says whether there was anything in it.
    pub(super) async fn deliver_outbox(&self, main: &Table, committed: &Committed) -> Result<bool> {
        let property = format!("{DELIVERED_PREFIX}{}", main.uuid());
        for (sequence_number, file) in &committed.outbox {
            let delivery = self.deliver(file, &property, *sequence_number).await;
            delivery.map_err(|error| {
                error.within(format!("table {}", self.config.dead_letter_table()))
            })?;
        }
        if committed.outbox.is_empty() {
            return Ok(false);
        }
        self.clear_outbox(main, committed.outbox.keys().copied()).await.map(|()| true)
    }

    async fn clear_outbox(&self, main: &Table, owed: impl Iterator<Item = i64>) -> Result<()> {
        let mut change = Change::to(main);
        change
            .updates
            .push(TableUpdate::RemoveProperties { removals: owed.map(outbox_key).collect() });
        require_committed(self.lake.catalog.commit(main, change).await?)
    }

    /// Gives up on dead letters whose file another tool has removed, and counts them.
    pub(crate) async fn write_off_lost_outbox(&self, dry_run: bool) -> Result<u64> {
        let Some(main) = self.load_table().await? else { return Ok(0) };
        let mut lost = BTreeMap::new();
        for (sequence_number, file) in Committed::read(&main)?.outbox {
            match self.lake.storage.get(&file.path, Some(0..1)).await {
                Err(frazil_table::Error::Missing(_)) => _ = lost.insert(sequence_number, file.rows),
                found => _ = found?,
            }
        }
        if !dry_run && !lost.is_empty() {
            self.clear_outbox(&main, lost.keys().copied()).await?;
        }
        Ok(lost.values().sum())
    }

    /// A new main table takes the topic anew, and would add the same dead letters again.
    pub(crate) async fn check_no_earlier_dead_letters(&self, main: &Table) -> Result<()> {
        let Some(table) = self.lake.catalog.load(&self.config.dead_letter_table()).await? else {
            return Ok(());
        };
        let mut senders =
            table.metadata.properties().keys().filter_map(|key| key.strip_prefix(DELIVERED_PREFIX));
        if senders.any(|uuid| uuid != main.uuid().to_string()) {
            let message = format!(
                "{} holds the dead letters of an earlier table of this name, which would be doubled; drop or rename it",
                table.name
            );
            return Err(Error::configure(message));
        }
        Ok(())
    }

    async fn deliver(
        &self,
        file: &PendingFile,
        property: &str,
        sequence_number: i64,
    ) -> Result<()> {
        let (lake, started) = (&self.lake, self.now());
        let table = self.dead_letter_table().await?;
        let last = table
            .property(property)
            .map(|text| format::decode::<Delivered>(property, text.as_bytes()))
            .transpose()?;
        if last.is_some_and(|last| last.sequence_number >= sequence_number) {
            return Ok(());
        }
        let writer = TableWriter::new(lake, &table)?;
        let batches =
            super::read_pending(lake, file, &BTreeMap::new(), &DEAD_LETTER_FORMAT).await?;
        let batches = batches
            .iter()
            .map(|rows| by_names(rows, &writer.format))
            .collect::<Result<Vec<_>>>()?;
        let mut snapshot = NewSnapshot::new(lake, Operation::Append);
        snapshot.added = writer.regroup(&batches).await?;
        snapshot.properties.insert(property.into(), format::encode(&Delivered { sequence_number }));
        check_not_stale(&*lake.host, started)?;
        require_committed(
            snapshot.commit(lake, &table, &Manifests::new(lake.storage.clone())).await?,
        )
    }

    /// Creates the table if there is none, and adds the columns that it lacks.
    async fn dead_letter_table(&self) -> Result<Table> {
        let (name, catalog) = (self.config.dead_letter_table(), &self.lake.catalog);
        let outcome = match catalog.load(&name).await? {
            None => {
                let schema = (*DEAD_LETTER_FORMAT.schema).clone();
                catalog
                    .create(
                        &name,
                        evolve::new_table(&name, schema, &[], self.config.format_version)?,
                    )
                    .await?
            }
            Some(table) => {
                table.check_writable()?;
                let missing =
                    evolve::missing_fields(table.schema(), &columns::dead_letter_fields())?;
                let Some(outcome) = evolve::alter(&self.lake, &table, missing, None).await? else {
                    return Ok(table);
                };
                outcome
            }
        };
        require_committed(outcome)?;
        catalog
            .load(&name)
            .await?
            .ok_or_else(|| Error::new(Remedy::Retry, "the table has just been dropped"))
    }
}

/// Ingest writes dead letters without knowing their table, and so without its field ids.
fn by_names(rows: &RecordBatch, format: &FileFormat) -> Result<RecordBatch> {
    let columns =
        format.arrow.fields().iter().map(|field| match columns::by_name(rows, field.name()) {
            Some(column) => arrow_cast::cast(column, field.data_type()),
            None => Ok(new_null_array(field.data_type(), rows.num_rows())),
        });
    Ok(RecordBatch::try_new(format.arrow.clone(), columns.collect::<std::result::Result<_, _>>()?)?)
}
