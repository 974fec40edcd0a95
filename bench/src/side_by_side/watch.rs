//! Watches a writer's processes and its table.

use std::time::{Duration, Instant};

use frazil_tests::process::{cpu_time, descendants, peak_memory};
use frazil_tests::project::Project;

pub const TICK: Duration = Duration::from_millis(100);

/// The state of a process and its descendants when a commit was first seen.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub wall: Duration,
    pub cpu: Duration,
    /// Rows that have been added, be they replaced since.
    pub rows: u64,
}

pub struct Watch {
    started: Instant,
    pub sightings: Vec<Sighting>,
    pub peak_memory: f64,
}

impl Watch {
    pub fn start() -> Self {
        Self { started: Instant::now(), sightings: Vec::new(), peak_memory: 0.0 }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn rows(&self) -> u64 {
        self.sightings.last().map_or(0, |last| last.rows)
    }

    pub async fn look(&mut self, project: &Project, process_id: Option<u32>) {
        let rows = project.committed_rows().await;
        let processes = Vec::from_iter(process_id.into_iter().flat_map(descendants));
        // Not their sum: a child that a JVM has just forked reports the JVM's.
        let peaks = processes.iter().filter_map(|id| peak_memory(*id));
        self.peak_memory = peaks.fold(self.peak_memory, f64::max);
        if rows > self.rows() {
            self.sightings.push(Sighting {
                wall: self.elapsed(),
                cpu: processes.into_iter().map(cpu_time).sum(),
                rows,
            });
        }
    }

    pub fn first_row_seconds(&self) -> f64 {
        self.sightings[0].wall.as_secs_f64()
    }
}
