//! A file's column statistics.

use super::avro::schema::{BYTES, LONG, map, optional};
use super::avro::{Decoder, Encoder, Value};

#[derive(Debug, Clone, PartialEq, Default)]
pub struct ColumnMetrics {
    pub id: i32,
    pub size: Option<i64>,
    pub values: Option<i64>,
    pub nulls: Option<i64>,
    pub nans: Option<i64>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

/// The manifest's field id, name and key id of each map.
const COUNT_MAPS: [(i32, &str, i32); 4] = [
    (108, "column_sizes", 117),
    (109, "value_counts", 119),
    (110, "null_value_counts", 121),
    (137, "nan_value_counts", 138),
];
const BOUND_MAPS: [(i32, &str, i32); 2] = [(125, "lower_bounds", 126), (128, "upper_bounds", 129)];

/// Kept as a manifest encodes them: they are most of an entry, and mostly just carried over.
#[derive(Debug, Clone, PartialEq)]
pub struct Metrics(Box<[u8]>);

impl Default for Metrics {
    fn default() -> Self {
        Self::new(&[])
    }
}

fn write_map<T>(
    encoder: &mut Encoder,
    pairs: impl Iterator<Item = (i64, T)>,
    write: impl Fn(&mut Encoder, &T),
) {
    let pairs: Vec<_> = pairs.collect();
    encoder.optional((!pairs.is_empty()).then_some(&pairs), |encoder, pairs| {
        encoder.array(pairs, |encoder, (id, value)| {
            encoder.long(*id);
            write(encoder, value);
        });
    });
}

/// The value for `id` in the next map.
fn find<'a, T>(
    decoder: &mut Decoder<'a>,
    id: i32,
    read: fn(&mut Decoder<'a>) -> Option<T>,
) -> Option<T> {
    decoder.long().filter(|branch| *branch == 1)?;
    let pairs = decoder.array(|decoder| Some((decoder.long()?, read(decoder)?)))?;
    pairs.into_iter().find(|(key, _)| *key == i64::from(id)).map(|(_, value)| value)
}

impl Metrics {
    pub fn new(columns: &[ColumnMetrics]) -> Self {
        let mut encoder = Encoder::default();
        for index in 0..COUNT_MAPS.len() {
            let pairs = columns
                .iter()
                .filter_map(|c| Some((c.id.into(), [c.size, c.values, c.nulls, c.nans][index]?)));
            write_map(&mut encoder, pairs, |encoder, count| encoder.long(*count));
        }
        for index in 0..BOUND_MAPS.len() {
            let pairs = columns
                .iter()
                .filter_map(|c| Some((c.id.into(), [&c.lower, &c.upper][index].as_ref()?)));
            write_map(&mut encoder, pairs, |encoder, bound| encoder.bytes(bound));
        }
        Self(encoder.0.into())
    }

    pub fn column(&self, id: i32) -> ColumnMetrics {
        let mut decoder = Decoder(&self.0);
        let [size, values, nulls, nans] = COUNT_MAPS.map(|_| find(&mut decoder, id, Decoder::long));
        let [lower, upper] =
            BOUND_MAPS.map(|_| find(&mut decoder, id, Decoder::bytes).map(Vec::from));
        ColumnMetrics { id, size, values, nulls, nans, lower, upper }
    }

    pub(super) fn decode(data_file: &Value) -> Self {
        let mut encoder = Encoder::default();
        for (id, _, key_id) in COUNT_MAPS.into_iter().chain(BOUND_MAPS) {
            let pairs = data_file.field(id.into()).items().unwrap_or_default().iter();
            let pairs = pairs.filter_map(|pair| {
                Some((pair.field(key_id.into()).long()?, pair.field((key_id + 1).into())))
            });
            write_map(&mut encoder, pairs, |encoder, value| match value {
                Value::Bytes(bound) => encoder.bytes(bound),
                count => encoder.long(count.long().unwrap_or_default()),
            });
        }
        Self(encoder.0.into())
    }

    pub(crate) fn encoded(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn schema_fields() -> impl Iterator<Item = String> {
        let counts = COUNT_MAPS.map(|(id, name, key_id)| optional(id, name, &map(key_id, LONG)));
        counts
            .into_iter()
            .chain(BOUND_MAPS.map(|(id, name, key_id)| optional(id, name, &map(key_id, BYTES))))
    }
}
