//! Parquet data files.

mod conform;
mod encode;
mod footer;
mod read;
mod schema;

pub use conform::conform;
pub(crate) use conform::field_id;
pub use encode::{EncodedFile, FileEncoder, FileFormat};
pub use footer::{Describer, read_footer};
pub use read::FileReader;
