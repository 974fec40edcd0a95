//! The files of the views that engines have loaded lately. The S3 endpoint serves no others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;
use frazil_pipeline::view::View;
use frazil_table::storage::{Spool, canonical};

/// From the load, or from the last read of one of the view's own files.
const LIFETIME: Duration = Duration::from_secs(600);
/// The table's files cost nothing to keep on offer, and a long query comes to some of them late.
const STORED_LIFETIME: Duration = Duration::from_secs(3600);
/// Past this, the view that has been idle longest ends early.
const MAX_SPOOLED_BYTES: u64 = 8 << 30;

#[derive(Default)]
pub struct Leases(Mutex<Granted>);

#[derive(Default)]
struct Granted {
    /// Each with when it was last used.
    spools: Vec<(Arc<Spool>, Instant)>,
    /// The stored files of the views' current snapshots, each with its size where that is recorded.
    stored: HashMap<String, (Option<u64>, Instant)>,
}

pub enum Leased {
    Spooled(Arc<Spool>),
    Stored { size: Option<u64> },
}

impl Leases {
    fn granted(&self) -> MutexGuard<'_, Granted> {
        self.0.lock().expect("not poisoned")
    }

    pub async fn grant(&self, View { table, lake, spool }: View) -> Result<()> {
        let manifests = lake.manifests();
        let (list, live) = (manifests.current_list(&table).await?, manifests.live(&table).await?);
        let snapshot = table.metadata.current_snapshot().map(|snapshot| snapshot.manifest_list());
        let metadata = list
            .iter()
            .map(|manifest| &*manifest.path)
            .chain(snapshot)
            .chain([&*table.metadata_location]);
        let data = live.iter().map(|entry| (&*entry.file.path, Some(entry.file.size)));
        let files =
            metadata.map(|url| (url, None)).chain(data).filter(|(url, _)| !spool.holds(url));

        let (mut granted, now) = (self.granted(), Instant::now());
        granted.stored.extend(files.map(|(url, size)| (canonical(url), (size, now))));
        granted.spools.sort_by_key(|(_, used)| *used);
        let mut held: u64 = granted.spools.iter().map(|(other, _)| other.bytes_held()).sum();
        granted.spools.retain(|(other, _)| {
            let stays = held + spool.bytes_held() <= MAX_SPOOLED_BYTES;
            held -= if stays { 0 } else { other.bytes_held() };
            stays
        });
        granted.spools.extend((spool.bytes_held() > 0).then_some((spool, now)));
        Ok(())
    }

    pub fn find(&self, url: &str) -> Option<Leased> {
        let (granted, now) = (&mut *self.granted(), Instant::now());
        if let Some((size, used)) = granted.stored.get_mut(url) {
            *used = now;
            return Some(Leased::Stored { size: *size });
        }
        let (spool, used) = granted.spools.iter_mut().rfind(|(spool, _)| spool.holds(url))?;
        *used = now;
        Some(Leased::Spooled(spool.clone()))
    }

    pub async fn keep_expiring(&self) {
        loop {
            tokio::time::sleep(LIFETIME / 60).await;
            let mut granted = self.granted();
            granted.spools.retain(|(_, used)| used.elapsed() < LIFETIME);
            granted.stored.retain(|_, (_, used)| used.elapsed() < STORED_LIFETIME);
        }
    }

    pub fn end_all(&self) {
        *self.granted() = Granted::default();
    }
}
