//! The progress line.

use std::io::IsTerminal;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use frazil_pipeline::commit::CommitReport;
use frazil_pipeline::ingest::Ingested;
use tokio::task::JoinHandle;

use crate::reports::describe_ingest;
use crate::text::grouped;

const CLEAR_LINE: &str = "\r\x1b[K";
/// The rate is the mean over this many seconds, since rows come a batch at a time.
const RATE_SECONDS: usize = 10;

/// What one pipeline has done in this process: ingested, and rows committed.
#[derive(Default)]
pub(super) struct Tally(Mutex<(Ingested, u64)>);

impl Tally {
    fn read(&self) -> (Ingested, u64) {
        *self.0.lock().expect("not poisoned")
    }

    pub fn counts(&self) -> Ingested {
        self.read().0
    }

    pub fn add_ingest(&self, counts: Ingested) {
        self.0.lock().expect("not poisoned").0 += counts;
    }

    pub fn add_commit(&self, report: CommitReport) {
        self.0.lock().expect("not poisoned").1 += report.rows;
    }
}

/// Redrawn each second on a terminal. In a log it is a line every ten seconds, if there is news.
pub(super) struct Line(JoinHandle<()>);

impl Line {
    pub fn start(tallies: Vec<Arc<Tally>>) -> Self {
        Self(tokio::spawn(async move {
            let mut history = std::collections::VecDeque::from([0]);
            let mut logged = Default::default();
            for second in (1..=RATE_SECONDS).cycle() {
                tokio::time::sleep(Duration::from_secs(1)).await;
                let (mut counts, mut committed) = (Ingested::default(), 0);
                for (ingested, rows) in tallies.iter().map(|tally| tally.read()) {
                    counts += ingested;
                    committed += rows;
                }
                let rate = (counts.rows - history[0]) / history.len() as u64;
                history.push_back(counts.rows);
                history.drain(..history.len().saturating_sub(RATE_SECONDS));

                let line = format!(
                    "{} ({}/s), {} committed",
                    describe_ingest(counts),
                    grouped(rate),
                    grouped(committed)
                );
                if std::io::stderr().is_terminal() {
                    eprint!("{CLEAR_LINE}{line}");
                } else if second == RATE_SECONDS
                    && std::mem::replace(&mut logged, (counts, committed)) != (counts, committed)
                {
                    eprintln!("{line}");
                }
            }
        }))
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.0.abort();
        if std::io::stderr().is_terminal() {
            eprint!("{CLEAR_LINE}");
        }
    }
}
