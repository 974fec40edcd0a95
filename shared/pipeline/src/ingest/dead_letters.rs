//! Rejected records as rows.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use frazil_table::parquet::FileFormat;

use super::{Input, Rows};
use crate::batch::Record;
use crate::{Result, columns, evolve};

/// That of pending files, which ingest writes without knowing the dead letters' table.
pub static DEAD_LETTER_FORMAT: LazyLock<FileFormat> = LazyLock::new(|| {
    let schema = evolve::schema_of(columns::dead_letter_fields(true)).expect("a valid schema");
    FileFormat::new(&schema.into(), &HashMap::new()).expect("a valid schema")
});

/// With the records that they are of. `None` if there are none.
pub fn dead_letters<'a, 'r>(
    input: &Input<'a>,
    decoded: impl Iterator<Item = &'r Rows<'a>>,
) -> Result<Option<(RecordBatch, Input<'a>)>>
where
    'a: 'r,
{
    letters_for(input, decoded.flat_map(|rows| &rows.rejected))
}

pub(super) fn letters_for<'a: 'r, 'r>(
    input: &Input<'a>,
    rejected: impl IntoIterator<Item = &'r ((i32, &'a Record), String)>,
) -> Result<Option<(RecordBatch, Input<'a>)>> {
    let explained =
        rejected.into_iter().map(|(origin, error)| match columns::odd_timestamp(origin.1) {
            Some(millis) => (*origin, format!("{error}; its timestamp is {millis}").into()),
            None => (*origin, std::borrow::Cow::from(error)),
        });
    let (records, errors): (Vec<_>, Vec<_>) = explained.unzip();
    if records.is_empty() {
        return Ok(None);
    }
    let (rejected, errors): (_, ArrayRef) =
        (input.with(records), Arc::new(StringArray::from_iter_values(errors)));
    // Bytes that could not be read cannot be searched for what is excluded.
    let is_withheld = |(_, record): &(i32, &Record)| {
        !input.config.excluded.is_empty()
            && !input.batch.extra(record).origin.as_ref().is_some_and(|origin| origin.was_kept)
    };
    let withheld = BooleanArray::new(rejected.records.iter().map(is_withheld).collect(), None);
    let column = |field: &Arc<arrow_schema::Field>| match (&**field.name(), withheld.true_count()) {
        (columns::ERROR, _) => Ok(errors.clone()),
        (_, 0) => Ok(rejected.column(field, false)),
        _ => arrow_select::zip::zip(
            &withheld,
            &rejected.column(field, true),
            &rejected.column(field, false),
        ),
    };
    let schema = &DEAD_LETTER_FORMAT.arrow;
    Ok(Some((
        RecordBatch::try_new(
            schema.clone(),
            schema.fields().iter().map(column).collect::<std::result::Result<_, _>>()?,
        )?,
        rejected,
    )))
}
