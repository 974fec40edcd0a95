//! Parquet data files.

mod bloom;
mod conform;
mod encode;
mod footer;
mod format;
mod read;
mod row_group;
mod schema;
mod source;

pub use conform::{AsStored, Conform, cast, conform, has_field};
pub(crate) use conform::{conform_loosely, field_id};
pub use encode::{EncodedFile, FileEncoder};
pub use footer::{Describer, read_footer};
pub use format::{BLOOM_FILTER_PREFIX, FileFormat};
pub use read::FileReader;
