//! A table's life on the default schedule: a commit each minute, maintenance every fifteen.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use frazil_pipeline::batch::Batch;
use frazil_pipeline::{Deadline, Pipeline};
use frazil_table::Host;

use super::{World, calm_pipeline, in_paused_time};
use crate::records;

const MINUTE: Duration = Duration::from_secs(60);
const MAINTENANCE_MINUTES: usize = 15;

#[derive(Debug, Default)]
pub struct Life {
    /// Each commit's real time and its number of requests.
    pub commits: Vec<(Duration, u64)>,
    pub largest_metadata: usize,
    pub most_manifests: usize,
    pub bytes_ingested: u64,
    /// Ingest's files included.
    pub bytes_written: u64,
    /// The rest is as of two idle days after the last commit.
    pub unreferenced: usize,
    pub rows: u64,
    pub data_files: usize,
    pub partitions: usize,
}

/// Each commit takes one batch of `rows` of the lines.
pub fn live(commits: usize, rows: usize, lines: &[String], settings: &str) -> Life {
    in_paused_time(async {
        let world = World::new(0);
        let [ingest, commit, compact] = [(); 3].map(|()| calm_pipeline(&world, settings));
        let mut life = Life::default();
        for minute in 0..commits + 2 * 24 * 60 {
            tokio::time::sleep(MINUTE).await;
            if minute < commits {
                life.take_batch(
                    &world,
                    &ingest,
                    records::dealt("t", lines, 6, minute * rows..(minute + 1) * rows),
                )
                .await;
                life.commit(&world, &commit).await;
            }
            if minute % MAINTENANCE_MINUTES == MAINTENANCE_MINUTES - 1 {
                compact.maintain(Deadline::NONE).await.unwrap();
            }
        }
        let table = compact.status().await.unwrap().main.unwrap();
        let bytes_written = world.state().data_bytes_written;
        Life {
            bytes_written,
            unreferenced: unreferenced(&world, &compact).await,
            rows: table.rows,
            data_files: table.data_files,
            partitions: table.partitions,
            ..life
        }
    })
}

impl Life {
    async fn take_batch(&mut self, world: &World, pipeline: &Pipeline, batch: Batch) {
        let batch = records::restamped(batch, |_| world.now());
        let before = world.state().data_bytes_written;
        pipeline.ingest(&batch, Deadline::NONE).await.unwrap();
        self.bytes_ingested += world.state().data_bytes_written - before;
    }

    async fn commit(&mut self, world: &World, pipeline: &Pipeline) {
        let (started, requests) = (Instant::now(), world.state().requests);
        pipeline.commit(Deadline::NONE).await.unwrap();
        self.commits.push((started.elapsed(), world.state().requests - requests));

        let table = pipeline.load_table().await.unwrap().unwrap();
        self.most_manifests = self
            .most_manifests
            .max(pipeline.lake.manifests().current_list(&table).await.unwrap().len());
        self.largest_metadata =
            self.largest_metadata.max(world.state().objects[&table.metadata_location].0.len());
    }
}

async fn unreferenced(world: &World, pipeline: &Pipeline) -> usize {
    let (table, manifests) =
        (pipeline.load_table().await.unwrap().unwrap(), pipeline.lake.manifests());
    let mut referenced: HashSet<_> =
        table.metadata.metadata_log().iter().map(|earlier| earlier.metadata_file.clone()).collect();
    referenced.insert(table.metadata_location.clone());
    for snapshot in table.metadata.snapshots() {
        referenced.insert(snapshot.manifest_list().into());
        referenced.extend(
            manifests.list(snapshot).await.unwrap().into_iter().map(|manifest| manifest.path),
        );
        referenced.extend(
            manifests
                .live_in(snapshot)
                .await
                .unwrap()
                .into_iter()
                .map(|entry| entry.file.path.clone()),
        );
    }
    let objects = &world.state().objects;
    assert!(referenced.iter().all(|url| objects.contains_key(url)));
    objects.len() - referenced.len()
}
