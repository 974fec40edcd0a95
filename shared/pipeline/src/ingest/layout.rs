//! From a pipeline's settings and a table's state to what its decoder is told.

use frazil_config::{Misfits, Pipeline, own_names};
use frazil_decode::{Layout, Tolerance};
use frazil_table::Table;
use frazil_table::parquet::FileFormat;
use iceberg::spec::{SchemaRef, Transform, Type};

use crate::retype::{Retypes, widenable_ids};
use crate::{Result, columns, evolve};

/// `table` is `None` for one that is yet to be created.
pub(super) fn layout(
    config: &Pipeline,
    schema: &SchemaRef,
    format: &FileFormat,
    table: Option<&Table>,
    retypes: &Retypes,
) -> Result<Layout> {
    let all_fields = format
        .schema
        .as_struct()
        .fields()
        .iter()
        .cloned()
        .zip(format.arrow.fields().iter().cloned());
    let (fields, arrow_fields): (Vec<_>, Vec<_>) =
        all_fields.filter(|(field, _)| !columns::is_own(&field.name)).unzip();
    let id_of = |name: &str| schema.field_by_name_case_insensitive(name).map(|field| field.id);

    let mut notations = retypes.notations(schema);
    notations.extend(
        config
            .columns
            .notations
            .iter()
            .filter_map(|(name, notation)| Some((id_of(name)?, notation.clone()))),
    );
    let declared = evolve::schema_of(config.columns.fields.clone())?;
    let declared_ids: Vec<_> =
        declared.field_id_to_name_map().values().filter_map(|name| id_of(name)).collect();

    let spec_fields = table
        .iter()
        .flat_map(|table| table.spec().fields())
        .filter(|field| field.transform != Transform::Void);
    let partition_names = table
        .iter()
        .flat_map(|table| table.metadata.partition_specs_iter())
        .flat_map(|spec| spec.fields());
    let awaited = config
        .partition_by
        .iter()
        .flatten()
        .filter(|term| evolve::source_of(term, schema).is_none());
    let has_rescued = id_of(columns::RESCUED).is_some();
    let is_frozen = config.is_strict
        && (table.is_some() && !fields.is_empty() || !config.columns.fields.is_empty());
    let mut widenable =
        table.filter(|_| has_rescued && !is_frozen).map(widenable_ids).unwrap_or_default();
    widenable.retain(|id| !declared_ids.contains(id));
    let mut excluded = config.excluded.clone();
    for (id, name) in schema.field_id_to_name_map() {
        if schema.field_by_id(*id).is_some_and(|field| matches!(*field.field_type, Type::Map(_))) {
            excluded.mark_map(name);
        }
    }
    Ok(Layout {
        schema: schema.clone(),
        fields,
        arrow_fields: arrow_fields.into(),
        essential_ids: match config.misfits {
            Misfits::Stop => schema.field_id_to_fields().keys().copied().collect(),
            _ => spec_fields.map(|field| field.source_id).collect(),
        },
        declared_ids,
        widenable_ids: widenable,
        notations,
        excluded,
        reserved_names: own_names::RESERVED
            .map(String::from)
            .into_iter()
            .chain(partition_names.map(|field| field.name.clone()))
            .collect(),
        notes_names: awaited.clone().next().is_some() || !config.derived.is_empty(),
        awaited: awaited.map(|term| (term.column.clone(), term.transform)).collect(),
        max_columns: config.max_columns,
        is_frozen,
        lower_case: config.catalog.lower_case_columns,
        tolerance: match config.misfits {
            _ if !has_rescued => Tolerance::Nothing,
            Misfits::DeadLetter => Tolerance::FineDigits,
            Misfits::Rescue | Misfits::Stop => Tolerance::All,
        },
    })
}
