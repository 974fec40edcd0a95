//! `frazil sql`.

mod limits;
mod output;
mod values;

use std::io::Read;
use std::time::Duration;

use anyhow::{Error, Result};
use bytesize::ByteSize;
use clap::Args;
use frazil_pipeline::view::{Set, View};
use frazil_query::{Answer, Query, Sources};
use futures::TryStreamExt;

use self::output::{Format, Output};
use crate::text::{bytes, grouped};
use crate::views::{Views, split_view};

/// A table is laid out in memory, and read by a person.
const TABLE_ROWS: usize = 1000;
/// Without `--memory`, sorts and aggregates use temporary files beyond this.
const WORKING_MEMORY: u64 = 4 << 30;
/// Planning recurses as deeply as a statement is nested.
const STACK_BYTES: usize = 256 << 20;
/// More than the parser accepts, so that a query is refused and never cut short.
const MAX_INPUT_BYTES: u64 = 2 << 20;

#[derive(Args)]
pub struct Options {
    /// Tables are ns.t, which is coldset.ns.t, and hotset.ns.t and merged.ns.t; "-" reads the query from standard input
    #[arg(allow_hyphen_values = true)]
    query: String,
    #[arg(short, long, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
    /// Stop after this many rows [default: 1000 for a table, else all]
    #[arg(long, value_name = "NUMBER")]
    max_rows: Option<usize>,
    /// Fail if the process comes to need more than this, such as 2GiB
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Fail after this long, such as 30s
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Say how much of the tables was read, on standard error
    #[arg(long)]
    stats: bool,
    /// Refuse the catalog's tables that no pipeline writes to
    #[arg(long, hide = true)]
    only_own: bool,
}

pub fn sql(config: frazil_config::Config, options: Options) -> Result<()> {
    limits::enforce(options.memory, options.timeout);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()?;
    let work = move || {
        let outcome =
            runtime.block_on(async { run(&Views::connect(config).await?, options).await });
        runtime.shutdown_background();
        outcome
    };
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work)?;
    thread.join().unwrap_or(Err(Error::msg("the query has failed by a fault in Frazil")))
}

async fn run(views: &Views, options: Options) -> Result<()> {
    let mut text = options.query;
    if text == "-" {
        text = std::io::read_to_string(std::io::stdin().take(MAX_INPUT_BYTES))?;
    }
    let (query, mut opened) = (Query::parse(&text).map_err(Error::msg)?, Vec::new());
    let mut answer = if query.asks_for_tables() {
        Answer::of_texts(vec![("table", views.tables().await?)])
    } else {
        let mut sources = Sources::new();
        for typed in query.tables() {
            let (set, name) = split_view(&typed);
            let view = views.open(set.unwrap_or(Set::Cold), name, options.only_own).await?;
            let view = view.ok_or_else(|| views.no_such_table(name))?;
            sources.insert(typed, (view.lake.clone(), view.table.clone()));
            opened.push(view);
        }
        let memory = options.memory.map_or(WORKING_MEMORY, |limit| limit.0 / 2);
        query.run(sources, memory as usize).await.map_err(Error::msg)?
    };

    let most = options.max_rows.unwrap_or(if options.format == Format::Table {
        TABLE_ROWS
    } else {
        usize::MAX
    });
    let (mut output, mut room, mut is_cut) =
        (Output::new(options.format, answer.schema), most, false);
    while !is_cut && let Some(rows) = answer.rows.try_next().await.map_err(Error::msg)? {
        is_cut = rows.num_rows() > room;
        let rows = rows.slice(0, rows.num_rows().min(room));
        room -= rows.num_rows();
        if !output.write(&rows)? {
            return Ok(());
        }
    }
    output.finish(is_cut)?;
    if is_cut {
        eprintln!("These are the first {} rows; see --max-rows.", grouped(most as u64));
    }
    for view in opened.iter().filter(|_| options.stats) {
        eprintln!("{}", describe_reading(view).await?);
    }
    Ok(())
}

async fn describe_reading(view: &View) -> Result<String> {
    let read = view.spool.bytes_read();
    let live = view.lake.manifests().live(&view.table).await?;
    let size: u64 = live.iter().map(|entry| entry.file.size).sum();
    let comparison = if read > size {
        format!(", more than the {} of its files: metadata and repeated reads count", bytes(size))
    } else {
        format!(" of {} ({:.2}%)", bytes(size), 100.0 * read as f64 / size.max(1) as f64)
    };
    Ok(format!("{}: read {}{comparison}", view.table.name, bytes(read)))
}
