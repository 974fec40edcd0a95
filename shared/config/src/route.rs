//! `[pipeline.route]`: one topic into many tables.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::CatalogTraits;
use crate::address::{DEAD_LETTER_SUFFIX, table_name};
use crate::columns::split_path;
use crate::section::Section;

const PLACEHOLDER: &str = "{}";
const MAX_TABLES: usize = 200;
const MAX_VALUE_LENGTH: usize = 64;

#[derive(Debug, Clone)]
pub struct Route {
    pub by: RouteBy,
    /// By value.
    pub tables: BTreeMap<String, String>,
    /// What comes before and after the value in the name of any other table.
    pub pattern: Option<(String, String)>,
    pub max_tables: usize,
    /// In lower case, all the tables that the config names.
    pub(crate) reserved: Arc<HashSet<String>>,
}

#[derive(Debug, Clone)]
pub enum RouteBy {
    Field(Vec<String>),
    Header(String),
}

impl Route {
    pub(crate) fn read(mut section: Section, catalog: CatalogTraits) -> Option<Self> {
        if section.has("field") == section.has("header") {
            section.complain("a route needs either `field` or `header`");
        }
        if !section.has("table") && !section.has("tables") {
            section.complain(
                "a route needs `table`, such as table = \"bronze.events_{}\", or `tables`",
            );
        }
        let field =
            section.key("field", "The field whose value chooses the table.").text_as(split_path);
        let header = section
            .key("header", "The header that does. Of several with this name, the last counts.")
            .text();
        let tables = section
            .key("tables", "Tables by value.")
            .texts_by_name("{ click = \"bronze.clicks\" }", |text| {
                table_name(text, catalog.on_aws)
            });
        let pattern = section
            .key("table", "The table for any other value, which takes the place of `{}`.")
            .text_as(|text| pattern(text, catalog));
        let max_tables = section
            .key("max_tables", "How many tables `table` may stand for.")
            .default("50")
            .integer(1..=MAX_TABLES);
        if tables.len() > MAX_TABLES {
            section.complain(format!("`tables` may have up to {MAX_TABLES} entries"));
        }
        section.finish();
        let by = field.map(RouteBy::Field).or(header.map(RouteBy::Header))?;
        Some(Self {
            by,
            tables: tables.into_iter().collect(),
            pattern,
            max_tables: max_tables?,
            reserved: Arc::default(),
        })
    }

    /// The value is a record's text, so the pattern takes only the plainest, and never so as to
    /// name a table that the config has another use for.
    pub fn table_for(&self, value: &str) -> Option<String> {
        if let Some(table) = self.tables.get(value) {
            return Some(table.clone());
        }
        let (before, after) = self.pattern.as_ref()?;
        let is_plain = (1..=MAX_VALUE_LENGTH).contains(&value.len())
            && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        let table = is_plain.then(|| {
            format!("{before}{}{after}", value.to_ascii_lowercase().replace(['-', '.'], "_"))
        })?;
        (!table.ends_with(DEAD_LETTER_SUFFIX) && !self.reserved.contains(&table.to_lowercase()))
            .then_some(table)
    }

    pub fn names(&self, table: &str) -> bool {
        self.tables.values().any(|named| named == table)
    }
}

fn pattern(text: &str, catalog: CatalogTraits) -> Result<(String, String), String> {
    let parts = text.split_once(PLACEHOLDER).filter(|(before, after)| {
        !before.ends_with('.') && before.contains('.') && !after.contains('.')
    });
    let (before, after) = parts
        .ok_or("expected a name with {} after a fixed beginning, such as \"bronze.events_{}\"")?;
    let longest =
        table_name(&format!("{before}{}{after}", "x".repeat(MAX_VALUE_LENGTH)), catalog.on_aws)?;
    Ok((longest[..before.len()].into(), longest[longest.len() - after.len()..].into()))
}
