//! Values in Parquet's plain encoding, and a dictionary of them.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

/// A value of any physical type. A boolean is one byte until its page is closed.
pub(super) trait Value: Copy {
    /// With whether only this value can have it.
    fn key(self, hasher: &RandomState) -> (u64, bool);

    fn append_plain(self, out: &mut Vec<u8>);

    fn is_plain(self, plain: &[u8]) -> bool;
}

macro_rules! word {
    ($($word:ty),*) => {$(
        impl Value for $word {
            #[inline]
            fn key(self, _: &RandomState) -> (u64, bool) {
                (self.into(), true)
            }

            #[inline]
            fn append_plain(self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            fn is_plain(self, plain: &[u8]) -> bool {
                plain == self.to_le_bytes()
            }
        }
    )*};
}

word!(u8, u32, u64);

/// A byte array, which is stored after its length unless that is fixed.
#[derive(Clone, Copy)]
pub(super) struct ByteArray<T, const FIXED: bool>(pub T);

impl<T: AsRef<[u8]> + Copy, const FIXED: bool> Value for ByteArray<T, FIXED> {
    /// Up to three bytes, as flags and codes have, are their own key. A hash has the top bit set.
    #[inline]
    fn key(self, hasher: &RandomState) -> (u64, bool) {
        match self.0.as_ref() {
            bytes @ ([first, .., last] | [first @ last]) if bytes.len() <= 3 => {
                let word = [*first, bytes[bytes.len() / 2], *last, bytes.len() as u8];
                (u32::from_le_bytes(word).into(), true)
            }
            bytes => (hasher.hash_one(bytes) | 1 << 63, false),
        }
    }

    #[inline]
    fn append_plain(self, out: &mut Vec<u8>) {
        if !FIXED {
            (self.0.as_ref().len() as u32).append_plain(out);
        }
        out.extend_from_slice(self.0.as_ref());
    }

    #[inline]
    fn is_plain(self, plain: &[u8]) -> bool {
        self.0.as_ref() == &plain[if FIXED { 0 } else { 4 }..]
    }
}

#[derive(Default)]
pub(super) struct Dictionary {
    /// The entries, one after another.
    pub plain: Vec<u8>,
    starts: Vec<u32>,
    keys: Vec<u64>,
    /// Open addressing: an entry's index plus one, or 0.
    table: Vec<u16>,
    hasher: RandomState,
}

impl Dictionary {
    pub const MAX_ENTRIES: usize = u16::MAX as usize;

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn memory(&self) -> usize {
        self.plain.len() + self.keys.len() * 12 + self.table.len() * 2
    }

    #[inline]
    pub fn entry(&self, index: usize) -> &[u8] {
        &self.plain[self.starts[index] as usize
            ..self.starts.get(index + 1).map_or(self.plain.len(), |end| *end as usize)]
    }

    /// Makes room for `more` entries, which `index_of` needs.
    pub fn reserve(&mut self, more: usize) {
        let size = ((self.len() + more) * 4).next_power_of_two();
        if size > self.table.len() {
            self.table = vec![0; size];
            for (index, key) in self.keys.iter().enumerate() {
                let mut place = self.hasher.hash_one(key) as usize & (size - 1);
                while self.table[place] != 0 {
                    place = (place + 1) & (size - 1);
                }
                self.table[place] = index as u16 + 1;
            }
        }
    }

    #[inline(always)]
    pub fn index_of<V: Value>(&mut self, value: V) -> u16 {
        let ((key, is_exact), mask) = (value.key(&self.hasher), self.table.len() - 1);
        let mut place = self.hasher.hash_one(key) as usize & mask;
        while let Some(index) = self.table[place].checked_sub(1) {
            if self.keys[usize::from(index)] == key
                && (is_exact || value.is_plain(self.entry(index.into())))
            {
                return index;
            }
            place = (place + 1) & mask;
        }
        self.add(place, key, value)
    }

    #[inline(never)]
    fn add(&mut self, place: usize, key: u64, value: impl Value) -> u16 {
        self.starts.push(self.plain.len() as u32);
        value.append_plain(&mut self.plain);
        self.keys.push(key);
        self.table[place] = self.keys.len() as u16;
        self.table[place] - 1
    }
}
