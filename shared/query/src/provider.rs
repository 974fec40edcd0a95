//! One version of a table, as DataFusion scans it.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use frazil_sql::Names;
use frazil_table::filter::Filter;
use frazil_table::parquet::FileFormat;
use frazil_table::scan::{Piece, Scan};
use frazil_table::{Lake, Table};
use futures::{StreamExt, TryStreamExt, stream};

use crate::pushdown::Columns;

/// For each core. Opening a file is mostly waiting.
const FILES_AHEAD: usize = 8;

pub(crate) struct Provider {
    lake: Lake,
    table: Table,
    schema: SchemaRef,
}

fn failed(error: frazil_table::Error) -> DataFusionError {
    DataFusionError::Execution(error.to_string())
}

impl Provider {
    pub fn new(lake: Lake, table: Table, names: &mut Names) -> Result<Self> {
        let format =
            FileFormat::of_fields(table.schema().as_struct().fields().into()).map_err(failed)?;
        Ok(Self { schema: names.add(&format.arrow).into(), lake, table })
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.table.name)
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = Columns { table: self.table.schema().as_struct(), arrow: &self.schema };
        let wanted = projection.cloned().unwrap_or((0..self.schema.fields().len()).collect());
        let ids = Vec::from_iter(wanted.iter().map(|index| columns.table.fields()[*index].id));
        let filter =
            Filter::And(filters.iter().map(|condition| columns.filter(condition)).collect());
        let scan = Scan::new(&self.lake, &self.table, &ids, filter).map_err(failed)?;

        let live = self.lake.manifests().live(&self.table).await.map_err(failed)?;
        let cores = state.config().target_partitions();
        let place = |id: &i32| {
            scan.format.schema.as_struct().fields().iter().position(|field| field.id == *id)
        };
        let order: Arc<[usize]> = ids.iter().filter_map(place).collect();
        let (schema, pieces) = (Arc::new(self.schema.project(&wanted)?), scan.pieces(&live, cores));
        let scan = Arc::new(scan);
        let share = |core| -> Arc<dyn PartitionStream> {
            let pieces = pieces.iter().skip(core).step_by(cores).cloned().collect();
            Arc::new(Share {
                scan: scan.clone(),
                pieces,
                schema: schema.clone(),
                order: order.clone(),
            })
        };
        let shares = (0..cores.min(pieces.len()).max(1)).map(share).collect();
        Ok(Arc::new(StreamingTableExec::try_new(schema, shares, None, [], false, limit)?))
    }
}

/// What one core reads.
struct Share {
    scan: Arc<Scan>,
    pieces: Vec<Piece>,
    schema: SchemaRef,
    /// For each of its columns, the scan's.
    order: Arc<[usize]>,
}

impl fmt::Debug for Share {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} pieces", self.pieces.len())
    }
}

impl PartitionStream for Share {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (scan, schema, order) = (self.scan.clone(), self.schema.clone(), self.order.clone());
        let open = move |piece: Piece| {
            let scan = scan.clone();
            async move { scan.open(&piece).await }
        };
        let readers = stream::iter(self.pieces.clone()).map(open).buffered(FILES_AHEAD);
        let batches = readers.map_ok(|reader| {
            stream::try_unfold(reader, |mut reader| async move {
                Ok::<_, frazil_table::Error>(reader.next().await?.map(|rows| (rows, reader)))
            })
        });
        let arranged = batches.try_flatten().map(move |rows| {
            let rows = rows.map_err(failed)?;
            let columns = order.iter().map(|index| rows.column(*index).clone()).collect();
            let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), arranged))
    }
}
