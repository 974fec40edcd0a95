//! Record bytes to Arrow rows or rejections. Knows nothing of AWS, Kafka or tables on disk.

pub mod arrow_values;
mod column;
pub mod convert;
mod datum;
mod decoder;
mod embedded;
mod exclude;
mod fault;
mod frame;
mod growth;
mod json;
mod layout;
mod members;
mod notation;
mod rescue;
mod time;
mod typed;
mod walker;

pub use datum::Datum;
pub use decoder::{Decoder, Part, Payload, Role, Row};
pub use embedded::EmbeddedSchemas;
pub use exclude::Exclusions;
pub use fault::Fault;
pub use frame::{Frame, SchemaId};
pub use growth::{Inferred, MAX_DEPTH, NewField, same_name};
pub use json::scanner::Scanner;
pub use layout::{Layout, Tolerance};
pub use members::{FieldName, Member};
pub use notation::{Notation, Pattern};
pub use rescue::keys_of_path;
pub use time::{MICROS_RANGE, Unit};
pub use typed::shape::MAX_PRECISION;
pub use typed::{MAX_SCHEMA_BYTES, Message, WriterSchema};

/// Records larger than this, as they come or once unpacked, are rejected unread.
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
    #[error("in the key: {0}")]
    InKey(Box<Rejection>),
    #[error("the value is empty")]
    Empty,
    #[error("the value is larger than {} MiB", MAX_RECORD_BYTES >> 20)]
    TooLarge,
    #[error("the value is not UTF-8 text")]
    NotUtf8,
    #[error("invalid JSON at byte {position}: {problem}")]
    InvalidJson { position: usize, problem: &'static str },
    #[error("invalid {format}: {problem}")]
    Invalid { format: &'static str, problem: &'static str },
    #[error("invalid Protobuf: a field comes in pieces that cannot be merged")]
    Scattered,
    #[error("the index after its header names no message of its schema")]
    UnknownMessage,
    #[error("its schema lacks the field numbered `{path}`, which may be one that `exclude` names")]
    UnknownField { path: String },
    #[error("its header says that it is compressed with zlib, but it does not unpack")]
    BadCompression,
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
    #[error("its key and its value differ in `{column}`")]
    KeyDiffers { column: String },
    #[error("the required column `{column}` has no value")]
    Missing { column: String },
    #[error("the value at `{path}` does not fit a key, required or partition column")]
    EssentialMisfit { path: String },
    #[error("the value at `{path}` fits no column, and this pipeline rescues nothing")]
    Misfit { path: String },
}
