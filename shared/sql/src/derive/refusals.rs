//! Refuses SQL whose rows would depend on how records are cut into batches, or on when they come.

use std::ops::ControlFlow::{self, Break, Continue};

use datafusion_expr::Volatility;
use frazil_config::nearest;
use sqlparser::ast::{
    Expr, GroupByExpr, Query, Select, SetExpr, Statement, TableFactor, Visit, Visitor,
};

use super::context::FUNCTIONS;
use crate::Text;

const SOURCE: &str = "source";
/// Only for the message: whatever is no scalar function is refused.
const AGGREGATES: [&str; 10] = [
    "count",
    "sum",
    "avg",
    "min",
    "max",
    "median",
    "stddev",
    "array_agg",
    "string_agg",
    "approx_distinct",
];

pub(super) fn check(text: &Text) -> Result<(), String> {
    let statement @ Statement::Query(_) = text.as_typed()? else {
        return Err("it must be a SELECT".into());
    };
    if let Some(own) = text
        .aliases()
        .find(|word| word.value.to_lowercase().starts_with(frazil_config::own_names::PREFIX))
    {
        return Err(format!("`{}` is a name for Frazil's own columns", own.value));
    }
    statement.visit(&mut Check { tables: vec![SOURCE.into()] }).break_value().map_or(Ok(()), Err)
}

struct Check {
    /// `source`, and what WITH has named.
    tables: Vec<String>,
}

fn refuse(what: &str) -> ControlFlow<String> {
    Break(format!("each row is derived from one record alone, so there can be no {what}"))
}

fn check_select(select: &Select) -> ControlFlow<String> {
    let groups = !matches!(&select.group_by, GroupByExpr::Expressions(by, _) if by.is_empty());
    match &*select.from {
        _ if groups || select.having.is_some() => refuse("aggregate"),
        _ if select.distinct.is_some() => refuse("DISTINCT"),
        _ if select.qualify.is_some() || !select.named_window.is_empty() => refuse("window"),
        [] => Break(format!("it must select FROM {SOURCE}")),
        [from] if from.joins.is_empty() && select.lateral_views.is_empty() => Continue(()),
        _ => refuse("join"),
    }
}

impl Visitor for Check {
    type Break = String;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<String> {
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        self.tables.extend(named.map(|table| table.alias.name.value.to_lowercase()));
        match &*query.body {
            _ if query.order_by.is_some() => refuse("ORDER BY; see `sort_by`"),
            _ if query.limit_clause.is_some() || query.fetch.is_some() => refuse("LIMIT"),
            SetExpr::Select(select) => check_select(select),
            SetExpr::Query(_) => Continue(()),
            _ => refuse("UNION or VALUES"),
        }
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<String> {
        match table {
            TableFactor::Table { name, args: None, .. } => {
                let typed = name.to_string().replace(['"', '`'], "").to_lowercase();
                match self.tables.contains(&typed) {
                    true => Continue(()),
                    false => Break(format!("it must select FROM {SOURCE}, and not from {name}")),
                }
            }
            TableFactor::Derived { .. } => Continue(()),
            _ => refuse("join or table function"),
        }
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<String> {
        let call = match expr {
            Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => {
                return refuse("subquery in an expression");
            }
            Expr::Function(call) if call.over.is_some() => return refuse("window"),
            Expr::Function(call) => call,
            _ => return Continue(()),
        };
        let name = call.name.to_string().to_lowercase();
        match FUNCTIONS.get(&name).map(|function| function.signature().volatility) {
            Some(Volatility::Immutable) => Continue(()),
            Some(_) => {
                refuse(&format!("`{name}`, whose value varies; for a time, see `_kafka_timestamp`"))
            }
            None if name == "unnest" => {
                Break("a record gives at most one row, so there can be no `unnest`".into())
            }
            None if AGGREGATES.contains(&&*name) => refuse(&format!("aggregate such as `{name}`")),
            None => Break(format!(
                "`{name}` is not a function of one row; the nearest is `{}`",
                nearest(&name, FUNCTIONS.keys().map(String::as_str)).unwrap_or_default()
            )),
        }
    }
}
