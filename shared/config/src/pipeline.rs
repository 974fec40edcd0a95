//! One `[[pipeline]]`: a topic and the table that it feeds.

use std::collections::HashSet;

use iceberg::spec::{FormatVersion, NestedFieldRef};

use crate::address::{table_name, topic_name};
use crate::section::Section;
use crate::{CatalogTraits, Maintenance, PartitionTerm, Reading, columns};

const DEAD_LETTER_SUFFIX: &str = "_dead_letters";

#[derive(Debug, Clone)]
pub struct Pipeline {
    pub name: String,
    pub topic: String,
    /// `namespace.table`
    pub table: String,
    /// `None` leaves an existing table's partitioning alone, and gives a new one the default.
    pub partition_by: Option<Vec<PartitionTerm>>,
    /// Declared columns. Their field ids are placeholders.
    pub columns: Vec<NestedFieldRef>,
    pub max_columns: usize,
    pub misfits: Misfits,
    pub format_version: FormatVersion,
    pub reading: Reading,
    pub maintenance: Maintenance,
    pub catalog: CatalogTraits,
}

/// What becomes of a record with a value that its column cannot hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Misfits {
    Rescue,
    DeadLetter,
}

impl Pipeline {
    pub fn dead_letter_table(&self) -> String {
        format!("{}{DEAD_LETTER_SUFFIX}", self.table)
    }

    /// That of `frazil run`.
    pub fn consumer_group(&self) -> String {
        self.reading.consumer_group.clone().unwrap_or(format!("frazil.{}", self.table))
    }

    pub(crate) fn read_all(root: &mut Section, catalog: CatalogTraits) -> Vec<Self> {
        let sections = root.sections("pipeline", "A topic and its table. Several pipelines may read one topic, but no two may write one table.");
        if sections.is_empty() {
            root.complain("the file needs a [[pipeline]] with a `topic` and a `table`");
        }
        let (mut tables, mut names) = (HashSet::new(), HashSet::new());
        let mut pipelines = Vec::new();
        for mut section in sections {
            let Some(pipeline) = Self::read(&mut section, catalog) else { continue };
            let mut written = [pipeline.table.clone(), pipeline.dead_letter_table()].into_iter();
            if let Some(table) = written.find(|table| !tables.insert(table.to_lowercase())) {
                section.complain(format!("another pipeline already writes to `{table}`"));
            } else if !names.insert(pipeline.name.to_lowercase()) {
                section.complain(format!("another pipeline is already named `{}`", pipeline.name));
            }
            pipelines.push(pipeline);
        }
        pipelines
    }

    fn read(section: &mut Section, catalog: CatalogTraits) -> Option<Self> {
        let topic =
            section.key("topic", "The Kafka topic.").required("taxi.raw_trips").text_as(topic_name);
        let table = section
            .key("table", "`namespace.name`. Each part has 1 to 240 ASCII letters, digits, underscores or hyphens. On Glue and S3 Tables: one namespace level, no hyphens, folded to lower case.")
            .required("bronze.raw_trips")
            .text_as(|text| table_name(text, catalog.on_aws));
        let name = section
            .key("name", "Selects the pipeline in `--pipeline` and in events.")
            .otherwise("the `table`")
            .text();
        section.key("format", "How values are encoded.").default("json").choice(&[("json", ())]);
        section
            .key("mode", "What a record does to the table.")
            .default("append")
            .choice(&[("append", ())]);
        let columns = columns::read(section, catalog);
        let pipeline = Self {
            name: name.or(table.clone()).unwrap_or_default(),
            topic: topic.clone().unwrap_or_default(),
            table: table.clone().unwrap_or_default(),
            partition_by: PartitionTerm::read_all(section, &columns),
            columns,
            max_columns: section
                .key("max_columns", "No column is added past this many leaf columns, not counting Frazil's own. 0 turns inference off.")
                .default("1000")
                .integer(0..=10_000)
                .unwrap_or_default(),
            misfits: section
                .key("misfits", "What a [value that fits no column](data.md#rescued-values) does to its record.")
                .default("rescue")
                .choice(&[("rescue", Misfits::Rescue), ("dead_letter", Misfits::DeadLetter)])
                .unwrap_or(Misfits::Rescue),
            format_version: match section.key("format_version", "The Iceberg format of tables that Frazil creates.").default("2").integer(2..=3) {
                Some(3) => FormatVersion::V3,
                _ => FormatVersion::V2,
            },
            reading: Reading::read(section),
            maintenance: Maintenance::read(section, catalog),
            catalog,
        };
        if pipeline.format_version < FormatVersion::V3
            && pipeline.columns.iter().any(|field| columns::has_nanoseconds(&field.field_type))
        {
            section.complain("a column in nanoseconds needs `format_version = 3`");
        }
        section.finish();
        topic.and(table).and(Some(pipeline))
    }
}

/// Those of `all` whose pipeline has this name, or all of them.
pub fn select<'a, T>(
    all: &'a [T],
    config: fn(&T) -> &Pipeline,
    name: Option<&str>,
) -> Result<Vec<&'a T>, String> {
    let Some(name) = name else { return Ok(all.iter().collect()) };
    matching(all, "is named", name, |item| &config(item).name, str::eq_ignore_ascii_case)
}

pub fn reading_topic<'a, T>(
    all: &'a [T],
    config: fn(&T) -> &Pipeline,
    topic: &str,
) -> Result<Vec<&'a T>, String> {
    matching(all, "reads the topic", topic, |item| &config(item).topic, str::eq)
}

fn matching<'a, T>(
    all: &'a [T],
    relation: &str,
    wanted: &str,
    key: impl Fn(&'a T) -> &'a str,
    same: fn(&str, &str) -> bool,
) -> Result<Vec<&'a T>, String> {
    let found: Vec<_> = all.iter().filter(|item| same(key(item), wanted)).collect();
    if found.is_empty() {
        let hint = crate::nearest(wanted, all.iter().map(key)).unwrap_or_default();
        return Err(format!("no pipeline {relation} {wanted:?}; the nearest is {hint:?}"));
    }
    Ok(found)
}
