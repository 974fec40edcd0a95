//! Removes the rows of some records from a derived table or from its dead letters.

use frazil_ledger::Spans;
use frazil_table::deletes::{DeleteIndex, DeleteLoader, write_deletes};
use frazil_table::manifest::Content;
use frazil_table::parquet::FileFormat;
use frazil_table::scan::fetch;
use frazil_table::snapshot::NewSnapshot;
use iceberg::spec::Operation;
use roaring::RoaringTreemap;

use super::places::{Place, place_ids};
use crate::deadline::{require_committed, retrying};
use crate::{Pipeline, Result};

impl Pipeline {
    /// Does nothing if there is no such table.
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
        let format = FileFormat::of_columns(&table, &place_ids(&table))?;
        let manifests = lake.manifests();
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
        let goes = |place: Place| {
            place.within(topic, generation).is_some_and(|(partition, offset)| {
                offsets.get(&partition).is_some_and(|gone| gone.contains(offset))
            })
        };
        for name in self.config.derived.iter().flat_map(frazil_config::Derive::tables) {
            self.retract(&name, goes).await?;
        }
        Ok(())
    }
}
