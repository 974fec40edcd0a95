//! The names of the columns that Frazil adds.

use iceberg::metadata_columns::*;

pub const PREFIX: &str = "_kafka_";

pub const TOPIC: &str = "_kafka_topic";
pub const PARTITION: &str = "_kafka_partition";
pub const OFFSET: &str = "_kafka_offset";
pub const GENERATION: &str = "_kafka_generation";
pub const TIMESTAMP: &str = "_kafka_timestamp";
pub const KEY: &str = "_kafka_key";
pub const HEADERS: &str = "_kafka_headers";
pub const TOMBSTONE: &str = "_kafka_tombstone";
pub const RESCUED: &str = "_rescued";

// In files only.
pub const STREAM_OFFSET: &str = "_kafka_redrive_offset";
pub const CHANGE: &str = "_kafka_change";
pub const MOVE: &str = "_kafka_move";
pub const NOTE: &str = "_kafka_note";

/// No column of a record may have these names. The first are Frazil's own, `_kafka_origin` being
/// that of rewritten files. Engines give the others to metadata columns, and would read those in a
/// column's place.
pub const RESERVED: [&str; 24] = [
    TOPIC,
    PARTITION,
    OFFSET,
    GENERATION,
    TIMESTAMP,
    KEY,
    HEADERS,
    TOMBSTONE,
    RESCUED,
    STREAM_OFFSET,
    CHANGE,
    MOVE,
    NOTE,
    "_kafka_origin",
    RESERVED_COL_NAME_FILE,
    RESERVED_COL_NAME_POS,
    RESERVED_COL_NAME_DELETED,
    RESERVED_COL_NAME_SPEC_ID,
    RESERVED_COL_NAME_PARTITION,
    RESERVED_COL_NAME_ROW_ID,
    RESERVED_COL_NAME_LAST_UPDATED_SEQUENCE_NUMBER,
    RESERVED_COL_NAME_CHANGE_TYPE,
    RESERVED_COL_NAME_CHANGE_ORDINAL,
    RESERVED_COL_NAME_COMMIT_SNAPSHOT_ID,
];
