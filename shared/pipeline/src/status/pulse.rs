//! The little of a pipeline's status that is cheap enough to read every few seconds.

use crate::committed::Committed;
use crate::mirror::SourceTable;
use crate::{Pipeline, Result, Taken};

#[derive(Default)]
pub struct Pulse {
    pub taken: Taken,
    /// How many of those offsets are in the table.
    pub committed: u64,
    /// The newest Kafka timestamp in the table, in milliseconds since the epoch.
    pub newest_record: Option<i64>,
    /// Why ingest fails, if it does.
    pub stopped: Option<String>,
}

impl Pipeline {
    pub async fn pulse(&self) -> Result<Pulse> {
        let (stopped, topic) =
            (self.read_stop().await?.1.map(|stop| stop.message), &self.config.topic);
        let Some(table) = self.load_table().await? else {
            return Ok(Pulse { stopped, ..Pulse::default() });
        };
        let committed = Committed::read(&table)?;
        let progress = || committed.partitions(topic).map(|(_, progress)| progress);
        Ok(Pulse {
            taken: Taken {
                generation: committed.generation(topic),
                partitions: self.taken_by(&table, &committed).await?,
            },
            committed: progress().map(|progress| progress.spans.count()).sum(),
            newest_record: progress().filter_map(|progress| progress.newest).max(),
            stopped: stopped.or(SourceTable::of(&table)?.explain(&table.name)),
        })
    }
}
