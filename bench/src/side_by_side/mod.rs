//! Frazil, Flink, Kafka Connect and Spark on the same broker, topic, object store and catalog.

mod frazil;
mod page;
mod peers;
mod tables;
mod watch;
mod workloads;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use frazil_tests::{data, repository};
use serde::{Deserialize, Serialize};

pub use self::frazil::cores;
use self::workloads::Workload;

const RESULTS: &str = "bench/results.json";

#[derive(Args)]
pub struct Options {
    /// Only these; the results of the others stay [default: all]
    workloads: Vec<workloads::Name>,
    /// Print Frazil's figures alone, and record nothing
    #[arg(long)]
    without_peers: bool,
    /// The ingest function as cargo-lambda builds it [default: the release build]
    #[arg(long)]
    bootstrap: Option<PathBuf>,
}

/// What one writer did with one workload.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Outcome {
    writer: String,
    records: u64,
    /// A peer's is from after its warm-up. Frazil's is for its whole processes.
    records_per_cpu_second: f64,
    /// The same with compaction, where that was run.
    with_compaction: Option<f64>,
    wall_seconds: f64,
    peak_megabytes: f64,
    first_row_seconds: f64,
    files: usize,
    /// Of the records' own columns.
    bytes: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Comparison {
    frazil: Vec<Outcome>,
    peers: Vec<Outcome>,
    /// By peer, why it could not run this.
    absent: BTreeMap<String, String>,
}

type Results = BTreeMap<workloads::Name, Comparison>;

pub async fn run(options: Options) {
    assert!(data::outside("").is_dir(), "made-up trips would give other figures");
    let path = repository().join(RESULTS);
    let mut results: Results =
        std::fs::read(&path).map_or(Results::new(), |json| serde_json::from_slice(&json).unwrap());
    let bootstrap = crate::start::ingest_program(options.bootstrap);
    let all = <workloads::Name as clap::ValueEnum>::value_variants();
    for name in if options.workloads.is_empty() { all } else { &options.workloads } {
        let workload = Workload::produce(*name).await;
        let mut rounds = Vec::new();
        for _ in 0..name.rounds() {
            let round = compare(&workload, &bootstrap, !options.without_peers).await;
            println!("{}", page::details(*name, &round));
            rounds.push(round);
        }
        workload.remove().await;
        if !options.without_peers {
            results.insert(*name, median(rounds));
            std::fs::write(&path, serde_json::to_string_pretty(&results).unwrap() + "\n").unwrap();
            page::publish(&results);
        }
    }
}

async fn compare(workload: &Workload, bootstrap: &Path, with_peers: bool) -> Comparison {
    let frazil = frazil::both_interfaces(workload, bootstrap).await;
    let mut comparison = Comparison { frazil, ..Comparison::default() };
    for peer in peers::ALL.into_iter().filter(|_| with_peers) {
        match peers::run(peer, workload).await {
            Ok(outcome) => comparison.peers.push(outcome),
            Err(why) => _ = comparison.absent.insert(peer.title.into(), why),
        }
    }
    comparison
}

/// Each writer's middle round, by its records per CPU-second.
fn median(mut rounds: Vec<Comparison>) -> Comparison {
    let middle = |of: fn(&Comparison) -> &[Outcome]| {
        let writer = |index: usize| {
            let mut outcomes = Vec::from_iter(rounds.iter().map(|round| &of(round)[index]));
            outcomes.sort_by(|a, b| a.records_per_cpu_second.total_cmp(&b.records_per_cpu_second));
            Outcome::clone(outcomes[outcomes.len() / 2])
        };
        (0..of(&rounds[0]).len()).map(writer).collect()
    };
    let (frazil, peers) = (middle(|round| &round.frazil), middle(|round| &round.peers));
    Comparison { frazil, peers, absent: rounds.remove(0).absent }
}
