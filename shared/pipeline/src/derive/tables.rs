//! A derived table, created or grown for its SQL.

use std::collections::BTreeSet;

use frazil_config::{Derive, is_near, nearest};
use frazil_decode::Inferred;
use frazil_table::Table;
use frazil_table::catalog::{Change, NewTable};
use frazil_table::parquet::FileFormat;
use iceberg::TableUpdate;
use iceberg::spec::Schema;

use super::Derivation;
use crate::{Error, Pipeline, Result, columns, evolve};

/// Names that the SQL reads, and that records have had, if only with nulls.
const NULL_COLUMNS: &str = "frazil.null-columns";

fn null_columns(table: Option<&Table>) -> BTreeSet<String> {
    let stored = table.and_then(|table| table.property(NULL_COLUMNS));
    stored.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

impl Pipeline {
    /// A column that has had only nulls does not exist yet, and must be told from a misspelling.
    /// `seen` are the keys of the records at hand.
    fn check_absent(
        &self,
        derivation: &Derivation,
        table: Option<&Table>,
        seen: &[String],
    ) -> Result<()> {
        let declared = self.config.columns.fields.iter().map(|field| &field.name);
        let mut known = null_columns(table);
        known.extend(seen.iter().chain(declared).map(|name| name.to_lowercase()));
        let Some(name) = derivation.outline().absent.iter().find(|name| !known.contains(*name))
        else {
            return Ok(());
        };
        let columns = derivation.source.fields().iter().map(|field| field.name());
        let hint = nearest(name, columns.chain(seen).map(String::as_str))
            .filter(|hint| is_near(name, hint) || name.len() < 5);
        let hint = hint.map(|hint| format!(" (the nearest is `{hint}`)")).unwrap_or_default();
        Err(Error::configure(format!(
            "its `sql` reads `{name}`, which no record has had{hint}; correct it, or declare the column in `columns`"
        )))
    }

    fn new_derived_table(&self, derive: &Derive, derivation: &Derivation) -> Result<NewTable> {
        let schema = evolve::schema_of(derivation.fields.clone())?;
        check_partitioning(derive, derivation, &schema)?;
        let by_day = evolve::by_day();
        let terms = derive.partition_by.as_deref().unwrap_or(&by_day);
        let mut table =
            evolve::new_table(&derive.table, schema, terms, self.config.format_version)?;
        table.properties.extend(evolve::bloom_filters(&derive.maintenance, &table.schema));
        Ok(table)
    }

    /// The schema that an existing table is about to get.
    fn derived_schema(&self, table: &Table, derivation: &Derivation) -> Result<Schema> {
        let missing = evolve::missing_fields_of_any_type(table.schema(), &derivation.fields);
        evolve::grown(table.schema(), table.last_field_id(), missing, &[])
    }

    /// The table if there is one, and the format that its rows would get. Changes nothing.
    pub(crate) async fn preview_derived_table(
        &self,
        derive: &Derive,
        derivation: &Derivation,
        seen: &[String],
    ) -> Result<(Option<Table>, FileFormat)> {
        let table = self.lake.catalog.load(&derive.table).await?;
        self.check_absent(derivation, table.as_ref(), seen)?;
        let schema = match &table {
            Some(table) => self.derived_schema(table, derivation)?,
            None => self.new_derived_table(derive, derivation)?.schema,
        };
        Ok((table, FileFormat::new(&schema.into(), &Default::default())?))
    }

    /// Leaves the table ready for the derivation's rows.
    pub(crate) async fn derived_table(
        &self,
        derive: &Derive,
        derivation: &Derivation,
        main: &Table,
        seen: &[String],
    ) -> Result<Table> {
        let (name, catalog) = (&derive.table, &self.lake.catalog);
        let present = catalog.load(name).await?;
        self.check_absent(derivation, present.as_ref(), seen)?;
        let mut table = match present {
            Some(table) => table,
            None => {
                self.reload_after(
                    name,
                    catalog.create(name, self.new_derived_table(derive, derivation)?).await?,
                )
                .await?
            }
        };
        table.check_writable()?;
        self.check_no_deliveries_in(&table, main)?;
        evolve::missing_fields(table.schema(), &columns::place_fields(&self.config))?;
        check_partitioning(derive, derivation, &self.derived_schema(&table, derivation)?)?;

        let fields = evolve::missing_fields_of_any_type(table.schema(), &derivation.fields);
        let applied = table.property(evolve::PARTITION_BY);
        let terms = derive
            .partition_by
            .as_deref()
            .filter(|terms| applied != Some(&evolve::describe(terms)));
        if let Some(outcome) =
            evolve::alter(&self.lake, &table, &Inferred { fields, ..Inferred::default() }, terms)
                .await?
        {
            table = self.reload_after(name, outcome).await?;
        }
        let (mut nulls, absent) = (null_columns(Some(&table)), &derivation.outline().absent);
        if absent.iter().any(|name| !nulls.contains(name)) {
            nulls.extend(absent.iter().cloned());
            let mut change = Change::to(&table);
            let updates = [(NULL_COLUMNS.into(), serde_json::json!(nulls).to_string())].into();
            change.updates.push(TableUpdate::SetProperties { updates });
            table = self.reload_after(name, catalog.commit(&table, change).await?).await?;
        }
        Ok(table)
    }
}

fn check_partitioning(derive: &Derive, derivation: &Derivation, schema: &Schema) -> Result<()> {
    let selected = || derivation.outline().columns.iter().map(|column| column.name().as_str());
    for term in derive.partition_by.iter().flatten() {
        let is_awaited = selected().any(|name| name.eq_ignore_ascii_case(&term.column));
        let checked = match schema.field_by_name_case_insensitive(&term.column) {
            Some(source) => term.check_source(&source.field_type),
            None if is_awaited => Ok(()),
            None => Err(format!(
                "its `sql` gives no column `{}`; the nearest is `{}`",
                term.column,
                nearest(&term.column, selected()).unwrap_or_default()
            )),
        };
        checked.map_err(|why| Error::configure(format!("`partition_by`: {why}")))?;
    }
    Ok(())
}
