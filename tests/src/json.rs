//! JSON trees that keep what `serde_json::Value` loses: repeated keys, and every digit.

use std::fmt;

use fastrand::Rng;
use itertools::Itertools;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Json {
    Null,
    Boolean(bool),
    /// As spelled.
    Number(String),
    Text(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, Json)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry::<String, &RawValue>().transpose())
            .map_ok(|(key, value)| (key, Json::parse(value.get())))
            .collect()
    }
}

impl Json {
    /// The text must be valid.
    pub fn parse(text: &str) -> Self {
        match text.trim() {
            "null" => Self::Null,
            word @ ("true" | "false") => Self::Boolean(word == "true"),
            text if text.starts_with('"') => Self::Text(serde_json::from_str(text).unwrap()),
            text if text.starts_with('{') => Self::Object(
                serde_json::Deserializer::from_str(text).deserialize_map(Members).unwrap(),
            ),
            text if text.starts_with('[') => Self::Array(
                serde_json::from_str::<Vec<&RawValue>>(text)
                    .unwrap()
                    .iter()
                    .map(|item| Self::parse(item.get()))
                    .collect(),
            ),
            number => Self::Number(number.into()),
        }
    }

    /// Few keys, so that records collide in type and case. Each key leans to one kind of value.
    pub fn random_object(rng: &mut Rng, depth: usize) -> Self {
        const KEYS: [&str; 16] = [
            "a", "A", "b", "c", "d", "e", "at", "a.b", "x y", "", "é", "É", "k[0]", "q\"#\\",
            "_rescued", "element",
        ];
        let member = |rng: &mut Rng| {
            let key = rng.usize(..KEYS.len());
            let kind = if rng.u8(..4) == 0 { rng.usize(..) } else { key + depth };
            (KEYS[key].to_owned(), Self::random(rng, kind, depth + 1))
        };
        Self::Object((0..rng.usize(..7)).map(|_| member(rng)).collect())
    }

    fn random(rng: &mut Rng, kind: usize, depth: usize) -> Self {
        match kind % if depth > 3 { 6 } else { 9 } {
            0 => [Self::Null, Self::Boolean(false), Self::Boolean(true)][rng.usize(..3)].clone(),
            1 => Self::Number((i128::from(rng.i64(..)) << 4 >> rng.u32(..68)).to_string()),
            2 => Self::Number(match rng.u8(..6) {
                0 => format!("{:e}", f64::from_bits(rng.u64(..0x7ff0 << 48))),
                1 => format!("{:?}", rng.f64() * 360.0 - 180.0),
                2 => format!("0.{}{}1", rng.u64(1 << 62..), rng.u32(..)),
                3 => format!("{}E+{}", rng.i16(..), rng.u16(..400)),
                _ => format!("{}.{}0", rng.i16(..), rng.u8(..)),
            }),
            3 => Self::Text(
                (0..rng.usize(..12))
                    .map(|_| {
                        ['a', ' ', '"', '\\', '/', '\n', '\0', 'é', '😀', '\u{2028}']
                            [rng.usize(..10)]
                    })
                    .collect(),
            ),
            4 | 5 => {
                let time = chrono::DateTime::from_timestamp(
                    rng.i64(-3_000_000_000..9_000_000_000),
                    [0, 250_000_000, 123_456_789][rng.usize(..3)],
                )
                .unwrap();
                let zoned = time.with_timezone(
                    &chrono::FixedOffset::east_opt(rng.i32(-24..24) * 1800).unwrap(),
                );
                Self::Text(if kind % 9 == 4 {
                    zoned.to_rfc3339()
                } else {
                    time.format(["%F", "%FT%T%.f", "%FT%T%.f"][depth % 3]).to_string()
                })
            }
            6 => {
                let usual = rng.usize(..2) * 7 + depth;
                let kinds: Vec<_> = (0..rng.usize(..4))
                    .map(|_| if rng.u8(..5) == 0 { rng.usize(..) } else { usual })
                    .collect();
                Self::Array(
                    kinds.into_iter().map(|kind| Self::random(rng, kind, depth + 1)).collect(),
                )
            }
            _ => Self::random_object(rng, depth),
        }
    }

    /// With white space and escapes at random.
    pub fn spell(&self, rng: &mut Rng) -> String {
        let text = match self {
            Self::Null => "null".into(),
            Self::Boolean(value) => value.to_string(),
            Self::Number(text) => text.clone(),
            Self::Text(text) if rng.u8(..8) == 0 => {
                format!("\"{}\"", text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).join(""))
            }
            Self::Text(text) => serde_json::to_string(text).unwrap(),
            Self::Array(items) => {
                format!("[{}]", items.iter().map(|item| item.spell(rng)).join(","))
            }
            Self::Object(members) => {
                let member = |(key, value): &(String, Self)| {
                    format!("{}:{}", Self::Text(key.clone()).spell(rng), value.spell(rng))
                };
                format!("{{{}}}", members.iter().map(member).join(","))
            }
        };
        if rng.u8(..10) == 0 { format!(" {text}\r\n\t") } else { text }
    }
}
