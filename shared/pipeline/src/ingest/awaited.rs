//! Partition columns that have had no usable value yet.
//!
//! A few odd records must not hold up a partition, so the table waits for the column unpartitioned.
//! But a wrong setting must fail, and so does anything that points to one.

use frazil_config::{PartitionTerm, is_near, nearest};
use frazil_table::schema::type_name;
use iceberg::spec::{PrimitiveType, Schema, Type};

use super::Rows;
use crate::{Error, Result, evolve};

/// This many records without a usable value are no accident.
pub(super) const CONVINCING_ROWS: u64 = 20;

pub(super) fn check_awaited(
    config: &frazil_config::Pipeline,
    terms: &[PartitionTerm],
    schema: &Schema,
    rows: &Rows,
) -> Result<()> {
    let convincing = rows.counts.rows >= CONVINCING_ROWS;
    let seen = || rows.inferred.names_seen.iter().map(String::as_str);
    for term in terms.iter().filter(|term| evolve::source_of(term, schema).is_none()) {
        let column = term.column.to_lowercase();
        let unusable =
            rows.inferred.unusable.iter().find(|(name, _)| name.to_lowercase() == column);
        let is_named = seen().any(|name| name.to_lowercase() == column);
        // With a route, one kind of record may well lack what the others have.
        let may_fail = config.route.is_none();
        let problem = match (unusable, nearest(&column, seen())) {
            (Some((_, of)), _)
                if may_fail && (convincing || (term.needs_time() && is_number(of))) =>
            {
                format!("{term} cannot be applied to values of type {}", type_name(of))
            }
            (None, Some(hint))
                if may_fail
                    && !is_named
                    && (convincing || is_near(&column, hint))
                    && !column.starts_with(&format!("{}.", hint.to_lowercase())) =>
            {
                format!(
                    "neither the table nor these records have `{}` (the nearest is `{hint}`)",
                    term.column
                )
            }
            _ => {
                if rows.inferred.fields.is_empty() {
                    tracing::warn!(
                        column = term.column,
                        "`partition_by` waits for this column's first usable value"
                    );
                }
                continue;
            }
        };
        return Err(Error::configure(format!(
            "`partition_by`: {problem}; correct it, or declare the column in `columns`"
        )));
    }
    Ok(())
}

fn is_number(of: &Type) -> bool {
    matches!(of, Type::Primitive(PrimitiveType::Long | PrimitiveType::Double))
}
