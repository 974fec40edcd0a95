//! `frazil preview`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatch;
use clap::Args;
use frazil_config::{Catalog, Config, Ledger, own_names, same_name};
use frazil_decode::arrow_values::write_json;
use frazil_pipeline::batch::{Batch, INPUT_PARTITION};
use frazil_pipeline::ingest::TablePreview;
use frazil_pipeline::lines::LinesFile;
use frazil_pipeline::{Pipeline, event, is_own_column};
use frazil_table::schema::{quoted, type_name};
use iceberg::spec::{NestedField, NestedFieldRef, Schema, Type};

use crate::invoke::{lines_batch_size, read_json};
use crate::kafka::{self, Cluster, Topic};
use crate::reports::describe_ingest;
use crate::selection::TopicSelection;
use crate::text::{printable, say};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    selection: TopicSelection,
    /// A JSON Lines file, of which the first batch is read [default: the topic's newest records]
    file: Option<PathBuf>,
    /// The file is a Lambda event
    #[arg(long, requires = "file")]
    event: bool,
    /// How many records to read from the topic
    #[arg(long, default_value_t = 1000, conflicts_with = "file", value_parser = clap::value_parser!(i64).range(1..=100_000))]
    records: i64,
    /// How many rows and dead letters to show
    #[arg(long, default_value_t = 5)]
    rows: usize,
}

pub async fn preview(mut config: Config, options: Options) -> Result<()> {
    // Opening a local database would create it.
    config.ledger = Ledger::Sqlite { database: ":memory:".into() };
    if let Catalog::Local { database, .. } = &mut config.catalog
        && !database.exists()
    {
        *database = ":memory:".into();
    }
    let deployment = crate::connect(&config).await?;
    let pipeline = options.selection.one(&deployment)?;
    let batch = match &options.file {
        Some(file) if options.event => {
            let batches = event::parse(&read_json(file)?)?.into_iter();
            batches.min_by_key(|batch| batch.topic != pipeline.config.topic).unwrap_or_default()
        }
        Some(file) => first_lines(&pipeline, file)?,
        None => {
            let cluster = Cluster::find(&config, &deployment.services).await?;
            tokio::task::block_in_place(|| newest(&cluster, &pipeline, options.records))?
        }
    };
    ensure!(batch.record_count() > 0, "there are no records to preview");
    let tables = pipeline.preview(&batch).await?;
    tables.iter().for_each(|table| print(&pipeline, table, options.rows));
    Ok(())
}

fn first_lines(pipeline: &std::sync::Arc<Pipeline>, file: &Path) -> Result<Batch> {
    let (size, now) =
        (lines_batch_size(std::slice::from_ref(pipeline))?, chrono::Utc::now().timestamp_millis());
    Ok(LinesFile::open(file)?.next_batch(&pipeline.config.topic, size, now)?.unwrap_or_default())
}

fn newest(cluster: &Cluster, pipeline: &Pipeline, count: i64) -> Result<Batch> {
    let name = &pipeline.config.topic;
    let (topic, mut batch) = (Topic::of(cluster, &pipeline.config)?, Batch::new(name, 0));
    let mut ranges = topic.all_extents()?;
    ranges.retain(|_, range| !range.is_empty());
    let share = count.unsigned_abs().div_ceil(ranges.len().max(1) as u64) as i64;
    ranges.values_mut().for_each(|range| range.start = range.start.max(range.end - share));
    let size = pipeline.config.reading.batch_size;
    let read = topic.read(ranges, |message| {
        if !batch.is_full(size) {
            kafka::push(&mut batch, message);
        }
    });
    read.with_context(|| name.clone()).map(|()| batch)
}

fn print(pipeline: &Pipeline, table: &TablePreview, shown: usize) {
    let state = if table.present_schema.is_some() { "exists" } else { "would be created" };
    say!("# {} ({state}): {}\n", table.name, describe_ingest(table.counts));
    if !table.is_derived {
        say!("[pipeline.columns]");
    }
    for field in
        table.schema.as_struct().fields().iter().filter(|field| !is_own_column(&field.name))
    {
        print_column(pipeline, table, field, &[]);
    }
    if table.rows.num_rows() > 0 && shown > 0 {
        say!();
    }
    for row in 0..table.rows.num_rows().min(shown) {
        say!("# {}", printable(&row_as_json(&table.schema, &table.rows, row)));
    }
    for (partition, offset, cause) in table.dead_letters.iter().take(shown) {
        let place = if *partition == INPUT_PARTITION {
            format!("line {offset}")
        } else {
            format!("partition {partition}, offset {offset}")
        };
        say!("# dead letter at {place}: {}", printable(cause));
    }
    say!();
}

/// One line for each member of a struct.
fn print_column(
    pipeline: &Pipeline,
    table: &TablePreview,
    field: &NestedField,
    parents: &[String],
) {
    let path = [parents, &[quoted(&field.name)]].concat();
    if let Type::Struct(inner) = &*field.field_type {
        return inner
            .fields()
            .iter()
            .for_each(|member| print_column(pipeline, table, member, &path));
    }
    let full_name = table.schema.name_by_field_id(field.id).unwrap_or_default();
    let spelling = pipeline
        .config
        .columns
        .spellings
        .iter()
        .find(|(name, _)| !table.is_derived && same_name(name, full_name));
    let remark = match table.present_schema.as_ref().map(|schema| schema.field_by_id(field.id)) {
        Some(None) => "  # new",
        Some(Some(present)) if **present != *field => "  # changed",
        _ => "",
    };
    let of =
        spelling.map_or_else(|| type_name(&field.field_type), |(_, spelling)| spelling.clone());
    say!(
        "{}{} = {}{remark}",
        // A derived table's columns are no setting.
        if table.is_derived { "# " } else { "" },
        printable(&serde_json::json!(path.join(".")).to_string()),
        printable(&serde_json::json!(of).to_string())
    );
}

fn row_as_json(schema: &Schema, rows: &RecordBatch, row: usize) -> String {
    let shown = |(field, _): &(&NestedFieldRef, _)| {
        !is_own_column(&field.name) || field.name == own_names::RESCUED
    };
    let (fields, arrays): (Vec<_>, Vec<_>) = schema
        .as_struct()
        .fields()
        .iter()
        .zip(0..)
        .filter(shown)
        .map(|(field, index)| (field.clone(), index))
        .unzip();
    let (mut json, values) = (
        String::new(),
        arrow_array::StructArray::from(rows.project(&arrays).expect("its own columns")),
    );
    if !fields.is_empty() {
        write_json(&values, &iceberg::spec::StructType::new(fields).into(), row, &mut json);
    }
    json
}
