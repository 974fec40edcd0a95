//! `retain`: which rows are too old to keep.

use std::time::Duration;

use frazil_table::Table;
use frazil_table::manifest::DataFile;
use frazil_table::rewrite::Cutoff;
use frazil_table::schema::path_to;
use iceberg::spec::PrimitiveType;

use crate::deadline::DAY_MS;
use crate::{Error, Result};

pub(super) struct Retention {
    pub cutoff: Cutoff,
    /// A file with rows on both sides of the cutoff is rewritten only once some are this old, and
    /// so at most once a day.
    trim_bound: i64,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Keep,
    Trim,
    Drop,
}

impl Retention {
    pub fn new(table: &Table, column: &str, age: Duration, now: i64) -> Result<Self> {
        let schema = table.schema();
        let field = schema
            .field_by_name_case_insensitive(column)
            .filter(|field| path_to(schema.as_struct().fields(), field.id).is_some());
        let in_units: fn(i64) -> i64 = match field
            .and_then(|field| field.field_type.as_primitive_type())
        {
            Some(PrimitiveType::Date) => |millis| millis.div_euclid(DAY_MS),
            Some(PrimitiveType::Timestamp | PrimitiveType::Timestamptz) => {
                |millis| millis.saturating_mul(1000)
            }
            Some(PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs) => {
                |millis| millis.saturating_mul(1_000_000)
            }
            _ => {
                let message = format!(
                    "`retain` goes by `{column}`, but the table has no date or timestamp column of that name; set `retain_by`"
                );
                return Err(Error::configure(message));
            }
        };
        let oldest_kept = now - age.as_millis() as i64;
        let cutoff =
            Cutoff { field_id: field.expect("has a type").id, bound: in_units(oldest_kept) };
        Ok(Self { cutoff, trim_bound: in_units(oldest_kept - DAY_MS) })
    }

    pub fn verdict(&self, file: &DataFile) -> Verdict {
        let column = file.metrics.column(self.cutoff.field_id);
        match (
            column.lower.as_deref().and_then(whole_number),
            column.upper.as_deref().and_then(whole_number),
        ) {
            (_, Some(newest)) if newest < self.cutoff.bound && column.nulls == Some(0) => {
                Verdict::Drop
            }
            (Some(oldest), _) if oldest < self.trim_bound => Verdict::Trim,
            // Written without bounds. Rewriting it gives it some.
            (None, _) if column.nulls.is_none() || column.nulls != column.values => Verdict::Trim,
            _ => Verdict::Keep,
        }
    }
}

fn whole_number(bound: &[u8]) -> Option<i64> {
    bound
        .try_into()
        .map(i64::from_le_bytes)
        .or(bound.try_into().map(|int| i32::from_le_bytes(int).into()))
        .ok()
}
