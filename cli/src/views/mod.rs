//! From a name in a query or a catalog request to a table, with or without its uncommitted records.

mod tail;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use frazil_config::{Config, nearest};
use frazil_ledger::Cause;
use frazil_pipeline::view::{Draft, Set, View};
use frazil_pipeline::{Deployment, Error, Pipeline, Remedy};
use itertools::Itertools;
use tokio::sync::OnceCell;

use crate::kafka::Cluster;

const ATTEMPTS: usize = 3;

pub struct Views {
    pub config: Config,
    pub deployment: Deployment,
    cluster: OnceCell<Cluster>,
}

/// The view that a name begins with, and the rest.
pub fn split_view(name: &str) -> (Option<Set>, &str) {
    let parts = name.split_once('.').filter(|(_, rest)| rest.contains('.'));
    let named = parts.and_then(|(first, rest)| Some((Some(Set::named(first)?), rest)));
    named.unwrap_or((None, name))
}

impl Views {
    pub async fn connect(config: Config) -> Result<Self> {
        Ok(Self { deployment: crate::connect(&config).await?, config, cluster: OnceCell::new() })
    }

    /// `None` if the config names none, so that there is no tail to read.
    pub async fn cluster(&self) -> Result<Option<&Cluster>> {
        if self.config.kafka.is_none() {
            return Ok(None);
        }
        let find = || Cluster::find(&self.config, &self.deployment.services);
        self.cluster.get_or_try_init(find).await.map(Some)
    }

    /// Those of the config's pipelines that exist, and each main one in any case.
    pub async fn tables(&self) -> Result<Vec<String>> {
        let pipelines = self.deployment.tables(None)?;
        let tables =
            futures::future::try_join_all(pipelines.iter().map(|pipeline| pipeline.tables()));
        Ok(tables.await?.concat().into_iter().sorted().collect())
    }

    /// The pipelines that write to a table, and its name as the catalog spells it.
    fn writers(&self, typed: &str) -> Option<(Vec<Arc<Pipeline>>, String)> {
        let all = &self.deployment.pipelines;
        let named = || {
            all.iter().flat_map(|pipeline| {
                pipeline.config.named_tables().into_iter().map(move |name| (pipeline, name))
            })
        };
        let is_short_for = |name: &str| {
            name.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case(typed))
        };
        let (pipeline, name) = named()
            .find(|(_, name)| name.eq_ignore_ascii_case(typed))
            .or_else(|| {
                named()
                    .filter(|(_, name)| is_short_for(name))
                    .unique_by(|(_, name)| name.clone())
                    .exactly_one()
                    .ok()
            })
            .or_else(|| {
                all.iter()
                    .find_map(|pipeline| Some((pipeline, pipeline.config.table_named(typed)?)))
            })?;
        let writers = all.iter().filter(|other| other.config.table == pipeline.config.table);
        Some((writers.cloned().collect(), name))
    }

    /// `None` if there is no such table. Unless `only_own`, any table of the catalog has a coldset.
    pub async fn open(&self, set: Set, typed: &str, only_own: bool) -> Result<Option<View>> {
        let (lake, catalog) = (&self.deployment.lake, self.config.catalog_name.as_deref());
        let is_catalog = |(first, rest): &(&str, &str)| {
            rest.contains('.') && catalog.is_some_and(|name| name.eq_ignore_ascii_case(first))
        };
        let typed = typed.split_once('.').filter(is_catalog).map_or(typed, |(_, rest)| rest);
        let Some((writers, name)) = self.writers(typed) else {
            if only_own || !typed.contains('.') {
                return Ok(None);
            }
            ensure!(
                set == Set::Cold,
                "{typed} has no {}, because no pipeline writes to it",
                set.name()
            );
            let table = lake.catalog.load(typed).await?;
            return Ok(table.map(|table| View::of_committed(lake, table)));
        };
        // A route's pattern can also match a table that is none of the pipeline's.
        let is_named = writers[0].config.named_tables().contains(&name);
        let committed =
            if set == Set::Cold || !is_named { lake.catalog.load(&name).await? } else { None };
        if only_own
            && committed.is_some()
            && !is_named
            && !writers[0].tables().await?.contains(&name)
        {
            return Ok(None);
        }
        if set == Set::Cold {
            return Ok(committed.map(|table| View::of_committed(lake, table)));
        }
        for _ in 1..ATTEMPTS {
            // A look at the ledger can miss a result, which the next look cannot.
            match self.draft(&writers, &name, set).await {
                Err(error)
                    if error.downcast_ref::<Error>().is_some_and(|error| {
                        error.remedy == Remedy::Resolve(Cause::ResultLost)
                    }) => {}
                outcome => return outcome,
            }
        }
        self.draft(&writers, &name, set).await
    }

    pub fn no_such_table(&self, typed: &str) -> anyhow::Error {
        let named = self
            .deployment
            .pipelines
            .iter()
            .flat_map(|pipeline| pipeline.config.named_tables())
            .collect_vec();
        match (self.writers(typed), nearest(typed, named.iter().map(String::as_str))) {
            (Some((_, name)), _) => anyhow!("the table {name} does not exist yet"),
            _ if !typed.contains('.') => {
                anyhow!("there is no table {typed:?}, or more than one; name its namespace too")
            }
            (None, Some(hint)) => anyhow!("there is no table {typed:?}; the nearest is {hint}"),
            (None, None) => anyhow!("there is no table {typed:?}"),
        }
    }

    async fn draft(&self, writers: &[Arc<Pipeline>], name: &str, set: Set) -> Result<Option<View>> {
        let draft = Draft::begin(writers, name).await?;
        if let Some(cluster) = self.cluster().await? {
            for pipeline in &draft.pipelines {
                let taken = tail::ingest(cluster.clone(), pipeline).await;
                taken.with_context(|| format!("the tail of {}", pipeline.config.topic))?;
            }
        }
        Ok(draft.finish(set).await?)
    }
}
