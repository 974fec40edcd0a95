//! What a batch would become. Nothing is written.

use arrow_array::RecordBatch;
use iceberg::spec::SchemaRef;

use super::{Ingested, Input, RowWriter, Rows};
use crate::batch::Batch;
use crate::derive::Derived;
use crate::{Pipeline, Result, evolve};

pub struct TablePreview {
    pub name: String,
    /// `None` if the table does not exist yet.
    pub present_schema: Option<SchemaRef>,
    pub schema: SchemaRef,
    pub rows: RecordBatch,
    /// Each one's partition, offset and cause.
    pub dead_letters: Vec<(i32, i64, String)>,
    pub counts: Ingested,
    pub is_derived: bool,
}

impl Pipeline {
    /// The main table comes first.
    pub async fn preview(&self, batch: &Batch) -> Result<Vec<TablePreview>> {
        self.try_preview(batch).await.map_err(|error| self.blame(error))
    }

    pub(crate) async fn try_preview(&self, batch: &Batch) -> Result<Vec<TablePreview>> {
        let (main, none) = (self.load_table().await?, Default::default());
        let schemas =
            self.schemas_for(&Input::whole(&self.config, batch, &none), main.as_ref()).await?;
        let (mut unmatched, routed) = Input::whole(&self.config, batch, &schemas).by_table()?;
        let (mut listed, mut previews) =
            (main.as_ref().map(super::routed_tables).unwrap_or_default(), Vec::new());
        for (name, share) in routed {
            if self.has_room_for(&name, &listed)
                && self
                    .lake
                    .catalog
                    .load(&name)
                    .await?
                    .is_none_or(|table| self.may_route_to(&table))
            {
                listed.extend(Some(name.clone()).filter(|name| !listed.contains(name)));
                previews.extend(self.preview_table(name, &share).await?);
            } else {
                unmatched.records.extend(share.records);
            }
        }
        unmatched.sort();
        let mut all = self.preview_table(self.config.table.clone(), &unmatched).await?;
        all.append(&mut previews);
        Ok(all)
    }

    /// With those that are derived from it.
    async fn preview_table(&self, name: String, input: &Input<'_>) -> Result<Vec<TablePreview>> {
        let table = self.lake.catalog.load(&name).await?;
        let mut writer = match &table {
            Some(table) => {
                let declared = evolve::grown(
                    table.schema(),
                    table.last_field_id(),
                    self.check_table(table).await?,
                    &[],
                )?;
                RowWriter::new(&self.config, &declared.into(), Some(table))?
                    .grown_for(input, Some(table))?
            }
            None => RowWriter::new(
                &self.config,
                &super::sink::new_table(&name, input)?.schema.into(),
                None,
            )?,
        };
        let sources = self
            .config
            .partition_by
            .iter()
            .flatten()
            .filter_map(|term| evolve::source_of(term, &writer.layout.schema));
        writer.layout.essential_ids.extend(Vec::from_iter(sources.map(|source| source.id)));
        let rows = writer.decode(input, 1)?;
        let position = |((partition, record), error): &((i32, &crate::batch::Record), String)| {
            (*partition, record.offset, error.clone())
        };
        let mut previews = vec![TablePreview {
            name,
            present_schema: table.map(|table| table.schema().clone()),
            schema: writer.layout.schema.clone(),
            dead_letters: rows.rejected.iter().map(position).collect(),
            rows: rows.rows.clone(),
            counts: rows.counts,
            is_derived: false,
        }];
        for derive in self.config.derived.iter().filter(|_| !rows.accepted.is_empty()) {
            let preview = self.preview_derived(derive, &rows).await;
            previews
                .push(preview.map_err(|error| error.within(format!("table {}", derive.table)))?);
        }
        Ok(previews)
    }

    async fn preview_derived(
        &self,
        derive: &frazil_config::Derive,
        main: &Rows<'_>,
    ) -> Result<TablePreview> {
        let derivation = self.derivation(derive, main.rows.schema_ref())?;
        let (table, format) =
            self.preview_derived_table(derive, &derivation, &main.inferred.names_seen).await?;
        let Derived { rows, failures, .. } = derivation.derive(&main.rows, &format)?;
        let position = |(row, why): (u32, String)| {
            let (partition, record) = main.accepted[row as usize];
            (partition, record.offset, why)
        };
        Ok(TablePreview {
            name: derive.table.clone(),
            present_schema: table.map(|table| table.schema().clone()),
            schema: format.schema,
            counts: Ingested {
                rows: rows.num_rows() as u64,
                dead_letters: failures.len() as u64,
                ..Ingested::default()
            },
            dead_letters: failures.into_iter().map(position).collect(),
            rows,
            is_derived: true,
        })
    }
}
