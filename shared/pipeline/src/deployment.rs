//! The pipelines of one config file, and the three kinds of invocation.

use std::sync::Arc;

use futures::future::join_all;
use itertools::Itertools;

use crate::batch::Batch;
use crate::commit::CommitReport;
use crate::ingest::Ingested;
use crate::maintenance::MaintenanceReport;
use crate::{Deadline, Error, Pipeline, Result, Services};

/// Each pipeline's name and how it fared. One that fails holds up no other.
pub type Reports<T> = Vec<(String, Result<T>)>;

/// The failures become one, with the remedy of the first.
pub fn all_or_failures<T>(reports: Reports<T>) -> Result<Vec<(String, T)>> {
    let (done, failures): (Vec<_>, Vec<Error>) =
        reports.into_iter().map(|(name, report)| Ok((name, report?))).partition_result();
    let all =
        failures.into_iter().reduce(|all, next| Error::new(all.remedy, format!("{all}; {next}")));
    all.map_or(Ok(done), Err)
}

pub struct Deployment {
    pub pipelines: Vec<Arc<Pipeline>>,
    pub lake: frazil_table::Lake,
    pub services: Arc<Services>,
    pub config_hash: String,
}

impl Deployment {
    /// The pipeline with this name, or all of them.
    pub fn select(&self, name: Option<&str>) -> Result<Vec<Arc<Pipeline>>> {
        let found = frazil_config::select(&self.pipelines, |pipeline| &pipeline.config, name);
        Ok(found.map_err(Error::configure)?.into_iter().cloned().collect())
    }

    /// The same with one for each table, however many topics feed it.
    pub fn tables(&self, name: Option<&str>) -> Result<Vec<Arc<Pipeline>>> {
        Ok(self
            .select(name)?
            .into_iter()
            .unique_by(|pipeline| pipeline.config.table.clone())
            .collect())
    }

    pub fn reading(&self, topic: &str) -> Result<Vec<Arc<Pipeline>>> {
        let found =
            frazil_config::reading_topic(&self.pipelines, |pipeline| &pipeline.config, topic);
        Ok(found.map_err(Error::configure)?.into_iter().cloned().collect())
    }

    /// One ingest invocation: gives each batch to every pipeline that reads its topic.
    pub async fn ingest_each(
        &self,
        batches: &[Batch],
        deadline: Deadline,
    ) -> Result<Reports<Ingested>> {
        let mut reports = Vec::new();
        for batch in batches {
            for pipeline in self.reading(&batch.topic)? {
                let counts = pipeline.ingest(batch, deadline).await.map(|receipt| receipt.counts);
                reports.push((pipeline.config.name.clone(), counts));
            }
        }
        Ok(reports)
    }

    /// The same, added up.
    pub async fn ingest(&self, batches: &[Batch], deadline: Deadline) -> Result<Ingested> {
        let reports = all_or_failures(self.ingest_each(batches, deadline).await?)?;
        Ok(reports.into_iter().map(|(_, counts)| counts).sum())
    }

    /// One commit invocation, for the named pipeline or for all.
    pub async fn commit(
        &self,
        name: Option<&str>,
        deadline: Deadline,
    ) -> Result<Reports<CommitReport>> {
        let commit = async |pipeline: Arc<Pipeline>| {
            (pipeline.config.name.clone(), pipeline.commit(deadline).await)
        };
        Ok(join_all(self.tables(name)?.into_iter().map(commit)).await)
    }

    /// One compact invocation. Pipelines take turns, since each uses every core.
    pub async fn maintain(
        &self,
        name: Option<&str>,
        deadline: Deadline,
    ) -> Result<Reports<MaintenanceReport>> {
        let pipelines = self.tables(name)?;
        let mut reports = Vec::new();
        for pipeline in &pipelines {
            let share = deadline.share(pipelines.len() - reports.len());
            reports.push((pipeline.config.name.clone(), pipeline.maintain(share).await));
        }
        Ok(reports)
    }
}
