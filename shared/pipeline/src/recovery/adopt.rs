//! Takes over a table that another writer has filled from the same topic.

use std::collections::BTreeMap;

use frazil_ledger::{Progress, StreamId};
use frazil_table::Table;
use iceberg::spec::Schema;

use super::held::Held;
use crate::committed::Committed;
use crate::deadline::retrying;
use crate::evolve::CREATED_AS;
use crate::{Error, Pipeline, Result};

/// How the partition and offset columns are usually named.
const USUAL_COLUMNS: [[&str; 2]; 6] = [
    ["_kafka_metadata_partition", "_kafka_metadata_offset"],
    ["_kafka_metadata.partition", "_kafka_metadata.offset"],
    ["_kafka_partition", "_kafka_offset"],
    ["kafka_partition", "kafka_offset"],
    ["_partition", "_offset"],
    ["partition", "offset"],
];
/// How streaming writers sign their snapshots.
const STREAMING_KEYS: [(&str, &str); 3] = [
    ("kafka.connect.", "Kafka Connect"),
    ("flink.job-id", "Flink"),
    ("spark.sql.streaming.", "Spark Structured Streaming"),
];

pub enum AdoptionSource {
    /// The partition and offset columns; `None` looks for the usual names.
    Columns(Option<[String; 2]>),
    /// Each partition's next offset. None at all says that the rows are not from this topic.
    Offsets(BTreeMap<i32, i64>),
}

#[derive(Debug, Default)]
pub struct Adoption {
    pub columns: Option<[String; 2]>,
    /// By partition, the first offset that Frazil will take.
    pub next_offsets: BTreeMap<i32, i64>,
    /// How many offsets the other writer doubled.
    pub doubled: u64,
    /// How many between its first and last have no row.
    pub absent: u64,
}

fn usual_columns(schema: &Schema) -> Option<[String; 2]> {
    let found = USUAL_COLUMNS.iter().find(|names| {
        names.iter().all(|name| schema.field_by_name_case_insensitive(name).is_some())
    });
    found.map(|names| names.map(String::from))
}

/// Refuses a table whose rows look to be from Kafka, until someone has said which offsets they are.
pub(crate) fn check_adopted(table: &Table, committed: &Committed) -> Result<()> {
    let has_rows = committed.head.is_none() && table.total("total-records") != Some(0);
    let Some(snapshot) = table.metadata.current_snapshot().filter(|_| has_rows) else {
        return Ok(());
    };
    let mut keys = table
        .metadata
        .snapshots()
        .flat_map(|snapshot| snapshot.summary().additional_properties.keys());
    let writer =
        keys.find_map(|key| STREAMING_KEYS.iter().find(|(prefix, _)| key.starts_with(prefix)));
    // The snapshot's schema, since the current one may have Frazil's own columns already.
    let columns = snapshot.schema(&table.metadata).ok().and_then(|schema| usual_columns(&schema));
    let columns = columns.filter(|_| table.property(CREATED_AS).is_none());
    let sign = writer
        .map(|(_, name)| format!("{name} has written to the table"))
        .or(columns.map(|[_, offset]| format!("the table has rows and a column `{offset}`")));
    sign.map_or(Ok(()), |sign| {
        Err(Error::configure(format!(
            "{sign}, so its records could be taken twice. Stop the other writer and run `frazil adopt`, \
             or `frazil adopt --unrelated` if the rows are not from this topic"
        )))
    })
}

impl Pipeline {
    /// The other writer must have stopped for good.
    pub async fn adopt(
        &self,
        source: &AdoptionSource,
        own_columns: bool,
        dry_run: bool,
    ) -> Result<Adoption> {
        let adoption =
            retrying(&*self.lake.host, || self.try_adopt(source, own_columns, dry_run)).await;
        adoption.map_err(|error| self.blame(error))
    }

    async fn try_adopt(
        &self,
        source: &AdoptionSource,
        own_columns: bool,
        dry_run: bool,
    ) -> Result<Adoption> {
        let (control_version, stop) = self.read_stop().await?;
        let table = self.existing_table().await?;
        let committed = Committed::read(&table)?;
        let adoption = match source {
            AdoptionSource::Offsets(next_offsets) => {
                Adoption { next_offsets: next_offsets.clone(), ..Adoption::default() }
            }
            AdoptionSource::Columns(names) => self.read_offsets(&table, names.clone()).await?,
        };
        let (topic, now) = (&self.config.topic, self.now());
        let stream = |(partition, next): (&i32, &i64)| {
            let id = StreamId {
                source: topic.clone(),
                generation: committed.generation(topic),
                partition: *partition,
            };
            (
                id,
                Progress {
                    spans: (0..*next).into(),
                    origin: Some(*next),
                    adopted_below: Some(*next),
                    newest: Some(now),
                    ..Progress::default()
                },
            )
        };
        let streams: BTreeMap<_, _> = adoption.next_offsets.iter().map(stream).collect();

        let is_repeat = |(id, progress): (&StreamId, &Progress)| {
            committed.streams.get(id).is_some_and(|old| old.adopted_below == progress.adopted_below)
        };
        if committed.head.is_some() && streams.iter().all(is_repeat) {
            return Ok(adoption);
        }
        let taken = self.taken_by(&table, &committed).await?;
        if taken.values().any(|progress| progress.spans.end() > progress.adopted_below) {
            return Err(Error::configure(
                "Frazil has already taken records of this topic, so it is too late to adopt the table",
            ));
        }
        if !dry_run {
            committed.check_not_rolled_back(&table, false)?;
            self.restate(&table, &committed, &streams, |head| {
                head.without_own_columns = !own_columns
            })
            .await?;
            // Any change to the control item makes warm functions load the table again.
            self.set_stop(control_version, stop).await?;
        }
        Ok(adoption)
    }

    async fn read_offsets(&self, table: &Table, names: Option<[String; 2]>) -> Result<Adoption> {
        let advice = "name them with --partition-column and --offset-column, or give each partition's next offset with --offsets";
        let names = names.or_else(|| usual_columns(table.schema()));
        let [partition, offset] = names.ok_or_else(|| {
            Error::configure(format!("the table has no offset columns of a usual name: {advice}"))
        })?;
        let mut held = Held::new(&self.config, &self.config.topic);
        self.add_held(
            &mut held,
            table,
            table.metadata.current_snapshot(),
            [&partition, &offset, ""],
        )
        .await?;
        if held.streams.is_empty() && table.total("total-records") != Some(0) {
            return Err(Error::configure(format!(
                "no row has numbers in `{partition}` and `{offset}`: {advice}"
            )));
        }
        let mut adoption = Adoption { columns: Some([partition, offset]), ..Adoption::default() };
        for ((_, partition), offsets) in held.streams {
            let (first, last) =
                offsets.all.min().zip(offsets.all.max()).expect("a row put it here");
            adoption.next_offsets.insert(partition, last as i64 + 1);
            adoption.doubled += offsets.doubled.len();
            adoption.absent += last + 1 - first - offsets.all.len();
        }
        Ok(adoption)
    }
}
