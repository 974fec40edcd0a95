//! Sets of records, told apart by Frazil's columns.

use arrow_array::RecordBatch;
use foldhash::HashMap;
use frazil_table::Table;
use frazil_table::scan::scan;
use roaring::RoaringTreemap;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Pipeline, Result, columns};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stream {
    topic: u64,
    generation: i64,
    partition: i64,
    /// For a file's lines: when it was read. Those stored with a generation of 0 have nothing else
    /// to tell their files apart.
    time: i64,
}

#[derive(Clone, Copy)]
pub(super) struct Place(Stream, u64);

impl Place {
    /// Its partition and offset, if it is in this generation of this topic.
    pub fn within(self, topic: &str, generation: i32) -> Option<(i32, i64)> {
        let Self(stream, offset) = self;
        ((stream.topic, stream.generation) == (xxh3_64(topic.as_bytes()), generation.into()))
            .then_some((stream.partition as i32, offset as i64))
    }
}

#[derive(Default)]
pub(super) struct Places(HashMap<Stream, RoaringTreemap>);

impl Places {
    pub fn extend(&mut self, places: impl Iterator<Item = Option<Place>>) {
        for Place(stream, offset) in places.flatten() {
            self.0.entry(stream).or_default().insert(offset);
        }
    }

    pub fn contains(&self, Place(stream, offset): Place) -> bool {
        self.0.get(&stream).is_some_and(|offsets| offsets.contains(offset))
    }
}

pub(super) fn place_ids(table: &Table) -> Vec<i32> {
    let fields = table.schema().as_struct().fields().iter();
    fields.filter(|field| columns::is_place(&field.name)).map(|field| field.id).collect()
}

impl Pipeline {
    /// `None` for another writer's row.
    pub(super) fn places(&self, rows: &RecordBatch) -> Vec<Option<Place>> {
        let [partitions, offsets, generations, times] =
            [columns::PARTITION, columns::OFFSET, columns::GENERATION, columns::TIMESTAMP]
                .map(|name| columns::longs(rows, name));
        let topic = columns::topics(rows, &self.config.topics[0]);
        itertools::izip!(0.., &partitions, &offsets, &generations, &times)
            .map(|(row, partition, offset, generation, time)| {
                let stream = Stream {
                    topic: xxh3_64(topic(row).as_bytes()),
                    generation: generation.unwrap_or(0),
                    partition: partition?,
                    time: time.filter(|_| partition < Some(0)).unwrap_or(0),
                };
                Some(Place(stream, offset? as u64))
            })
            .collect()
    }

    pub(super) async fn places_in(&self, table: Option<&Table>) -> Result<Places> {
        let mut places = Places::default();
        if let Some(table) = table.filter(|table| !place_ids(table).is_empty()) {
            let live = self.lake.manifests().live(table).await?;
            let visit = |rows| places.extend(self.places(&rows).into_iter());
            scan(&self.lake, table, &live, &place_ids(table), visit).await?;
        }
        Ok(places)
    }
}
