//! Adds a column that has one value in all the rows so far, rewriting them as a retype does.

use arrow_array::{ArrayRef, UInt32Array};
use frazil_config::Declared;
use frazil_decode::{Datum, Decoder, Layout, Part, Payload, Role, Tolerance};
use frazil_table::{Table, schema};
use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, Schema};

use super::{Edit, Job, replacement};
use crate::{Error, Pipeline, Result};

pub(super) fn repeated(
    field: &NestedFieldRef,
    json: &str,
    count: usize,
) -> frazil_table::Result<ArrayRef> {
    let layout = Layout::frozen(
        Schema::builder().with_fields([field.clone()]).build()?.into(),
        Tolerance::Nothing,
    )?;
    let mut decoder = Decoder::new(&layout);
    let part = Part {
        payload: Payload::Single(Datum::Json(json)),
        column: Some(&field.name),
        role: Role::Value,
    };
    decoder.push(&[part]).map_err(|_| {
        frazil_table::Error::Refused(format!(
            "the value does not fit `{}`, which is {}",
            field.name,
            schema::type_name(&field.field_type)
        ))
    })?;
    Ok(arrow_select::take::take(&decoder.finish()[0], &UInt32Array::from_value(0, count), None)?)
}

impl Pipeline {
    /// The value is text as a user types it. `property` is set in the same commit.
    pub(crate) async fn fill_column(
        &self,
        table: Table,
        (name, spelling, value): (&str, &str, &str),
        property: (String, String),
        dry_run: bool,
    ) -> Result<()> {
        let present = table.schema().field_by_name_case_insensitive(name);
        if let Some(why) = present.and_then(|field| super::obstacle(&table, field.id)) {
            return Err(Error::configure(format!(
                "`{name}` {why}. Use `--add`, and have Debezium snapshot the table again"
            )));
        }
        let declared: Declared = spelling.parse().map_err(Error::configure)?;
        let is_json = declared.of != PrimitiveType::String.into()
            && serde_json::from_str::<serde::de::IgnoredAny>(value).is_ok();
        let json = if is_json { value.trim().into() } else { serde_json::json!(value).to_string() };
        let new =
            replacement(&table, &NestedField::optional(0, name, declared.of.clone()), &declared);
        repeated(&new, &json, 1)?;
        if !dry_run {
            Job::new(self, table, new, Edit::Fill { json, property }).run(false).await?;
        }
        Ok(())
    }
}
