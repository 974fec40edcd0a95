//! A pipeline's settings for keeping its tables tidy.

use std::time::Duration;

use crate::columns::column_name;
use crate::section::Section;

const HOUR: Duration = Duration::from_secs(3600);
const CENTURY: Duration = Duration::from_secs(3_155_760_000);

/// What is `None` follows the table's own properties, or else the default.
#[derive(Debug, Clone, Default)]
pub struct Maintenance {
    pub target_file_size: Option<u64>,
    pub sort_by: Option<Vec<String>>,
    pub bloom_filter: Vec<String>,
    pub keep_snapshots_for: Option<Duration>,
    pub max_snapshots: Option<usize>,
    /// Rows older than this are dropped.
    pub retain: Option<Duration>,
    /// The column that gives a row's age.
    pub retain_by: Option<String>,
}

impl Maintenance {
    pub(crate) fn read(section: &mut Section) -> Self {
        if section.has("retain_by") {
            section.require("retain", "90d");
        }
        Self {
            target_file_size: section.size("target_file_size", 1 << 20..=4 << 30),
            sort_by: section.list_as("sort_by", column_name),
            bloom_filter: section.list_as("bloom_filter", column_name).unwrap_or_default(),
            keep_snapshots_for: section.duration("keep_snapshots_for", HOUR..=CENTURY),
            max_snapshots: section
                .integer("max_snapshots", 1..=1_000_000)
                .map(|count| count as usize),
            retain: section.duration("retain", 24 * HOUR..=CENTURY),
            retain_by: section.text_as("retain_by", column_name),
        }
    }
}
