//! A column chunk's bounds and bloom filter, gathered from plain-encoded values.

use parquet::basic::{LogicalType, Type as Physical};
use parquet::bloom_filter::Sbbf;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

use crate::Scalar;
use crate::numbers::{FixedDecimal, decimal_from_bytes};
use crate::parquet::format::BLOOM_ROW_GROUP_ROWS;

/// Longer bounds are cut, to keep footers small.
const MAX_BOUND_LENGTH: usize = 64;

pub(super) struct Gatherer {
    bounds: Option<(Scalar, Scalar)>,
    bloom_filter: Option<(Sbbf, f64)>,
}

/// Booleans are taken as one byte each.
fn values<'a>(
    column: &ColumnDescriptor,
    mut plain: &'a [u8],
) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
    let width = match column.physical_type() {
        Physical::BOOLEAN => Some(1),
        Physical::INT32 | Physical::FLOAT => Some(4),
        Physical::BYTE_ARRAY => None,
        Physical::FIXED_LEN_BYTE_ARRAY => Some(column.type_length() as usize),
        _ => Some(8),
    };
    std::iter::from_fn(move || {
        let width = width.or_else(|| {
            Some(u32::from_le_bytes(plain.split_off(..4)?.try_into().ok()?) as usize)
        })?;
        plain.split_off(..width)
    })
}

fn range<T: Ord + Copy>(
    values: impl Iterator<Item = T> + Clone,
    scalar: impl Fn(T) -> Scalar,
) -> Option<(Scalar, Scalar)> {
    let first = values.clone().next()?;
    let (lowest, highest) = values
        .fold((first, first), |(lowest, highest), value| (lowest.min(value), highest.max(value)));
    Some((scalar(lowest), scalar(highest)))
}

fn float_range(values: impl Iterator<Item = f64>) -> Option<(Scalar, Scalar)> {
    let (lowest, highest) = values.fold((f64::NAN, f64::NAN), |(lowest, highest), value| {
        (value.min(lowest), value.max(highest))
    });
    // Parquet wants a bound of zero to take in both zeros.
    let (lowest, highest) =
        (if lowest == 0.0 { -0.0 } else { lowest }, if highest == 0.0 { 0.0 } else { highest });
    (!lowest.is_nan()).then(|| (Scalar::double(lowest), Scalar::double(highest)))
}

fn range_of(column: &ColumnDescriptor, plain: &[u8]) -> Option<(Scalar, Scalar)> {
    let (fours, eights) =
        (plain.as_chunks().0.iter().copied(), plain.as_chunks().0.iter().copied());
    match (column.physical_type(), column.logical_type_ref()) {
        (Physical::BOOLEAN, _) => range(plain.iter().copied(), |byte| Scalar::Boolean(byte != 0)),
        (Physical::INT32, _) => {
            range(fours.map(i32::from_le_bytes), |int| Scalar::Long(int.into()))
        }
        (Physical::INT64, _) => range(eights.map(i64::from_le_bytes), Scalar::Long),
        (Physical::FLOAT, _) => float_range(fours.map(|bytes| f32::from_le_bytes(bytes).into())),
        (Physical::DOUBLE, _) => float_range(eights.map(f64::from_le_bytes)),
        (_, Some(LogicalType::Decimal { .. })) => {
            range(values(column, plain).map(decimal_from_bytes), Scalar::Decimal)
        }
        (_, Some(LogicalType::String)) => {
            range(values(column, plain), |text| Scalar::Text(String::from_utf8_lossy(text).into()))
        }
        _ => range(values(column, plain), |bytes| Scalar::Bytes(bytes.into())),
    }
}

impl Gatherer {
    pub fn new(bloom_rate: Option<f64>) -> Self {
        let filter =
            |rate| Some((Sbbf::new_with_ndv_fpp(BLOOM_ROW_GROUP_ROWS as u64, rate).ok()?, rate));
        Self { bounds: None, bloom_filter: bloom_rate.and_then(filter) }
    }

    pub fn add(&mut self, column: &ColumnDescriptor, plain: &[u8]) {
        self.bounds = match (self.bounds.take(), range_of(column, plain)) {
            (Some(old), Some(new)) => Some((old.0.min(new.0), old.1.max(new.1))),
            (old, new) => old.or(new),
        };
        if let Some((filter, _)) = &mut self.bloom_filter {
            values(column, plain).for_each(|value| filter.insert(value));
        }
    }

    pub fn finish(self, column: &ColumnDescriptor, nulls: u64) -> (Statistics, Option<Sbbf>) {
        let bloom_filter = self
            .bloom_filter
            .filter(|_| column.physical_type() != Physical::BOOLEAN)
            .map(|(mut filter, rate)| {
                filter.fold_to_target_fpp(rate);
                filter
            });
        (statistics(column, self.bounds, nulls), bloom_filter)
    }
}

fn statistics(
    column: &ColumnDescriptor,
    bounds: Option<(Scalar, Scalar)>,
    nulls: u64,
) -> Statistics {
    fn typed<T>(
        bounds: &Option<(Scalar, Scalar)>,
        nulls: u64,
        convert: impl Fn(&Scalar) -> T,
    ) -> ValueStatistics<T> {
        let (lowest, highest) =
            bounds.as_ref().map(|(lowest, highest)| (convert(lowest), convert(highest))).unzip();
        ValueStatistics::new(lowest, highest, None, Some(nulls), false)
    }
    let long = |bound: &Scalar| if let Scalar::Long(value) = bound { *value } else { 0 };
    let double = |bound: &Scalar| bound.as_double().unwrap_or_default();
    let bytes = |bound: &Scalar| match bound {
        Scalar::Decimal(units) => {
            FixedDecimal::new(*units, column.type_length() as usize).as_ref().to_vec()
        }
        other => other.to_bytes(&iceberg::spec::PrimitiveType::Binary),
    };
    match column.physical_type() {
        Physical::BOOLEAN => {
            Statistics::Boolean(typed(&bounds, nulls, |bound| *bound == Scalar::Boolean(true)))
        }
        Physical::INT32 => Statistics::Int32(typed(&bounds, nulls, |bound| long(bound) as i32)),
        Physical::INT64 => Statistics::Int64(typed(&bounds, nulls, long)),
        Physical::FLOAT => Statistics::Float(typed(&bounds, nulls, |bound| double(bound) as f32)),
        Physical::DOUBLE => Statistics::Double(typed(&bounds, nulls, double)),
        Physical::FIXED_LEN_BYTE_ARRAY => {
            Statistics::FixedLenByteArray(typed(&bounds, nulls, |bound| {
                FixedLenByteArray::from(bytes(bound))
            }))
        }
        _ => {
            let cut = |(lowest, highest): &(Scalar, Scalar)| {
                (
                    lowest.floor(MAX_BOUND_LENGTH),
                    highest.ceiling(MAX_BOUND_LENGTH).unwrap_or_else(|| highest.clone()),
                )
            };
            let short = bounds.as_ref().map(cut);
            let exact = bounds
                .zip(short.as_ref())
                .map_or((false, false), |(whole, short)| (whole.0 == short.0, whole.1 == short.1));
            Statistics::ByteArray(
                typed(&short, nulls, |bound| ByteArray::from(bytes(bound)))
                    .with_min_is_exact(exact.0)
                    .with_max_is_exact(exact.1),
            )
        }
    }
}
