//! Records to the rows of a table and its dead letters.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow_array::builder::StringBuilder;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use frazil_config::{Misfits, RESERVED_NAMES};
use frazil_decode::{Inferred, JsonDecoder, Layout, Tolerance};
use frazil_table::parquet::FileFormat;
use iceberg::spec::{NestedField, PartitionField, PrimitiveType, Schema, SchemaRef};

use super::Ingested;
use crate::batch::{Batch, Record};
use crate::columns::{self, Origins};
use crate::{Result, evolve};

/// Decoding pauses after this many cells or rescued bytes, and goes on in a further result.
const MAX_CELLS: usize = 16_000_000;
const MAX_RESCUED_BYTES: usize = 32 << 20;
/// Just below the ids that Iceberg reserves, where no table's own will reach.
const HIDDEN_IDS: [i32; 2] = [2_147_483_001, 2_147_483_002];

pub(crate) static DEAD_LETTER_FORMAT: LazyLock<FileFormat> = LazyLock::new(|| {
    let schema = evolve::schema_of(columns::dead_letter_fields()).expect("a valid schema");
    FileFormat::new(&schema.into(), &HashMap::new()).expect("a valid schema")
});

/// Turns records into rows of one schema.
pub struct RowWriter {
    pub format: FileFormat,
    layout: Layout,
    has_rescued: bool,
    has_tombstone: bool,
}

pub struct Rows {
    pub rows: RecordBatch,
    pub dead_letters: Option<RecordBatch>,
    pub inferred: Inferred,
    /// The partition and offset of the first record left for later.
    pub stopped_at: Option<(i32, i64)>,
    pub counts: Ingested,
}

impl RowWriter {
    /// `partition_fields` are those of the current spec, and `taken_names` those of any spec.
    pub(crate) fn new(
        config: &frazil_config::Pipeline,
        schema: &SchemaRef,
        properties: &HashMap<String, String>,
        partition_fields: &[PartitionField],
        taken_names: Vec<String>,
    ) -> Result<Self> {
        let format = FileFormat::new(&with_positions(schema)?, properties)?;
        let all_fields = format
            .schema
            .as_struct()
            .fields()
            .iter()
            .cloned()
            .zip(format.arrow.fields().iter().cloned());
        let (fields, arrow_fields): (Vec<_>, Vec<_>) =
            all_fields.filter(|(field, _)| !columns::is_own(&field.name)).unzip();
        let has = |name| schema.field_by_name_case_insensitive(name).is_some();
        let awaited = config
            .partition_by
            .iter()
            .flatten()
            .filter(|term| evolve::source_of(term, schema).is_none());
        let layout = Layout {
            schema: schema.clone(),
            fields,
            arrow_fields: arrow_fields.into(),
            essential_ids: partition_fields.iter().map(|field| field.source_id).collect(),
            reserved_names: RESERVED_NAMES
                .map(String::from)
                .into_iter()
                .chain(taken_names)
                .collect(),
            awaited: awaited.map(|term| (term.column.clone(), term.transform)).collect(),
            max_columns: config.max_columns,
            lower_case: config.catalog.lower_case_columns,
            tolerance: match config.misfits {
                _ if !has(columns::RESCUED) => Tolerance::Nothing,
                Misfits::DeadLetter => Tolerance::FineDigits,
                Misfits::Rescue => Tolerance::All,
            },
        };
        Ok(Self {
            format,
            layout,
            has_rescued: has(columns::RESCUED),
            has_tombstone: has(columns::TOMBSTONE),
        })
    }

    /// For the table that this batch would create, were there none.
    pub fn for_new_table(config: &frazil_config::Pipeline, batch: &Batch) -> Result<Self> {
        let writer =
            |schema: Schema| Self::new(config, &schema.into(), &HashMap::new(), &[], Vec::new());
        let declared = evolve::schema_of([config.columns.clone(), columns::own_fields()].concat())?;
        let inferred = writer(declared.clone())?.decode_all(batch)?.inferred.fields;
        let grown = evolve::grown(&declared, declared.highest_field_id(), inferred)?;
        let mut fields = grown.as_struct().fields().to_vec();
        fields.sort_by_key(|field| columns::is_own(&field.name));
        writer(evolve::schema_of(fields)?)
    }

    pub fn decode_all(&self, batch: &Batch) -> Result<Rows> {
        let records = batch
            .partitions
            .iter()
            .flat_map(|(partition, of)| of.records.iter().map(|record| (*partition, record)));
        self.decode(batch, 0, records)
    }

    pub(crate) fn decode<'a>(
        &self,
        batch: &'a Batch,
        generation: i32,
        records: impl Iterator<Item = (i32, &'a Record)>,
    ) -> Result<Rows> {
        let mut decoder = JsonDecoder::new(&self.layout);
        let mut accepted =
            Origins { batch, generation, records: Vec::with_capacity(batch.record_count()) };
        let mut rejected = Origins { batch, generation, records: Vec::new() };
        let (mut rescued, mut errors) = (StringBuilder::new(), Vec::new());
        let mut stopped_at = None;
        for (partition, record) in records {
            if decoder.cells() > MAX_CELLS || rescued.values_slice().len() > MAX_RESCUED_BYTES {
                stopped_at = Some((partition, record.offset));
                break;
            }
            match self.push(&mut decoder, &mut rescued, batch, record) {
                Ok(()) => accepted.records.push((partition, record)),
                Err(error) => {
                    rejected.records.push((partition, record));
                    errors.push(
                        error
                            + &odd_timestamp(record)
                                .map(|millis| format!("; its timestamp is {millis}"))
                                .unwrap_or_default(),
                    );
                }
            }
        }
        let rescued = rescued.finish();
        let counts = Ingested {
            rows: accepted.records.len() as u64,
            rescued: (rescued.len() - rescued.null_count()) as u64,
            dead_letters: rejected.records.len() as u64,
            duplicates: 0,
        };
        Ok(Rows {
            inferred: decoder.infer(),
            rows: self.assemble(decoder.finish(), Arc::new(rescued), &accepted)?,
            dead_letters: (!errors.is_empty())
                .then(|| dead_letters(&rejected, errors))
                .transpose()?,
            stopped_at,
            counts,
        })
    }

    #[inline]
    fn push(
        &self,
        decoder: &mut JsonDecoder,
        rescued: &mut StringBuilder,
        batch: &Batch,
        record: &Record,
    ) -> std::result::Result<(), String> {
        let odd_timestamp = odd_timestamp(record).filter(|_| self.has_rescued);
        let misfits = match record.value {
            Some(value) => {
                decoder.push(batch.bytes(value)).map_err(|rejection| rejection.to_string())?
            }
            None if self.has_tombstone => decoder
                .push_blank()
                .map(|()| None)
                .map_err(|rejection| format!("a tombstone: {rejection}"))?,
            None => {
                return Err(format!(
                    "a tombstone, and the table has no `{}` column",
                    columns::TOMBSTONE
                ));
            }
        };
        match odd_timestamp {
            None => rescued.append_option(misfits),
            Some(millis) => {
                let rest = misfits.map_or("}".into(), |object| format!(",{}", &object[1..]));
                rescued.append_value(format!("{{\"#kafka_timestamp\":{millis}{rest}"));
            }
        }
        Ok(())
    }

    fn assemble(
        &self,
        decoded: Vec<ArrayRef>,
        rescued: ArrayRef,
        origins: &Origins,
    ) -> Result<RecordBatch> {
        let mut decoded = decoded.into_iter();
        let column = |field: &Arc<arrow_schema::Field>| match field.name() {
            name if name.eq_ignore_ascii_case(columns::RESCUED) => rescued.clone(),
            name if columns::is_own(name) => origins.column(field),
            _ => decoded.next().expect("one array for each of the layout's fields"),
        };
        Ok(RecordBatch::try_new(
            self.format.arrow.clone(),
            self.format.arrow.fields().iter().map(column).collect(),
        )?)
    }
}

/// A Kafka timestamp that its column cannot hold.
#[inline]
fn odd_timestamp(record: &Record) -> Option<i64> {
    record.timestamp.filter(|_| columns::timestamp_micros(record).is_none())
}

fn dead_letters(origins: &Origins, errors: Vec<String>) -> Result<RecordBatch> {
    let errors: ArrayRef = Arc::new(StringArray::from(errors));
    let schema = &DEAD_LETTER_FORMAT.arrow;
    let column = |field: &Arc<arrow_schema::Field>| {
        if field.name() == columns::ERROR { errors.clone() } else { origins.column(field) }
    };
    Ok(RecordBatch::try_new(schema.clone(), schema.fields().iter().map(column).collect())?)
}

/// The committer may have to leave out rows by position. Where the table has no columns for it,
/// the files still do, under ids that readers ignore.
fn with_positions(schema: &SchemaRef) -> Result<SchemaRef> {
    let positions =
        [(columns::PARTITION, PrimitiveType::Int), (columns::OFFSET, PrimitiveType::Long)]
            .into_iter()
            .zip(HIDDEN_IDS);
    let absent =
        positions.filter(|((name, _), _)| schema.field_by_name_case_insensitive(name).is_none());
    let hidden: Vec<_> =
        absent.map(|((name, of), id)| NestedField::optional(id, name, of.into()).into()).collect();
    if hidden.is_empty() {
        return Ok(schema.clone());
    }
    Ok((**schema).clone().into_builder().with_fields(hidden).build()?.into())
}
