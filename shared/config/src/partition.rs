//! The terms of `partition_by`, spelled as in Spark's DDL.

use std::fmt;
use std::str::FromStr;

use iceberg::spec::{NestedFieldRef, PrimitiveType, Transform, Type};

use crate::columns::column_name;
use crate::same_name;
use crate::section::Section;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartitionTerm {
    pub transform: Transform,
    /// The source column's full name, with a dot between levels.
    pub column: String,
}

impl PartitionTerm {
    pub(crate) fn read_all(
        section: &mut Section,
        declared: &[NestedFieldRef],
    ) -> Option<Vec<Self>> {
        let mut earlier: Vec<Self> = Vec::new();
        let meaning = "[Partition terms](configuration.md#partition-terms). `[]` means unpartitioned. Unset, it leaves an existing table's partitioning alone.";
        section.key("partition_by", meaning).otherwise("`day(_kafka_timestamp)`").list_as(|text| {
            let term: Self = text.parse()?;
            if let Some(other) = earlier.iter().find(|other| other.repeats(&term)) {
                return Err(format!("{term} repeats {other}"));
            }
            if let Some(source) = declared_type(declared, &term.column) {
                term.check_source(source)?;
            }
            earlier.push(term.clone());
            Ok(term)
        })
    }

    fn repeats(&self, other: &Self) -> bool {
        same_name(&self.column, &other.column)
            && self.transform.dedup_name() == other.transform.dedup_name()
    }

    pub fn needs_time(&self) -> bool {
        matches!(
            self.transform,
            Transform::Year | Transform::Month | Transform::Day | Transform::Hour
        )
    }

    pub fn check_source(&self, source: &Type) -> Result<(), String> {
        if let (
            Transform::Truncate(width),
            Type::Primitive(PrimitiveType::Decimal { precision, .. }),
        ) = (self.transform, source)
            && u128::from(width) > 10u128.pow(*precision)
        {
            return Err(format!("{self} is wider than {source}"));
        }
        match self.transform.result_type(source) {
            Ok(_) if source.is_primitive() => Ok(()),
            Ok(_) | Err(_) if source.is_struct() => {
                Err(format!("{self} cannot be applied to a struct"))
            }
            _ => Err(format!("{self} cannot be applied to a column of type {source}")),
        }
    }
}

fn declared_type<'a>(fields: &'a [NestedFieldRef], column: &str) -> Option<&'a Type> {
    fields.iter().find_map(|field| {
        let (head, rest) = column.split_at_checked(field.name.len())?;
        match (same_name(head, &field.name), &*field.field_type, rest) {
            (true, found, "") => Some(found),
            (true, Type::Struct(inner), _) => {
                declared_type(inner.fields(), rest.strip_prefix('.')?)
            }
            _ => None,
        }
    })
}

impl FromStr for PartitionTerm {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let term = |transform, column: &str| Ok(Self { transform, column: column_name(column)? });
        let Some((function, rest)) = text.split_once('(').filter(|_| !text.starts_with('`')) else {
            return term(Transform::Identity, text);
        };
        let arguments =
            rest.strip_suffix(')').ok_or(format!("\"{text}\" lacks its closing bracket"))?;
        let function = function.trim().to_lowercase();
        let sized = |transform: fn(u32) -> Transform| {
            let size = |text: &str| text.trim().parse::<i32>().ok().filter(|size| *size > 0);
            let size_first =
                arguments.split_once(',').and_then(|(n, column)| Some((size(n)?, column)));
            let size_last =
                arguments.rsplit_once(',').and_then(|(column, n)| Some((size(n)?, column)));
            let (size, column) = size_first.or(size_last).ok_or(format!(
                "expected a positive size and a column, such as {function}(16, id)"
            ))?;
            term(transform(size as u32), column)
        };
        match function.as_str() {
            "identity" => term(Transform::Identity, arguments),
            "year" | "years" => term(Transform::Year, arguments),
            "month" | "months" => term(Transform::Month, arguments),
            "day" | "days" | "date" => term(Transform::Day, arguments),
            "hour" | "hours" => term(Transform::Hour, arguments),
            "void" => term(Transform::Void, arguments),
            "bucket" => sized(Transform::Bucket),
            "truncate" => sized(Transform::Truncate),
            _ => Err(format!(
                "`{function}` is not one of: identity, year, month, day, hour, bucket, truncate, void"
            )),
        }
    }
}

impl fmt::Display for PartitionTerm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.transform {
            Transform::Bucket(size) => write!(f, "bucket({size}, {})", self.column),
            Transform::Truncate(size) => write!(f, "truncate({size}, {})", self.column),
            transform => write!(f, "{transform}({})", self.column),
        }
    }
}
