//! The table that ingest writes for: cached between invocations, and created or grown on demand.

use std::sync::Arc;

use frazil_config::PartitionTerm;
use frazil_decode::NewField;
use frazil_ledger::StreamId;
use frazil_table::Table;
use frazil_table::catalog::{NewTable, Outcome};
use frazil_table::partition::Partitioner;
use iceberg::spec::{NestedFieldRef, Transform};

use super::awaited::check_awaited;
use super::rows::{RowWriter, Rows};
use crate::batch::{Batch, Source};
use crate::committed::Committed;
use crate::deadline::{MINUTE_MS, require_committed};
use crate::recovery::check_adopted;
use crate::{Error, Pipeline, Remedy, Result, columns, evolve};

const CACHE_MS: i64 = MINUTE_MS;

pub(crate) struct Target {
    pub table: Table,
    pub committed: Committed,
    pub writer: RowWriter,
    pub partitioner: Partitioner,
    /// That of the control item just before the table was loaded.
    pub control_version: Option<u64>,
    loaded_at: i64,
}

impl Target {
    pub fn stream(&self, batch: &Batch, partition: i32) -> StreamId {
        let generation = self.committed.generation(&batch.topic);
        let (source, generation) = match &batch.source {
            Source::Kafka | Source::Replay => (batch.topic.clone(), generation),
            Source::Named => (format!("replay:{}", batch.topic), generation),
            Source::File(hash) => (format!("input:{hash}"), 0),
        };
        StreamId { source, generation, partition }
    }
}

impl Pipeline {
    pub(super) fn cached_target(&self) -> Option<Arc<Target>> {
        let cached = self.target.lock().expect("not poisoned").clone();
        cached.filter(|target| (0..CACHE_MS).contains(&(self.now() - target.loaded_at)))
    }

    /// Creates the table for `batch` if there is none, and adds declared columns that it lacks.
    pub(super) async fn load_target(&self, batch: &Batch) -> Result<Arc<Target>> {
        let control_version = self.check_running().await?;
        let mut table = match self.load_table().await? {
            Some(table) => table,
            None => self.reload_after(self.create_table(batch).await?).await?,
        };
        let missing = self.check_table(&table).await?;
        if let Some(outcome) = evolve::alter(&self.lake, &table, missing, None).await? {
            table = self.reload_after(outcome).await?;
        }
        self.cache(table, control_version)
    }

    /// Refuses a table that this pipeline must not write to. Gives the columns that it lacks.
    pub async fn check_table(&self, table: &Table) -> Result<Vec<NewField>> {
        table.check_writable()?;
        let committed = Committed::read(table)?;
        check_adopted(table, &committed)?;
        if committed.head.is_none() {
            self.check_no_earlier_dead_letters(table).await?;
        }
        evolve::missing_fields(table.schema(), &self.wanted_fields(table, &committed))
    }

    /// Those of Frazil's columns that a table has are filled, and so must be of the right type.
    fn wanted_fields(&self, table: &Table, committed: &Committed) -> Vec<NestedFieldRef> {
        let mut own = columns::own_fields();
        if committed.head.as_ref().is_some_and(|head| head.without_own_columns) {
            own.retain(|field| {
                table.schema().field_by_name_case_insensitive(&field.name).is_some()
            });
        }
        [self.config.columns.clone(), own].concat()
    }

    async fn reload_after(&self, outcome: Outcome) -> Result<Table> {
        *self.target.lock().expect("not poisoned") = None;
        require_committed(outcome)?;
        self.load_table()
            .await?
            .ok_or_else(|| Error::new(Remedy::Retry, "the table has just been dropped"))
    }

    fn cache(&self, table: Table, control_version: Option<u64>) -> Result<Arc<Target>> {
        let all_specs = table.metadata.partition_specs_iter().flat_map(|spec| spec.fields());
        let taken_names = all_specs.map(|field| field.name.clone()).collect();
        let sources: Vec<_> = table
            .spec()
            .fields()
            .iter()
            .filter(|field| field.transform != Transform::Void)
            .cloned()
            .collect();
        let target = Arc::new(Target {
            committed: Committed::read(&table)?,
            writer: RowWriter::new(
                &self.config,
                table.schema(),
                table.metadata.properties(),
                &sources,
                taken_names,
            )?,
            partitioner: Partitioner::new(table.schema(), table.spec())?,
            table,
            control_version,
            loaded_at: self.now(),
        });
        *self.target.lock().expect("not poisoned") = Some(target.clone());
        Ok(target)
    }

    async fn create_table(&self, batch: &Batch) -> Result<Outcome> {
        Ok(self.lake.catalog.create(&self.config.table, new_table(&self.config, batch)?).await?)
    }

    /// Changes the table if the rows or `partition_by` call for it, and then returns the new one.
    pub(super) async fn evolve_for(
        &self,
        target: &Target,
        rows: &Rows,
    ) -> Result<Option<Arc<Target>>> {
        let table = &target.table;
        let applied = table.property(evolve::PARTITION_BY);
        let terms = self
            .config
            .partition_by
            .as_deref()
            .filter(|terms| applied != Some(&evolve::describe(terms)));
        if rows.inferred.fields.is_empty() && terms.is_none() {
            return Ok(None);
        }
        check_awaited(terms.unwrap_or_default(), table.schema(), rows)?;
        let Some(outcome) =
            evolve::alter(&self.lake, table, rows.inferred.fields.clone(), terms).await?
        else {
            return Ok(None);
        };
        let mut evolved = self.reload_after(outcome).await?;
        if evolve::prune_schemas(&self.lake, &evolved).await {
            evolved = self.reload_after(Outcome::Committed).await?;
        }
        if evolved.uuid() != table.uuid() || evolved.metadata_location == table.metadata_location {
            return Err(Error::new(
                Remedy::Retry,
                "the catalog does not show the change just made to the table",
            ));
        }
        tracing::info!(
            table = table.name,
            new_fields = rows.inferred.fields.len(),
            "changed the table"
        );
        self.cache(evolved, target.control_version).map(Some)
    }
}

/// The table that this batch would create.
fn new_table(config: &frazil_config::Pipeline, batch: &Batch) -> Result<NewTable> {
    let by_day = [PartitionTerm { transform: Transform::Day, column: columns::TIMESTAMP.into() }];
    let terms = config.partition_by.as_deref().unwrap_or(&by_day);
    let writer = RowWriter::for_new_table(config, batch)?;
    let table = evolve::new_table(
        &config.table,
        (*writer.format.schema).clone(),
        terms,
        config.format_version,
    )?;
    if !table.properties.contains_key(evolve::PARTITION_BY) && batch.record_count() > 0 {
        check_awaited(terms, &table.schema, &writer.decode_all(batch)?)?;
    }
    Ok(table)
}

/// Gives the table that the settings alone would create.
pub fn check_settings(config: &frazil_config::Pipeline) -> Result<NewTable> {
    new_table(config, &Batch::new(&config.topic, 0))
}
