//! `frazil.toml`, parsed once into checked types.

mod address;
mod catalog;
mod columns;
mod context;
mod derive;
mod encoding;
mod job;
mod kafka;
mod ledger;
mod likeness;
mod maintenance;
pub mod own_names;
mod partition;
mod pipeline;
mod problem;
mod reading;
mod reference;
mod registry;
mod route;
mod secret;
mod section;
mod selection;
mod setting;
mod targets;
mod types;
mod upsert;

use std::collections::BTreeMap;
use std::path::Path;

pub use address::{dead_letter_table, region_of};
pub use catalog::{Catalog, CatalogLogin, CatalogTraits, RestCatalog};
pub use columns::Columns;
use context::Context;
pub use derive::Derive;
pub use encoding::{Codec, Encoding, Format};
pub use frazil_decode::same_name;
pub use job::Job;
pub use kafka::{Kafka, KafkaAuth};
pub use ledger::Ledger;
pub use likeness::{is_near, nearest};
pub use maintenance::Maintenance;
pub use partition::PartitionTerm;
use pipeline::Surroundings;
pub use pipeline::{Misfits, Pipeline};
pub use problem::{ConfigError, Problem};
pub use reading::{Reading, Start};
pub use reference::{json_schema, reference_page};
pub use registry::{Conversion, Registry, RegistryKind};
pub use route::{Route, RouteBy};
pub use secret::{Secret, SecretPlace};
use section::Section;
pub use selection::{reading_topic, select};
use serde::{Deserialize, Serialize};
pub use types::Declared;
pub use upsert::Upsert;

#[derive(Debug, Clone)]
pub struct Config {
    pub catalog: Catalog,
    /// What job files call it.
    pub catalog_name: Option<String>,
    pub ledger: Ledger,
    pub kafka: Option<Kafka>,
    /// For job files, by name.
    pub connections: Vec<(String, Kafka)>,
    pub registry: Option<Registry>,
    /// One for each topic of each `[[pipeline]]`.
    pub pipelines: Vec<Pipeline>,
    pub bundle: Bundle,
}

/// All that the functions need of a config and its files, in one piece.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Bundle {
    config: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    files: BTreeMap<String, String>,
}

impl Bundle {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("plain data")
    }

    /// Tells one config from another.
    pub fn hash(&self) -> String {
        format!("{:012x}", xxhash_rust::xxh3::xxh3_64(self.to_json().as_bytes()) >> 16)
    }
}

/// Without comments and without the clusters, which may hold passwords and which no function reads.
fn for_functions(text: &str) -> String {
    let settings: toml::Table = text.parse().unwrap_or_default();
    let wanted =
        settings.iter().filter(|(key, _)| !["kafka", "connection"].contains(&&*key.to_lowercase()));
    wanted.map(|(key, value)| format!("{key} = {value}\n")).collect()
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let text = context::read_text(path)
            .map_err(|error| ConfigError::whole_file(path, error.to_string()))?;
        Self::parse(&text, path)
    }

    /// `path` names the bundle in messages.
    pub fn unpack(bundle: &[u8], path: &Path) -> Result<Self, ConfigError> {
        let bundle: Bundle = serde_json::from_slice(bundle).map_err(|_| {
            ConfigError::whole_file(path, "not a bundle as `frazil terraform` makes them".into())
        })?;
        Self::parse_with(&bundle.config, path, Some(bundle.files))
    }

    /// `path` names the file in messages, and anchors the relative paths in it.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        Self::parse_with(text, path, None)
    }

    fn parse_with(
        text: &str,
        path: &Path,
        bundled: Option<BTreeMap<String, String>>,
    ) -> Result<Self, ConfigError> {
        let absolute = std::path::absolute(path)
            .map_err(|error| ConfigError::whole_file(path, error.to_string()))?;
        let context = Context {
            is_bundled: bundled.is_some(),
            files: bundled.unwrap_or_default().into(),
            ..Context::new(absolute.parent().unwrap_or(&absolute))
        };

        let (document, syntax_errors) = toml::de::DeTable::parse_recoverable(text);
        for error in &syntax_errors {
            context.problems.add(error.span().map_or(0, |span| span.start), error.message());
        }
        // Settings read from a broken document would only add misleading complaints.
        let config = syntax_errors
            .is_empty()
            .then(|| Self::read(Section::root(document.get_ref(), &context), text));
        match config.flatten() {
            Some(config) if context.problems.is_empty() => Ok(config),
            _ => Err(context.problems.into_error(path, text)),
        }
    }

    fn read(mut root: Section, text: &str) -> Option<Self> {
        let folder = root.context.folder;
        let mut catalog = root.section("catalog", "Where tables are registered. Without it the catalog is local, in `frazil-data/`. See [Catalogs](catalogs.md).");
        let catalog_name = catalog.as_mut().and_then(|catalog| {
            let meaning =
                "The first of the three parts of a table's name in a [job file](jobs.md).";
            catalog.key("name", meaning).otherwise("any one name").text()
        });
        let catalog = Catalog::read(catalog, folder);
        let ledger = root.section("ledger", "Records which offsets have been taken and which files await a commit. Without it the ledger is `frazil-data/ledger.db`. With it, set exactly one key, and use [one ledger for each catalog](guarantees.md#limits).");
        let ledger = Ledger::read(ledger, folder);
        let kafka = root
            .section(
                "kafka",
                "The cluster, for Terraform and for the commands that read Kafka themselves.",
            )
            .and_then(Kafka::read);
        let connections = root.named_sections(
            "connection",
            "A cluster for [job files](jobs.md), under a name that you choose. It takes the keys of `[kafka]`.",
        );
        let connections = connections
            .into_iter()
            .filter_map(|(name, section)| Some((name, Kafka::read(section)?)))
            .collect();
        let registry = root
            .section(
                "schema_registry",
                "Where the schemas of Avro and Protobuf records are. See [Formats](formats.md).",
            )
            .and_then(Registry::read);
        let surroundings = Surroundings {
            catalog: catalog.as_ref().map(Catalog::traits).unwrap_or_default(),
            has_registry: root.has("schema_registry"),
            through_lambda: registry.as_ref().and_then(|registry| registry.through_lambda),
        };
        let pipelines = Pipeline::read_all(&mut root, surroundings);
        root.finish();
        let bundle = Bundle { config: for_functions(text), files: root.context.files.take() };
        Some(Self {
            catalog: catalog?,
            catalog_name,
            ledger: ledger?,
            kafka,
            connections,
            registry,
            pipelines,
            bundle,
        })
    }

    /// The pipeline with this name, or all of them.
    pub fn select(&self, name: Option<&str>) -> Result<Vec<&Pipeline>, String> {
        select(&self.pipelines, |pipeline| pipeline, name)
    }

    /// Those that every function reads, and those that only ingest does.
    pub fn function_secrets(&self) -> (Vec<&Secret>, Vec<&Secret>) {
        let of_registry = self.registry.iter().flat_map(Registry::secrets);
        (Vec::from_iter(self.catalog.secret()), of_registry.collect())
    }

    /// The DynamoDB table, unless the config keeps any state where a function cannot.
    pub fn lasting_ledger(&self) -> Result<&str, &'static str> {
        match &self.ledger {
            Ledger::DynamoDb { table } if !self.is_on_disk() => Ok(table),
            _ => Err(
                "a function's disk does not last, so the config needs a [catalog] and a `dynamodb_table`",
            ),
        }
    }

    /// Whether any state is kept on this machine's disk.
    pub fn is_on_disk(&self) -> bool {
        matches!(self.catalog, Catalog::Local { .. })
            || matches!(self.ledger, Ledger::Sqlite { .. })
    }
}

#[cfg(test)]
mod tests;
