//! One table that ingest writes for, created or grown on demand.

use std::sync::Arc;

use frazil_config::Misfits;
use frazil_decode::{Inferred, NewField};
use frazil_table::Table;
use frazil_table::catalog::NewTable;

use super::awaited::check_awaited;
use super::files::Outlet;
use super::keyed::{check_keyed, loosened};
use super::{Input, RowWriter, Rows, Target};
use crate::batch::Batch;
use crate::committed::Committed;
use crate::recovery::check_adopted;
use crate::{Error, Pipeline, Remedy, Result, columns, evolve};

pub(crate) struct Sink {
    pub table: Table,
    pub writer: RowWriter,
    pub(super) outlet: Arc<Outlet>,
}

impl Pipeline {
    /// Refuses a table that this pipeline must not write to. Gives the columns that it lacks.
    pub async fn check_table(&self, table: &Table) -> Result<Vec<NewField>> {
        table.check_writable()?;
        let committed = Committed::read(table)?;
        if table.name == self.config.table {
            check_adopted(table, &committed)?;
            if committed.head.is_none() {
                self.check_no_earlier_deliveries(&self.config.dead_letter_table(), table).await?;
            }
        }
        // Those of Frazil's columns that a table has are filled, and so must be of the right type.
        let mut own = columns::own_fields(&self.config);
        let has = |name: &str| table.schema().field_by_name_case_insensitive(name).is_some();
        own.extend(
            Some(columns::topic_field()).filter(|topic| has(&topic.name) && !own.contains(topic)),
        );
        if let Some(upsert) = &self.config.upsert {
            check_keyed(upsert, table)?;
        } else if committed.head.is_some_and(|head| head.without_own_columns) {
            own.retain(|field| has(&field.name));
        }
        evolve::missing_fields(table.schema(), &[self.config.columns.fields.clone(), own].concat())
    }

    /// Adds the declared columns that it lacks.
    pub(super) async fn open_sink(&self, mut table: Table) -> Result<Arc<Sink>> {
        let changed = if self.config.upsert.is_some() { loosened(&table) } else { Vec::new() };
        let missing =
            Inferred { fields: self.check_table(&table).await?, changed, ..Inferred::default() };
        if let Some(outcome) = evolve::alter(&self.lake, &table, &missing, None).await? {
            table = self.reload_after(&table.name, outcome).await?;
        }
        self.sink(table)
    }

    fn sink(&self, table: Table) -> Result<Arc<Sink>> {
        let writer = RowWriter::new(&self.config, table.schema(), Some(&table))?;
        let outlet = Outlet::new(table.clone(), writer.format.clone())?.into();
        Ok(Sink { table, writer, outlet }.into())
    }

    /// Decodes, changing the table for as long as the records or `partition_by` call for it.
    pub(super) async fn decode_for<'a>(
        &self,
        target: &Target,
        mut sink: Arc<Sink>,
        input: &Input<'a>,
        tables: usize,
    ) -> Result<(Arc<Sink>, Rows<'a>)> {
        loop {
            let (mut rows, table) = (sink.writer.decode(input, tables)?, &sink.table);
            if let Some(why) = rows.changes.refusal.take() {
                return Err(Error::configure(why));
            }
            let changed = if let Some(outcome) = self.follow_source(table, &rows).await? {
                self.reload_after(&table.name, outcome).await?
            } else if let Some(evolved) = self.evolve(table, &rows).await? {
                evolved
            } else if let Some(outcome) = self.settle_key(table, &mut rows).await? {
                self.reload_after(&table.name, outcome).await?
            } else {
                return self.check_misfit(table, &rows).map(|()| (sink.clone(), rows));
            };
            if changed.uuid() != table.uuid()
                || changed.metadata_location == table.metadata_location
                    && changed.metadata == table.metadata
            {
                return Err(change_not_shown());
            }
            sink = target.keep(self.sink(changed)?);
        }
    }

    fn check_misfit(&self, table: &Table, rows: &Rows) -> Result<()> {
        let Some(id) = rows.essential_misfit.filter(|_| self.config.misfits == Misfits::Stop)
        else {
            return Ok(());
        };
        let column = table.schema().name_by_field_id(id).unwrap_or_default();
        let of = table
            .schema()
            .field_by_id(id)
            .map(|field| frazil_table::schema::type_name(&field.field_type))
            .unwrap_or_default();
        let remedy = match crate::retype::obstacle(table, id) {
            None => {
                format!("Run `frazil retype {} {column} string`, or name a better type", table.name)
            }
            Some(why) => {
                format!("It {why}, so declare its type in `columns` and write to a new table")
            }
        };
        Err(Error::configure(format!(
            "a value does not fit the column `{column}`, which is {of}. {remedy}"
        )))
    }

    async fn evolve(&self, table: &Table, rows: &Rows<'_>) -> Result<Option<Table>> {
        let applied = table.property(evolve::PARTITION_BY);
        let terms = evolve::unapplied(self.config.partition_by.as_deref(), table);
        if rows.inferred.changes_nothing() && terms.is_none() {
            return Ok(None);
        }
        check_awaited(&self.config, terms.unwrap_or_default(), table.schema(), rows)?;
        let Some(outcome) = evolve::alter(&self.lake, table, &rows.inferred, terms).await? else {
            return Ok(None);
        };
        let mut evolved = self.reload_after(&table.name, outcome).await?;
        if evolve::prune_schemas(&self.lake, &evolved).await {
            evolved = self.reload(&table.name).await?;
        }
        let is_as_before =
            evolved.schema() == table.schema() && evolved.property(evolve::PARTITION_BY) == applied;
        if evolved.uuid() != table.uuid() || is_as_before {
            return Err(change_not_shown());
        }
        tracing::info!(
            table = table.name,
            new_fields = rows.inferred.fields.len(),
            "changed the table"
        );
        Ok(Some(evolved))
    }
}

fn change_not_shown() -> Error {
    Error::new(Remedy::Retry, "the catalog does not show the change just made to the table")
}

/// The table that these records would create.
pub(super) fn new_table(name: &str, input: &Input) -> Result<NewTable> {
    let by_day = evolve::by_day();
    let default = if input.config.upsert.is_some() { &[][..] } else { &by_day };
    let terms = input.config.partition_by.as_deref().unwrap_or(default);
    let writer = RowWriter::for_new_table(input)?;
    let mut table = evolve::new_table(
        name,
        (*writer.format.schema).clone(),
        terms,
        input.config.format_version,
    )?;
    if !table.properties.contains_key(evolve::PARTITION_BY) && !input.records.is_empty() {
        check_awaited(input.config, terms, &table.schema, &writer.decode(input, 1)?)?;
    }
    table.properties.extend(evolve::bloom_filters(&input.config.maintenance, &table.schema));
    let declared = evolve::schema_of(input.config.columns.fields.clone())?;
    table.properties.extend(crate::retype::note_inferred_longs(None, &declared, &table.schema));
    Ok(table)
}

/// Gives the table that the settings alone would create.
pub fn check_settings(config: &frazil_config::Pipeline) -> Result<NewTable> {
    new_table(&config.table, &Input::whole(config, &Batch::default(), &Default::default()))
}
