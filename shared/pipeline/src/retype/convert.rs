//! Brings rows that were written before a retype or a fill into the present schema.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, StringArray};
use frazil_decode::convert::{Converter, RescuedColumn};
use frazil_table::parquet::{Conform, FileFormat, conform, has_field};
use frazil_table::{Error, Result, schema};

use super::Retypes;
use super::fill::repeated;
use crate::columns;

const NO_RESCUED: &str =
    "some values do not fit the new type, and the table has no `_rescued` to keep them";

impl Conform for Retypes {
    fn conform(&self, stored: &RecordBatch, format: &FileFormat) -> Result<RecordBatch> {
        let (schema, mut columns, count) = self.convert(stored, format)?.into_parts();
        for (id, json) in
            self.fills.iter().filter(|(id, _)| !has_field(stored.schema_ref().fields(), *id))
        {
            let fields = format.schema.as_struct().fields();
            if let Some(index) = fields.iter().position(|field| field.id == *id) {
                columns[index] = repeated(&fields[index], json, count)?;
            }
        }
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}

impl Retypes {
    fn convert(&self, stored: &RecordBatch, format: &FileFormat) -> Result<RecordBatch> {
        let due = self.columns.iter().filter(|(retyped, _)| {
            format.schema.field_by_id(retyped.to).is_some()
                && has_field(stored.schema_ref().fields(), retyped.from)
        });
        let undone: Vec<_> = due.map(|(retyped, old)| (retyped.to, old.clone())).collect();
        if undone.is_empty() {
            return conform(stored, format);
        }
        let before = FileFormat::new(
            &schema::with_replaced(&format.schema, &undone)?.into(),
            &HashMap::new(),
        )?;
        let rows = conform(stored, &before)?;
        let rescued_at = before
            .arrow
            .fields()
            .iter()
            .position(|field| field.name().eq_ignore_ascii_case(columns::RESCUED));
        let mut rescued = RescuedColumn::new(
            rescued_at.map_or(StringArray::new_null(rows.num_rows()), |index| {
                rows.column(index).as_string().clone()
            }),
        );

        let mut converter =
            Converter { notations: &self.notations(&format.schema), rescued: &mut rescued };
        let fields = itertools::izip!(
            rows.columns(),
            before.schema.as_struct().fields(),
            format.schema.as_struct().fields(),
            format.arrow.fields()
        );
        let mut arrays: Vec<_> = fields
            .map(|(array, old, new, arrow)| converter.column(array, old, new, arrow))
            .collect::<std::result::Result<_, _>>()?;
        self.folded.fetch_add(rescued.folded, Ordering::Relaxed);
        self.set_aside.fetch_add(rescued.set_aside, Ordering::Relaxed);
        match rescued_at {
            Some(index) => arrays[index] = rescued.finish(),
            None if rescued.set_aside > 0 => return Err(Error::Lossy(NO_RESCUED.into())),
            None => {}
        }
        Ok(RecordBatch::try_new(format.arrow.clone(), arrays)?)
    }
}
