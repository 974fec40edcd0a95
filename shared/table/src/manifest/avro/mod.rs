//! As much of Avro's container format as manifests use, with record fields known by Iceberg id.

mod read;
pub(super) mod schema;
mod write;

pub(super) use self::read::{Decoder, Value, read_container};
pub(super) use self::write::{Encoder, write_container};

const MAGIC: &[u8] = b"Obj\x01";
/// Ends each block. Manifests are never split, so nothing searches for it.
const SYNC: &[u8; 16] = b"frazil.manifest.";
