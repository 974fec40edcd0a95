//! Benchmarks. `bench/run` builds and starts this; `docs/performance.md` has the results.

mod aging;
mod compaction;
mod cost;
mod decode;
mod formats;
mod freshness;
mod interfaces;
mod report;
mod scale;
mod start;
mod stock;
mod upserts;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Benchmark {
    /// From an event's bytes to finished Parquet, against the stock libraries
    Decode,
    /// JSON against Avro and Protobuf, and clean batches against bad ones
    Formats,
    /// The Lambda binaries and the CLI as whole processes, on the test services
    Interfaces,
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
        Benchmark::Decode => decode::run(),
        Benchmark::Formats => formats::run(),
        Benchmark::Interfaces => runtime.block_on(interfaces::run()),
        Benchmark::Scale => runtime.block_on(scale::run()),
        Benchmark::Aging => aging::run(),
        Benchmark::Compaction => runtime.block_on(compaction::run()),
        Benchmark::Upserts => runtime.block_on(upserts::commits()),
        Benchmark::UpsertScans => runtime.block_on(upserts::scans()),
        Benchmark::Cost => runtime.block_on(cost::run()),
        Benchmark::Freshness => runtime.block_on(freshness::run()),
        Benchmark::Start { bootstrap } => runtime.block_on(start::run(bootstrap)),
    }
}
