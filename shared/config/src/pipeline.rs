//! One `[[pipeline]]`: a topic and the table that it feeds.

use std::collections::{BTreeSet, HashSet};

use frazil_decode::Exclusions;
use iceberg::spec::FormatVersion;

use crate::address::dead_letter_table;
use crate::section::Section;
use crate::targets::Target;
use crate::{
    CatalogTraits, Columns, Conversion, Derive, Encoding, Format, Maintenance, PartitionTerm,
    Reading, Route, Upsert, columns, own_names,
};

#[derive(Debug, Clone)]
pub struct Pipeline {
    /// Shared by the pipelines of one table.
    pub name: String,
    pub topic: String,
    /// All that feed the table.
    pub topics: Vec<String>,
    /// `namespace.table`
    pub table: String,
    pub encoding: Encoding,
    /// `None` appends.
    pub upsert: Option<Upsert>,
    /// Whether its table is one of several that a pattern names.
    pub is_patterned: bool,
    pub route: Option<Route>,
    pub derived: Vec<Derive>,
    /// `None` leaves an existing table's partitioning alone, and gives a new one the default.
    pub partition_by: Option<Vec<PartitionTerm>>,
    pub columns: Columns,
    pub excluded: Exclusions,
    pub max_columns: usize,
    pub misfits: Misfits,
    pub is_strict: bool,
    pub format_version: FormatVersion,
    pub reading: Reading,
    pub maintenance: Maintenance,
    pub catalog: CatalogTraits,
}

/// What the rest of the file means for a pipeline.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings {
    pub catalog: CatalogTraits,
    pub has_registry: bool,
    pub through_lambda: Option<Conversion>,
}

/// What becomes of a record with a value that its column cannot hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Misfits {
    Rescue,
    DeadLetter,
    /// Ingest fails until the column is retyped. A value without any column is rescued.
    Stop,
}

impl Misfits {
    fn read(section: &mut Section, is_strict: bool, is_mirror: bool) -> Self {
        let choices =
            [("rescue", Self::Rescue), ("dead_letter", Self::DeadLetter), ("stop", Self::Stop)];
        let meaning =
            "What a [value that fits no column](data.md#rescued-values) does to its record.";
        let chosen = section
            .key("misfits", meaning)
            .only_with(!is_strict, "`strict = false`")
            .otherwise("`rescue`; `stop` for Debezium's upserts")
            .choice(&choices);
        match chosen {
            Some(chosen) => chosen,
            None if is_strict => Self::DeadLetter,
            None if is_mirror => Self::Stop,
            None => Self::Rescue,
        }
    }
}

impl Pipeline {
    pub fn dead_letter_table(&self) -> String {
        dead_letter_table(&self.table)
    }

    pub fn is_debezium(&self) -> bool {
        self.encoding.value.format == Format::Debezium
    }

    /// Whether its table is to equal one in a database.
    pub fn is_mirror(&self) -> bool {
        self.is_debezium() && self.upsert.is_some()
    }

    /// Whether a record is a change to a row, rather than simply a row.
    pub fn takes_changes(&self) -> bool {
        self.upsert.is_some() || self.is_debezium()
    }

    /// Whether this is one of its derived tables, or has the dead letters of one.
    pub fn derives(&self, table: &str) -> bool {
        self.derived.iter().flat_map(Derive::tables).any(|own| own == table)
    }

    /// The `key` of an upsert.
    pub fn named_key(&self) -> Option<&[String]> {
        self.upsert.as_ref()?.key.as_deref()
    }

    /// That of `frazil run`.
    pub fn consumer_group(&self) -> String {
        self.reading.consumer_group.clone().unwrap_or(format!("frazil.{}", self.table))
    }

    /// The name of a table that it may write rows to, as the catalog spells it.
    pub fn table_named(&self, typed: &str) -> Option<String> {
        let derived = self.derived.iter().map(Derive::dead_letter_table);
        let letters = Vec::from_iter(derived.chain([self.dead_letter_table()]));
        let named = self
            .named_tables()
            .into_iter()
            .find(|table| table.eq_ignore_ascii_case(typed) && !letters.contains(table));
        named.or_else(|| {
            let route = self.route.as_ref()?;
            let (before, after) = route.pattern.as_ref()?;
            route.table_for(typed.strip_prefix(before)?.strip_suffix(after)?)
        })
    }

    /// The tables that the config names for it.
    pub fn named_tables(&self) -> Vec<String> {
        let routed = BTreeSet::from_iter(self.route.iter().flat_map(|route| route.tables.values()));
        let mut tables = vec![self.table.clone(), self.dead_letter_table()];
        tables.extend(routed.into_iter().cloned());
        tables.extend(self.derived.iter().flat_map(Derive::tables));
        tables
    }

    pub(crate) fn read_all(root: &mut Section, around: Surroundings) -> Vec<Self> {
        let sections = root.sections("pipeline", "A table and the topics that feed it. Several pipelines may read one topic, but no two may write one table.");
        if sections.is_empty() && !root.has("connection") {
            root.complain("the file needs a [[pipeline]] with a `topic` and a `table`");
        }
        let (mut tables, mut names) = (HashSet::new(), HashSet::new());
        let mut pipelines = Vec::new();
        let targets = sections.into_iter().flat_map(|mut section| {
            let targets = Target::read_all(&mut section, around.catalog).into_iter();
            targets.map(move |target| (section.overridden(target.overrides), target))
        });
        for (mut section, target) in targets {
            let Some(pipeline) = Self::read(&mut section, target, around) else { continue };
            if let Some(table) = pipeline
                .named_tables()
                .into_iter()
                .find(|table| !tables.insert(table.to_lowercase()))
            {
                section.complain(format!("another pipeline already writes to `{table}`"));
            } else if !names.insert(pipeline.name.to_lowercase()) {
                section.complain(format!("another pipeline is already named `{}`", pipeline.name));
            }
            pipelines.extend(
                pipeline
                    .topics
                    .iter()
                    .map(|topic| Self { topic: topic.clone(), ..pipeline.clone() }),
            );
        }
        let reserved = std::sync::Arc::new(tables);
        pipelines
            .iter_mut()
            .filter_map(|pipeline| pipeline.route.as_mut())
            .for_each(|route| route.reserved = reserved.clone());
        pipelines
    }

    fn read(section: &mut Section, target: Target, around: Surroundings) -> Option<Self> {
        let (catalog, table) =
            (around.catalog, Some(target.table).filter(|table| !table.is_empty()));
        let name = section
            .key("name", "Selects the pipeline in `--pipeline` and in events.")
            .otherwise("the `table`")
            .text();
        let (encoding, upsert) = Encoding::read(section, around);
        let is_mirror = encoding.value.format == Format::Debezium && upsert.is_some();
        let columns = columns::read(section, catalog);
        let is_strict = section
            .key("strict", "The table keeps the declared columns, or else those of its first batch, and a record with any other value is a dead letter.")
            .flag();
        let pipeline = Self {
            name: name.or(table.clone()).unwrap_or_default(),
            topic: String::new(),
            topics: target.topics,
            is_patterned: target.is_patterned,
            upsert,
            table: table.clone().unwrap_or_default(),
            encoding,
            partition_by: PartitionTerm::read_all(section, &columns.fields),
            columns,
            excluded: read_exclusions(section),
            max_columns: section
                .key("max_columns", "No column is added past this many leaf columns, not counting Frazil's own. 0 turns inference off.")
                .default("1000")
                .integer(0..=10_000)
                .unwrap_or_default(),
            misfits: Misfits::read(section, is_strict, is_mirror),
            is_strict,
            format_version: read_format_version(section),
            reading: Reading::read(section),
            maintenance: Maintenance::read(section, catalog),
            route: section
                .section("route", "Sends records to further tables by a field or a header. Those that match none go to the pipeline's own. See [Routing](routing.md).")
                .and_then(|route| Route::read(route, catalog)),
            derived: section
                .sections("derive", "A further table, computed from each record by SQL. See [Derived tables](derived.md).")
                .into_iter()
                .filter_map(|derive| Derive::read(derive, catalog))
                .collect(),
            catalog,
        };
        pipeline.contradiction().into_iter().for_each(|problem| section.complain(problem));
        section.finish();
        table.and(Some(pipeline))
    }

    fn contradiction(&self) -> Option<String> {
        if self.format_version < FormatVersion::V3
            && self.columns.fields.iter().any(|field| columns::has_nanoseconds(&field.field_type))
        {
            return Some("a column in nanoseconds needs `format_version = 3`".into());
        }
        if self.route.is_some() && self.takes_changes() {
            return Some(
                "`route` cannot be used with upserts or Debezium; give each table a topic".into(),
            );
        }
        if !self.derived.is_empty() && (self.upsert.is_some() || self.route.is_some()) {
            return Some("`derive` cannot be used with upserts or a `route`; give the topic a second pipeline, which appends".into());
        }
        if self.is_mirror() && self.topics.len() > 1 {
            return Some("each of Debezium's topics needs a table of its own, as with table = \"mirror.{table}\"".into());
        }
        if self.upsert.is_some()
            && self.maintenance.retain.is_some()
            && self.maintenance.retain_by.is_none()
        {
            return Some("with upserts `retain` needs `retain_by`; by `_kafka_timestamp` it drops every row that has not changed for that long".into());
        }
        self.excluded_but_needed()
    }

    fn excluded_but_needed(&self) -> Option<String> {
        let key = self.named_key().unwrap_or_default();
        let routed_by = self.route.as_ref().and_then(|route| match &route.by {
            crate::RouteBy::Field(path) => Some(path.join(".")),
            crate::RouteBy::Header(_) => None,
        });
        let sources = self.partition_by.iter().flatten().map(|term| &term.column);
        let mut needed = self
            .columns
            .fields
            .iter()
            .map(|field| &field.name)
            .chain(sources)
            .chain(key)
            .chain(&routed_by);
        let excluded = needed.find(|name| self.excluded.excludes(name))?;
        Some(format!(
            "`exclude` names `{excluded}`, which is declared or is in `partition_by`, `key` or `route`"
        ))
    }
}

fn read_format_version(section: &mut Section) -> FormatVersion {
    let meaning = "The Iceberg format of tables that Frazil creates.";
    match section.key("format_version", meaning).default("2").integer(2..=3) {
        Some(3) => FormatVersion::V3,
        _ => FormatVersion::V2,
    }
}

fn read_exclusions(section: &mut Section) -> Exclusions {
    let meaning = "Fields that are [never stored](data.md#excluded-fields), by path. `_kafka_key` and `_kafka_headers` may be among them.";
    let paths = section.key("exclude", meaning).list_as(|text| {
        let path = columns::column_name(text)?;
        let is_position = path.to_lowercase().starts_with(own_names::PREFIX)
            && ![own_names::KEY, own_names::HEADERS].contains(&&*path.to_lowercase());
        match path {
            _ if is_position => Err(
                "of Frazil's own columns, only `_kafka_key` and `_kafka_headers` can be left empty"
                    .into(),
            ),
            _ if path.contains(['*', '[', ']']) || path.starts_with("$.") => {
                Err("a path has no `$.`, wildcards or indices; it passes through lists by itself"
                    .into())
            }
            path => Ok(path),
        }
    });
    let mut excluded = Exclusions::default();
    paths.iter().flatten().for_each(|path| excluded.add(path));
    excluded
}
