//! Finds the rows that have certain keys, reading only key columns whose bounds admit one.

use std::hash::BuildHasher;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow_row::{RowConverter, SortField};
use arrow_schema::DataType;
use arrow_select::take::take_arrays;
use foldhash::HashMap;
use foldhash::fast::FixedState;
use itertools::Itertools;

use crate::manifest::DataFile;
use crate::parquet::{FileFormat, FileReader, conform_loosely};
use crate::scalar::ScalarRef;
use crate::{Lake, Result, Scalar, Table};

/// For each key, in the filter that spares most rows the exact comparison.
const FILTER_BITS: usize = 32;

/// Distinct keys, numbered from 0.
pub struct Keys {
    format: FileFormat,
    converter: RowConverter,
    numbers: HashMap<Box<[u8]>, u32>,
    filter: Vec<u64>,
    /// For each column, its values in order.
    values: Vec<Vec<Scalar>>,
}

impl Keys {
    /// Those of the `wanted` rows, by the table's identifier fields. Also gives the number of each
    /// row's key, if it is among them.
    pub fn of(
        table: &Table,
        rows: &RecordBatch,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<(Self, Vec<Option<u32>>)> {
        let ids = Vec::from_iter(table.schema().identifier_field_ids());
        let format = FileFormat::of_columns(table, &ids)?;
        let fields =
            format.arrow.fields().iter().map(|field| SortField::new(field.data_type().clone()));
        let mut keys = Self {
            converter: RowConverter::new(fields.collect())?,
            numbers: HashMap::default(),
            filter: vec![0; (rows.num_rows() * FILTER_BITS / 64).next_power_of_two()],
            values: vec![Vec::new(); ids.len()],
            format,
        };
        let numbers = keys.add(rows, wanted)?;
        keys.values.iter_mut().for_each(|values| values.sort_unstable());
        Ok((keys, numbers))
    }

    pub fn count(&self) -> usize {
        self.numbers.len()
    }

    fn add(
        &mut self,
        rows: &RecordBatch,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<Vec<Option<u32>>> {
        let rows = self.columns(rows)?;
        let readers = rows.columns().iter().map(|column| ScalarRef::reader(column)).collect_vec();
        let (keys, hashes) =
            (self.converter.convert_columns(rows.columns())?, hashes(rows.columns()));
        let mut numbers = vec![None; rows.num_rows()];
        for row in (0..rows.num_rows()).filter(|row| wanted(*row)) {
            let ((word, bits), next) = (self.place(hashes[row]), self.numbers.len() as u32);
            self.filter[word] |= bits;
            let number = self.numbers.entry(keys.row(row).data().into()).or_insert_with(|| {
                let columns = self.values.iter_mut().zip(&readers);
                columns.for_each(|(values, read)| values.push(read(row).into_owned()));
                next
            });
            numbers[row] = Some(*number);
        }
        let look_up = |(number, key): (Option<u32>, arrow_row::Row)| {
            number.or_else(|| self.numbers.get(key.data()).copied())
        };
        Ok(numbers.into_iter().zip(keys.iter()).map(look_up).collect())
    }

    /// Those that the keys are in.
    pub fn columns(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        conform_loosely(rows, &self.format)
    }

    /// One row's key, in bytes that stay the same when a column is widened.
    pub fn spell(columns: &RecordBatch, row: usize) -> Vec<u8> {
        let values = columns.columns().iter().map(|column| ScalarRef::reader(column)(row));
        serde_json::to_vec(&values.collect_vec()).expect("plain data")
    }

    fn place(&self, hash: u64) -> (usize, u64) {
        ((hash >> 12) as usize & (self.filter.len() - 1), 1 << (hash & 63) | 1 << (hash >> 6 & 63))
    }

    fn any_within(&self, column: usize, (least, greatest): &(Scalar, Scalar)) -> bool {
        let values = &self.values[column];
        values
            .get(values.partition_point(|value| value < least))
            .is_some_and(|value| value <= greatest)
    }

    pub fn may_be_in(&self, file: &DataFile) -> bool {
        let mut fields = self.format.schema.as_struct().fields().iter().enumerate();
        self.count() > 0
            && fields.all(|(column, field)| {
                file.bounds(field).is_none_or(|bounds| self.any_within(column, &bounds))
            })
    }

    /// The position and the key's number of each of a file's rows that has one, deleted or not.
    pub async fn find(&self, lake: &Lake, file: &DataFile) -> Result<Vec<(u64, u32)>> {
        let fields = self.format.schema.as_struct().fields();
        let ids = self.format.column_ids();
        let mut reader = FileReader::open(&lake.storage, &file.path, file.size, Some(&ids)).await?;
        for (column, field) in fields.iter().enumerate() {
            reader.keep_values(field, |bounds| self.any_within(column, bounds));
        }
        let mut found = Vec::new();
        while let Some((first, stored)) = reader.next_placed().await? {
            let rows = self.columns(&stored)?;
            let passes = |(row, hash)| {
                let (word, bits) = self.place(hash);
                (self.filter[word] & bits == bits).then_some(row)
            };
            let candidates = UInt32Array::from_iter_values(
                (0..).zip(hashes(rows.columns())).filter_map(passes).collect_vec(),
            );
            let keys =
                self.converter.convert_columns(&take_arrays(rows.columns(), &candidates, None)?)?;
            let hit = |(row, key): (&u32, arrow_row::Row)| {
                Some((first + u64::from(*row), *self.numbers.get(key.data())?))
            };
            found.extend(candidates.values().iter().zip(keys.iter()).filter_map(hit));
            // Decoding is long work without a wait, and a deadline needs its turn.
            tokio::task::yield_now().await;
        }
        Ok(found)
    }
}

fn hashes(columns: &[ArrayRef]) -> Vec<u64> {
    fn mix<T: std::hash::Hash>(hashes: &mut [u64], value: impl Fn(usize) -> T) {
        let state = FixedState::default();
        hashes
            .iter_mut()
            .enumerate()
            .for_each(|(row, hash)| *hash = state.hash_one((*hash, value(row))));
    }
    let mut hashes = vec![0; columns[0].len()];
    for column in columns {
        match column.data_type() {
            DataType::Int64 => {
                let values = column.as_primitive::<Int64Type>().values();
                mix(&mut hashes, |row| values[row])
            }
            DataType::Int32 => {
                let values = column.as_primitive::<Int32Type>().values();
                mix(&mut hashes, |row| values[row])
            }
            DataType::Utf8 => {
                let texts = column.as_string::<i32>();
                mix(&mut hashes, |row| texts.value(row))
            }
            _ => mix(&mut hashes, ScalarRef::reader(column)),
        }
    }
    hashes
}
