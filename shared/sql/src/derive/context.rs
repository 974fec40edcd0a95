//! What DataFusion's planner may use for a derived table: `source`, and the scalar functions.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow_schema::{DataType, SchemaRef};
use datafusion_common::config::ConfigOptions;
use datafusion_common::{Result, TableReference};
use datafusion_expr::logical_plan::builder::LogicalTableSource;
use datafusion_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion_expr::{
    AggregateUDF, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF,
};
use datafusion_functions::core::planner::CoreFunctionPlanner;
use datafusion_functions::datetime::planner::DatetimeFunctionPlanner;
use datafusion_functions::unicode::planner::UnicodeFunctionPlanner;
use datafusion_functions_nested::planner::{FieldAccessPlanner, NestedFunctionPlanner};
use datafusion_optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion_optimizer::optimize_projections::OptimizeProjections;
use datafusion_optimizer::simplify_expressions::SimplifyExpressions;
use datafusion_optimizer::{Optimizer, OptimizerContext};
use datafusion_sql::planner::SqlToRel;
use sqlparser::ast::Statement;

use crate::{Members, Types};

/// By name, and by each alias.
pub(super) static FUNCTIONS: LazyLock<HashMap<String, Arc<ScalarUDF>>> = LazyLock::new(|| {
    let mut by_name = HashMap::new();
    let nested = datafusion_functions_nested::all_default_nested_functions();
    for function in datafusion_functions::all_default_functions().into_iter().chain(nested) {
        by_name.extend(function.aliases().iter().map(|alias| (alias.clone(), function.clone())));
        by_name.insert(function.name().into(), function);
    }
    by_name
});

struct Context {
    source: SchemaRef,
    options: Arc<ConfigOptions>,
    planners: Vec<Arc<dyn ExprPlanner>>,
}

/// Also gives the paths of the members that it reads and that the source lacks.
pub(super) fn plan(statement: Statement, source: &SchemaRef) -> Result<(LogicalPlan, Vec<String>)> {
    let members = Arc::new(Members { absent: Some(Default::default()) });
    let context = Context {
        source: source.clone(),
        options: crate::options().into(),
        planners: vec![
            members.clone(),
            Arc::new(CoreFunctionPlanner::default()),
            Arc::new(NestedFunctionPlanner),
            Arc::new(FieldAccessPlanner),
            Arc::new(DatetimeFunctionPlanner),
            Arc::new(UnicodeFunctionPlanner),
        ],
    };
    let plan = SqlToRel::new(&context).sql_statement_to_plan(statement)?;
    let plan = crate::analyzer().execute_and_check(plan, &context.options, |_, _| {})?;
    let optimizer = Optimizer::with_rules(vec![
        Arc::new(SimplifyExpressions::new()),
        Arc::new(CommonSubexprEliminate::new()),
        Arc::new(OptimizeProjections::new()),
    ]);
    let plan = optimizer.optimize(
        plan,
        &OptimizerContext::new_with_config_options(context.options),
        |_, _| {},
    )?;
    Ok((
        plan,
        members
            .absent
            .iter()
            .flat_map(|paths| paths.lock().expect("not poisoned").clone())
            .collect(),
    ))
}

impl ContextProvider for Context {
    /// Any other name has been refused by now.
    fn get_table_source(&self, _: TableReference) -> Result<Arc<dyn TableSource>> {
        Ok(Arc::new(LogicalTableSource::new(self.source.clone())))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(Types))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        FUNCTIONS.get(name).cloned()
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, _: &str) -> Option<Arc<AggregateUDF>> {
        None
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.options
    }

    fn udf_names(&self) -> Vec<String> {
        FUNCTIONS.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
