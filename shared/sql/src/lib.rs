//! Frazil's SQL: DataFusion's, with names in any letter case. Also runs that of derived tables,
//! which needs none of DataFusion's execution engine.

pub mod derive;
mod exact;
mod members;
mod names;
mod text;

use datafusion_common::config::ConfigOptions;
use datafusion_common::{Column, DataFusionError, SchemaError};

pub use self::exact::{Types, analyzer};
pub use self::members::{Members, path_of};
pub use self::names::Names;
pub use self::text::Text;

pub fn options() -> ConfigOptions {
    let mut options = ConfigOptions::default();
    options.sql_parser.map_string_types_to_utf8view = false;
    options
}

/// Without the names of the steps that DataFusion was at.
pub fn explain(error: DataFusionError) -> String {
    match missing_column(&error) {
        Some((column, others)) => {
            let nearest =
                frazil_config::nearest(&column.name, others.iter().map(|other| &*other.name));
            let hint = nearest.map(|name| format!("; the nearest is `{name}`")).unwrap_or_default();
            format!("there is no column `{}`{hint}", column.flat_name())
        }
        None => error.find_root().message().trim().into(),
    }
}

/// With those that there are.
fn missing_column(error: &DataFusionError) -> Option<(&Column, &[Column])> {
    let DataFusionError::SchemaError(error, _) = error.find_root() else { return None };
    let SchemaError::FieldNotFound { field, valid_fields } = &**error else { return None };
    Some((field, valid_fields))
}
