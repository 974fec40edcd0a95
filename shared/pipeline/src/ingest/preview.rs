//! What a batch would become. Nothing is written.

use arrow_array::RecordBatch;
use iceberg::spec::SchemaRef;

use super::{Ingested, Input, RowWriter};
use crate::batch::Batch;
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
                previews.push(self.preview_table(name, &share).await?);
            } else {
                unmatched.records.extend(share.records);
            }
        }
        unmatched.sort();
        previews.insert(0, self.preview_table(self.config.table.clone(), &unmatched).await?);
        Ok(previews)
    }

    async fn preview_table(&self, name: String, input: &Input<'_>) -> Result<TablePreview> {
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
        let position = |((partition, record), error): ((i32, &crate::batch::Record), String)| {
            (partition, record.offset, error)
        };
        Ok(TablePreview {
            name,
            present_schema: table.map(|table| table.schema().clone()),
            schema: writer.layout.schema.clone(),
            dead_letters: rows.rejected.into_iter().map(position).collect(),
            rows: rows.rows,
            counts: rows.counts,
        })
    }
}
