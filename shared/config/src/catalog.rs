//! `[catalog]`.

use std::path::{Path, PathBuf};

use crate::Secret;
use crate::address::{LOCAL_FOLDER, arn, file_url, http_url, location, s3_url};
use crate::section::Section;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Catalog {
    Local { database: PathBuf, warehouse: String },
    Glue { warehouse: String, catalog_id: Option<String> },
    S3Tables { bucket_arn: String },
    Rest(Box<RestCatalog>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RestCatalog {
    pub uri: String,
    pub warehouse: Option<String>,
    pub login: Option<CatalogLogin>,
    pub vended_credentials: bool,
    pub maintains_tables: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CatalogLogin {
    Token(Secret),
    OAuth2 { uri: String, client_id: String, client_secret: Secret, scope: String },
    SigV4 { service: String },
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Glue,
    S3Tables,
    Rest,
    Local,
}

impl Catalog {
    pub(crate) fn read(section: Option<Section>, folder: &Path) -> Option<Self> {
        let Some(mut section) = section else { return Some(Self::local(folder, None, None)) };
        let types = [
            ("glue", Type::Glue),
            ("s3tables", Type::S3Tables),
            ("rest", Type::Rest),
            ("local", Type::Local),
        ];
        let kind = section.key("type", "The kind of catalog.").required("glue").choice(&types);
        let describing = section.context.is_describing();
        // With a wrong `type`, complaints of the other keys would mislead.
        let is = |wanted| kind.map_or(!describing, |kind| kind == wanted);

        let table_bucket = "arn:aws:s3tables:eu-west-1:111122223333:bucket/lake";
        let warehouse = section
            .key("warehouse", "For `glue`, the `s3://` location under which new tables go, in `<namespace>.db/<table>`. For `s3tables`, the table bucket's ARN. For `rest`, text that is sent to the server. For `local`, a folder or an `s3://` location.")
            .otherwise("required for `glue` and `s3tables`; `frazil-data/warehouse` for `local`")
            .required_if(kind == Some(Type::Glue), "s3://lake/warehouse")
            .required_if(kind == Some(Type::S3Tables), table_bucket)
            .text_as(|text| match kind {
                Some(Type::Glue) => s3_url(text),
                Some(Type::S3Tables) => arn(text, "s3tables", "bucket/", "bucket/lake"),
                Some(Type::Local) => location(text, folder),
                _ => Ok(text.into()),
            });
        let path = section
            .key(
                "path",
                "A SQLite file. PyIceberg's `SqlCatalog` opens it under the name `frazil`.",
            )
            .only_with(is(Type::Local), "`type = \"local\"`")
            .otherwise("`frazil-data/catalog.db`")
            .text();
        let catalog_id = section
            .key("catalog_id", "The Glue catalog.")
            .only_with(is(Type::Glue), "`type = \"glue\"`")
            .otherwise("the caller's account")
            .text();
        let rest =
            RestCatalog::read(&mut section, is(Type::Rest), kind.is_some(), warehouse.clone());
        section.finish();
        Some(match kind? {
            Type::Glue => Self::Glue { warehouse: warehouse?, catalog_id },
            Type::S3Tables => Self::S3Tables { bucket_arn: warehouse? },
            Type::Rest => Self::Rest(rest?.into()),
            Type::Local => Self::local(folder, path, warehouse),
        })
    }

    fn local(folder: &Path, path: Option<String>, warehouse: Option<String>) -> Self {
        let data = folder.join(LOCAL_FOLDER);
        Self::Local {
            database: path.map_or(data.join("catalog.db"), |path| folder.join(path)),
            warehouse: warehouse.unwrap_or_else(|| file_url(&data.join("warehouse"))),
        }
    }

    /// The location under which new tables go, where Frazil chooses it.
    pub fn warehouse(&self) -> Option<&str> {
        match self {
            Self::Local { warehouse, .. } | Self::Glue { warehouse, .. } => Some(warehouse),
            Self::S3Tables { .. } | Self::Rest(_) => None,
        }
    }

    pub fn rest(&self) -> Option<&RestCatalog> {
        if let Self::Rest(rest) = self { Some(rest) } else { None }
    }

    pub(crate) fn secret(&self) -> Option<&Secret> {
        match self.rest()?.login.as_ref()? {
            CatalogLogin::Token(secret) | CatalogLogin::OAuth2 { client_secret: secret, .. } => {
                Some(secret)
            }
            CatalogLogin::SigV4 { .. } => None,
        }
    }

    pub fn sigv4_service(&self) -> Option<&str> {
        match self {
            Self::S3Tables { .. } => Some("s3tables"),
            _ => match self.rest()?.login.as_ref()? {
                CatalogLogin::SigV4 { service } => Some(service),
                _ => None,
            },
        }
    }

    pub fn traits(&self) -> CatalogTraits {
        let rest = self.rest();
        let on_table_bucket = self.sigv4_service() == Some("s3tables")
            || rest
                .and_then(|rest| rest.warehouse.as_ref())
                .is_some_and(|name| name.contains("s3tablescatalog"));
        CatalogTraits {
            on_aws: on_table_bucket
                || matches!(self, Self::Glue { .. })
                || self.sigv4_service() == Some("glue"),
            lower_case_columns: on_table_bucket,
            maintains_tables: on_table_bucket || rest.is_some_and(|rest| rest.maintains_tables),
        }
    }
}

/// What a pipeline must know of its catalog.
#[derive(Debug, Clone, Copy, Default)]
pub struct CatalogTraits {
    pub(crate) on_aws: bool,
    /// A capital letter in a column's name would hide the table from Athena.
    pub lower_case_columns: bool,
    /// It compacts, expires snapshots and removes files by itself.
    pub maintains_tables: bool,
}

const REST_ONLY: &str = "`type = \"rest\"`";

impl RestCatalog {
    fn read(
        section: &mut Section,
        is_rest: bool,
        is_type_known: bool,
        warehouse: Option<String>,
    ) -> Option<Self> {
        let uri = section
            .key("uri", "An HTTP or HTTPS URL, without `/v1`.")
            .only_with(is_rest, REST_ONLY)
            .otherwise("required")
            .required_if(is_type_known, "http://localhost:8181")
            .text_as(http_url);
        let login = CatalogLogin::read(section, is_rest, uri.as_deref().unwrap_or_default());
        let mut flag =
            |key, meaning| section.key(key, meaning).only_with(is_rest, REST_ONLY).flag();
        let vended_credentials = flag(
            "vended_credentials",
            "Reach each table's files with the S3 credentials that the catalog gives for it, and not with the process's own.",
        );
        let maintains_tables = flag(
            "maintains_tables",
            "The catalog compacts and cleans up by itself, so Frazil [leaves that to it](catalogs.md#catalogs-that-maintain-tables).",
        );
        Some(Self { uri: uri?, warehouse, login, vended_credentials, maintains_tables })
    }
}

impl CatalogLogin {
    fn read(section: &mut Section, is_rest: bool, catalog_uri: &str) -> Option<Self> {
        let token = section.secret("token", "A bearer token.", Some((is_rest, REST_ONLY)));
        let service = section
            .key("sigv4_service", "Sign requests with AWS credentials for this service, such as `glue` or `execute-api`.")
            .only_with(is_rest, REST_ONLY)
            .text();
        let client_id = section
            .key(
                "client_id",
                "Log in with OAuth2 client credentials. The token is renewed before it expires.",
            )
            .only_with(is_rest, REST_ONLY)
            .text();
        let (is_oauth, oauth_only) = (section.has("client_id"), "`client_id`");
        let client_secret = section.secret(
            "client_secret",
            "The OAuth2 client's secret.",
            Some((is_oauth, oauth_only)),
        );
        let uri = section
            .key("oauth2_uri", "The token endpoint.")
            .only_with(is_oauth, oauth_only)
            .otherwise("`<uri>/v1/oauth/tokens`")
            .text_as(http_url)
            .unwrap_or_else(|| format!("{}/v1/oauth/tokens", catalog_uri.trim_end_matches('/')));
        let scope = section
            .key("scope", "The scope to ask for.")
            .only_with(is_oauth, oauth_only)
            .default("catalog")
            .text();
        if client_id.is_some() && client_secret.is_none() {
            section.complain("`client_id` needs `client_secret_secret`, `client_secret_env` or `client_secret_file`");
        }
        let oauth = || {
            Some(Self::OAuth2 {
                uri,
                client_id: client_id?,
                client_secret: client_secret?,
                scope: scope?,
            })
        };
        let logins =
            [token.map(Self::Token), service.map(|service| Self::SigV4 { service }), oauth()];
        if logins.iter().flatten().count() > 1 {
            section
                .complain("a catalog takes only one of a token, `sigv4_service` and `client_id`");
        }
        logins.into_iter().flatten().next()
    }
}
