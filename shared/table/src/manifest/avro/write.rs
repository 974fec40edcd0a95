//! Writes a container. The caller keeps its records in step with its schema.

use apache_avro::{Codec, DeflateSettings};

use super::{MAGIC, SYNC};
use crate::Result;
use crate::numbers::push_varint;

#[derive(Default)]
pub(crate) struct Encoder(pub Vec<u8>);

impl Encoder {
    pub fn long(&mut self, value: i64) {
        let zigzag = (value << 1) ^ (value >> 63);
        push_varint(zigzag as u64, &mut self.0);
    }

    pub fn boolean(&mut self, value: bool) {
        self.0.push(value.into());
    }

    pub fn bytes(&mut self, value: impl AsRef<[u8]>) {
        self.long(value.as_ref().len() as i64);
        self.0.extend_from_slice(value.as_ref());
    }

    /// A union of null and one other type.
    pub fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.long(value.is_some().into());
        if let Some(value) = value {
            write(self, value);
        }
    }

    pub fn array<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) {
        if !items.is_empty() {
            self.long(items.len() as i64);
            items.iter().for_each(|item| write(self, item));
        }
        self.long(0);
    }
}

pub(crate) fn write_container<T>(
    schema: &str,
    metadata: &[(&str, String)],
    records: &[T],
    mut write: impl FnMut(&mut Encoder, &T),
) -> Result<Vec<u8>> {
    const RECORDS_PER_BLOCK: usize = 1000;
    /// Smaller files gain less than it costs to set up the compressor.
    const FEWEST_TO_COMPRESS: usize = 16;
    let compress = records.len() >= FEWEST_TO_COMPRESS;
    let codec = if compress { Codec::Deflate(DeflateSettings::default()) } else { Codec::Null };
    let header = [("avro.schema", schema), ("avro.codec", codec.into())];
    let header: Vec<_> = header
        .into_iter()
        .chain(metadata.iter().map(|(key, value)| (*key, value.as_str())))
        .collect();
    let mut file = Encoder(MAGIC.into());
    file.array(&header, |file, (key, value)| {
        file.bytes(key);
        file.bytes(value);
    });
    file.0.extend(SYNC);
    for records in records.chunks(RECORDS_PER_BLOCK) {
        let mut block = Encoder::default();
        records.iter().for_each(|record| write(&mut block, record));
        codec.compress(&mut block.0)?;
        file.long(records.len() as i64);
        file.bytes(block.0);
        file.0.extend(SYNC);
    }
    Ok(file.0)
}
