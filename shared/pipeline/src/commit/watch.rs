//! Stops ingest while commits cannot keep up with it, and lets it go on once they can.

use std::time::Duration;

use frazil_ledger::{Cause, Control, Stop};

use super::Committer;
use crate::deadline::{HOUR_MS, retrying};
use crate::{Deadline, Remedy, Result};

const MAX_BACKLOG_MS: i64 = HOUR_MS;
/// Kept back from the deadline for setting the control item.
const RESERVE: Duration = Duration::from_millis(500);

impl Committer<'_> {
    pub(super) async fn drain_and_watch(&mut self, deadline: Deadline) -> Result<()> {
        let pipeline = self.pipeline;
        let (ledger, host) = (&pipeline.ledger, &*pipeline.lake.host);
        // Read first, so that a verdict which a reset has overtaken is not written.
        let (version, current) = deadline.limit(retrying(host, || pipeline.read_stop())).await?;
        self.saw_rollback = current.as_ref().is_some_and(|stop| stop.cause.follows_rollback());
        let drained = self.drain(deadline.earlier_by(RESERVE)).await;

        let wanted = self.verdict(&drained, current.as_ref());
        self.vitals.stopped = Some(wanted.is_some() || self.vitals.stopped == Some(true));
        if wanted != current {
            match &wanted {
                Some(stop) => tracing::error!(
                    table = pipeline.config.table,
                    reason = stop.message,
                    "stopping ingest"
                ),
                None => tracing::info!(table = pipeline.config.table, "ingest may go on"),
            }
            let swap = async {
                Ok(ledger.swap_control(version, host.random(), &Control { stop: wanted }).await?)
            };
            let swapped = deadline.limit(swap).await;
            return drained.and(swapped.map(|_| ()));
        }
        drained
    }

    fn verdict(&self, drained: &Result<()>, current: Option<&Stop>) -> Option<Stop> {
        let now = self.pipeline.now();
        let backlog = self.oldest_pending.is_some_and(|written| now - written > MAX_BACKLOG_MS);
        let (cause, message) = match drained.as_ref().map_err(|error| (error.remedy, &error.message)) {
            _ if current.is_some_and(|stop| stop.cause.needs_reset()) => return current.cloned(),
            // A later failure must not wipe out the only record of a rollback.
            Err(_) if self.saw_rollback => return current.cloned(),
            Err((Remedy::Resolve(cause), message)) => (cause, message.clone()),
            Err((Remedy::Configure, message)) => (Cause::CommitFailing, format!("commits fail: {message}. It resumes once one succeeds")),
            Err((Remedy::Repair, message)) => (
                Cause::CommitFailing,
                format!("commits fail: {message}. If a pending file is lost, run `frazil reset --rewind` to take its records from Kafka again"),
            ),
            Err((Remedy::Retry, _)) if current.is_some() => return current.cloned(),
            _ if backlog => (Cause::Backlog, "results have been pending for over an hour. It resumes once `frazil commit` or the commit function catches up".into()),
            _ => return None,
        };
        let since = current.filter(|stop| stop.cause == cause).map_or(now, |stop| stop.since);
        Some(Stop { cause, message, since, generation: None, topic: None })
    }
}
