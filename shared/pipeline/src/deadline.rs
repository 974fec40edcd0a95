//! Time limits and retries.

use std::time::Duration;

use frazil_table::Host;
use frazil_table::catalog::Outcome;
use tokio::time::Instant;

use crate::{Error, Remedy, Result};

pub(crate) const MINUTE_MS: i64 = 60_000;
pub(crate) const HOUR_MS: i64 = 60 * MINUTE_MS;
pub(crate) const DAY_MS: i64 = 24 * HOUR_MS;
/// An older file is not published as it is, since cleanup may soon mistake it for an orphan.
pub(crate) const MAX_UNPUBLISHED_MS: i64 = 12 * HOUR_MS;

/// When work must have stopped. Every step of the protocol may be dropped at any point.
#[derive(Debug, Clone, Copy)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    pub const NONE: Self = Self(None);

    pub fn after(duration: Duration) -> Self {
        Self(Some(Instant::now() + duration))
    }

    pub(crate) fn remaining(self) -> Duration {
        self.0.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()))
    }

    /// Never takes more than a tenth of the time that is left.
    pub fn earlier_by(self, margin: Duration) -> Self {
        Self(self.0.map(|end| end - margin.min(self.remaining() / 10)))
    }

    /// The end of the first of so many equal parts of the time left.
    pub(crate) fn share(self, parts: usize) -> Self {
        Self(self.0.map(|_| Instant::now() + self.remaining() / parts as u32))
    }

    /// `None` if the time ran out first.
    pub(crate) async fn run<T>(self, work: impl Future<Output = T>) -> Option<T> {
        match self.0 {
            Some(end) => tokio::time::timeout_at(end, work).await.ok(),
            None => Some(work.await),
        }
    }

    pub(crate) async fn limit<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.run(work).await.unwrap_or_else(|| Err(out_of_time()))
    }
}

pub(crate) fn out_of_time() -> Error {
    Error::new(Remedy::Retry, "stopped before the deadline; the next invocation resumes")
}

/// Cleanup removes unreferenced files after a day, so nothing written long ago may be published.
pub(crate) fn check_not_stale(host: &dyn Host, started: i64) -> Result<()> {
    if host.now() - started > HOUR_MS {
        return Err(Error::new(Remedy::Retry, "abandoned an attempt that began over an hour ago"));
    }
    Ok(())
}

/// The same for a job that rewrites a whole table, as for a pending file.
pub(crate) fn check_not_abandoned(host: &dyn Host, started: i64) -> Result<()> {
    if host.now() - started > MAX_UNPUBLISHED_MS {
        return Err(Error::new(Remedy::Retry, "abandoned a job that began over twelve hours ago"));
    }
    Ok(())
}

/// Turns any outcome but success into an error worth retrying.
pub(crate) fn require_committed(outcome: Outcome) -> Result<()> {
    match outcome {
        Outcome::Committed => Ok(()),
        Outcome::Conflict => {
            Err(Error::new(Remedy::Retry, "other writers kept getting there first"))
        }
        Outcome::Unknown(error) => Err(error.into()),
    }
}

/// Bounds the tries of one piece of work, and spaces them at random.
pub(crate) struct Retries<'a> {
    host: &'a dyn Host,
    failures: u32,
}

impl<'a> Retries<'a> {
    const MAX_FAILURES: u32 = 10;

    pub fn new(host: &'a dyn Host) -> Self {
        Self { host, failures: 0 }
    }

    /// Waits if another try is in order, or else gives the error back.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        self.failures += 1;
        if error.remedy != Remedy::Retry || self.failures >= Self::MAX_FAILURES {
            return Err(error);
        }
        tracing::debug!(%error, "retrying");
        let longest_ms = (10 << self.failures).min(1000);
        tokio::time::sleep(Duration::from_millis(self.host.random() % longest_ms)).await;
        Ok(())
    }
}

/// Runs `attempt` until it succeeds, fails for good, or has failed too often.
pub(crate) async fn retrying<T, F: Future<Output = Result<T>>>(
    host: &dyn Host,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let mut retries = Retries::new(host);
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => retries.after(error).await?,
        }
    }
}
