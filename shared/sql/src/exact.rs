//! Keeps values exact where DataFusion by itself would round them, or let them wrap around.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use datafusion_common::arrow::compute::kernels::numeric;
use datafusion_common::config::ConfigOptions;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::expr::{InList, WindowFunctionDefinition};
use datafusion_expr::expr_rewriter::NamePreserver;
use datafusion_expr::planner::TypePlanner;
use datafusion_expr::utils::merge_schema;
use datafusion_expr::{
    Between, BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast, lit,
};
use datafusion_optimizer::{Analyzer, AnalyzerRule};
use sqlparser::ast::{DataType as SqlType, TimezoneInfo};

/// SQL's timestamps are Iceberg's, in microseconds. In nanoseconds they would end in 2262.
#[derive(Debug)]
pub struct Types;

impl TypePlanner for Types {
    fn plan_type_field(&self, of: &SqlType) -> Result<Option<FieldRef>> {
        let SqlType::Timestamp(None, zone) = of else { return Ok(None) };
        let zone =
            matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone).then(|| "+00:00".into());
        Ok(Some(Field::new("", DataType::Timestamp(TimeUnit::Microsecond, zone), true).into()))
    }
}

pub fn analyzer() -> Analyzer {
    let mut analyzer = Analyzer::new();
    analyzer.rules.insert(0, Arc::new(Exact));
    analyzer
}

#[derive(Debug)]
struct Exact;

impl AnalyzerRule for Exact {
    fn name(&self) -> &str {
        "exact"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite = |plan: LogicalPlan| {
            let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
            let rewritten = plan.map_expressions(|expr| {
                let name = names.save(&expr);
                let exact =
                    expr.transform_up(|expr| Ok(Transformed::yes(made_exact(expr, &schema))))?;
                Ok(exact.update_data(|expr| name.restore(expr)))
            });
            rewritten?.map_data(LogicalPlan::recompute_schema)
        };
        Ok(plan.transform_up_with_subqueries(rewrite)?.data)
    }
}

fn made_exact(mut expr: Expr, schema: &DFSchema) -> Expr {
    let type_of = |expr: &Expr| expr.get_type(schema).unwrap_or(DataType::Null);
    let meet = |operand: &mut Expr, other: &Expr| {
        if let Some(adapted) =
            adapted(operand, &type_of(operand), &type_of(other), other.as_literal().is_some())
        {
            *operand = adapted;
        }
    };
    let widen_longs = |arguments: &mut Vec<Expr>| {
        for long in arguments.iter_mut().filter(|argument| type_of(argument) == DataType::Int64) {
            *long = cast(std::mem::take(long), DataType::Decimal128(38, 0));
        }
    };
    match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if *op != Operator::StringConcat => {
            meet(left, right);
            meet(right, left);
        }
        Expr::Between(Between { expr, low, high, .. }) => {
            [low, high].into_iter().for_each(|end| meet(end, expr))
        }
        Expr::InList(InList { expr, list, .. }) => {
            list.iter_mut().for_each(|item| meet(item, expr))
        }
        Expr::AggregateFunction(call) if call.func.name() == "sum" => {
            widen_longs(&mut call.params.args)
        }
        Expr::WindowFunction(call) if matches!(&call.fun, WindowFunctionDefinition::AggregateUDF(of) if of.name() == "sum") => {
            widen_longs(&mut call.params.args)
        }
        _ => {}
    }
    match expr {
        Expr::BinaryExpr(binary)
            if type_of(&binary.left).is_integer() && type_of(&binary.right).is_integer() =>
        {
            let whole = Expr::BinaryExpr(binary.clone());
            checked(binary, type_of(&whole)).unwrap_or(whole)
        }
        other => other,
    }
}

/// An operand in the type that suits the other one, if it is not in that already.
fn adapted(
    operand: &Expr,
    own: &DataType,
    other: &DataType,
    other_is_literal: bool,
) -> Option<Expr> {
    match (operand.as_literal(), other) {
        // It has been read as a double, whose shortest spelling is what was typed.
        (Some(ScalarValue::Float64(Some(number))), DataType::Decimal128(..)) => {
            let text = number.to_string();
            let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
            let digits = whole.trim_start_matches('-').len() + fraction.len();
            let units = format!("{whole}{fraction}").parse().ok().filter(|_| digits <= 38)?;
            Some(lit(ScalarValue::Decimal128(Some(units), digits as u8, fraction.len() as i8)))
        }
        (Some(ScalarValue::Utf8(Some(text))), DataType::FixedSizeBinary(16)) => {
            Some(lit(ScalarValue::FixedSizeBinary(
                16,
                Some(text.parse::<uuid::Uuid>().ok()?.as_bytes().into()),
            )))
        }
        (Some(ScalarValue::Utf8(Some(_))), DataType::Timestamp(..)) => {
            Some(cast(operand.clone(), other.clone()))
        }
        _ if own.is_decimal() && other.is_floating() && !other_is_literal => {
            Some(cast(operand.clone(), DataType::Float64))
        }
        _ => None,
    }
}

fn checked(BinaryExpr { left, op, right }: BinaryExpr, of: DataType) -> Option<Expr> {
    let function =
        Checked { op, signature: Signature::exact(vec![of.clone(); 2], Volatility::Immutable) };
    let can_overflow = matches!(op, Operator::Plus | Operator::Minus | Operator::Multiply);
    can_overflow
        .then(|| ScalarUDF::from(function).call(vec![cast(*left, of.clone()), cast(*right, of)]))
}

/// An operator on whole numbers, which fails on overflow.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    op: Operator,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.op {
            Operator::Plus => "checked_add",
            Operator::Minus => "checked_subtract",
            _ => "checked_multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, operands: &[DataType]) -> Result<DataType> {
        Ok(operands[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let operands: Vec<ArrayRef> = call
            .args
            .into_iter()
            .map(|operand| operand.into_array(call.number_rows))
            .collect::<Result<_>>()?;
        let kernel = match self.op {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            _ => numeric::mul,
        };
        Ok(kernel(&operands[0], &operands[1])?.into())
    }
}
