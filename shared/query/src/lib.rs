//! Read-only SQL over Iceberg tables. A query can reach only the tables that its caller hands it.

mod provider;
mod pushdown;
mod relations;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{
    CatalogProvider, MemoryCatalogProvider, MemorySchemaProvider, TableProvider,
};
use datafusion::error::DataFusionError;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, SessionStateDefaults};
use datafusion::prelude::{SQLOptions, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement as Planned;
use frazil_sql::{Members, Names, Text, Types, explain};
use frazil_table::schema::type_name;
use frazil_table::{Lake, Table};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use sqlparser::ast::Statement;

use self::provider::Provider;

const CATALOG: &str = "frazil";

pub struct Query {
    text: Text,
    statement: Statement,
}

/// What each name that a query has for a table stands for.
pub type Sources = BTreeMap<String, (Lake, Table)>;

pub struct Answer {
    pub schema: SchemaRef,
    pub rows: BoxStream<'static, Result<RecordBatch, String>>,
}

impl Answer {
    /// Columns of text, by name.
    pub fn of_texts(columns: Vec<(&str, Vec<String>)>) -> Self {
        let columns = columns
            .into_iter()
            .map(|(name, texts)| (name, Arc::new(StringArray::from(texts)) as _));
        let rows = RecordBatch::try_from_iter(columns).expect("they are of one length");
        Self { schema: rows.schema(), rows: stream::iter([Ok(rows)]).boxed() }
    }

    /// For DESCRIBE.
    fn of_columns(table: &Table) -> Self {
        let fields = table.schema().as_struct().fields().iter();
        let (names, types) =
            fields.map(|field| (field.name.clone(), type_name(&field.field_type))).unzip();
        Self::of_texts(vec![("column", names), ("type", types)])
    }

    /// For EXPLAIN: a row for each line.
    async fn of_plans(plans: SendableRecordBatchStream) -> Result<Self, String> {
        let plans: Vec<RecordBatch> = plans.try_collect().await.map_err(explain)?;
        let plans = plans.iter().flat_map(|plans| plans.column(1).as_string::<i32>()).flatten();
        Ok(Self::of_texts(vec![("plan", plans.flat_map(str::lines).map(String::from).collect())]))
    }
}

impl Query {
    pub fn parse(sql: &str) -> Result<Self, String> {
        let text = Text::new(sql)?;
        let statement = text.as_typed()?;
        match &statement {
            Statement::Query(_) | Statement::ExplainTable { .. } | Statement::ShowTables { .. } => {
            }
            Statement::Explain { statement, .. } if matches!(**statement, Statement::Query(_)) => {}
            _ => return Err("only SELECT, EXPLAIN, DESCRIBE and SHOW TABLES can be run".into()),
        }
        Ok(Self { text, statement })
    }

    /// Which only the caller can answer.
    pub fn asks_for_tables(&self) -> bool {
        matches!(self.statement, Statement::ShowTables { .. })
    }

    /// The names of its tables, with dots and without quotes.
    pub fn tables(&self) -> Vec<String> {
        relations::names(&self.statement)
    }

    /// Sorts and aggregates that need more than `memory` bytes go through temporary files.
    pub async fn run(&self, sources: Sources, memory: usize) -> Result<Answer, String> {
        if let (Statement::ExplainTable { .. }, Some((_, table))) =
            (&self.statement, sources.values().next())
        {
            return Ok(Answer::of_columns(table));
        }
        let mut names = Names::default();
        let session = session(sources, memory, &mut names).map_err(explain)?;
        let mut statement = self.text.respelled()?;
        relations::qualify(&mut statement);
        let rows = execute(&session, statement).await.map_err(explain)?;

        match self.statement {
            Statement::Explain { .. } => Answer::of_plans(rows).await,
            _ => Ok(self.renamed(rows, &names)),
        }
    }

    /// With the columns spelled as the query or its tables have them.
    fn renamed(&self, rows: SendableRecordBatchStream, names: &Names) -> Answer {
        let mut times = BTreeMap::<String, usize>::new();
        let spelled = |field: &Arc<Field>| {
            let name = self.text.output_name(names, field.name()).unwrap_or(field.name());
            // Two tables' columns may have one name, which an object cannot hold twice.
            let name = match *times.entry(name.into()).and_modify(|times| *times += 1).or_insert(1)
            {
                1 => name.into(),
                time => format!("{name}:{time}"),
            };
            Field::new(name, field.data_type().clone(), true)
        };
        let schema =
            Arc::new(Schema::new(Vec::from_iter(rows.schema().fields().iter().map(spelled))));
        let answer = schema.clone();
        let renamed = move |rows: Result<RecordBatch, DataFusionError>| {
            rows.and_then(|rows| Ok(RecordBatch::try_new(answer.clone(), rows.columns().into())?))
                .map_err(explain)
        };
        Answer { schema, rows: rows.map(renamed).boxed() }
    }
}

fn session(
    sources: Sources,
    memory: usize,
    names: &mut Names,
) -> Result<SessionContext, DataFusionError> {
    let config = SessionConfig::from(frazil_sql::options())
        .with_default_catalog_and_schema(CATALOG, relations::NO_NAMESPACE)
        .with_create_default_catalog_and_schema(false);
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(memory, 1.0).build_arc()?;
    let planners = [Arc::new(Members::default()) as _]
        .into_iter()
        .chain(SessionStateDefaults::default_expr_planners());
    let state = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime)
        .with_default_features()
        .with_expr_planners(planners.collect())
        .with_type_planner(Arc::new(Types))
        .with_analyzer_rules(frazil_sql::analyzer().rules);
    let (session, catalog) = (SessionContext::from(state.build()), MemoryCatalogProvider::new());
    for (name, (lake, table)) in sources {
        let (namespace, name) = relations::split(&name);
        if catalog.schema(&namespace).is_none() {
            catalog.register_schema(&namespace, Arc::new(MemorySchemaProvider::new()))?;
        }
        let provider: Arc<dyn TableProvider> = Arc::new(Provider::new(lake, table, names)?);
        catalog.schema(&namespace).expect("just registered").register_table(name, provider)?;
    }
    session.register_catalog(CATALOG, Arc::new(catalog));
    Ok(session)
}

async fn execute(
    session: &SessionContext,
    statement: Statement,
) -> Result<SendableRecordBatchStream, DataFusionError> {
    let plan = session.state().statement_to_plan(Planned::Statement(statement.into())).await?;
    // SELECT INTO is a query too.
    let reads_only =
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    reads_only.verify_plan(&plan)?;
    session.execute_logical_plan(plan).await?.execute_stream().await
}
