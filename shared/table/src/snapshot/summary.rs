//! The counts in a snapshot's summary.

use std::sync::Arc;

use iceberg::spec::Summary;

use super::NewSnapshot;
use crate::Table;
use crate::manifest::{Content, DataFile};

/// Each count's name, the word for taking from it, and a file's share of it.
type Count = (&'static str, &'static str, fn(&DataFile) -> u64);

const COUNTS: [Count; 6] = [
    ("data-files", "deleted", |file| u64::from(file.content == Content::Data)),
    ("records", "deleted", |file| rows_if(file, Content::Data)),
    ("files-size", "removed", |file| file.content_size.map_or(file.size, |size| size as u64)),
    ("delete-files", "removed", |file| u64::from(file.content != Content::Data)),
    ("position-deletes", "removed", |file| rows_if(file, Content::PositionDeletes)),
    ("equality-deletes", "removed", |file| rows_if(file, Content::EqualityDeletes)),
];

fn rows_if(file: &DataFile, content: Content) -> u64 {
    if file.content == content { file.rows } else { 0 }
}

pub(super) fn summarise(snapshot: &NewSnapshot, base: &Table) -> Summary {
    let mut properties = snapshot.remarks.clone();
    properties.insert("engine-name".into(), "frazil".into());
    for (name, removal, share) in COUNTS {
        let sum = |files: &[Arc<DataFile>]| files.iter().map(|file| share(file)).sum::<u64>();
        let (added, removed) = (sum(&snapshot.added), sum(&snapshot.removed));
        for (change, count) in
            [("added", added), (removal, removed)].into_iter().filter(|(_, count)| *count > 0)
        {
            properties.insert(format!("{change}-{name}"), count.to_string());
        }
        // A total that an earlier writer left out cannot be carried on.
        let key = format!("total-{name}");
        if let Some(total) = base.total(&key).and_then(|total| (total + added).checked_sub(removed))
        {
            properties.insert(key, total.to_string());
        }
    }
    Summary { operation: snapshot.operation.clone(), additional_properties: properties }
}
