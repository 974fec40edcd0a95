//! The members of structs, in any letter case.

use std::sync::Mutex;

use arrow_schema::{DataType, Field};
use datafusion_common::{Column, DFSchema, Result, ScalarValue, TableReference};
use datafusion_expr::planner::{ExprPlanner, PlannerResult, RawFieldAccessExpr};
use datafusion_expr::{Expr, ExprSchemable, GetFieldAccess, lit};
use datafusion_functions::core::expr_fn::get_field;
use frazil_config::same_name;

#[derive(Debug, Default)]
pub struct Members {
    /// If `Some`, a member that its struct lacks is null, and its path goes here.
    pub(crate) absent: Option<Mutex<Vec<String>>>,
}

impl Members {
    fn access(&self, outer: Expr, of: &DataType, name: &str) -> (Expr, DataType) {
        let found = match of {
            DataType::Struct(members) => {
                members.iter().find(|member| same_name(member.name(), name))
            }
            _ => None,
        };
        match (found, of, &self.absent) {
            (Some(member), ..) => {
                (get_field(outer, member.name().as_str()), member.data_type().clone())
            }
            (None, DataType::Null, _) => (lit(ScalarValue::Null), DataType::Null),
            (None, DataType::Struct(_), Some(absent)) => {
                let path = path_of(&outer)
                    .map(|path| format!("{}.{}", path.join("."), name.to_lowercase()));
                absent.lock().expect("not poisoned").extend(path);
                (lit(ScalarValue::Null), DataType::Null)
            }
            (None, DataType::Map(entry, _), _)
                if let DataType::Struct(pair) = entry.data_type() =>
            {
                (get_field(outer, name), pair[1].data_type().clone())
            }
            // DataFusion says what is wrong with it.
            _ => (get_field(outer, name), of.clone()),
        }
    }
}

impl ExprPlanner for Members {
    fn plan_field_access(
        &self,
        raw: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        Ok(match (&raw.field_access, raw.expr.get_type(schema)) {
            (GetFieldAccess::NamedStructField { name }, Ok(of))
                if let Some(Some(name)) = name.try_as_str() =>
            {
                PlannerResult::Planned(self.access(raw.expr.clone(), &of, name).0)
            }
            (_, Ok(DataType::Null)) => PlannerResult::Planned(lit(ScalarValue::Null)),
            _ => PlannerResult::Original(raw),
        })
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        table: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let column = (Expr::Column(Column::from((table, field))), field.data_type().clone());
        Ok(PlannerResult::Planned(
            names.iter().fold(column, |(outer, of), name| self.access(outer, &of, name)).0,
        ))
    }
}

/// For a column, or a member of one, in lower case.
pub fn path_of(expr: &Expr) -> Option<Vec<String>> {
    match expr {
        Expr::Column(column) => Some(vec![column.name.clone()]),
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            let mut path = path_of(call.args.first()?)?;
            for member in &call.args[1..] {
                path.push(member.as_literal()?.try_as_str()??.to_lowercase());
            }
            Some(path)
        }
        _ => None,
    }
}
