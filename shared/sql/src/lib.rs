//! Frazil's SQL: DataFusion's, with names in any letter case. Also runs that of derived tables,
//! which needs none of DataFusion's execution engine.

pub mod derive;
mod names;
mod text;

use datafusion_common::DataFusionError;
use datafusion_common::config::ConfigOptions;

pub use self::names::{Names, in_lower_case};
pub use self::text::Text;

pub fn options() -> ConfigOptions {
    let mut options = ConfigOptions::default();
    options.execution.time_zone = Some("+00:00".into());
    options.sql_parser.map_string_types_to_utf8view = false;
    options
}

/// Without the names of the steps that DataFusion was at.
pub fn explain(error: DataFusionError) -> String {
    error.find_root().message().trim().into()
}
