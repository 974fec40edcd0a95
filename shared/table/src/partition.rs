//! Partition transforms, and the grouping of rows by their results.

use std::collections::BTreeMap;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, TimeUnit};
use chrono::Datelike;
use foldhash::HashMap;
use iceberg::spec::{PartitionField, PartitionSpec, Schema, Transform};

use crate::scalar::{ScalarRef, first_chars};
use crate::{Error, Result, Scalar, Table, nested, schema};

/// One value for each field of a partition spec.
pub type Partition = Vec<Option<Scalar>>;

pub struct Partitioner {
    /// Each transform, with the way to its source; `None` where the result is always null.
    fields: Vec<Option<(Transform, Vec<usize>)>>,
}

impl Partitioner {
    pub fn new(schema: &Schema, spec: &PartitionSpec) -> Result<Self> {
        let fields = spec.fields().iter().map(|field| {
            if field.transform == Transform::Void {
                return Ok(None);
            }
            let path =
                schema::path_to(schema.as_struct().fields(), field.source_id).ok_or_else(|| {
                    Error::Invalid(format!("partition field `{}` has no source column", field.name))
                })?;
            Ok(Some((field.transform, path)))
        });
        Ok(Self { fields: fields.collect::<Result<_>>()? })
    }

    /// The rows of each partition, in order.
    pub fn group(&self, batch: &RecordBatch) -> Result<BTreeMap<Partition, Vec<u32>>> {
        let mut group_of_row = vec![0; batch.num_rows()];
        let mut partitions = vec![Partition::new()];
        for field in &self.fields {
            match field {
                Some((transform, path)) => {
                    let (source, nulls) = nested::column(batch, path);
                    partitions = refine(&partitions, &mut group_of_row, *transform, source, nulls)?;
                }
                None => partitions.iter_mut().for_each(|partition| partition.push(None)),
            }
        }
        let (mut rows, mut first) = (vec![Vec::new(); partitions.len()], 0);
        for run in group_of_row.chunk_by(usize::eq) {
            rows[run[0]].extend(first..first + run.len() as u32);
            first += run.len() as u32;
        }
        Ok(partitions.into_iter().zip(rows).filter(|(_, rows)| !rows.is_empty()).collect())
    }
}

/// What a transform makes of an array's only value.
pub(crate) fn transformed(transform: Transform, value: &ArrayRef) -> Option<Scalar> {
    refine(&[Partition::new()], &mut [0], transform, value.clone(), None).ok()?.pop()?.pop()?
}

/// Splits the groups so far by one more field.
fn refine(
    partitions: &[Partition],
    group_of_row: &mut [usize],
    transform: Transform,
    mut source: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<Vec<Partition>> {
    if let Transform::Bucket(_) = transform {
        source = iceberg::transform::create_transform_function(&transform)?.transform(source)?;
    }
    let read = ScalarRef::reader(&source);
    let data_type = source.data_type();
    let mut refined: Vec<Partition> = Vec::new();
    let mut groups = HashMap::default();
    let mut latest = None;
    for (row, group) in group_of_row.iter_mut().enumerate() {
        let present = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let key = (*group, present.then(|| apply(transform, read(row), data_type)));
        // Neighbouring rows mostly share a partition.
        *group = match &latest {
            Some((latest_key, found)) if *latest_key == key => *found,
            _ => {
                let found = *groups.entry(key.clone()).or_insert_with(|| {
                    refined.push(
                        [&partitions[key.0][..], &[key.1.clone().map(ScalarRef::into_owned)]]
                            .concat(),
                    );
                    refined.len() - 1
                });
                latest = Some((key, found));
                found
            }
        };
    }
    Ok(refined)
}

/// The `iceberg` crate gets days before 1970 wrong and cannot truncate its own binary type.
#[inline]
fn apply<'a>(transform: Transform, value: ScalarRef<'a>, of: &DataType) -> ScalarRef<'a> {
    let hours = |ticks: i64| match of {
        DataType::Date32 => ticks * 24,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => ticks.div_euclid(3_600_000_000_000),
        _ => ticks.div_euclid(3_600_000_000),
    };
    let months = |ticks: i64| {
        let day = chrono::NaiveDate::from_epoch_days(hours(ticks).div_euclid(24) as i32);
        day.map_or(0, |day| i64::from(day.year() - 1970) * 12 + i64::from(day.month0()))
    };
    match (transform, value) {
        (Transform::Hour, Scalar::Long(ticks)) => Scalar::Long(hours(ticks)),
        (Transform::Day, Scalar::Long(ticks)) => Scalar::Long(hours(ticks).div_euclid(24)),
        (Transform::Month, Scalar::Long(ticks)) => Scalar::Long(months(ticks)),
        (Transform::Year, Scalar::Long(ticks)) => Scalar::Long(months(ticks).div_euclid(12)),
        (Transform::Truncate(width), Scalar::Long(number)) => {
            // Wraps at the type's lowest values, as the reference implementation does.
            let floor = number.wrapping_sub(number.rem_euclid(width.into()));
            Scalar::Long(if *of == DataType::Int32 { i64::from(floor as i32) } else { floor })
        }
        (Transform::Truncate(width), Scalar::Decimal(units)) => {
            Scalar::Decimal(units - units.rem_euclid(width.into()))
        }
        (Transform::Truncate(width), Scalar::Text(text)) => {
            Scalar::Text(first_chars(text, width as usize))
        }
        (Transform::Truncate(width), Scalar::Bytes(bytes)) => {
            Scalar::Bytes(&bytes[..bytes.len().min(width as usize)])
        }
        (_, value) => value,
    }
}

/// For people: `day=2026-01-05, region="eu"`.
pub fn describe(table: &Table, spec_id: i32, partition: &Partition) -> String {
    let fields = table.metadata.partition_spec_by_id(spec_id).map_or(&[][..], |spec| spec.fields());
    let term = |(field, value): (&PartitionField, &Option<Scalar>)| {
        let date = |days: i64| chrono::NaiveDate::from_epoch_days(days as i32).unwrap_or_default();
        let value = match (field.transform, value) {
            (_, None) => "null".into(),
            (Transform::Year, Some(Scalar::Long(years))) => (1970 + years).to_string(),
            (Transform::Month, Some(Scalar::Long(months))) => {
                format!("{}-{:02}", 1970 + months.div_euclid(12), months.rem_euclid(12) + 1)
            }
            (Transform::Day, Some(Scalar::Long(days))) => date(*days).to_string(),
            (Transform::Hour, Some(Scalar::Long(hours))) => {
                format!("{}-{:02}", date(hours.div_euclid(24)), hours.rem_euclid(24))
            }
            (_, Some(Scalar::Long(number))) => number.to_string(),
            (_, Some(Scalar::Text(text))) => format!("{text:?}"),
            (_, Some(other)) => {
                other.as_double().map_or(format!("{other:?}"), |number| number.to_string())
            }
        };
        format!("{}={value}", field.name)
    };
    let terms: Vec<_> = fields.iter().zip(partition).map(term).collect();
    if terms.is_empty() { "unpartitioned".into() } else { terms.join(", ") }
}
