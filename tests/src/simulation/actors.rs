//! The processes of one simulation: pollers with their ingest functions, committers, maintainers
//! and an operator. All run the real code.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use frazil_ledger::Cause;
use frazil_pipeline::recovery::Reset;
use frazil_pipeline::{Deadline, Pipeline, Remedy, Result};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::scenario::{Repair, Scenario, TABLE};
use super::world::{HOUR, Link, World};
use crate::records::REDRIVE;

pub type Cuts = Vec<(usize, Range<usize>)>;

pub struct Simulation {
    pub scenario: Scenario,
    pub world: Arc<World>,
    pub history: Mutex<History>,
}

#[derive(Default)]
pub struct History {
    /// By partition, how many records the consumer group has been told are safe.
    pub acknowledged: Vec<usize>,
    /// Batches that the poller gave up on, which wait in a failure destination.
    pub skipped: Vec<Cuts>,
    /// The ids of rows that another engine deleted.
    pub deleted: BTreeSet<i64>,
    /// Whether the ledger or the table has lost anything through no fault of Frazil's.
    pub has_lost: bool,
    pub was_reapplying_cut_short: bool,
}

/// One process, which a new one with empty caches replaces whenever it crashes.
struct Process<'a> {
    simulation: &'a Simulation,
    crashed: Arc<Notify>,
    pipeline: Arc<Pipeline>,
}

impl<'a> Process<'a> {
    fn start(simulation: &'a Simulation) -> Self {
        let crashed = Arc::new(Notify::new());
        Self { simulation, pipeline: simulation.pipeline(Some(crashed.clone())).into(), crashed }
    }

    /// Whether the invocation succeeded.
    async fn invoke<T>(
        &mut self,
        work: impl AsyncFnOnce(&Pipeline, Deadline) -> Result<T>,
    ) -> bool {
        let mut rng = self.simulation.world.rng();
        let deadline = if rng.u8(..4) == 0 {
            Deadline::after(Duration::from_millis(rng.u64(100..20_000)))
        } else {
            Deadline::NONE
        };
        let (pipeline, crashed) = (self.pipeline.clone(), self.crashed.clone());
        let outcome = tokio::select! {
            biased;
            () = crashed.notified() => None,
            outcome = work(&pipeline, deadline) => Some(outcome),
        };
        match outcome {
            None => *self = Self::start(self.simulation),
            Some(Ok(_)) => return true,
            Some(Err(error)) => self.simulation.check_excusable(&error),
        }
        false
    }
}

/// Mostly seconds, so that actors overlap, and now and then hours, so that files grow old.
pub async fn pause(rng: &mut Rng) {
    sleep(if rng.u8(..12) == 0 {
        HOUR * rng.u32(1..16)
    } else {
        Duration::from_millis(rng.u64(..3000))
    })
    .await;
}

impl Simulation {
    pub fn pipeline(&self, crashed: Option<Arc<Notify>>) -> Pipeline {
        let link = Link { world: self.world.clone(), crashed };
        let mut pipeline = Pipeline::new(
            self.scenario.config.clone(),
            link.lake(self.scenario.rest),
            Arc::new(link),
        );
        pipeline.planner = Some(frazil_sql::derive::planner());
        pipeline
    }

    pub fn history(&self) -> std::sync::MutexGuard<'_, History> {
        self.history.lock().unwrap()
    }

    /// A pipeline must not stop unless something was really lost.
    fn check_excusable(&self, error: &frazil_pipeline::Error) {
        let excusable = match error.remedy {
            Remedy::Retry | Remedy::Resolve(Cause::Backlog) => true,
            // A process that stalls for hours finds the files of its old version of the table gone.
            Remedy::Repair | Remedy::Resolve(Cause::CommitFailing) => {
                error.message.contains("does not exist")
            }
            Remedy::Resolve(
                Cause::TableRolledBack
                | Cause::ResultLost
                | Cause::Resetting
                | Cause::ResettingAfterRollback,
            ) => self.history().has_lost,
            Remedy::Configure | Remedy::Resolve(Cause::TopicReplaced | Cause::TableReplaced) => {
                false
            }
        };
        assert!(excusable, "{:?}: {error}", error.remedy);
    }

    /// Several pollers share the partitions, as during a rebalance, and each cuts its own batches.
    pub async fn poller(&self) {
        let (mut rng, mut process) = (self.world.rng(), Process::start(self));
        for _ in 0..12 {
            pause(&mut rng).await;
            let cuts = self.cut(&mut rng);
            let batch = self.scenario.batch(&cuts);
            let skips = rng.u8(..15) == 0;
            if skips {
                self.history().skipped.push(cuts.clone());
            }
            let is_safe = skips
                || process
                    .invoke(async |pipeline, deadline| pipeline.ingest(&batch, deadline).await)
                    .await;
            // The group's own commit can fail too.
            if is_safe && rng.u8(..8) > 0 {
                let acknowledged = &mut self.history().acknowledged;
                cuts.iter().for_each(|(partition, places)| {
                    acknowledged[*partition] = acknowledged[*partition].max(places.end)
                });
            }
        }
    }

    fn cut(&self, rng: &mut Rng) -> Cuts {
        let cut = |(partition, acknowledged): (usize, &usize)| {
            let start = if rng.u8(..4) == 0 { rng.usize(..=*acknowledged) } else { *acknowledged };
            (
                partition,
                start..self.scenario.partitions[partition].len().min(start + rng.usize(..7)),
            )
        };
        self.history().acknowledged.iter().enumerate().map(cut).collect()
    }

    pub async fn committer(&self) {
        let (mut rng, mut process) = (self.world.rng(), Process::start(self));
        for _ in 0..8 {
            pause(&mut rng).await;
            process.invoke(async |pipeline, deadline| pipeline.commit(deadline).await).await;
        }
    }

    pub async fn maintainer(&self) {
        let (mut rng, mut process) = (self.world.rng(), Process::start(self));
        for _ in 0..4 {
            pause(&mut rng).await;
            pause(&mut rng).await;
            process.invoke(async |pipeline, deadline| pipeline.maintain(deadline).await).await;
        }
    }

    /// Replays skipped batches, and does what a stop's message says.
    pub async fn operator(&self) {
        let (mut rng, mut process) = (self.world.rng(), Process::start(self));
        for _ in 0..8 {
            pause(&mut rng).await;
            let skipped = self.history().skipped.pop();
            if let Some(cuts) = skipped {
                let mut batch = self.scenario.batch(&cuts);
                let replay = async |pipeline: &Pipeline, _| {
                    pipeline
                        .replay(&mut batch, &Default::default(), false, &mut Default::default())
                        .await
                };
                if !process.invoke(replay).await {
                    self.history().skipped.push(cuts);
                }
            }
            if self.needs_rewind().await {
                process
                    .invoke(async |pipeline, _| pipeline.reset(Some(Reset::Rewind), false).await)
                    .await;
            }
        }
    }

    pub async fn repairer(&self) {
        let (mut rng, mut process) = (self.world.rng(), Process::start(self));
        for _ in 0..3 {
            pause(&mut rng).await;
            pause(&mut rng).await;
            let Some(repair) = rng.choice(self.scenario.repairs.iter().copied()) else { return };
            let table = [TABLE, TABLE, "n.t_a"][rng.usize(..3)];
            let work = async |pipeline: &Pipeline, _| match repair {
                Repair::Redrive => pipeline.redrive(&REDRIVE).await.map(drop),
                Repair::Reapply => self.reapply(pipeline).await,
                Repair::Fill if pipeline.load_table().await?.is_none() => Ok(()),
                Repair::Fill => {
                    pipeline.fill_derived(&pipeline.config.derived[0], false).await.map(drop)
                }
                Repair::Retype(to) => {
                    let loaded = pipeline.lake.catalog.load(table).await?;
                    if loaded.is_none_or(|table| table.schema().field_by_name("p").is_none()) {
                        return Ok(());
                    }
                    pipeline.retype(table, "p", to, false).await.map(drop)
                }
            };
            if !process.invoke(work).await && repair == Repair::Reapply {
                self.history().was_reapplying_cut_short = true;
            }
        }
    }

    pub async fn needs_rewind(&self) -> bool {
        let stop = self
            .pipeline(None)
            .ledger
            .control()
            .await
            .unwrap()
            .and_then(|control| control.value.stop);
        self.history().has_lost && stop.is_some_and(|stop| stop.cause != Cause::Backlog)
    }
}
