//! Which pipelines, tables or offsets a command acts on.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::Args;
use frazil_pipeline::{Deployment, Pipeline};

#[derive(Args, Clone)]
pub struct Selection {
    /// Only the pipeline of this name, which by default is its table's
    #[arg(short, long, value_name = "NAME")]
    pipeline: Option<String>,
}

impl Selection {
    pub fn name(&self) -> Option<&str> {
        self.pipeline.as_deref()
    }

    /// For commands that must not act on every pipeline by default.
    pub fn table(&self, deployment: &Deployment) -> Result<Arc<Pipeline>> {
        let [pipeline] = &*deployment.tables(self.name())? else {
            bail!("the config has several pipelines: choose one with --pipeline")
        };
        Ok(pipeline.clone())
    }
}

#[derive(Args, Clone)]
pub struct TopicSelection {
    #[command(flatten)]
    selection: Selection,
    /// Only this topic, where a pipeline has several
    #[arg(long)]
    topic: Option<String>,
}

impl TopicSelection {
    pub fn all(&self, deployment: &Deployment) -> Result<Vec<Arc<Pipeline>>> {
        let named = deployment.select(self.selection.name())?;
        let Some(topic) = &self.topic else { return Ok(named) };
        Ok(frazil_config::reading_topic(&named, |pipeline| &pipeline.config, topic)
            .map_err(anyhow::Error::msg)?
            .into_iter()
            .cloned()
            .collect())
    }

    pub fn one(&self, deployment: &Deployment) -> Result<Arc<Pipeline>> {
        match &*self.all(deployment)? {
            [pipeline] => Ok(pipeline.clone()),
            _ => self.selection.table(deployment).and(Err(anyhow::anyhow!(
                "the pipeline has several topics: choose one with --topic"
            ))),
        }
    }
}

/// With the table's name as the catalog spells it.
pub fn writer_of<'a>(
    deployment: &'a Deployment,
    table: &str,
) -> Result<(&'a Arc<Pipeline>, String)> {
    let writers = deployment
        .pipelines
        .iter()
        .filter_map(|pipeline| Some((pipeline, pipeline.config.table_named(table)?)));
    writers.min_by_key(|(pipeline, name)| pipeline.config.table != *name).with_context(|| {
        let hint = frazil_config::nearest(
            table,
            deployment.pipelines.iter().map(|pipeline| &*pipeline.config.table),
        );
        format!(
            "no pipeline writes rows to {table:?}; the nearest is {:?}",
            hint.unwrap_or_default()
        )
    })
}

/// Parses `PARTITION:VALUE`.
pub fn by_partition<T: std::str::FromStr>(text: &str) -> Result<(i32, T), &'static str> {
    let parse = |(partition, value): (&str, &str)| {
        Some((
            partition.trim().parse().ok().filter(|number| *number >= 0)?,
            value.trim().parse().ok()?,
        ))
    };
    text.split_once([':', '='])
        .and_then(parse)
        .ok_or("expected a partition, a colon and its offsets")
}
