//! Delete files: which data files they apply to, and which rows they remove.

mod filter;
mod vector;
mod write;

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::metadata_columns::RESERVED_FIELD_ID_DELETE_FILE_PATH;

pub use self::filter::{DeleteFilter, DeleteLoader};
pub use self::write::write_deletes;
use crate::manifest::{Content, DataFile, Entry};
use crate::partition::Partition;

/// The delete files of one snapshot.
#[derive(Default)]
pub struct DeleteIndex<'a> {
    by_data_file: HashMap<String, Vec<&'a Entry>>,
    by_partition: HashMap<(i32, &'a Partition), Vec<(&'a Entry, PathRange)>>,
    /// Equality deletes of an unpartitioned spec apply to every partition.
    global: Vec<&'a Entry>,
}

/// The bounds of the paths that a position delete file names, where it has any.
type PathRange = Option<(Vec<u8>, Vec<u8>)>;

impl<'a> DeleteIndex<'a> {
    pub fn new(live: &'a [Entry], table: &crate::Table) -> Self {
        let mut index = Self::default();
        for entry in live.iter().filter(|entry| entry.file.content != Content::Data) {
            let file = &*entry.file;
            let paths = file.metrics.column(RESERVED_FIELD_ID_DELETE_FILE_PATH);
            let range = paths.lower.zip(paths.upper);
            let only_path = range
                .clone()
                .filter(|(lower, upper)| lower == upper)
                .and_then(|(path, _)| String::from_utf8(path).ok());
            let unpartitioned = table
                .metadata
                .partition_spec_by_id(file.spec_id)
                .is_some_and(|spec| spec.is_unpartitioned());
            match file.referenced_data_file.clone().or(only_path) {
                _ if file.content == Content::EqualityDeletes && unpartitioned => {
                    index.global.push(entry)
                }
                Some(path) if file.content == Content::PositionDeletes => {
                    index.by_data_file.entry(path).or_default().push(entry)
                }
                _ => index
                    .by_partition
                    .entry((file.spec_id, &file.partition))
                    .or_default()
                    .push((entry, range)),
            }
        }
        index
    }

    pub fn files_for(&self, data: &Entry) -> Vec<Arc<DataFile>> {
        self.applying_to(data).map(|delete| delete.file.clone()).collect()
    }

    /// Those that name no other data file, and so go when it gets a new one with all its positions.
    pub fn files_only_for(&self, data: &Entry) -> Vec<Arc<DataFile>> {
        let mut files = self.files_for(data);
        files.retain(|delete| delete.referenced_data_file.as_ref() == Some(&data.file.path));
        files
    }

    /// Those that may remove rows of a data file.
    pub fn applying_to(&self, data: &Entry) -> impl Iterator<Item = &'a Entry> {
        let file = &*data.file;
        let in_range = |range: &PathRange| {
            range
                .as_ref()
                .is_none_or(|(lower, upper)| (&**lower..=&**upper).contains(&file.path.as_bytes()))
        };
        let in_partition =
            self.by_partition.get(&(file.spec_id, &file.partition)).into_iter().flatten();
        let in_partition =
            in_partition.filter(|(_, range)| in_range(range)).map(|(entry, _)| entry);
        let candidates = self
            .by_data_file
            .get(&file.path)
            .into_iter()
            .flatten()
            .chain(in_partition)
            .chain(&self.global);
        let is_later = |delete: &&Entry| match delete.file.content {
            Content::EqualityDeletes => delete.sequence_number > data.sequence_number,
            _ => delete.sequence_number >= data.sequence_number,
        };
        candidates.copied().filter(is_later).collect::<Vec<_>>().into_iter()
    }
}
