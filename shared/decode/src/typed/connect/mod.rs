//! Kafka Connect's JSON, read by its schema.

mod schema;

use elsa::FrozenVec;

pub(crate) use self::schema::{is_scaled_decimal, meaning};
use super::shape::{self, Leaf, Record, Shape, Wire};
use super::{Member, Reader};
use crate::Datum;
use crate::fault::{Fault, Scanned};
use crate::json::scanner::Scanner;

pub(crate) struct ConnectReader<'a> {
    scanner: Scanner<'a>,
    /// What was base64.
    decoded: &'a FrozenVec<Vec<u8>>,
    depth: usize,
}

impl<'a> ConnectReader<'a> {
    pub fn new(bytes: &'a [u8], decoded: &'a FrozenVec<Vec<u8>>) -> Scanned<Self> {
        let text = simdutf8::basic::from_utf8(bytes).map_err(|_| Fault::NotUtf8)?;
        Ok(Self { scanner: Scanner::new(text), decoded, depth: 0 })
    }

    fn items(
        &mut self,
        [opener, closer]: [u8; 2],
        mut each: impl FnMut(&mut Self) -> Scanned<()>,
    ) -> Scanned<()> {
        if self.scanner.peek() != opener {
            return Err(Fault::WrongType);
        }
        let mut more = self.scanner.open(closer, self.depth)?;
        self.depth += 1;
        while more {
            each(self)?;
            more = self.scanner.next_item(closer)?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn members(&mut self, mut each: impl FnMut(&mut Self, &str) -> Scanned<()>) -> Scanned<()> {
        let mut scratch = String::new();
        self.items(*b"{}", |reader| {
            let key = reader.scanner.key()?;
            reader.scanner.colon()?;
            each(reader, key.text(&mut scratch))
        })
    }

    fn base64(&mut self) -> Scanned<&'a [u8]> {
        let mut scratch = String::new();
        let text = self.scanner.key().map_err(|_| Fault::WrongType)?.text(&mut scratch);
        let bytes = base64_simd::STANDARD.decode_to_vec(text).map_err(|_| Fault::WrongType)?;
        Ok(self.decoded.push_get(bytes))
    }

    fn scaled_decimal<'d>(&mut self, scratch: &'d mut String) -> Scanned<Datum<'d>>
    where
        'a: 'd,
    {
        let (mut scale, mut units) = (None, None);
        self.members(|reader, name| {
            match name {
                "scale" => scale = reader.scanner.skip_value(reader.depth)?.parse().ok(),
                "value" => units = Some(reader.base64()?),
                _ => return Err(Fault::WrongType),
            }
            Ok(())
        })?;
        let (scale, units) = scale.zip(units).ok_or(Fault::WrongType)?;
        Ok(shape::decimal(units, scale, scratch))
    }
}

/// Java spells the numbers that JSON lacks as text.
fn number<'a>(text: &'a str, wire: &Wire) -> Option<Datum<'a>> {
    match wire {
        Wire::Float => text.parse().ok().map(Datum::Float),
        Wire::Double => text.parse().ok().map(Datum::Double),
        Wire::Int | Wire::Long => text.parse().ok().map(Datum::Long),
        _ => None,
    }
}

impl<'a> Reader<'a> for ConnectReader<'a> {
    /// A value of another kind than its schema says is given as it is, for its column to judge.
    fn leaf<'d>(&mut self, leaf: &'d Leaf, scratch: &'d mut String) -> Scanned<Datum<'d>>
    where
        'a: 'd,
    {
        let raw = match (self.scanner.peek(), &leaf.wire) {
            (b'{', Wire::ScaledDecimal) => return self.scaled_decimal(scratch),
            (b'"', Wire::Bytes) => Datum::Bytes(self.base64()?),
            (b'"', wire) => {
                let text = self.scanner.string()?.text(scratch);
                return Ok(number(text, wire).unwrap_or(Datum::Text(text)));
            }
            (b't' | b'f', _) => Datum::Boolean(self.scanner.boolean()?),
            (b'-' | b'0'..=b'9', wire) => {
                let text = self.scanner.skip_value(self.depth)?;
                number(text, wire).unwrap_or(Datum::Number(text))
            }
            _ => return Err(Fault::WrongType),
        };
        Ok(leaf.meaning.apply(raw, scratch))
    }

    fn branch(&mut self, branches: &[(String, Shape)]) -> Scanned<usize> {
        self.scanner.peek();
        let is_null = self.scanner.eat(b"null");
        branches
            .iter()
            .position(|(_, shape)| matches!(shape, Shape::Null) == is_null)
            .ok_or(Fault::BadIndex)
    }

    fn record(
        &mut self,
        record: &Record,
        mut each: impl FnMut(&mut Self, Member) -> Scanned<()>,
    ) -> Scanned<()> {
        let mut expected = 0;
        self.members(|reader, name| match record.find(name, expected) {
            Some(index) => {
                expected = index + 1;
                each(reader, Member::Known(index))
            }
            None => {
                let json = reader.scanner.skip_value(reader.depth)?;
                each(reader, Member::Unknown(name, Datum::Json(json)))
            }
        })
    }

    fn list(&mut self, _: &Shape, each: impl FnMut(&mut Self) -> Scanned<()>) -> Scanned<()> {
        self.items(*b"[]", each)
    }

    /// Keys other than text come in a list of pairs.
    fn map(
        &mut self,
        key: &Leaf,
        mut each: impl FnMut(&mut Self, Datum) -> Scanned<()>,
    ) -> Scanned<()> {
        if self.scanner.peek() == b'{' {
            return self.members(|reader, name| each(reader, Datum::Text(name)));
        }
        self.items(*b"[]", |reader| {
            let (mut name, mut count) = (String::new(), 0);
            reader.items(*b"[]", |reader| {
                count += 1;
                match count {
                    1 => reader.leaf(key, &mut String::new()).map(|key| name = key.to_text()),
                    2 => each(reader, Datum::Text(&name)),
                    _ => Err(Fault::WrongType),
                }
            })?;
            if count == 2 { Ok(()) } else { Err(Fault::WrongType) }
        })
    }

    fn end(&mut self) -> Scanned<()> {
        self.scanner.end()
    }
}
