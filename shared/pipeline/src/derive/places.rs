//! Sets of records, told apart by Frazil's columns, and the removal of their rows from a table.

use std::collections::HashMap;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use frazil_ledger::Spans;
use frazil_table::deletes::{DeleteIndex, DeleteLoader, write_deletes};
use frazil_table::manifest::{Content, Manifests};
use frazil_table::parquet::FileFormat;
use frazil_table::scan::{fetch, scan};
use frazil_table::snapshot::NewSnapshot;
use frazil_table::{Table, schema};
use iceberg::spec::Operation;
use roaring::RoaringTreemap;
use xxhash_rust::xxh3::xxh3_64;

use crate::deadline::{require_committed, retrying};
use crate::recovery::longs;
use crate::{Pipeline, Result, columns};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stream {
    topic: u64,
    generation: i64,
    partition: i64,
    /// For lines of a file, which all have one partition: when it was read.
    time: i64,
}

#[derive(Clone, Copy)]
pub(super) struct Place(Stream, u64);

#[derive(Default)]
pub(super) struct Places(HashMap<Stream, RoaringTreemap>);

impl Places {
    pub fn insert(&mut self, Place(stream, offset): Place) {
        self.0.entry(stream).or_default().insert(offset);
    }

    pub fn contains(&self, Place(stream, offset): Place) -> bool {
        self.0.get(&stream).is_some_and(|offsets| offsets.contains(offset))
    }
}

fn place_ids(table: &Table) -> Vec<i32> {
    let fields = table.schema().as_struct().fields().iter();
    fields.filter(|field| columns::is_place(&field.name)).map(|field| field.id).collect()
}

impl Pipeline {
    /// `None` for another writer's row.
    pub(super) fn places(&self, rows: &RecordBatch) -> Vec<Option<Place>> {
        let [partitions, offsets, generations, times] =
            [columns::PARTITION, columns::OFFSET, columns::GENERATION, columns::TIMESTAMP]
                .map(|name| longs(rows, name));
        let topics =
            columns::by_name(rows, columns::TOPIC).and_then(|all| all.as_string_opt::<i32>());
        // Rows without a topic are from when the table had only its first.
        let mut topics = topics.into_iter().flatten();
        let place = |(partition, offset, generation, time): (
            Option<i64>,
            Option<i64>,
            Option<i64>,
            Option<i64>,
        )| {
            let topic =
                xxh3_64(topics.next().flatten().unwrap_or(&self.config.topics[0]).as_bytes());
            let time = time.filter(|_| partition < Some(0)).unwrap_or(0);
            Some(Place(
                Stream { topic, generation: generation.unwrap_or(0), partition: partition?, time },
                offset? as u64,
            ))
        };
        itertools::izip!(&partitions, &offsets, &generations, &times).map(place).collect()
    }

    pub(super) async fn places_in(&self, table: Option<&Table>) -> Result<Places> {
        let mut places = Places::default();
        if let Some(table) = table.filter(|table| !place_ids(table).is_empty()) {
            let live = Manifests::new(self.lake.storage.clone()).live(table).await?;
            let visit = |rows| {
                self.places(&rows).into_iter().flatten().for_each(|place| places.insert(place))
            };
            scan(&self.lake, table, &live, &place_ids(table), visit).await?;
        }
        Ok(places)
    }

    /// Deletes the rows of some records from a table, if there is one.
    pub(super) async fn retract(&self, name: &str, goes: impl Fn(Place) -> bool) -> Result<()> {
        retrying(&*self.lake.host, || self.try_retract(name, &goes)).await
    }

    async fn try_retract(&self, name: &str, goes: &impl Fn(Place) -> bool) -> Result<()> {
        let lake = &self.lake;
        let Some(table) =
            lake.catalog.load(name).await?.filter(|table| !place_ids(table).is_empty())
        else {
            return Ok(());
        };
        let format = FileFormat::of_fields(schema::keep_only(
            table.schema().as_struct().fields(),
            &place_ids(&table),
        ))?;
        let manifests = Manifests::new(lake.storage.clone());
        let live = manifests.live(&table).await?;
        let (index, mut loader) =
            (DeleteIndex::new(&live, &table), DeleteLoader::new(&lake.storage, &table));
        let (mut snapshot, mut deletes) = (NewSnapshot::new(lake, Operation::Delete), Vec::new());
        for entry in live.iter().filter(|entry| entry.file.content == Content::Data) {
            let places = self
                .places(&fetch(lake, &entry.file, &(0..entry.file.rows).collect(), &format).await?);
            let going = (0..).zip(places).filter(|(_, place)| place.is_some_and(goes));
            let going: RoaringTreemap = going.map(|(position, _)| position).collect();
            let deleted = loader.filter(&entry.file, &index.files_for(entry)).await?.positions;
            if !going.is_subset(&deleted) {
                snapshot.removed.extend(index.files_only_for(entry));
                match going | deleted {
                    all if all.len() == entry.file.rows => {
                        snapshot.removed.push(entry.file.clone())
                    }
                    some => deletes.push((entry.file.clone(), some)),
                }
            }
        }
        if snapshot.removed.is_empty() && deletes.is_empty() {
            return Ok(());
        }
        snapshot.added = write_deletes(lake, &table, &deletes).await?;
        require_committed(snapshot.commit(lake, &table, &manifests).await?)
    }

    /// For offsets that are about to be taken from Kafka again, by partition.
    pub(crate) async fn retract_derived(
        &self,
        topic: &str,
        generation: i32,
        offsets: &std::collections::BTreeMap<i32, Spans>,
    ) -> Result<()> {
        let goes = |Place(stream, offset): Place| {
            (stream.topic, stream.generation) == (xxh3_64(topic.as_bytes()), generation.into())
                && offsets
                    .get(&(stream.partition as i32))
                    .is_some_and(|gone| gone.contains(offset as i64))
        };
        for name in self.config.derived.iter().flat_map(frazil_config::Derive::tables) {
            self.retract(&name, goes).await?;
        }
        Ok(())
    }
}
