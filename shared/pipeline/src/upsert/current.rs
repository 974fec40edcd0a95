//! What one data file holds of a round's keys, and which of its rows a truncate removes.

use std::sync::Arc;

use frazil_table::deletes::DeleteLoader;
use frazil_table::lookup::Keys;
use frazil_table::manifest::{Content, DataFile};
use frazil_table::scan::fetch;
use frazil_table::{Lake, Scalar, Table};
use roaring::RoaringTreemap;
use tokio::sync::Semaphore;

use super::Stamp;
use crate::{Result, columns};

const LARGE_FILE_BYTES: u64 = 8 << 20;

/// Positions, each with the number of its key.
pub(super) type Hits = Arc<[(u64, u32)]>;

pub(super) struct Search {
    pub lake: Lake,
    pub table: Table,
    pub keys: Arc<Keys>,
    pub first_topic: String,
    pub truncates: Vec<Stamp>,
    /// The timestamp of the oldest change. No row that is older can outrank one.
    pub oldest_change: Option<i64>,
    /// A permit for each core. Searching more large files at once would only take more memory.
    pub large_files: Semaphore,
}

#[derive(Default)]
pub(super) struct Findings {
    pub hits: Hits,
    /// One for each hit, if any is recent enough to matter.
    pub stamps: Vec<Stamp>,
    pub deleted: RoaringTreemap,
    pub truncated: RoaringTreemap,
}

impl Search {
    /// In milliseconds.
    fn newest_in(&self, file: &DataFile) -> i64 {
        let field = self.table.schema().field_by_name_case_insensitive(columns::TIMESTAMP);
        match field.and_then(|field| file.bounds(field)) {
            Some((_, Scalar::Long(micros))) => micros / 1000,
            _ => i64::MAX,
        }
    }

    /// `known` are the hits of an earlier attempt: a file's rows never change.
    pub async fn examine(
        self: Arc<Self>,
        file: Arc<DataFile>,
        mut deletes: Vec<Arc<DataFile>>,
        known: Option<Hits>,
    ) -> Result<Findings> {
        let (lake, newest) = (&self.lake, self.newest_in(&file));
        let mut findings = Findings::default();
        if self.truncates.iter().any(|truncate| truncate.time.is_none_or(|time| newest < time)) {
            findings.truncated.insert_range(0..file.rows);
            return Ok(findings);
        }
        let _turn = self.large_files.acquire_many((file.size > LARGE_FILE_BYTES).into()).await;
        findings.hits = match known {
            Some(hits) => hits,
            None if self.keys.may_be_in(&file) => self.keys.find(lake, &file).await?.into(),
            None => Hits::default(),
        };
        let stamps_at = async |positions: &RoaringTreemap| -> Result<_> {
            let rows = fetch(lake, &file, positions, &Stamp::format(&self.table)?).await?;
            Ok(Stamp::of_rows(&rows, &self.first_topic))
        };
        if !self.truncates.is_empty() {
            let stamps = stamps_at(&(0..file.rows).collect()).await?;
            let goes =
                |stamp: &Stamp| self.truncates.iter().any(|truncate| !stamp.outlasts(*truncate));
            findings.truncated = (0..)
                .zip(&stamps)
                .filter(|(_, stamp)| goes(stamp))
                .map(|(position, _)| position)
                .collect();
        }
        if findings.hits.is_empty() && findings.truncated.is_empty() {
            return Ok(findings);
        }
        // Deleting a row again that an equality delete has removed does no harm.
        deletes.retain(|delete| delete.content == Content::PositionDeletes);
        findings.deleted =
            DeleteLoader::new(&lake.storage, &self.table).filter(&file, &deletes).await?.positions;
        if !findings.hits.is_empty() && self.oldest_change.is_some_and(|oldest| newest > oldest) {
            findings.stamps =
                stamps_at(&findings.hits.iter().map(|(position, _)| *position).collect()).await?;
        }
        Ok(findings)
    }
}
