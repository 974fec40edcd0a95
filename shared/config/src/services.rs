//! Where the catalog, the ledger and Kafka are.

use std::path::{Path, PathBuf};

use crate::section::Section;

const LOCAL_FOLDER: &str = "frazil-data";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Catalog {
    Local { database: PathBuf, warehouse: String },
    Glue { warehouse: String, catalog_id: Option<String> },
    Rest { uri: String, warehouse: Option<String>, token_env: Option<String> },
}

#[derive(Clone, Copy)]
enum CatalogType {
    Local,
    Glue,
    Rest,
}

impl Catalog {
    pub(crate) fn read(section: Option<Section>, folder: &Path) -> Option<Self> {
        let Some(mut section) = section else {
            return Some(Self::local(folder, None, None));
        };
        section.require("type", "glue");
        let types = [
            ("glue", CatalogType::Glue),
            ("rest", CatalogType::Rest),
            ("local", CatalogType::Local),
        ];
        let catalog = match section.choice("type", &types, &["s3tables"]) {
            Some(CatalogType::Local) => {
                let warehouse = section.text_as("warehouse", |text| location(text, folder));
                Some(Self::local(folder, section.text("path"), warehouse))
            }
            Some(CatalogType::Glue) => {
                section.require("warehouse", "s3://lake/warehouse");
                let catalog_id = section.text("catalog_id");
                section
                    .text_as("warehouse", s3_url)
                    .map(|warehouse| Self::Glue { warehouse, catalog_id })
            }
            Some(CatalogType::Rest) => {
                section.require("uri", "http://localhost:8181");
                let (warehouse, token_env) = (section.text("warehouse"), section.text("token_env"));
                section.text_as("uri", http_url).map(|uri| Self::Rest { uri, warehouse, token_env })
            }
            None => {
                for key in ["warehouse", "path", "catalog_id", "uri", "token_env"] {
                    section.value(key);
                }
                None
            }
        };
        section.finish();
        catalog
    }

    fn local(folder: &Path, path: Option<String>, warehouse: Option<String>) -> Self {
        let data = folder.join(LOCAL_FOLDER);
        Self::Local {
            database: path.map_or(data.join("catalog.db"), |path| folder.join(path)),
            warehouse: warehouse.unwrap_or_else(|| file_url(&data.join("warehouse"))),
        }
    }
}

/// Iceberg readers take what follows `file://` literally, so it is not percent-encoded.
fn file_url(path: &Path) -> String {
    format!("file://{}", path.components().collect::<PathBuf>().display())
}

fn location(text: &str, folder: &Path) -> Result<String, String> {
    match text.strip_prefix("file://") {
        None if text.contains("://") => s3_url(text),
        path => Ok(file_url(&folder.join(path.unwrap_or(text)))),
    }
}

fn s3_url(text: &str) -> Result<String, String> {
    match text.split_once("://") {
        Some((scheme, rest))
            if scheme.eq_ignore_ascii_case("s3") && !rest.is_empty() && !rest.starts_with('/') =>
        {
            Ok(format!("s3://{}", rest.trim_end_matches('/')))
        }
        _ => Err("expected a location such as \"s3://lake/warehouse\"".into()),
    }
}

fn http_url(text: &str) -> Result<String, String> {
    match url::Url::parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err("keep credentials out of the URL, and name a token with `token_env`".into())
        }
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url.into()),
        _ => Err("expected a URL that starts with http:// or https://".into()),
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ledger {
    Sqlite { database: PathBuf },
    DynamoDb { table: String },
}

impl Ledger {
    pub(crate) fn read(section: Option<Section>, folder: &Path) -> Option<Self> {
        let Some(mut section) = section else {
            return Some(Self::Sqlite { database: folder.join(LOCAL_FOLDER).join("ledger.db") });
        };
        if section.has("dynamodb_table") == section.has("path") {
            section.complain("[ledger] needs either `dynamodb_table` or `path`");
        }
        let dynamodb = section.text("dynamodb_table").map(|table| Self::DynamoDb { table });
        let sqlite = section.text("path").map(|path| Self::Sqlite { database: folder.join(path) });
        section.finish();
        dynamodb.or(sqlite)
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Kafka {
    pub bootstrap_servers: String,
    /// Passed to librdkafka as they are.
    pub properties: Vec<(String, String)>,
}

impl Kafka {
    pub(crate) fn read(mut section: Section) -> Option<Self> {
        section.require("bootstrap_servers", "localhost:9092");
        let servers = section.list_as("bootstrap_servers", |server| Ok(server.to_owned()));
        if servers.as_ref().is_some_and(Vec::is_empty) {
            section.complain("`bootstrap_servers` names no server");
        }
        let properties = section.properties("properties");
        section.finish();
        Some(Self { bootstrap_servers: servers?.join(","), properties })
    }
}

/// Leaves out the properties, which may hold passwords.
impl std::fmt::Debug for Kafka {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Kafka")
            .field("bootstrap_servers", &self.bootstrap_servers)
            .finish_non_exhaustive()
    }
}
