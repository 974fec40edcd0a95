//! One `[[pipeline]]`: a topic and the table that it feeds.

use std::collections::HashSet;
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use iceberg::spec::{FormatVersion, NestedFieldRef};

use crate::columns;
use crate::maintenance::Maintenance;
use crate::partition::PartitionTerm;
use crate::section::Section;

const MIB: u64 = 1 << 20;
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
    pub maintenance: Maintenance,
    pub start: Start,
    pub consumer_group: String,
    pub batch_size: usize,
    pub batch_window: Duration,
    pub commit_interval: Duration,
}

/// What becomes of a record with a value that its column cannot hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Misfits {
    Rescue,
    DeadLetter,
}

/// Where a pipeline that has never read its topic begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    At(DateTime<Utc>),
}

impl FromStr for Start {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let midnight = |date: NaiveDate| date.and_time(NaiveTime::MIN).and_utc();
        match text.to_lowercase().as_str() {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            _ => text.parse().or_else(|_| text.parse().map(midnight)).map(Self::At).map_err(|_| {
                "expected earliest, latest, a UTC date, or a time with its zone such as \
                 2026-03-01T08:00:00Z"
                    .into()
            }),
        }
    }
}

impl Pipeline {
    pub fn dead_letter_table(&self) -> String {
        format!("{}{DEAD_LETTER_SUFFIX}", self.table)
    }

    pub(crate) fn read_all(root: &mut Section, on_glue: bool) -> Vec<Self> {
        let sections = root.sections("pipeline");
        if sections.is_empty() {
            root.complain("the file needs a [[pipeline]] with a `topic` and a `table`");
        }
        let (mut tables, mut names) = (HashSet::new(), HashSet::new());
        let mut pipelines = Vec::new();
        for mut section in sections {
            let Some(pipeline) = Self::read(&mut section, on_glue) else { continue };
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

    fn read(section: &mut Section, on_glue: bool) -> Option<Self> {
        section.require("topic", "taxi.raw_trips");
        section.require("table", "bronze.raw_trips");
        let topic = section.text_as("topic", topic_name);
        let table = section.text_as("table", |text| table_name(text, on_glue));
        let table_or_blank = table.clone().unwrap_or_default();
        section.choice("format", &[("json", ())], &["avro", "protobuf", "debezium", "raw"]);
        section.choice("mode", &[("append", ())], &["upsert"]);
        section.unsupported("key");
        section.unsupported("derive");

        let columns = columns::read(section);
        let misfits = [("rescue", Misfits::Rescue), ("dead_letter", Misfits::DeadLetter)];
        let seconds = Duration::from_secs;
        let interval = Duration::from_millis(10)..=seconds(900);
        let pipeline = Self {
            name: section.text("name").unwrap_or(table_or_blank.clone()),
            topic: topic.clone().unwrap_or_default(),
            partition_by: PartitionTerm::read_all(section, &columns),
            columns,
            max_columns: section.integer("max_columns", 0..=10_000).unwrap_or(1000) as usize,
            misfits: section.choice("misfits", &misfits, &[]).unwrap_or(Misfits::Rescue),
            format_version: match section.integer("format_version", 2..=3) {
                Some(3) => FormatVersion::V3,
                _ => FormatVersion::V2,
            },
            maintenance: Maintenance::read(section),
            start: read_start(section).unwrap_or(Start::Earliest),
            consumer_group: section
                .text("consumer_group")
                .unwrap_or(format!("frazil.{table_or_blank}")),
            batch_size: section.size("batch_size", 1024..=512 * MIB).unwrap_or(16 * MIB) as usize,
            batch_window: section.duration("batch_window", interval.clone()).unwrap_or(seconds(5)),
            commit_interval: section.duration("commit_interval", interval).unwrap_or(seconds(10)),
            table: table_or_blank,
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

/// TOML has times of its own, so the quotes are optional.
fn read_start(section: &mut Section) -> Option<Start> {
    let value = section.value("start")?;
    let Some(time) = value.get_ref().as_datetime() else {
        return section.convert_text("start", value, str::parse);
    };
    let complain = |why| section.problems.add(value.span().start, format!("`start`: {why}"));
    time.to_string().parse().map_err(complain).ok()
}

fn topic_name(text: &str) -> Result<String, String> {
    let legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if text.len() <= 249 && text.chars().all(legal) {
        Ok(text.into())
    } else {
        Err("a Kafka topic's name has up to 249 letters, digits, dots, underscores and hyphens"
            .into())
    }
}

fn table_name(text: &str, on_glue: bool) -> Result<String, String> {
    let parts: Vec<&str> = text.split('.').collect();
    let legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || (c == '-' && !on_glue);
    let fits = |part: &&str| (1..=240).contains(&part.len()) && part.chars().all(legal);
    if parts.len() < 2 || (on_glue && parts.len() > 2) {
        Err("expected a namespace and a name, such as \"bronze.raw_trips\"".into())
    } else if !parts.iter().all(fits) {
        let hyphens = if on_glue { "" } else { ", hyphens" };
        Err(format!(
            "each part of a table's name has 1 to 240 letters, digits{hyphens} and underscores"
        ))
    } else if on_glue {
        // Glue itself folds names to lower case.
        Ok(text.to_lowercase())
    } else {
        Ok(text.into())
    }
}
