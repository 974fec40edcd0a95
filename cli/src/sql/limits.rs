//! Ends the process when a query takes too much. DataFusion's own accounts leave out what single
//! functions allocate, and it cannot interrupt one.

use std::time::{Duration, Instant};

use bytesize::ByteSize;

const TICK: Duration = Duration::from_millis(5);

pub fn enforce(memory: Option<ByteSize>, timeout: Option<Duration>) {
    if memory.is_none() && timeout.is_none() {
        return;
    }
    let started = Instant::now();
    std::thread::spawn(move || {
        let why = loop {
            let used = memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem as u64);
            if let Some(limit) = memory.filter(|limit| used > limit.0) {
                break format!("needs more than its {limit} of memory");
            }
            if let Some(limit) = timeout.filter(|limit| started.elapsed() > *limit) {
                break format!("took longer than its {}", humantime::format_duration(limit));
            }
            std::thread::sleep(TICK);
        };
        eprintln!("error: the query {why}");
        std::process::exit(1);
    });
}
