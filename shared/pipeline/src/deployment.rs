//! The pipelines of one config file, and the three kinds of invocation.

use std::sync::Arc;

use frazil_config::{self as config, nearest};
use futures::future::join_all;

use crate::batch::Batch;
use crate::commit::CommitReport;
use crate::ingest::Ingested;
use crate::maintenance::MaintenanceReport;
use crate::{Deadline, Error, Pipeline, Result};

/// Each pipeline's name and how it fared. One that fails holds up no other.
pub type Reports<T> = Vec<(String, Result<T>)>;

pub struct Deployment {
    pub pipelines: Vec<Arc<Pipeline>>,
}

impl Deployment {
    /// The pipeline with this name, or all of them.
    pub fn select(&self, name: Option<&str>) -> Result<Vec<Arc<Pipeline>>> {
        let Some(name) = name else { return Ok(self.pipelines.clone()) };
        self.matching("is named", name, |pipeline| &pipeline.name, str::eq_ignore_ascii_case)
    }

    pub fn reading(&self, topic: &str) -> Result<Vec<Arc<Pipeline>>> {
        self.matching("reads the topic", topic, |pipeline| &pipeline.topic, str::eq)
    }

    fn matching(
        &self,
        relation: &str,
        wanted: &str,
        key: fn(&config::Pipeline) -> &str,
        same: fn(&str, &str) -> bool,
    ) -> Result<Vec<Arc<Pipeline>>> {
        let found: Vec<_> = self
            .pipelines
            .iter()
            .filter(|pipeline| same(key(&pipeline.config), wanted))
            .cloned()
            .collect();
        if found.is_empty() {
            let hint = nearest(wanted, self.pipelines.iter().map(|pipeline| key(&pipeline.config)))
                .unwrap_or_default();
            return Err(Error::configure(format!(
                "no pipeline {relation} {wanted:?}; the nearest is {hint:?}"
            )));
        }
        Ok(found)
    }

    /// One ingest invocation: gives each batch to every pipeline that reads its topic.
    pub async fn ingest(&self, batches: &[Batch], deadline: Deadline) -> Result<Ingested> {
        let mut total = Ingested::default();
        for batch in batches {
            for pipeline in self.reading(&batch.topic)? {
                total += pipeline.ingest(batch, deadline).await?.counts;
            }
        }
        Ok(total)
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
        Ok(join_all(self.select(name)?.into_iter().map(commit)).await)
    }

    /// One compact invocation. Pipelines take turns, since each uses every core.
    pub async fn maintain(
        &self,
        name: Option<&str>,
        deadline: Deadline,
    ) -> Result<Reports<MaintenanceReport>> {
        let pipelines = self.select(name)?;
        let mut reports = Vec::new();
        for pipeline in &pipelines {
            let share = deadline.share(pipelines.len() - reports.len());
            reports.push((pipeline.config.name.clone(), pipeline.maintain(share).await));
        }
        Ok(reports)
    }
}
