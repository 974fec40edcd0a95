//! Commit: appends pending results to the table, together with their offsets.
//!
//! Every decision is made from one version of the table, and the commit succeeds only on that
//! version. Any number of committers may therefore overlap, stall or lose replies.

mod files;
mod outbox;
mod owed;
mod select;
mod vitals;
mod watch;

use frazil_ledger::{Cause, WriteResult};
use frazil_table::Table;
use frazil_table::manifest::{Content, Manifests};
use frazil_table::snapshot::NewSnapshot;
use iceberg::spec::Operation;
use serde::Serialize;

pub(crate) use self::files::Arrival;
use self::files::Prepared;
pub(crate) use self::outbox::is_missing;
pub(crate) use self::owed::Owed;
use self::select::Selection;
pub(crate) use self::select::{Taken, is_covered};
pub use self::vitals::Vitals;
use crate::committed::Committed;
use crate::deadline::{Retries, check_not_stale, out_of_time, require_committed};
use crate::upsert::Upserts;
use crate::{Deadline, Error, Pipeline, Remedy, Result, watermark};

/// The most results in one snapshot.
const ROUND_RESULTS: usize = 4000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct CommitReport {
    pub snapshots: u64,
    pub results: u64,
    pub files: u64,
    pub rows: u64,
    pub dead_letters: u64,
}

impl std::ops::AddAssign for CommitReport {
    fn add_assign(&mut self, other: Self) {
        self.snapshots += other.snapshots;
        self.results += other.results;
        self.files += other.files;
        self.rows += other.rows;
        self.dead_letters += other.dead_letters;
    }
}

struct Committer<'a> {
    pipeline: &'a Pipeline,
    manifests: Manifests,
    vitals: &'a mut Vitals,
    round_results: usize,
    last_round_results: usize,
    /// When the oldest result known to be still pending was written.
    oldest_pending: Option<i64>,
    /// Results that the last round saw without their predecessors.
    blocked: Vec<u64>,
    saw_rollback: bool,
}

enum Round {
    Drained,
    MoreToDo,
}

impl Pipeline {
    /// Commits what is pending, in as many snapshots as it takes and the deadline allows.
    pub async fn commit(&self, deadline: Deadline) -> Result<CommitReport> {
        let mut vitals = Vitals::default();
        self.commit_observed(deadline, &mut vitals).await.map(|()| vitals.report)
    }

    /// Adds to `vitals` what it does and sees, even if it then fails.
    async fn commit_observed(&self, deadline: Deadline, vitals: &mut Vitals) -> Result<()> {
        self.committer(vitals).drain_and_watch(deadline).await.map_err(|error| self.blame(error))
    }

    /// Whatever goes wrong, it sets no stop.
    pub(crate) async fn commit_unwatched(&self) -> Result<()> {
        self.committer(&mut Vitals::default()).drain(Deadline::NONE).await
    }

    fn committer<'a>(&'a self, vitals: &'a mut Vitals) -> Committer<'a> {
        Committer {
            pipeline: self,
            manifests: self.lake.manifests(),
            vitals,
            round_results: ROUND_RESULTS,
            last_round_results: ROUND_RESULTS,
            oldest_pending: None,
            blocked: Vec::new(),
            saw_rollback: false,
        }
    }
}

impl Committer<'_> {
    async fn drain(&mut self, deadline: Deadline) -> Result<()> {
        let mut retries = Retries::new(&*self.pipeline.lake.host);
        let (mut second_opinion, earlier_snapshots) = (false, self.vitals.report.snapshots);
        loop {
            // Half of the time, so that a round too large for it is followed by a smaller one.
            let allowed = if self.round_results > 1 { deadline.share(2) } else { deadline };
            match allowed.run(self.round()).await {
                Some(Ok(Round::Drained)) => return Ok(()),
                Some(Ok(Round::MoreToDo)) => retries = Retries::new(&*self.pipeline.lake.host),
                // A slow committer finds files gone that others have committed and cleaned up.
                Some(Err(error)) if error.remedy == Remedy::Repair && !second_opinion => {
                    second_opinion = true
                }
                Some(Err(error)) => deadline.limit(retries.after(error)).await?,
                None if deadline.remaining().as_millis() > 100 => {
                    // The time left has halved too.
                    self.round_results =
                        self.round_results.min(self.last_round_results).div_ceil(4);
                }
                None if self.vitals.report.snapshots > earlier_snapshots => return Ok(()),
                None => return Err(out_of_time()),
            }
        }
    }

    async fn round(&mut self) -> Result<Round> {
        let pipeline = self.pipeline;
        // In this order: a result that is gone from the ledger is then sure to be in the table.
        let pending = pipeline.ledger.pending(self.round_results).await?;
        self.oldest_pending = pending.results.first().map(|result| result.sequence);
        self.vitals.see_pending(self.oldest_pending.map(|written| pipeline.now() - written));
        let Some(table) = check_same_table(pipeline.load_table().await?, &pending.results)? else {
            return Ok(Round::Drained);
        };
        let committed = Committed::read(&table)?;
        self.vitals.see_streams(&pipeline.config, &committed);
        self.vitals.watermark = watermark::recorded(&table);
        self.vitals.stopped =
            Some(crate::mirror::SourceTable::of(&table)?.explain(&table.name).is_some());
        if pipeline.deliver_outbox(&table, &committed).await? {
            return Ok(Round::MoreToDo);
        }
        committed.check_not_rolled_back(&table, self.saw_rollback)?;

        let selection = Selection::make(pending.results, &committed, &table, pipeline.now())?;
        if pipeline.widen_for(&table, &selection.rows()).await? {
            return Ok(Round::MoreToDo);
        }
        self.check_chain(&selection.blocked)?;
        let more = pending.truncated || selection.left_over || !selection.blocked.is_empty();
        pipeline.ledger.remove(&selection.covered).await?;
        if !selection.taken.is_empty() {
            self.append(table, &committed, selection).await?;
        }
        self.oldest_pending = self.oldest_pending.filter(|_| more);
        Ok(if more { Round::MoreToDo } else { Round::Drained })
    }

    async fn append(
        &mut self,
        table: Table,
        committed: &Committed,
        selection: Selection,
    ) -> Result<()> {
        let pipeline = self.pipeline;
        table.check_writable()?;
        self.last_round_results = selection.taken.len();
        let mut prepared = Prepared::make(&pipeline.lake, &table, &selection).await?;
        self.publish(table, committed, &selection, &mut prepared).await?;
        self.count(&selection, &prepared);
        self.vitals.see_streams(&pipeline.config, &committed.with(&selection.streams));
        let results: Vec<_> = selection.taken.into_iter().map(|taken| taken.result).collect();
        pipeline.ledger.remove(&results).await?;
        if (prepared.outbox.is_some() || prepared.owed.is_some())
            && let Some(table) = pipeline.load_table().await?
        {
            pipeline.deliver_outbox(&table, &Committed::read(&table)?).await?;
        }
        Ok(())
    }

    /// Tries again with the same files, or changes, for as long as only others' commits get between.
    async fn publish(
        &mut self,
        mut table: Table,
        committed: &Committed,
        selection: &Selection,
        prepared: &mut Prepared,
    ) -> Result<()> {
        let (pipeline, lake) = (self.pipeline, &self.pipeline.lake);
        let mut retries = Retries::new(&*lake.host);
        let mut upserts = match selection.has_changes() {
            true => {
                Upserts::read(
                    pipeline,
                    &table,
                    &committed.head.clone().unwrap_or_default(),
                    &selection.taken,
                )
                .await?
            }
            false => None,
        };
        loop {
            let mut snapshot = NewSnapshot::new(lake, Operation::Append);
            let mut head = committed.next_head(&table, &snapshot, pipeline.now());
            head.needs_format_2 |= prepared.owed.is_some() || selection.has_changes();
            head.truncated = upserts.as_ref().and_then(Upserts::last_truncate).or(head.truncated);
            match &mut upserts {
                Some(upserts) => {
                    head.memory =
                        upserts.apply(pipeline, &table, &self.manifests, &mut snapshot).await?;
                    prepared.files = snapshot
                        .added
                        .iter()
                        .filter(|file| file.content == Content::Data)
                        .cloned()
                        .collect();
                }
                None => snapshot.added = prepared.files.clone(),
            }
            snapshot.properties = Committed::properties(&head, &selection.streams);
            let watermark = pipeline.record_watermark(
                &committed.with(&selection.streams),
                &table,
                &mut snapshot,
            );
            snapshot.properties.extend(prepared.debts(head.sequence_number));
            check_not_stale(&*lake.host, prepared.started)?;
            let outcome = snapshot.commit(lake, &table, &self.manifests).await?;
            let Err(failure) = require_committed(outcome) else {
                self.vitals.watermark = watermark;
                return Ok(());
            };
            retries.after(failure.clone()).await?;
            let newer = pipeline.load_table().await?.filter(|newer| newer.uuid() == table.uuid());
            match newer {
                Some(newer)
                    if Committed::read(&newer)? == *committed
                        && (upserts.is_none() || newer.schema() == table.schema())
                        && !committed.is_rolled_back(&newer, self.saw_rollback) =>
                {
                    table = newer
                }
                _ => return Err(failure),
            }
        }
    }

    fn count(&mut self, selection: &Selection, prepared: &Prepared) {
        let debts = prepared.owed.iter().flat_map(|(owed, _)| &owed.tables);
        let debts = debts.filter(|debt| !self.pipeline.config.derives(&debt.table));
        let routed = || debts.clone().flat_map(|debt| &debt.arrivals);
        self.vitals.report += CommitReport {
            snapshots: 1,
            results: selection.taken.len() as u64,
            files: (prepared.files.len() + routed().count()) as u64,
            rows: prepared
                .files
                .iter()
                .map(|file| file.rows)
                .chain(routed().map(|arrival| arrival.file.rows))
                .sum(),
            dead_letters: prepared.outbox.as_ref().map_or(0, |file| file.rows),
        };
    }

    /// A query may miss a result's predecessor once. A second one, begun after the result was seen,
    /// cannot: the predecessor is then in the ledger or in the table, unless it has been lost.
    fn check_chain(&mut self, blocked: &[u64]) -> Result<()> {
        if blocked.first().is_some_and(|oldest| self.blocked.contains(oldest)) {
            let message = "a pending result follows one that neither the ledger nor the table has, as after a partial \
                           restore of the ledger. Run `frazil reset --rewind` to take both from Kafka again";
            return Err(Error::new(Remedy::Resolve(Cause::ResultLost), message));
        }
        self.blocked = blocked.into();
        Ok(())
    }
}

fn check_same_table(table: Option<Table>, pending: &[WriteResult]) -> Result<Option<Table>> {
    if pending.iter().all(|result| Some(result.table) == table.as_ref().map(Table::uuid)) {
        return Ok(table);
    }
    let message = "the table was dropped or replaced while results were pending for it. Run `frazil reset --accept-loss` \
                   to discard them, or `frazil reset --rewind` to take them from Kafka again";
    Err(Error::new(Remedy::Resolve(Cause::TableReplaced), message))
}
