//! From DataFusion's conditions to those by which a scan leaves files unread.

use datafusion::arrow::datatypes::Schema;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use frazil_sql::path_of;
use frazil_table::filter::{Comparison, Filter, Test};
use iceberg::spec::{NestedFieldRef, StructType, Type};

pub(crate) struct Columns<'a> {
    pub table: &'a StructType,
    /// The same, as DataFusion sees them.
    pub arrow: &'a Schema,
}

impl Columns<'_> {
    /// It holds for at least the rows that the condition does.
    pub fn filter(&self, condition: &Expr) -> Filter {
        self.translate(condition).unwrap_or_default()
    }

    fn translate(&self, condition: &Expr) -> Option<Filter> {
        match condition {
            Expr::IsNull(column) => Some(Filter::Test(self.field(column)?, Test::IsNull)),
            Expr::IsNotNull(column) => Some(Filter::Test(self.field(column)?, Test::IsNotNull)),
            Expr::InList(InList { expr, list, negated: false }) => {
                let tests = list.iter().map(|value| self.compare(expr, Operator::Eq, value));
                tests.collect::<Option<_>>().map(Filter::Or)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::And => Some(Filter::And(vec![self.filter(left), self.filter(right)])),
                Operator::Or => Some(Filter::Or(vec![self.filter(left), self.filter(right)])),
                _ => {
                    self.compare(left, *op, right).or_else(|| self.compare(right, op.swap()?, left))
                }
            },
            _ => None,
        }
    }

    fn compare(&self, column: &Expr, operator: Operator, value: &Expr) -> Option<Filter> {
        let how = match operator {
            Operator::Lt => Comparison::Below,
            Operator::LtEq => Comparison::AtMost,
            Operator::Eq => Comparison::Equal,
            Operator::GtEq => Comparison::AtLeast,
            Operator::Gt => Comparison::Above,
            _ => return None,
        };
        let (field, value) =
            (self.field(column)?, value.as_literal().filter(|value| !value.is_null())?);
        let of = iceberg::arrow::type_to_arrow_type(&field.field_type).ok()?;
        let value = value.to_array().ok().filter(|value| *value.data_type() == of)?;
        Some(Filter::Test(field, Test::Compare(how, value)))
    }

    fn field(&self, column: &Expr) -> Option<NestedFieldRef> {
        let path = path_of(column)?;
        let mut field = &self.table.fields()[self.arrow.index_of(&path[0]).ok()?];
        for name in &path[1..] {
            let Type::Struct(members) = &*field.field_type else { return None };
            field = members.fields().iter().find(|member| member.name.to_lowercase() == *name)?;
        }
        field.field_type.is_primitive().then(|| field.clone())
    }
}
