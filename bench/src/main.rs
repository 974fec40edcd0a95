//! Benchmarks. `bench/run` builds and starts this; `docs/performance.md` has the results.

mod aging;
mod commands;
mod compaction;
mod cost;
mod decode;
mod derived;
mod formats;
mod freshness;
mod functions;
mod queries;
mod report;
mod scale;
mod side_by_side;
mod start;
mod stock;
mod upserts;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Benchmark {
    /// Against Flink, Kafka Connect and Spark; rewrites the results file and the docs' table
    Peers(side_by_side::Options),
    /// `frazil run` on one core and on two, at two sizes
    Cores,
    /// From an event's bytes to finished Parquet, against the stock libraries
    Decode,
    /// JSON against Avro and Protobuf, and clean batches against bad ones
    Formats,
    /// The Lambda binaries as whole processes, on the test services
    Functions,
    /// Every command of the CLI, on a small table and on a large one
    Commands,
    /// Many Kafka partitions, many columns and long backlogs, each at two sizes
    Scale,
    /// 20,000 commits with maintenance, on a simulated clock and services in memory
    Aging,
    /// Compaction against Spark's, and of 4 GB
    Compaction,
    /// 100,000 updates into tables of up to 50 million rows, against DuckDB's search for their keys
    Upserts,
    /// DuckDB's scan of a table after 1,000 upsert commits, against a fresh copy
    UpsertScans,
    /// Bronze and silver of the taxi example, against bronze alone
    Derived,
    /// Lookups by a bloom filter in 20 million rows, and other queries
    Queries,
    /// What AWS would charge for several loads
    Cost,
    /// From produce to visible, with `freshness = "10s"`
    Freshness,
    /// The ingest function's cold start
    Start {
        /// The binary, such as the `bootstrap` that cargo-lambda builds
        bootstrap: Option<std::path::PathBuf>,
    },
}

fn main() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    match Benchmark::parse() {
        Benchmark::Peers(options) => runtime.block_on(side_by_side::run(options)),
        Benchmark::Cores => runtime.block_on(side_by_side::cores()),
        Benchmark::Decode => decode::run(),
        Benchmark::Formats => formats::run(),
        Benchmark::Functions => runtime.block_on(functions::run()),
        Benchmark::Commands => runtime.block_on(commands::run()),
        Benchmark::Scale => runtime.block_on(scale::run()),
        Benchmark::Aging => aging::run(),
        Benchmark::Compaction => runtime.block_on(compaction::run()),
        Benchmark::Upserts => runtime.block_on(upserts::commits()),
        Benchmark::UpsertScans => runtime.block_on(upserts::scans()),
        Benchmark::Derived => runtime.block_on(derived::run()),
        Benchmark::Queries => runtime.block_on(queries::run()),
        Benchmark::Cost => runtime.block_on(cost::run()),
        Benchmark::Freshness => runtime.block_on(freshness::run()),
        Benchmark::Start { bootstrap } => runtime.block_on(start::run(bootstrap)),
    }
}
