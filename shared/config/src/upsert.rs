//! `mode`, and the settings of a table that holds one row for each key.

use crate::Format;
use crate::columns::split_path;
use crate::section::Section;

#[derive(Debug, Clone)]
pub struct Upsert {
    /// `None` goes by the Kafka key.
    pub key: Option<Vec<String>>,
    pub soft_deletes: bool,
}

impl Upsert {
    /// `None` for a pipeline that appends.
    pub(crate) fn read(section: &mut Section, format: Format) -> Option<Self> {
        let upserts = section
            .key("mode", "`append` adds a row for each record. `upsert` [keeps one row for each key](upserts.md).")
            .otherwise("`upsert` for Debezium, else `append`")
            .choice(&[("append", false), ("upsert", true)])
            .unwrap_or(format == Format::Debezium);
        let key = section
            .key("key", "The top-level columns that identify a row.")
            .only_with(upserts, "`mode = \"upsert\"`")
            .otherwise("the fields of the Kafka key")
            .list_as(|text| match &*split_path(text)? {
                [name] => Ok(name.clone()),
                _ => Err("a key is made of top-level columns".into()),
            });
        if key.as_ref().is_some_and(Vec::is_empty) {
            section.complain("`key` names no column");
        }
        let soft_deletes = section
            .key(
                "soft_deletes",
                "A deleted row stays, with its last values and `_kafka_tombstone` true.",
            )
            .only_with(upserts, "`mode = \"upsert\"`")
            .flag();
        upserts.then_some(Self { key, soft_deletes })
    }
}
