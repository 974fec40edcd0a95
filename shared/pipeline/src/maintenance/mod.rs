//! Maintenance: compaction, retention, snapshot expiry and the removal of unreferenced files, for
//! a pipeline's tables and for its dead letters. Safe beside commits, and beside itself.

mod compact;
mod expire;
mod plan;
mod replace;
mod retention;
mod sweep;

use frazil_config::Maintenance;
use frazil_ledger::Upkeep;
use frazil_table::catalog::Change;
use frazil_table::manifest::Manifests;
use frazil_table::{Lake, Table};
use serde::Serialize;

pub use self::plan::{Plan, Task};
use crate::committed::Committed;
use crate::deadline::{HOUR_MS, require_committed, retrying};
use crate::ingest::routed_tables;
use crate::{Deadline, Pipeline, Result, columns, evolve};

/// A sweep reads every manifest and lists the folder, so it is not part of every run.
const SWEEP_INTERVAL_MS: i64 = 6 * HOUR_MS;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct MaintenanceReport {
    pub files_replaced: u64,
    pub files_written: u64,
    pub bytes_written: u64,
    pub snapshots_expired: u64,
    pub files_removed: u64,
    /// The deadline came first; the next run goes on.
    pub unfinished: bool,
}

/// What maintenance would do to one table now.
pub struct Preview {
    pub table: Table,
    pub plan: Plan,
    pub expirable_snapshots: usize,
    pub litter: Vec<String>,
}

struct Maintainer<'a> {
    name: String,
    retain_by: &'a str,
    config: Maintenance,
    /// The catalog compacts and cleans up by itself.
    is_managed: bool,
    /// Rewrites only files that are older than a retype.
    only_converts: bool,
    lake: &'a Lake,
    pipeline: &'a Pipeline,
    manifests: Manifests,
}

impl Maintainer<'_> {
    /// Leaves a rolled-back table alone, so that the evidence and the way back both last.
    async fn load(&self) -> Result<Option<Table>> {
        let Some(table) = self.lake.catalog.load(&self.name).await? else { return Ok(None) };
        table.check_writable()?;
        Committed::read(&table)?.check_not_rolled_back(&table, false)?;
        Ok(Some(table))
    }

    async fn apply_layout(&self) -> Result<()> {
        let Some(table) = self.load().await? else { return Ok(()) };
        let mut change = Change::to(&table);
        change.updates = evolve::layout_updates(
            &self.config,
            self.retain_by,
            self.pipeline.config.upsert.is_some(),
            &table,
        )?;
        if change.updates.is_empty() {
            return Ok(());
        }
        require_committed(self.lake.catalog.commit(&table, change).await?)
    }

    /// Expiry comes first because it is quick, and compaction may take all the time there is.
    async fn run(
        &self,
        sweep: bool,
        deadline: Deadline,
        report: &mut MaintenanceReport,
    ) -> Result<()> {
        let host = &*self.lake.host;
        let laid_out = deadline.limit(retrying(host, || self.apply_layout())).await;
        report.snapshots_expired += deadline.limit(retrying(host, || self.expire())).await?;
        if self.is_managed {
            return laid_out;
        }
        let swept = match sweep {
            true => deadline.share(2).limit(retrying(host, || self.sweep())).await,
            false => Ok(0),
        };
        self.compact(deadline, report).await?;
        report.files_removed += swept?;
        laid_out
    }
}

impl Pipeline {
    /// The main table's comes last.
    async fn maintainers(&self) -> Result<Vec<Maintainer<'_>>> {
        let config = &self.config.maintenance;
        let main = retrying(&*self.lake.host, || self.load_table()).await?;
        let for_letters = |name, config: &Maintenance| {
            (
                name,
                columns::TIMESTAMP,
                Maintenance { sort_by: None, bloom_filter: Vec::new(), ..config.clone() },
            )
        };
        fn for_rows(name: String, config: &Maintenance) -> (String, &str, Maintenance) {
            (name, config.retain_by.as_deref().unwrap_or(columns::TIMESTAMP), config.clone())
        }
        let mut tables = vec![for_letters(self.config.dead_letter_table(), config)];
        for derive in &self.config.derived {
            tables.push(for_letters(derive.dead_letter_table(), &derive.maintenance));
            tables.push(for_rows(derive.table.clone(), &derive.maintenance));
        }
        let with_rows = main.iter().flat_map(routed_tables).chain([self.config.table.clone()]);
        tables.extend(with_rows.map(|name| for_rows(name, config)));
        let maintainer = |(name, retain_by, config)| Maintainer {
            name,
            retain_by,
            config,
            is_managed: self.config.catalog.maintains_tables,
            only_converts: false,
            lake: &self.lake,
            pipeline: self,
            manifests: self.lake.manifests(),
        };
        Ok(tables.into_iter().map(maintainer).collect())
    }

    /// One invocation of the compact function.
    pub async fn maintain(&self, deadline: Deadline) -> Result<MaintenanceReport> {
        self.maintain_all(deadline).await.map_err(|error| self.blame(error))
    }

    async fn maintain_all(&self, deadline: Deadline) -> Result<MaintenanceReport> {
        let now = self.now();
        let last = deadline
            .limit(retrying(&*self.lake.host, || async { Ok(self.ledger.upkeep().await?) }))
            .await?;
        let sweep = last
            .as_ref()
            .is_none_or(|last| !(0..SWEEP_INTERVAL_MS).contains(&(now - last.value.swept_at)));

        let mut report = MaintenanceReport::default();
        let (maintainers, mut outcome) = (deadline.limit(self.maintainers()).await?, Ok(()));
        for (done, maintainer) in maintainers.iter().enumerate() {
            let ran =
                maintainer.run(sweep, deadline.share(maintainers.len() - done), &mut report).await;
            let is_main = maintainer.name == self.config.table;
            outcome = ran
                .map_err(|error| {
                    if is_main { error } else { error.within(format!("table {}", maintainer.name)) }
                })
                .and(outcome);
        }
        outcome?;

        let upkeep = Upkeep {
            ran_at: now,
            swept_at: last.as_ref().filter(|_| !sweep).map_or(now, |last| last.value.swept_at),
        };
        let record = self.ledger.swap_upkeep(
            last.map(|last| last.version),
            self.lake.host.random(),
            &upkeep,
        );
        deadline.limit(async { Ok(record.await?) }).await?;
        Ok(report)
    }

    /// A rollback past a retype brings back files in which readers find the column empty.
    pub(crate) async fn convert_outdated_files(&self) -> Result<()> {
        let main = self.maintainers().await?.pop().expect("the main table has one");
        let mut report = MaintenanceReport::default();
        Maintainer { only_converts: true, ..main }.compact(Deadline::NONE, &mut report).await
    }

    /// Changes nothing.
    pub async fn preview_maintenance(&self) -> Result<Vec<Preview>> {
        let mut previews = Vec::new();
        for maintainer in self.maintainers().await?.into_iter().rev() {
            let preview = async {
                let Some(table) = maintainer.load().await? else { return Ok(None) };
                let (plan, litter) = match maintainer.is_managed {
                    true => Default::default(),
                    false => (maintainer.plan(&table).await?.0, maintainer.litter().await?),
                };
                Ok(Some(Preview {
                    plan,
                    expirable_snapshots: maintainer.expirable(&table).len(),
                    litter,
                    table,
                }))
            };
            previews.extend(preview.await.map_err(|error| self.blame(error))?);
        }
        Ok(previews)
    }
}
