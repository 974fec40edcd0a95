//! `frazil.toml`, parsed once into checked types.

mod columns;
mod maintenance;
mod partition;
mod pipeline;
mod problem;
mod section;
mod services;

use std::path::Path;

pub use columns::RESERVED_NAMES;
pub use maintenance::Maintenance;
pub use partition::PartitionTerm;
pub use pipeline::{Misfits, Pipeline, Start};
pub use problem::{ConfigError, Problem, is_near, nearest};
pub use services::{Catalog, Kafka, Ledger};

use problem::Problems;
use section::Section;

/// Far above any real pipeline file.
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Debug, Clone)]
pub struct Config {
    pub catalog: Catalog,
    pub ledger: Ledger,
    pub kafka: Option<Kafka>,
    pub pipelines: Vec<Pipeline>,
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

    /// `path` names the file in messages, and anchors the relative paths in it.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        let absolute = std::path::absolute(path)
            .map_err(|error| ConfigError::whole_file(path, error.to_string()))?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let problems = Problems::default();

        let (document, syntax_errors) = toml::de::DeTable::parse_recoverable(text);
        for error in &syntax_errors {
            problems.add(error.span().map_or(0, |span| span.start), error.message());
        }
        // Settings read from a broken document would only add misleading complaints.
        let config = syntax_errors
            .is_empty()
            .then(|| Self::read(Section::root(document.get_ref(), &problems), folder))
            .flatten();
        match config {
            Some(config) if problems.is_empty() => Ok(config),
            _ => Err(problems.into_error(path, text)),
        }
    }

    fn read(mut root: Section, folder: &Path) -> Option<Self> {
        let catalog = Catalog::read(root.section("catalog"), folder);
        let ledger = Ledger::read(root.section("ledger"), folder);
        let kafka = root.section("kafka").and_then(Kafka::read);
        root.unsupported("schema_registry");
        let on_glue = matches!(catalog, Some(Catalog::Glue { .. }));
        let pipelines = Pipeline::read_all(&mut root, on_glue);
        root.finish();
        Some(Self { catalog: catalog?, ledger: ledger?, kafka, pipelines })
    }
}

#[cfg(test)]
mod tests;
