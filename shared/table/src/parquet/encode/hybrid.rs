//! Parquet's mix of run-length encoding and bit packing, for levels and dictionary indices.

use crate::numbers::push_varint;

/// Shorter runs cost more in headers than they save.
const SHORTEST_RUN: usize = 16;

pub(super) fn bit_width(highest: usize) -> usize {
    (usize::BITS - highest.leading_zeros()) as usize
}

pub(super) fn encode<T: Copy + PartialEq + Into<u16>>(
    values: &[T],
    width: usize,
    out: &mut Vec<u8>,
) {
    let written = encode_to_last_run(values, width, out);
    pack(&values[written..], width, out);
}

/// For values that others will follow. Leaves up to seven of them, and says how many it took.
pub(super) fn encode_start(values: &[u8], width: usize, out: &mut Vec<u8>) -> usize {
    let written = encode_to_last_run(values, width, out);
    let end = written + (values.len() - written) / 8 * 8;
    pack(&values[written..end], width, out);
    end
}

fn encode_to_last_run<T: Copy + PartialEq + Into<u16>>(
    values: &[T],
    width: usize,
    out: &mut Vec<u8>,
) -> usize {
    let (mut unwritten, mut position) = (0, 0);
    // Packed values come in groups of eight, so a run may begin only after a whole group.
    while let Some(window) = values[position..].first_chunk::<SHORTEST_RUN>() {
        let same = [window[0]; SHORTEST_RUN];
        if *window != same {
            position += 8;
            continue;
        }
        pack(&values[unwritten..position], width, out);
        let mut length =
            values[position..].as_chunks().0.iter().take_while(|chunk| **chunk == same).count()
                * SHORTEST_RUN;
        length += values[position + length..].iter().take_while(|value| **value == same[0]).count();
        push_varint((length as u64) << 1, out);
        out.extend(&same[0].into().to_le_bytes()[..width.div_ceil(8)]);
        position += length;
        unwritten = position;
    }
    unwritten
}

fn pack<T: Copy + Into<u16>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    if values.is_empty() {
        return;
    }
    let groups = values.len().div_ceil(8);
    push_varint((groups as u64) << 1 | 1, out);
    let start = out.len();
    // Each group is stored as 16 bytes, of which the next overwrites all but `width`.
    out.resize(start + groups * width + 16, 0);
    let half = |values: &[T]| {
        values.iter().rev().fold(0u64, |bits, value| bits << width | u64::from((*value).into()))
    };
    let mut store = |index: usize, low: &[T], high: &[T]| {
        let bits = u128::from(half(low)) | u128::from(half(high)) << (4 * width);
        out[start + index * width..][..16].copy_from_slice(&bits.to_le_bytes());
    };
    let (whole, rest) = values.as_chunks::<8>();
    whole.iter().enumerate().for_each(|(index, group)| store(index, &group[..4], &group[4..]));
    let (low, high) = rest.split_at(rest.len().min(4));
    store(whole.len(), low, high);
    out.truncate(start + groups * width);
}
