//! What a query asks of its rows, as far as that lets whole files be left unread.

use arrow_array::ArrayRef;
use iceberg::spec::{NestedFieldRef, Transform};

use crate::manifest::DataFile;
use crate::scalar::ScalarRef;
use crate::{Scalar, Table, partition};

#[derive(Debug, Clone, Default)]
pub enum Filter {
    /// Also stands for any condition that is not one of the others.
    #[default]
    Any,
    And(Vec<Filter>),
    Or(Vec<Filter>),
    /// On a primitive column outside lists and maps.
    Test(NestedFieldRef, Test),
}

#[derive(Debug, Clone)]
pub enum Test {
    IsNull,
    IsNotNull,
    /// With one value of the column's type, which is not null.
    Compare(Comparison, ArrayRef),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Below,
    AtMost,
    Equal,
    AtLeast,
    Above,
}

pub(crate) fn only_value(array: &ArrayRef) -> Scalar {
    ScalarRef::reader(array)(0).into_owned()
}

/// `truncate` wraps the lowest ints and longs around to the highest, out of order. Only those
/// results are no multiple of the width.
fn has_wrapped(transform: Transform, partition: &Scalar) -> bool {
    match (transform, partition) {
        (Transform::Truncate(width), Scalar::Long(floor)) => *floor % i64::from(width) != 0,
        _ => false,
    }
}

impl Comparison {
    /// Whether it can hold for anything from `least` to `greatest`.
    fn admits(self, value: &Scalar, (least, greatest): (&Scalar, &Scalar)) -> bool {
        match self {
            // Bounds leave out NaN, which SQL orders like a number.
            _ if value.as_double().is_some() => true,
            Self::Below => least < value,
            Self::AtMost => least <= value,
            Self::Equal => (least..=greatest).contains(&value),
            Self::AtLeast => greatest >= value,
            Self::Above => greatest > value,
        }
    }
}

impl Test {
    pub(crate) fn may_hold_within(&self, bounds: Option<(Scalar, Scalar)>) -> bool {
        match (self, bounds) {
            (Self::Compare(how, value), Some((least, greatest))) => {
                how.admits(&only_value(value), (&least, &greatest))
            }
            _ => true,
        }
    }

    fn may_hold_in(&self, transform: Transform, partition: &Option<Scalar>) -> bool {
        match (self, partition, transform) {
            (.., Transform::Void | Transform::Unknown) => true,
            (Self::IsNull, ..) => partition.is_none(),
            (_, None, _) => false,
            (Self::IsNotNull, ..) => true,
            (Self::Compare(how, _), _, Transform::Bucket(_)) if *how != Comparison::Equal => true,
            (Self::Compare(how, value), Some(own), _) => {
                // A transform keeps the order of values, but makes many of them equal.
                let how = match how {
                    Comparison::Below => Comparison::AtMost,
                    Comparison::Above => Comparison::AtLeast,
                    other => *other,
                };
                partition::transformed(transform, value).is_none_or(|value| {
                    has_wrapped(transform, own)
                        || has_wrapped(transform, &value)
                        || how.admits(&value, (own, own))
                })
            }
        }
    }
}

impl Filter {
    /// Whether it can hold, given which of its tests can.
    pub(crate) fn may_hold(&self, test: &mut impl FnMut(&NestedFieldRef, &Test) -> bool) -> bool {
        match self {
            Self::Any => true,
            Self::And(parts) => parts.iter().all(|part| part.may_hold(test)),
            Self::Or(parts) => parts.iter().any(|part| part.may_hold(test)),
            Self::Test(field, own) => test(field, own),
        }
    }

    /// The columns that it looks for a value in, each with that value.
    pub(crate) fn lookups(&self) -> Vec<(&NestedFieldRef, &ArrayRef)> {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::lookups).collect(),
            Self::Test(field, Test::Compare(Comparison::Equal, value)) => vec![(field, value)],
            _ => Vec::new(),
        }
    }

    /// By its partition and its statistics.
    pub(crate) fn may_hold_in(&self, table: &Table, file: &DataFile) -> bool {
        let spec = table.metadata.partition_spec_by_id(file.spec_id);
        self.may_hold(&mut |field, test| {
            let mut terms = spec.iter().flat_map(|spec| spec.fields()).zip(&file.partition);
            let column = file.metrics.column(field.id);
            let by_counts = match test {
                // Writers differ in whether a null struct counts for its members.
                Test::IsNull => {
                    column.nulls != Some(0)
                        || table.schema().as_struct().field_by_id(field.id).is_none()
                }
                _ => column.nulls != Some(file.rows as i64),
            };
            by_counts
                && terms.all(|(term, value)| {
                    term.source_id != field.id || test.may_hold_in(term.transform, value)
                })
                && test.may_hold_within(file.bounds(field))
        })
    }
}
