//! Record bytes to Arrow rows or rejections. Knows nothing of AWS, Kafka or tables on disk.

mod column;
mod growth;
mod json;
mod layout;
mod time;

pub use growth::{Inferred, NewField};
pub use json::JsonDecoder;
pub use layout::{Layout, Tolerance};
pub use time::MICROS_RANGE;

/// Records larger than this are rejected unread.
pub const MAX_RECORD_BYTES: usize = 64 << 20;
/// Records nested deeper than this are rejected.
pub const MAX_NESTING: usize = 100;
/// A record may fill this many cells. Each list element takes a cell in every column beneath
/// it, so a small record can ask for a great deal of memory.
pub const MAX_RECORD_CELLS: usize = 8_000_000;

/// Each rescued value comes with its whole path, which could be far larger than the record.
const MAX_RESCUE_GROWTH: usize = 64;

/// Why a record cannot be a row. Names columns and positions, never values.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("the value is empty")]
    Empty,
    #[error("the value is larger than {} MiB", MAX_RECORD_BYTES >> 20)]
    TooLarge,
    #[error("the value is not UTF-8 text")]
    NotUtf8,
    #[error("invalid JSON at byte {position}: {problem}")]
    InvalidJson { position: usize, problem: &'static str },
    #[error("the value is JSON, but not an object")]
    NotAnObject,
    #[error("the value is nested more than {MAX_NESTING} levels deep")]
    TooDeep,
    #[error("the value would fill more than {MAX_RECORD_CELLS} cells")]
    TooManyCells,
    #[error(
        "the values that fit no column would take over {MAX_RESCUE_GROWTH} times the record's size"
    )]
    TooManyMisfits,
    #[error("the required column `{column}` has no value")]
    Missing { column: String },
    #[error("the value at `{path}` does not fit a required or partition column")]
    EssentialMisfit { path: String },
    #[error("the value at `{path}` fits no column, and this pipeline rescues nothing")]
    Misfit { path: String },
}
