//! Whether commits, metadata and rewriting level off as a table ages.

use std::time::Duration;

use frazil_tests::data;
use frazil_tests::simulation::aging::live;

const COMMITS: usize = 20_000;

pub fn run() {
    let trips = data::trips().lines;
    println!(
        "| Trips a commit | Partitioning | Median time, early and late | Requests, early and late | Largest metadata | Most manifests | Bytes written / ingested | Files / partitions | Unreferenced |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    for (rows, partitioning, settings) in [(2400, "by day", ""), (12, "none", "partition_by = []")]
    {
        let life = live(COMMITS, rows, &trips, settings);
        assert_eq!(life.rows, (COMMITS * rows) as u64);
        let [(early_time, early_requests), (late_time, late_requests)] =
            [2000, COMMITS - 1000].map(|first| summarise(&life.commits[first..first + 1000]));
        println!(
            "| {rows} | {partitioning} | {early_time:.0?}, {late_time:.0?}: {:.2}x | {early_requests:.1}, {late_requests:.1}: {:.2}x | {} kB | {} | {:.2}x | {} / {} | {} |",
            late_time.as_secs_f64() / early_time.as_secs_f64(),
            late_requests / early_requests,
            life.largest_metadata / 1000,
            life.most_manifests,
            life.bytes_written as f64 / life.bytes_ingested as f64,
            life.data_files,
            life.partitions,
            life.unreferenced,
        );
    }
}

/// The median time, and the mean number of requests.
fn summarise(commits: &[(Duration, u64)]) -> (Duration, f64) {
    let (mut times, requests): (Vec<_>, Vec<_>) = commits.iter().copied().unzip();
    times.sort();
    (times[times.len() / 2], requests.iter().sum::<u64>() as f64 / requests.len() as f64)
}
