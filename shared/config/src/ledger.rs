//! `[ledger]`.

use std::path::{Path, PathBuf};

use crate::address::LOCAL_FOLDER;
use crate::section::Section;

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
        let table = section
            .key(
                "dynamodb_table",
                "A DynamoDB table. Terraform creates it, and names the functions after it.",
            )
            .text();
        let path = section.key("path", "A SQLite file, for processes on one machine.").text();
        section.finish();
        table
            .map(|table| Self::DynamoDb { table })
            .or(path.map(|path| Self::Sqlite { database: folder.join(path) }))
    }
}
