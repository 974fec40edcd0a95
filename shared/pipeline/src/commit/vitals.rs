//! What a committer does and sees, for metrics and alarms.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::CommitReport;
use crate::committed::Committed;
use crate::{Deadline, Pipeline, Remedy, Result, watermark};

/// What is `None` could not be read.
#[derive(Debug, Default)]
pub struct Vitals {
    pub report: CommitReport,
    /// The longest that a result had been waiting when it was seen, in milliseconds.
    pub longest_wait: Option<i64>,
    pub stopped: Option<bool>,
    /// In offsets.
    pub largest_hole: Option<u64>,
    pub watermark: Option<i64>,
}

impl Vitals {
    pub(super) fn see_pending(&mut self, oldest_age: Option<i64>) {
        self.longest_wait = self.longest_wait.max(oldest_age).max(Some(0));
    }

    pub(super) fn see_streams(&mut self, config: &frazil_config::Pipeline, committed: &Committed) {
        let holes = config
            .topics
            .iter()
            .flat_map(|topic| committed.partitions(topic))
            .map(|(_, progress)| watermark::largest_hole(progress));
        self.largest_hole = holes.max().or(Some(0));
    }
}

impl Pipeline {
    /// Commits as often as `freshness` asks, for this long: a schedule fires at most once a minute.
    /// Gives the last commit's outcome.
    pub async fn commit_repeatedly(
        &self,
        length: Duration,
        deadline: Deadline,
        vitals: &mut Vitals,
    ) -> Result<()> {
        let end = Instant::now() + length.min(deadline.remaining() / 4 * 3);
        loop {
            let next = Instant::now() + self.config.reading.commit_period();
            match self.commit_observed(deadline, vitals).await {
                Err(error) if error.remedy == Remedy::Retry && next < end => {
                    tracing::warn!(%error, "a commit failed")
                }
                Ok(()) if next < end => {}
                outcome => return outcome,
            }
            sleep_until(next).await;
        }
    }
}
