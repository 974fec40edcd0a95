//! Runs a compaction plan on all cores, committing as it goes.

use std::time::Duration;

use frazil_table::Table;
use frazil_table::rewrite::{Cutoff, Rewritten, rewrite};
use iceberg::spec::Operation;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::plan::{Plan, Task};
use super::replace::Finished;
use super::retention::Retention;
use super::{Maintainer, MaintenanceReport};
use crate::deadline::retrying;
use crate::retype::Retypes;
use crate::{Deadline, Error, Remedy, Result};

const DEFAULT_TARGET_FILE_BYTES: u64 = 128 << 20;
/// Finished work is committed this often, so that little is lost if the function dies.
const COMMIT_INTERVAL: Duration = Duration::from_secs(60);
/// Kept back from the deadline for the last commit.
const COMMIT_RESERVE: Duration = Duration::from_secs(30);
/// How often tasks that other writers overtook are planned again.
const MAX_PASSES: usize = 3;
/// Tasks smaller than this mostly wait for requests, so several share a core.
const SMALL_TASK_BYTES: u64 = 1 << 20;
const SMALL_TASKS_PER_CORE: usize = 8;

impl Maintainer<'_> {
    pub(super) async fn plan(&self, table: &Table) -> Result<(Plan, Option<Cutoff>)> {
        let now = self.lake.host.now();
        let retention = self
            .config
            .retain
            .map(|age| Retention::new(table, self.retain_by, age, now))
            .transpose()?;
        let target_size = self
            .config
            .target_file_size
            .or(table.parsed_property("write.target-file-size-bytes"))
            .unwrap_or(DEFAULT_TARGET_FILE_BYTES);
        let (live, retypes) = (self.manifests.live(table).await?, Retypes::of(table)?);
        let mut plan = Plan::make(table, &live, target_size, retention.as_ref(), &retypes, now);
        if self.only_converts {
            plan.tasks
                .retain(|task| task.inputs.iter().any(|input| retypes.outdate(&input.entry.file)));
            plan = Plan { tasks: plan.tasks, ..Plan::default() };
        }
        Ok((plan, retention.map(|retention| retention.cutoff)))
    }

    pub(super) async fn compact(
        &self,
        deadline: Deadline,
        report: &mut MaintenanceReport,
    ) -> Result<()> {
        for passes_left in (0..MAX_PASSES).rev() {
            let planning = retrying(&*self.lake.host, || async {
                let Some(table) = self.load().await? else { return Ok(None) };
                Ok(Some((self.plan(&table).await?, table)))
            });
            let Some(((plan, cutoff), table)) = deadline.limit(planning).await? else {
                return Ok(());
            };
            let mut pass = Pass {
                maintainer: self,
                table,
                cutoff,
                deadline,
                report,
                overtaken: 0,
                unreadable: None,
            };
            pass.run(plan).await?;
            if pass.overtaken == 0 || pass.report.unfinished || passes_left == 0 {
                return pass.unreadable.map_or(Ok(()), Err);
            }
        }
        Ok(())
    }
}

struct Pass<'a> {
    maintainer: &'a Maintainer<'a>,
    table: Table,
    cutoff: Option<Cutoff>,
    deadline: Deadline,
    report: &'a mut MaintenanceReport,
    overtaken: u64,
    /// A task that failed. The others go on, and this is reported after them.
    unreadable: Option<Error>,
}

impl Pass<'_> {
    async fn run(&mut self, plan: Plan) -> Result<()> {
        let started = self.maintainer.lake.host.now();
        if !plan.expired.is_empty() {
            let dropped = plan.expired.into_iter().map(|input| Finished {
                task: Task { inputs: vec![input] },
                output: None,
                started,
            });
            self.commit(dropped.collect()).await?;
        }
        if plan.tasks.is_empty() && plan.has_dangling_deletes {
            self.commit(Vec::new()).await?;
        }
        self.rewrite_all(plan.tasks).await
    }

    async fn rewrite_all(&mut self, tasks: Vec<Task>) -> Result<()> {
        let slots = crate::cores::count() * SMALL_TASKS_PER_CORE;
        let weight =
            |task: &Task| if task.size() < SMALL_TASK_BYTES { 1 } else { SMALL_TASKS_PER_CORE };
        let stop_at = self.deadline.earlier_by(COMMIT_RESERVE);
        let (mut waiting, mut running, mut used) =
            (tasks.into_iter().peekable(), JoinSet::new(), 0);
        let (mut finished, mut last_commit) = (Vec::new(), Instant::now());
        loop {
            while let Some(task) = waiting.next_if(|task| used + weight(task) <= slots) {
                used += weight(&task);
                running.spawn(self.work(task));
            }
            let Some(next) = stop_at.run(running.join_next()).await else {
                self.report.unfinished = true;
                break;
            };
            let Some(joined) = next else { break };
            let (task, started, output) =
                joined.map_err(|panic| Error::new(Remedy::Repair, panic.to_string()))?;
            used -= weight(&task);
            match output {
                Ok(output) => finished.push(Finished { task, output, started }),
                Err(error) => self.unreadable = Some(error),
            }
            if last_commit.elapsed() >= COMMIT_INTERVAL && !finished.is_empty() {
                self.commit(std::mem::take(&mut finished)).await?;
                last_commit = Instant::now();
            }
        }
        running.abort_all();
        if finished.is_empty() { Ok(()) } else { self.commit(finished).await }
    }

    fn work(
        &self,
        task: Task,
    ) -> impl Future<Output = (Task, i64, Result<Option<Rewritten>>)> + use<> {
        let (lake, table, cutoff) = (self.maintainer.lake.clone(), self.table.clone(), self.cutoff);
        async move {
            let started = lake.host.now();
            let output = retrying(&*lake.host, || async {
                Ok(rewrite(&lake, &table, &task.inputs, cutoff, &Retypes::of(&table)?).await?)
            })
            .await;
            (task, started, output)
        }
    }

    /// A snapshot that drops rows past retention must not call itself a plain replacement.
    async fn commit(&mut self, finished: Vec<Finished>) -> Result<()> {
        let loses_rows = |done: &Finished| {
            done.output.as_ref().map_or(0, |output| output.file.rows)
                < done.task.inputs.iter().map(|input| input.entry.file.rows).sum()
        };
        let operation = match self.cutoff.is_some() && finished.iter().any(loses_rows) {
            false => Operation::Replace,
            true if finished.iter().all(|done| done.output.is_none()) => Operation::Delete,
            true => Operation::Overwrite,
        };
        let replaced =
            self.deadline.limit(self.maintainer.replace(&self.table, &finished, operation)).await?;
        self.overtaken += replaced.overtaken;
        self.report.files_replaced += replaced.files_removed;
        self.report.files_written += replaced.files_added;
        self.report.bytes_written += replaced.bytes_added;
        Ok(())
    }
}
