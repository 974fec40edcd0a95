//! The SQL of `[[pipeline.derive]]`: projections and filters of one batch.

mod context;
mod refusals;
mod steps;

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions, UInt32Array, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use datafusion_common::{Column, TableReference};
use frazil_config::Config;
use frazil_pipeline::derive::{Outline, Planner, Projection};
use sqlparser::ast::{Expr, Select, SelectItem, VisitMut, VisitorMut};

use self::steps::Steps;
use crate::{Names, Text, explain, missing_column};

/// Finds what can be found before the source's columns are known.
pub fn check(config: &Config) -> Result<(), String> {
    for derive in config.pipelines.iter().flat_map(|pipeline| &pipeline.derived) {
        Text::new(&derive.sql)
            .and_then(|text| refusals::check(&text))
            .map_err(|why| format!("the `sql` of {}: {why}", derive.table))?;
    }
    Ok(())
}

struct Planned {
    outline: Outline,
    /// The source's, in lower case, and then the absent columns.
    input: SchemaRef,
    steps: Steps,
}

pub fn planner() -> Planner {
    Planner::new(plan)
}

fn plan(sql: &str, source: &Schema) -> Result<Box<dyn Projection>, String> {
    let (text, mut names) = (Text::new(sql)?, Names::default());
    refusals::check(&text)?;
    let (mut statement, mut absent) = (text.respelled()?, Vec::<String>::new());
    _ = statement.visit(&mut MemberNamer);
    let mut fields = names.add(source).fields().to_vec();
    let (plan, input) = loop {
        let input = Arc::new(Schema::new(fields.clone()));
        let error = match context::plan(statement.clone(), &input) {
            Ok((plan, mut members)) => {
                absent.append(&mut members);
                break (plan, input);
            }
            Err(error) => error,
        };
        let missing = missing_column(&error).and_then(|(column, others)| outermost(column, others));
        match missing.filter(|name| input.field_with_name(name).is_err()) {
            Some(name) => {
                fields.push(Field::new(&name, DataType::Null, true).into());
                absent.push(name);
            }
            None => return Err(explain(error)),
        }
    };
    let mut columns = Vec::<Field>::new();
    for field in plan.schema().fields() {
        let name = text.output_name(&names, field.name());
        let name = name.ok_or(format!("give `{}` a name with AS", field.name()))?;
        columns.push(Field::new(name, field.data_type().clone(), true));
    }
    let steps = Steps::of(&plan).map_err(explain)?;
    let outline = Outline {
        columns,
        reads: steps::paths_read(&plan),
        chooses_by: steps::paths_that_choose(&plan),
        absent,
    };
    Ok(Box::new(Planned { outline, input, steps }))
}

/// Calls `user.id` just `id`, whether the source has that member yet or not.
struct MemberNamer;

impl VisitorMut for MemberNamer {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) = item
                && let Expr::CompoundIdentifier(parts) = &*expr
            {
                *item = SelectItem::ExprWithAlias {
                    alias: parts[parts.len() - 1].clone(),
                    expr: expr.clone(),
                };
            }
        }
        ControlFlow::Continue(())
    }
}

/// In `a.b`, the column is `a` unless that is a table.
fn outermost(missing: &Column, others: &[Column]) -> Option<String> {
    let is_table = |name: &String| {
        others.iter().filter_map(|other| other.relation.as_ref()).any(|table| table.table() == name)
    };
    let before = missing.relation.iter().flat_map(TableReference::to_vec).skip_while(is_table);
    before.chain([missing.name.clone()]).next()
}

impl Projection for Planned {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn apply(&self, rows: &RecordBatch) -> Result<(RecordBatch, UInt32Array), String> {
        let mut columns = rows.columns().to_vec();
        columns.resize(self.input.fields().len(), new_null_array(&DataType::Null, rows.num_rows()));
        let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        let rows = RecordBatch::try_new_with_options(self.input.clone(), columns, &options)
            .map_err(|error| error.to_string())?;
        // One odd value must not hold up its partition, even by a fault in a function.
        let mut at = None;
        let run = std::panic::AssertUnwindSafe(|| self.steps.run(rows, &mut at).map_err(explain));
        let outcome =
            std::panic::catch_unwind(run).unwrap_or(Err("a function has failed on it".into()));
        outcome.map_err(|why| at.map_or(why.clone(), |column| format!("in `{column}`: {why}")))
    }
}
