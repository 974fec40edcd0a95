//! The offsets that a table's rows really have.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Int64Array, RecordBatch};
use arrow_schema::DataType;
use frazil_ledger::Spans;
use frazil_table::Table;
use frazil_table::manifest::Manifests;
use frazil_table::scan::scan;
use iceberg::spec::SnapshotRef;
use roaring::RoaringTreemap;

use crate::committed::Committed;
use crate::ingest::DEAD_LETTER_FORMAT;
use crate::{Error, Pipeline, Result, columns, commit};

/// By generation and partition.
#[derive(Default)]
pub(super) struct Held(pub BTreeMap<(i32, i32), Offsets>);

#[derive(Default, Clone)]
pub(super) struct Offsets {
    pub all: RoaringTreemap,
    pub doubled: RoaringTreemap,
}

pub fn spans_of(offsets: &RoaringTreemap) -> Spans {
    offsets.iter().map(|offset| offset as i64..offset as i64 + 1).collect()
}

impl Held {
    pub fn of(&self, generation: i32, partition: i32) -> Offsets {
        self.0.get(&(generation, partition)).cloned().unwrap_or_default()
    }

    /// `names` are those of the partition, offset and generation columns. Rows without a position
    /// are another writer's, or came from a file.
    fn add(&mut self, rows: &RecordBatch, names: [&str; 3]) {
        let flat = rows.normalize(".", None).expect("only the depth can be wrong");
        let [partitions, offsets, generations] = names.map(|name| longs(&flat, name));
        for (partition, offset, generation) in itertools::izip!(&partitions, &offsets, &generations)
        {
            if let (Some(partition @ 0..), Some(offset @ 0..)) = (partition, offset) {
                let held =
                    self.0.entry((generation.unwrap_or(0) as i32, partition as i32)).or_default();
                if !held.all.insert(offset as u64) {
                    held.doubled.insert(offset as u64);
                }
            }
        }
    }
}

/// Null where there is no such column.
fn longs(rows: &RecordBatch, name: &str) -> Int64Array {
    let longs = columns::by_name(rows, name)
        .and_then(|column| arrow_cast::cast(column, &DataType::Int64).ok());
    longs.map_or(Int64Array::new_null(rows.num_rows()), |longs| {
        longs.as_primitive::<Int64Type>().clone()
    })
}

pub(super) const OWN_NAMES: [&str; 3] = [columns::PARTITION, columns::OFFSET, columns::GENERATION];

impl Pipeline {
    pub(super) async fn add_held(
        &self,
        held: &mut Held,
        table: &Table,
        snapshot: Option<&SnapshotRef>,
        names: [&str; 3],
    ) -> Result<()> {
        let ids = names
            .map(|name| table.schema().field_by_name_case_insensitive(name).map(|field| field.id));
        if let Some((name, _)) = names.iter().zip(ids).take(2).find(|(_, id)| id.is_none()) {
            return Err(Error::configure(format!(
                "{} has no column `{name}`, so its rows' offsets cannot be read",
                table.name
            )));
        }
        let Some(snapshot) = snapshot else { return Ok(()) };
        let live = Manifests::new(self.lake.storage.clone()).live_in(snapshot).await?;
        let ids: Vec<i32> = ids.into_iter().flatten().collect();
        Ok(scan(&self.lake, table, &live, &ids, |rows| held.add(&rows, names)).await?)
    }

    /// Rows and dead letters, delivered or not.
    pub(super) async fn held(&self, table: &Table, committed: &Committed) -> Result<Held> {
        let mut held = Held::default();
        self.add_held(&mut held, table, table.metadata.current_snapshot(), OWN_NAMES).await?;
        if let Some(dead_letters) = self.lake.catalog.load(&self.config.dead_letter_table()).await?
        {
            self.add_held(
                &mut held,
                &dead_letters,
                dead_letters.metadata.current_snapshot(),
                OWN_NAMES,
            )
            .await?;
        }
        // They may have been delivered by now, which is no doubling.
        let mut owed = Held::default();
        for file in committed.outbox.values() {
            let batches =
                commit::read_pending(&self.lake, file, &BTreeMap::new(), &DEAD_LETTER_FORMAT)
                    .await?;
            batches.iter().for_each(|rows| owed.add(rows, OWN_NAMES));
        }
        owed.0
            .into_iter()
            .for_each(|(stream, offsets)| held.0.entry(stream).or_default().all |= offsets.all);
        Ok(held)
    }
}
