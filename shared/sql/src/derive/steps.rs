//! Runs a plan of filters and projections, and keeps track of where each row came from.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, RecordBatchOptions, UInt32Array};
use arrow_schema::{Field, Schema};
use arrow_select::filter::{filter, filter_record_batch};
use datafusion_common::cast::as_boolean_array;
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, Result, plan_err};
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Expr, LogicalPlan};
use datafusion_physical_expr::{PhysicalExpr, create_physical_expr};

use crate::path_of;

enum Step {
    Choose(Vec<usize>),
    Filter(Arc<dyn PhysicalExpr>),
    /// Each with its name.
    Compute(Vec<(String, Arc<dyn PhysicalExpr>)>),
}

pub(super) struct Steps(Vec<Step>);

impl Steps {
    pub fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut steps = match plan.inputs()[..] {
            [input] => Self::of(input)?.0,
            _ => Vec::new(),
        };
        match plan {
            LogicalPlan::TableScan(scan) => steps.extend(scan.projection.clone().map(Step::Choose)),
            // One at a time, so that each condition guards those after it.
            LogicalPlan::Filter(filter) => {
                for condition in split_conjunction(&filter.predicate) {
                    steps.push(Step::Filter(compile(condition, filter.input.schema())?));
                }
            }
            LogicalPlan::Projection(projection) => {
                let columns =
                    projection.expr.iter().zip(projection.schema.fields()).map(|(expr, field)| {
                        Ok((field.name().clone(), compile(expr, projection.input.schema())?))
                    });
                steps.push(Step::Compute(columns.collect::<Result<_>>()?));
            }
            LogicalPlan::SubqueryAlias(_) => {}
            _ => return plan_err!("it must be no more than a projection and a filter"),
        }
        Ok(Self(steps))
    }

    /// `at` is told which column is being computed, and so says which has failed.
    pub fn run<'a>(
        &'a self,
        mut rows: RecordBatch,
        at: &mut Option<&'a str>,
    ) -> Result<(RecordBatch, UInt32Array)> {
        let mut origins = UInt32Array::from_iter_values(0..rows.num_rows() as u32);
        for step in &self.0 {
            *at = None;
            let count = rows.num_rows();
            let evaluate = |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(&rows)?.into_array(count);
            rows = match step {
                _ if count == 0 => break,
                Step::Choose(columns) => rows.project(columns)?,
                Step::Filter(condition) => {
                    let holds = evaluate(condition)?;
                    origins = filter(&origins, as_boolean_array(&holds)?)?.as_primitive().clone();
                    filter_record_batch(&rows, holds.as_boolean())?
                }
                Step::Compute(exprs) => {
                    let mut columns = Vec::new();
                    for (name, expr) in exprs {
                        // The planner's own names mean nothing to the user.
                        *at = Some(&**name).filter(|name| !name.starts_with("__common_expr"));
                        columns.push(evaluate(expr)?);
                    }
                    let fields = columns
                        .iter()
                        .map(|column| Field::new("", column.data_type().clone(), true));
                    let (schema, options) =
                        (Schema::new(Vec::from_iter(fields)), RecordBatchOptions::new());
                    RecordBatch::try_new_with_options(
                        schema.into(),
                        columns,
                        &options.with_row_count(Some(count)),
                    )?
                }
            };
        }
        Ok((rows, origins))
    }
}

fn compile(expr: &Expr, input: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    create_physical_expr(expr, input, &ExecutionProps::new())
}

/// Those of [`paths_read`] that its filters depend on, and perhaps more.
pub(super) fn paths_that_choose(plan: &LogicalPlan) -> Vec<Vec<String>> {
    match (plan, &plan.inputs()[..]) {
        (LogicalPlan::Filter(_), _) => paths_in(plan, true),
        (_, [input]) => paths_that_choose(input),
        _ => Vec::new(),
    }
}

/// The columns of the source that it reads, each with the members that it goes on to, in lower case.
pub(super) fn paths_read(plan: &LogicalPlan) -> Vec<Vec<String>> {
    paths_in(plan, false)
}

/// Unless it `is_projected` further on, what the plan merely passes on is read whole.
fn paths_in(plan: &LogicalPlan, mut is_projected: bool) -> Vec<Vec<String>> {
    let (mut paths, mut step) = (Vec::new(), plan);
    while let [input] = step.inputs()[..] {
        let mut exprs = step.expressions();
        if matches!(step, LogicalPlan::Projection(_)) && std::mem::replace(&mut is_projected, true)
        {
            exprs.retain(|expr| !matches!(expr, Expr::Column(_)));
        }
        for expr in exprs {
            _ = expr.apply(|expr| {
                let found = path_of(expr).map(|path| paths.push(path));
                Ok(found.map_or(TreeNodeRecursion::Continue, |()| TreeNodeRecursion::Jump))
            });
        }
        step = input;
    }
    let scanned = Vec::from_iter(step.schema().fields().iter().map(|field| field.name().clone()));
    paths.retain(|path| scanned.contains(&path[0]));
    paths.extend(scanned.into_iter().filter(|_| !is_projected).map(|name| vec![name]));
    paths
}
