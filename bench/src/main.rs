//! Benchmarks. `bench/run` builds and starts this; `docs/performance.md` has the results.

mod decode;
mod interfaces;
mod process;
mod stock;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Benchmark {
    /// From an event's bytes to finished Parquet, against the stock libraries
    Decode,
    /// The Lambda binaries and the CLI as whole processes, on the test services
    Interfaces,
}

#[tokio::main]
async fn main() {
    match Benchmark::parse() {
        Benchmark::Decode => decode::run(),
        Benchmark::Interfaces => interfaces::run().await,
    }
}
