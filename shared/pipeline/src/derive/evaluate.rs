//! One statement for one schema of the source: which rows it gives, and on which it fails.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow_schema::{Field, SchemaRef};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use arrow_select::take::take;
use frazil_config::{Derive, same_name};
use frazil_table::parquet::FileFormat;
use iceberg::spec::{NestedField, NestedFieldRef};

use super::fit::{fit, table_type};
use super::{Outline, Projection, rescued};
use crate::{Error, Pipeline, Result, columns};

/// A batch that fails is tried again in so many pieces, down to single rows.
const PIECES: usize = 8;

pub(crate) struct Derivation {
    pub source: SchemaRef,
    projection: Box<dyn Projection>,
    /// Those that the derived table needs, with Frazil's own.
    pub fields: Vec<NestedFieldRef>,
}

pub(crate) struct Derived {
    pub rows: RecordBatch,
    /// For each row, the source's that it is from.
    pub origins: Vec<u32>,
    /// Rows of the source, in order, each with why it gives none.
    pub failures: Vec<(u32, String)>,
}

impl Pipeline {
    pub(crate) fn planner(&self) -> Result<super::Planner> {
        self.planner.ok_or(Error::configure(
            "this program holds no SQL engine; deploy `frazil-ingest-sql` as the ingest function",
        ))
    }

    pub(crate) fn derivation(&self, derive: &Derive, source: &SchemaRef) -> Result<Derivation> {
        let planner = self.planner()?;
        let in_sql = |why: String| Error::configure(format!("its `sql`: {why}"));
        let projection = (planner.plan)(&derive.sql, source).map_err(in_sql)?;
        let (own, mut fields) = (columns::place_fields(&self.config), Vec::new());
        for column in &projection.outline().columns {
            let lower_case = self.config.catalog.lower_case_columns;
            let name =
                if lower_case { column.name().to_lowercase() } else { column.name().clone() };
            let of = table_type(column.data_type(), lower_case).map_err(|unfit| {
                in_sql(format!("no Iceberg type holds `{name}`, which has {unfit}; cast it"))
            })?;
            let of = of.filter(|_| !columns::is_place(&name));
            fields.extend(of.map(|of| NestedField::optional(0, name, of).into()));
        }
        Ok(Derivation { source: source.clone(), projection, fields: [fields, own].concat() })
    }
}

impl Derivation {
    pub fn outline(&self) -> &Outline {
        self.projection.outline()
    }

    /// `format` is the derived table's.
    pub fn derive(&self, source: &RecordBatch, format: &FileFormat) -> Result<Derived> {
        let mut failures = rescued::misreadings(source, &self.outline().chooses_by);
        let mut is_usable = vec![true; source.num_rows()];
        failures.iter().for_each(|(row, _)| is_usable[*row as usize] = false);
        let numbers =
            Vec::from_iter((0..).zip(&is_usable).filter(|(_, is)| **is).map(|(row, _)| row));
        let usable = filter_record_batch(source, &BooleanArray::from(is_usable))?;

        let (mut parts, mut origins) = (Vec::new(), Vec::new());
        let mut untried: Vec<Range<usize>> = Vec::from_iter(std::iter::once(0..usable.num_rows()));
        while let Some(range) = untried.pop() {
            match self.attempt(&usable.slice(range.start, range.len()), format) {
                Ok((rows, from)) => {
                    origins.extend(
                        from.values().iter().map(|row| numbers[range.start + *row as usize]),
                    );
                    parts.push(rows);
                }
                Err(why) if range.len() <= 1 => {
                    failures.extend(range.map(|row| (numbers[row], why.clone())))
                }
                Err(_) => {
                    let size = range.len().div_ceil(PIECES);
                    let pieces =
                        range.clone().step_by(size).map(|start| start..range.end.min(start + size));
                    untried.extend(pieces.rev());
                }
            }
        }
        // The others count only if the filter keeps them.
        let misread = BTreeMap::from_iter(rescued::misreadings(source, &self.outline().reads));
        let is_sound =
            BooleanArray::new(origins.iter().map(|row| !misread.contains_key(row)).collect(), None);
        failures.extend(
            origins
                .extract_if(.., |row| misread.contains_key(row))
                .map(|row| (row, misread[&row].clone())),
        );
        failures.sort();
        Ok(Derived {
            rows: filter_record_batch(&concat_batches(&format.arrow, &parts)?, &is_sound)?,
            origins,
            failures,
        })
    }

    fn attempt(
        &self,
        source: &RecordBatch,
        format: &FileFormat,
    ) -> std::result::Result<(RecordBatch, UInt32Array), String> {
        let (computed, origins) = self.projection.apply(source)?;
        if origins.is_empty() {
            return Ok((RecordBatch::new_empty(format.arrow.clone()), origins));
        }
        let column = |field: &Field| -> std::result::Result<ArrayRef, String> {
            let name = field.name();
            let is_it = |column: &Field| same_name(column.name(), name);
            let values = match self.outline().columns.iter().position(is_it) {
                _ if columns::is_place(name) => columns::by_name(source, name)
                    .map(|own| take(own, &origins, None).expect("they are its rows")),
                index => index.map(|index| computed.column(index).clone()),
            };
            match values {
                Some(values) => fit(&values, field.data_type()).ok_or_else(|| {
                    format!("the value of `{name}` does not fit that column's type; see `frazil retype`, and then `frazil fill`")
                }),
                None => Ok(new_null_array(field.data_type(), origins.len())),
            }
        };
        let columns = format.arrow.fields().iter().map(|field| column(field));
        let rows = RecordBatch::try_new(
            format.arrow.clone(),
            columns.collect::<std::result::Result<_, _>>()?,
        );
        Ok((rows.map_err(|error| error.to_string())?, origins))
    }
}
