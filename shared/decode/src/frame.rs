//! The headers by which schema registries' serializers name a message's schema.

use std::borrow::Cow;
use std::fmt;
use std::io::Read;

use uuid::Uuid;

use crate::{MAX_RECORD_BYTES, Rejection};

const CONFLUENT: u8 = 0;
const GLUE: u8 = 3;
const GLUE_PLAIN: u8 = 0;
const GLUE_ZLIB: u8 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SchemaId {
    Confluent(u32),
    Glue(Uuid),
}

impl SchemaId {
    /// As Lambda spells it in an event.
    pub fn parse(text: &str) -> Option<Self> {
        text.parse()
            .ok()
            .map(Self::Confluent)
            .or_else(|| Uuid::try_parse(text).ok().map(Self::Glue))
    }

    pub fn header(self) -> Vec<u8> {
        match self {
            Self::Confluent(id) => [&[CONFLUENT][..], &id.to_be_bytes()].concat(),
            Self::Glue(id) => [&[GLUE, GLUE_PLAIN][..], id.as_bytes()].concat(),
        }
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Confluent(id) => id.fmt(f),
            Self::Glue(id) => id.fmt(f),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub id: SchemaId,
    body: &'a [u8],
    is_compressed: bool,
}

impl<'a> Frame<'a> {
    /// `None` if the message does not begin with a whole header.
    #[inline]
    pub fn of(message: &'a [u8]) -> Option<Self> {
        match message {
            [CONFLUENT, rest @ ..] => {
                let (id, body) = rest.split_first_chunk()?;
                Some(Self::unwrapped(SchemaId::Confluent(u32::from_be_bytes(*id)), body))
            }
            [GLUE, compression @ (GLUE_PLAIN | GLUE_ZLIB), rest @ ..] => {
                let (id, body) = rest.split_first_chunk()?;
                Some(Self {
                    id: SchemaId::Glue(Uuid::from_bytes(*id)),
                    body,
                    is_compressed: *compression == GLUE_ZLIB,
                })
            }
            _ => None,
        }
    }

    /// A message whose header Lambda has taken off.
    pub fn unwrapped(id: SchemaId, body: &'a [u8]) -> Self {
        Self { id, body, is_compressed: false }
    }

    #[inline]
    pub fn body(self) -> Result<Cow<'a, [u8]>, Rejection> {
        if self.is_compressed { inflate(self.body).map(Cow::Owned) } else { Ok(self.body.into()) }
    }
}

fn inflate(compressed: &[u8]) -> Result<Vec<u8>, Rejection> {
    let mut plain = Vec::new();
    let read = flate2::bufread::ZlibDecoder::new(compressed)
        .take(MAX_RECORD_BYTES as u64 + 1)
        .read_to_end(&mut plain);
    match read {
        Err(_) => Err(Rejection::BadCompression),
        Ok(size) if size > MAX_RECORD_BYTES => Err(Rejection::TooLarge),
        Ok(_) => Ok(plain),
    }
}
