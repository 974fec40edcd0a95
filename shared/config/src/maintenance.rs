//! A pipeline's settings for keeping its tables tidy.

use std::time::Duration;

use crate::CatalogTraits;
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
    pub(crate) fn read(section: &mut Section, catalog: CatalogTraits) -> Self {
        let (own, own_only) =
            (!catalog.maintains_tables, "a catalog that leaves maintenance to Frazil");
        let has_retain_by = section.has("retain_by");
        Self {
            target_file_size: section
                .key("target_file_size", "The size that compaction aims for.")
                .only_with(own, own_only)
                .otherwise("the table's, or `128MiB`")
                .size(1 << 20..=4 << 30),
            sort_by: section
                .key("sort_by", "The columns that compaction sorts by: ascending, nulls first. `[]` clears the order.")
                .otherwise("the table's order")
                .list_as(column_name),
            bloom_filter: section
                .key("bloom_filter", "Columns that get Parquet bloom filters.")
                .list_as(column_name)
                .unwrap_or_default(),
            keep_snapshots_for: section
                .key("keep_snapshots_for", "The age at which snapshots expire.")
                .only_with(own, own_only)
                .otherwise("the table's, or `1d`")
                .duration(HOUR..=CENTURY),
            max_snapshots: section
                .key("max_snapshots", "How many snapshots the main branch keeps.")
                .otherwise("500; no limit if an age is set; 10,000 if the catalog maintains tables")
                .integer(1..=1_000_000),
            retain: section
                .key("retain", "The age at which rows are dropped.")
                .only_with(own, own_only)
                .otherwise("for ever")
                .required_if(has_retain_by, "90d")
                .duration(24 * HOUR..=CENTURY),
            retain_by: section
                .key("retain_by", "The date or timestamp column that gives a row's age. Needs `retain`.")
                .only_with(own, own_only)
                .otherwise("`_kafka_timestamp`")
                .text_as(column_name),
        }
    }
}
