//! Records to the rows of a table.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, StringBuilder};
use arrow_array::{ArrayRef, RecordBatch};
use frazil_config::Format;
use frazil_decode::{Decoder, Inferred, Layout, Part, Rejection, Row};
use frazil_table::Table;
use frazil_table::parquet::FileFormat;
use iceberg::spec::{NestedField, SchemaRef};

use super::changes::{ChangeReader, Changes, Rules};
use super::{Ingested, Input};
use crate::batch::Record;
use crate::columns;
use crate::mirror::SourceTable;
use crate::retype::Retypes;
use crate::{Result, evolve};

/// Decoding pauses after this many cells or rescued bytes, and goes on in a further result.
const MAX_CELLS: usize = 16_000_000;
const MAX_RESCUED_BYTES: usize = 32 << 20;

/// Turns records into rows of one schema.
pub struct RowWriter {
    pub format: FileFormat,
    pub(crate) layout: Layout,
    /// For a pipeline that takes changes.
    rules: Option<Rules>,
    has_rescued: bool,
    has_tombstone: bool,
}

/// The rows so far.
pub(super) struct Collected<'l> {
    decoder: Decoder<'l>,
    rescued: RescuedRows,
}

struct RescuedRows {
    texts: StringBuilder,
    has_column: bool,
    /// Whether any has a misfit, since this was last cleared.
    has_misfit: bool,
}

impl<'l> Collected<'l> {
    pub fn push(
        &mut self,
        parts: &[Part<'l, '_>],
        record: &Record,
    ) -> std::result::Result<(), Rejection> {
        self.decoder.push(parts).map(|row| self.rescued.add(row, record))
    }

    /// For JSON values. Says how many of the first records have become rows, which may be none.
    #[inline(always)]
    fn push_alike(&mut self, input: &Input, records: &[(i32, &Record)]) -> usize {
        let is_plain = |record: &Record| {
            !input.batch.extra(record).is_gone() && columns::odd_timestamp(record).is_none()
        };
        let value =
            |(_, record): &(i32, &Record)| input.lone_value(record).filter(|_| is_plain(record));
        let count = self.decoder.push_alike(records.iter().map_while(value));
        if count > 0 {
            self.rescued.texts.append_nulls(count);
        }
        count
    }
}

impl RescuedRows {
    #[inline(always)]
    fn add(&mut self, row: Row, record: &Record) {
        let Some(millis) = columns::odd_timestamp(record).filter(|_| self.has_column) else {
            self.has_misfit |= row.has_misfit;
            return self.texts.append_option(row.rescued);
        };
        let rest = row.rescued.map_or("}".into(), |object| format!(",{}", &object[1..]));
        self.texts.append_value(format!("{{\"#kafka_timestamp\":{millis}{rest}"));
        self.has_misfit = true;
    }
}

pub struct Rows<'a> {
    pub rows: RecordBatch,
    /// The record behind each row.
    pub accepted: Vec<(i32, &'a Record)>,
    /// The others, each with its reason.
    pub rejected: Vec<((i32, &'a Record), String)>,
    pub inferred: Inferred,
    /// The ids of the long columns that got fractions, which `_rescued` holds meanwhile.
    pub fractions: Vec<i32>,
    /// The partition and offset of the first record left for later.
    pub stopped_at: Option<(i32, i64)>,
    pub counts: Ingested,
    /// The id of the first column whose misfit has rejected a record.
    pub(crate) essential_misfit: Option<i32>,
    pub(crate) changes: Changes,
}

impl RowWriter {
    /// `table` is `None` for one that is yet to be created.
    pub(crate) fn new(
        config: &frazil_config::Pipeline,
        schema: &SchemaRef,
        table: Option<&Table>,
    ) -> Result<Self> {
        let no_properties = HashMap::new();
        let format = FileFormat::new(
            &with_positions(schema)?,
            table.map_or(&no_properties, |table| table.metadata.properties()),
        )?;
        let has = |name| schema.field_by_name_case_insensitive(name).is_some();
        let retypes = table.map(Retypes::of).transpose()?.unwrap_or_default();
        let rules = || -> Result<_> {
            Ok(Rules {
                key: Rules::key_of(schema),
                source: table.map(SourceTable::of).transpose()?.unwrap_or_default(),
                defaults: retypes.defaults(schema),
                logs_envelopes: has("_op"),
            })
        };
        Ok(Self {
            rules: config.takes_changes().then(rules).transpose()?,
            layout: super::layout::layout(config, schema, &format, table, &retypes)?,
            format,
            has_rescued: has(columns::RESCUED),
            has_tombstone: has(columns::TOMBSTONE),
        })
    }

    /// For the table that these records would create, were there none.
    pub fn for_new_table(input: &Input) -> Result<Self> {
        let config = input.config;
        let declared = evolve::schema_of(
            [config.columns.fields.clone(), columns::own_fields(config)].concat(),
        )?;
        let grown = Self::new(config, &declared.into(), None)?.grown_for(input, None)?;
        let mut fields = grown.layout.schema.as_struct().fields().to_vec();
        fields.sort_by_key(|field| columns::is_own(&field.name));
        Self::new(config, &evolve::schema_of(fields)?.into(), None)
    }

    /// For the schema as these records would leave it. No table is changed.
    pub(crate) fn grown_for(mut self, input: &Input, table: Option<&Table>) -> Result<Self> {
        loop {
            let (schema, inferred) = (&self.layout.schema, self.decode(input, 1)?.inferred);
            if inferred.changes_nothing() {
                return Ok(self);
            }
            let last_id = table.map_or(0, Table::last_field_id).max(schema.highest_field_id());
            self = Self::new(
                input.config,
                &evolve::grown(schema, last_id, inferred.fields, &inferred.changed)?.into(),
                table,
            )?;
        }
    }

    /// The memory is shared among so many `tables`.
    pub fn decode<'a>(&self, input: &Input<'a>, tables: usize) -> Result<Rows<'a>> {
        let rescued = RescuedRows {
            texts: StringBuilder::with_capacity(input.records.len(), 0),
            has_column: self.has_rescued,
            has_misfit: false,
        };
        let mut rows = Collected { decoder: Decoder::new(&self.layout), rescued };
        let (most_cells, cells_per_row) = (MAX_CELLS / tables, rows.decoder.cells_per_row().max(1));
        rows.decoder.expect_rows(input.records.len().min(most_cells / cells_per_row + 1));
        let mut changes = self.rules.as_ref().map(|rules| ChangeReader {
            input,
            rules,
            changes: Changes::default(),
        });
        let (mut accepted, mut rejected) = (Vec::with_capacity(input.records.len()), Vec::new());
        let (mut counts, mut stopped_at) = (Ingested::default(), None);
        let tries_alike = changes.is_none() && input.config.encoding.value.format == Format::Json;
        let mut left = &input.records[..];
        while let Some((&(partition, record), rest)) = left.split_first() {
            if rows.decoder.cells() > most_cells
                || rows.rescued.texts.values_slice().len() * tables > MAX_RESCUED_BYTES
            {
                stopped_at = Some((partition, record.offset));
                break;
            }
            if tries_alike {
                let room = left.len().min((most_cells - rows.decoder.cells()) / cells_per_row + 1);
                if let count @ 1.. = rows.push_alike(input, &left[..room]) {
                    accepted.extend_from_slice(&left[..count]);
                    counts.rows += count as u64;
                    left = &left[count..];
                    continue;
                }
            }
            left = rest;
            let pushed = match &mut changes {
                _ if input.batch.extra(record).is_gone() => {
                    Err("its value was not kept, and cannot be read from Kafka".into())
                }
                Some(changes) => changes.push(&mut rows, partition, record),
                None => self.push(&mut rows, input, record),
            };
            match pushed {
                Ok(()) => {
                    while accepted.len() < rows.rescued.texts.len() {
                        accepted.push((partition, record));
                    }
                    counts.rows += 1;
                    counts.rescued += u64::from(std::mem::take(&mut rows.rescued.has_misfit));
                }
                Err(error) => rejected.push(((partition, record), error)),
            }
        }
        counts.dead_letters = rejected.len() as u64;
        let (accepted, Collected { decoder, mut rescued }) = (input.with(accepted), rows);
        Ok(Rows {
            inferred: decoder.infer(),
            fractions: decoder.fractions(),
            essential_misfit: decoder.essential_misfit(),
            rows: self.assemble(decoder.finish(), Arc::new(rescued.texts.finish()), &accepted)?,
            accepted: accepted.records,
            changes: changes.map(|reader| reader.changes).unwrap_or_default(),
            rejected,
            stopped_at,
            counts,
        })
    }

    #[inline(always)]
    fn push<'l>(
        &self,
        rows: &mut Collected<'l>,
        input: &Input<'l>,
        record: &Record,
    ) -> std::result::Result<(), String> {
        let row = match record.value {
            Some(_) => input.push(&mut rows.decoder, record)?,
            None if self.has_tombstone => input
                .push(&mut rows.decoder, record)
                .map_err(|why| format!("a tombstone: {why}"))?,
            None => {
                return Err(format!(
                    "a tombstone, and the table has no `{}` column",
                    columns::TOMBSTONE
                ));
            }
        };
        rows.rescued.add(row, record);
        Ok(())
    }

    fn assemble(
        &self,
        decoded: Vec<ArrayRef>,
        rescued: ArrayRef,
        accepted: &Input,
    ) -> Result<RecordBatch> {
        let mut decoded = decoded.into_iter();
        let column = |field: &Arc<arrow_schema::Field>| match field.name() {
            name if name.eq_ignore_ascii_case(columns::RESCUED) => rescued.clone(),
            name if columns::is_own(name) => {
                accepted.column(field, accepted.config.excluded.excludes(name))
            }
            _ => decoded.next().expect("one array for each of the layout's fields"),
        };
        Ok(RecordBatch::try_new(
            self.format.arrow.clone(),
            self.format.arrow.fields().iter().map(column).collect(),
        )?)
    }
}

/// The committer may have to leave out rows by position. Where the table has no columns for it,
/// the files still do, under ids that readers ignore.
fn with_positions(schema: &SchemaRef) -> Result<SchemaRef> {
    let is_absent =
        |field: &NestedField| schema.field_by_name_case_insensitive(&field.name).is_none();
    let hidden: Vec<_> =
        columns::position_fields().into_iter().filter(is_absent).map(Arc::new).collect();
    if hidden.is_empty() {
        return Ok(schema.clone());
    }
    Ok((**schema).clone().into_builder().with_fields(hidden).build()?.into())
}
