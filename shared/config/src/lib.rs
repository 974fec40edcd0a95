//! `frazil.toml`, parsed once into checked types.

mod address;
mod catalog;
mod columns;
mod context;
mod kafka;
mod maintenance;
mod partition;
mod pipeline;
mod problem;
mod reading;
mod reference;
mod secret;
mod section;
mod setting;

use std::path::Path;

pub use address::region_of;
pub use catalog::{Catalog, CatalogLogin, CatalogTraits, Ledger, RestCatalog};
pub use columns::RESERVED_NAMES;
use context::Context;
pub use kafka::{Kafka, KafkaAuth};
pub use maintenance::Maintenance;
pub use partition::PartitionTerm;
pub use pipeline::{Misfits, Pipeline, reading_topic, select};
pub use problem::{ConfigError, Problem, is_near, nearest};
pub use reading::{Reading, Start};
pub use reference::{json_schema, reference_page};
pub use secret::{Secret, SecretPlace};
use section::Section;
use serde::{Deserialize, Serialize};

/// Far above any real pipeline file.
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Debug, Clone)]
pub struct Config {
    pub catalog: Catalog,
    pub ledger: Ledger,
    pub kafka: Option<Kafka>,
    pub pipelines: Vec<Pipeline>,
    pub bundle: Bundle,
}

/// All that a config was read from, in one piece that can travel to a function.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bundle {
    config: String,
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

/// The file may hold passwords among its Kafka properties.
impl std::fmt::Debug for Bundle {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.hash())
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let unreadable = |error: std::io::Error| ConfigError::whole_file(path, error.to_string());
        if std::fs::metadata(path).map_err(unreadable)?.len() > MAX_FILE_BYTES {
            return Err(ConfigError::whole_file(path, "the file is larger than 4 MiB".into()));
        }
        let text = std::fs::read_to_string(path).map_err(unreadable)?;
        Self::parse(&text, path)
    }

    /// `path` names the bundle in messages.
    pub fn unpack(bundle: &[u8], path: &Path) -> Result<Self, ConfigError> {
        let bundle: Bundle = serde_json::from_slice(bundle).map_err(|_| {
            ConfigError::whole_file(path, "not a bundle as `frazil terraform` makes them".into())
        })?;
        Self::parse(&bundle.config, path)
    }

    /// `path` names the file in messages, and anchors the relative paths in it.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        let absolute = std::path::absolute(path)
            .map_err(|error| ConfigError::whole_file(path, error.to_string()))?;
        let context = Context::new(absolute.parent().unwrap_or(&absolute));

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
        let catalog = root.section("catalog", "Where tables are registered. Without it the catalog is local, in `frazil-data/`. See [Catalogs](catalogs.md).");
        let catalog = Catalog::read(catalog, folder);
        let ledger = root.section("ledger", "Records which offsets have been taken and which files await a commit. Without it the ledger is `frazil-data/ledger.db`. With it, set exactly one key, and use [one ledger for each catalog](guarantees.md#limits).");
        let ledger = Ledger::read(ledger, folder);
        let kafka = root
            .section(
                "kafka",
                "The cluster, for Terraform and for the commands that read Kafka themselves.",
            )
            .and_then(Kafka::read);
        let pipelines = Pipeline::read_all(
            &mut root,
            catalog.as_ref().map(Catalog::traits).unwrap_or_default(),
        );
        root.finish();
        // Line ends differ between checkouts, and must not make another hash.
        let bundle = Bundle { config: text.trim_start_matches('\u{feff}').replace("\r\n", "\n") };
        Some(Self { catalog: catalog?, ledger: ledger?, kafka, pipelines, bundle })
    }

    /// The pipeline with this name, or all of them.
    pub fn select(&self, name: Option<&str>) -> Result<Vec<&Pipeline>, String> {
        select(&self.pipelines, |pipeline| pipeline, name)
    }

    /// Those that the functions read.
    pub fn function_secrets(&self) -> Vec<&Secret> {
        self.catalog.secret().into_iter().collect()
    }

    /// Whether any state is kept on this machine's disk.
    pub fn is_on_disk(&self) -> bool {
        matches!(self.catalog, Catalog::Local { .. })
            || matches!(self.ledger, Ledger::Sqlite { .. })
    }
}

#[cfg(test)]
mod tests;
