//! A deletion vector's bytes: a length, a magic number, the bitmap and a checksum.

use roaring::RoaringTreemap;

const MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

pub(super) fn encode(positions: &RoaringTreemap) -> Vec<u8> {
    let mut checked = MAGIC.to_vec();
    positions.serialize_into(&mut checked).expect("memory takes any write");
    [&(checked.len() as u32).to_be_bytes()[..], &checked, &checksum(&checked)].concat()
}

pub(super) fn decode(blob: &[u8]) -> Option<RoaringTreemap> {
    let (checked, stored) = blob.get(4..)?.split_last_chunk::<4>()?;
    let bitmap = checked.strip_prefix(&MAGIC).filter(|_| checksum(checked) == *stored)?;
    RoaringTreemap::deserialize_from(bitmap).ok()
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_be_bytes()
}
