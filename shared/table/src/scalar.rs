//! One primitive value, as found in a partition tuple or a column bound.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_schema::{DataType, TimeUnit};
use iceberg::spec::PrimitiveType;
use serde::{Deserialize, Serialize};

use crate::numbers::decimal_from_bytes;

/// Ints are held as longs and floats as doubles, so a value outlives its column's promotion.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scalar<Text = String, Bytes = Vec<u8>> {
    Boolean(bool),
    Long(i64),
    /// The bits, rearranged to sort as the numbers do.
    Double(i64),
    Decimal(i128),
    Text(Text),
    Bytes(Bytes),
}

pub(crate) type ScalarRef<'a> = Scalar<&'a str, &'a [u8]>;

/// Its own inverse.
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

impl<Text, Bytes> Scalar<Text, Bytes> {
    pub fn double(value: f64) -> Self {
        let value = if value.is_nan() { f64::NAN } else { value };
        Self::Double(flip_negative(value.to_bits() as i64))
    }

    pub fn as_double(&self) -> Option<f64> {
        let Self::Double(key) = self else { return None };
        Some(f64::from_bits(flip_negative(*key) as u64))
    }
}

impl<'a> ScalarRef<'a> {
    /// Reads the non-null slots of a primitive array.
    pub(crate) fn reader(array: &'a dyn Array) -> Box<dyn Fn(usize) -> Self + 'a> {
        fn typed<'a, T: ArrowPrimitiveType>(
            array: &'a dyn Array,
            wrap: impl Fn(T::Native) -> ScalarRef<'a> + 'a,
        ) -> Box<dyn Fn(usize) -> ScalarRef<'a> + 'a> {
            let values = array.as_primitive::<T>().values();
            Box::new(move |row| wrap(values[row]))
        }
        let int = |value: i32| Self::Long(value.into());
        match array.data_type() {
            DataType::Int32 => typed::<Int32Type>(array, int),
            DataType::Date32 => typed::<Date32Type>(array, int),
            DataType::Int64 => typed::<Int64Type>(array, Self::Long),
            DataType::Time64(_) => typed::<Time64MicrosecondType>(array, Self::Long),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                typed::<TimestampNanosecondType>(array, Self::Long)
            }
            DataType::Timestamp(..) => typed::<TimestampMicrosecondType>(array, Self::Long),
            DataType::Float32 => typed::<Float32Type>(array, |value| Self::double(value.into())),
            DataType::Float64 => typed::<Float64Type>(array, Self::double),
            DataType::Decimal128(..) => typed::<Decimal128Type>(array, Self::Decimal),
            DataType::Boolean => Box::new(|row| Self::Boolean(array.as_boolean().value(row))),
            DataType::Utf8 => Box::new(|row| Self::Text(array.as_string::<i32>().value(row))),
            DataType::LargeBinary => {
                Box::new(|row| Self::Bytes(array.as_binary::<i64>().value(row)))
            }
            DataType::FixedSizeBinary(_) => {
                Box::new(|row| Self::Bytes(array.as_fixed_size_binary().value(row)))
            }
            other => unreachable!("{other} is not the Arrow form of an Iceberg primitive"),
        }
    }

    pub(crate) fn into_owned(self) -> Scalar {
        match self {
            Self::Boolean(value) => Scalar::Boolean(value),
            Self::Long(value) => Scalar::Long(value),
            Self::Double(value) => Scalar::Double(value),
            Self::Decimal(value) => Scalar::Decimal(value),
            Self::Text(value) => Scalar::Text(value.into()),
            Self::Bytes(value) => Scalar::Bytes(value.into()),
        }
    }
}

impl Scalar {
    /// A lower bound of at most `length` characters or bytes.
    pub(crate) fn floor(&self, length: usize) -> Self {
        match self {
            Self::Text(text) => Self::Text(first_chars(text, length).into()),
            Self::Bytes(bytes) => Self::Bytes(bytes[..length.min(bytes.len())].into()),
            other => other.clone(),
        }
    }

    /// An upper bound likewise. A prefix sorts before the whole, so the last of its characters
    /// that can be raised is.
    pub(crate) fn ceiling(&self, length: usize) -> Option<Self> {
        match self.floor(length) {
            whole if whole == *self => Some(whole),
            Self::Text(text) => text.char_indices().rev().find_map(|(at, last)| {
                let next = (last..=char::MAX).nth(1)?;
                Some(Self::Text(format!("{}{next}", &text[..at])))
            }),
            Self::Bytes(mut bytes) => {
                bytes.truncate(bytes.iter().rposition(|byte| *byte < u8::MAX)? + 1);
                *bytes.last_mut()? += 1;
                Some(Self::Bytes(bytes))
            }
            _ => None,
        }
    }

    /// Reads a bound, which may be from before its column was promoted. `None` for floats.
    pub fn from_bytes(bytes: &[u8], of: &PrimitiveType) -> Option<Self> {
        use PrimitiveType::*;
        Some(match of {
            Float | Double => return None,
            Boolean => Self::Boolean(bytes != [0]),
            String => Self::Text(str::from_utf8(bytes).ok()?.into()),
            Decimal { .. } => Self::Decimal(decimal_from_bytes(bytes)),
            Binary | Fixed(_) | Uuid => Self::Bytes(bytes.into()),
            _ => Self::Long(match bytes.try_into() {
                Ok(short) => i32::from_le_bytes(short).into(),
                _ => i64::from_le_bytes(bytes.try_into().ok()?),
            }),
        })
    }

    /// Iceberg's single-value serialization.
    pub fn to_bytes(&self, of: &PrimitiveType) -> Vec<u8> {
        let double = self.as_double().unwrap_or_default();
        match (self, of) {
            (Self::Boolean(value), _) => vec![u8::from(*value)],
            (Self::Long(value), PrimitiveType::Int | PrimitiveType::Date) => {
                (*value as i32).to_le_bytes().into()
            }
            (Self::Long(value), _) => value.to_le_bytes().into(),
            (Self::Double(_), PrimitiveType::Float) => (double as f32).to_le_bytes().into(),
            (Self::Double(_), _) => double.to_le_bytes().into(),
            (Self::Decimal(value), _) => {
                let sign_bits =
                    if *value < 0 { value.leading_ones() } else { value.leading_zeros() };
                value.to_be_bytes()[(sign_bits as usize - 1) / 8..].into()
            }
            (Self::Text(value), _) => value.as_bytes().into(),
            (Self::Bytes(value), _) => value.clone(),
        }
    }
}

pub(crate) fn first_chars(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_take_the_fewest_bytes_that_keep_their_sign() {
        let of = PrimitiveType::Decimal { precision: 9, scale: 2 };
        for (value, bytes) in
            [(0, &[0][..]), (127, &[127]), (128, &[0, 128]), (-128, &[128]), (-129, &[255, 127])]
        {
            assert_eq!(Scalar::Decimal(value).to_bytes(&of), bytes);
            assert_eq!(decimal_from_bytes(bytes), value);
        }
    }

    #[test]
    fn a_shortened_upper_bound_stays_above_its_value() {
        let text = |text: &str| Scalar::Text(text.into()).ceiling(2);
        assert_eq!(text("ab"), Some(Scalar::Text("ab".into())));
        assert_eq!(text("abc"), Some(Scalar::Text("ac".into())));
        assert_eq!(text("a\u{d7ff}c"), Some(Scalar::Text("a\u{e000}".into())));
        assert_eq!(text("a\u{10ffff}c"), Some(Scalar::Text("b".into())));
        assert_eq!(text("\u{10ffff}\u{10ffff}c"), None);
        let bytes = |bytes: &[u8]| Scalar::Bytes(bytes.into()).ceiling(2);
        assert_eq!(bytes(&[1, 255, 0]), Some(Scalar::Bytes(vec![2])));
        assert_eq!(bytes(&[255, 255, 0]), None);
    }

    #[test]
    fn doubles_sort_as_numbers() {
        let values = [f64::NEG_INFINITY, -2.0, -1.0, -0.0, 0.0, 1.5];
        let scalars = values.map(<Scalar>::double);
        assert!(scalars.is_sorted());
        assert_eq!(scalars.map(|scalar| scalar.as_double().unwrap()), values);
    }
}
