//! A derived table, created or grown for its SQL.

use std::collections::BTreeSet;

use frazil_config::{Derive, is_near, nearest, same_name};
use frazil_decode::Inferred;
use frazil_table::Table;
use frazil_table::catalog::{Change, NewTable};
use frazil_table::parquet::FileFormat;
use iceberg::TableUpdate;
use iceberg::spec::{PrimitiveType, Schema};

use super::Derivation;
use crate::retype::note_inferred_longs;
use crate::{Error, Pipeline, Result, columns, evolve};

/// A hash of the SQL that has been found to suit the records.
const PROVEN_SQL: &str = "frazil.proven-sql";
/// Ingest retypes a table only while that takes a moment.
const MAX_WIDENED_BYTES: u64 = 64 << 20;

fn fingerprint(derive: &Derive) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(derive.sql.as_bytes()))
}

/// From then on, what goes wrong is put down to the records and not to the SQL.
pub(crate) fn is_proven(derive: &Derive, table: Option<&Table>) -> bool {
    table.and_then(|table| table.property(PROVEN_SQL)) == Some(&fingerprint(derive))
}

impl Pipeline {
    /// A column that has had only nulls does not exist yet, and must be told from a misspelling.
    /// `seen` are the keys of the records at hand.
    fn check_absent(
        &self,
        derive: &Derive,
        derivation: &Derivation,
        table: Option<&Table>,
        seen: &[String],
    ) -> Result<()> {
        let declared = evolve::schema_of(self.config.columns.fields.clone())?;
        let is_known = |name: &String| {
            seen.iter()
                .chain(declared.field_id_to_name_map().values())
                .any(|known| same_name(known, name))
        };
        let unknown = derivation.outline().absent.iter().find(|name| !is_known(name));
        let Some(name) = unknown.filter(|_| !is_proven(derive, table)) else { return Ok(()) };
        let columns = derivation.source.fields().iter().map(|field| field.name());
        let hint = nearest(name, columns.chain(seen).map(String::as_str))
            .filter(|hint| is_near(name, hint) || name.len() < 5);
        let hint = hint.map(|hint| format!(" (the nearest is `{hint}`)")).unwrap_or_default();
        Err(Error::configure(format!(
            "its `sql` reads `{name}`, which is no column yet{hint}; correct it, or declare the column in `columns`"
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
        table.properties.extend(note_inferred_longs(
            None,
            &evolve::schema_of(Vec::new())?,
            &table.schema,
        ));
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
        self.check_absent(derive, derivation, table.as_ref(), seen)?;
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
        self.check_absent(derive, derivation, present.as_ref(), seen)?;
        let mut table = match present {
            Some(table) => table,
            None => {
                let new = self.new_derived_table(derive, derivation)?;
                self.reload_after(name, catalog.create(name, new).await?).await?
            }
        };
        table.check_writable()?;
        self.check_no_deliveries_in(&table, main)?;
        evolve::missing_fields(table.schema(), &columns::place_fields(&self.config))?;
        check_partitioning(derive, derivation, &self.derived_schema(&table, derivation)?)?;

        let fields = evolve::missing_fields_of_any_type(table.schema(), &derivation.fields);
        let terms = evolve::unapplied(derive.partition_by.as_deref(), &table);
        let inferred = Inferred { fields, is_from_records: true, ..Inferred::default() };
        if let Some(outcome) = evolve::alter(&self.lake, &table, &inferred, terms).await? {
            table = self.reload_after(name, outcome).await?;
        }
        while table.total("total-files-size").is_some_and(|size| size <= MAX_WIDENED_BYTES)
            && self.widen(&table, now_doubles(&table, derivation)?, &[]).await?
        {
            table = self.reload(name).await?;
        }
        if !is_proven(derive, Some(&table)) {
            let mut change = Change::to(&table);
            let updates = [(PROVEN_SQL.into(), fingerprint(derive))].into();
            change.updates.push(TableUpdate::SetProperties { updates });
            table = self.reload_after(name, catalog.commit(&table, change).await?).await?;
        }
        Ok(table)
    }
}

/// The ids of the table's columns for which the SQL gives doubles, as it may once the main table's
/// have been retyped.
fn now_doubles(table: &Table, derivation: &Derivation) -> Result<BTreeSet<i32>> {
    let given = evolve::schema_of(derivation.fields.clone())?;
    let doubles = given
        .field_id_to_fields()
        .values()
        .filter(|field| *field.field_type == PrimitiveType::Double.into());
    let names = doubles.filter_map(|field| given.name_by_field_id(field.id));
    let columns = names.filter_map(|name| table.schema().field_by_name_case_insensitive(name));
    Ok(columns.map(|column| column.id).collect())
}

fn check_partitioning(derive: &Derive, derivation: &Derivation, schema: &Schema) -> Result<()> {
    let selected = || derivation.outline().columns.iter().map(|column| column.name().as_str());
    for term in derive.partition_by.iter().flatten() {
        let is_awaited = selected().any(|name| same_name(name, &term.column));
        let checked = match evolve::source_of(term, schema) {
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
