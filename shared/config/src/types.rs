//! A column's type as `frazil.toml` spells it, with the notation of its values.

use std::str::FromStr;

use frazil_decode::{MAX_DEPTH, MAX_PRECISION, Notation, Unit};
use iceberg::spec::{ListType, MapType, NestedField, PrimitiveType, StructType, Type};

use crate::columns::{insert, split_path};
use crate::likeness::nearest;

const UNITS: [(&str, Unit); 5] = [
    ("days", Unit::Days),
    ("s", Unit::Seconds),
    ("ms", Unit::Millis),
    ("us", Unit::Micros),
    ("ns", Unit::Nanos),
];

const PRIMITIVES: &[(&str, PrimitiveType)] = &[
    ("boolean", PrimitiveType::Boolean),
    ("bool", PrimitiveType::Boolean),
    ("int", PrimitiveType::Int),
    ("integer", PrimitiveType::Int),
    ("long", PrimitiveType::Long),
    ("bigint", PrimitiveType::Long),
    ("float", PrimitiveType::Float),
    ("double", PrimitiveType::Double),
    ("date", PrimitiveType::Date),
    ("time", PrimitiveType::Time),
    ("timestamp", PrimitiveType::Timestamp),
    ("timestamptz", PrimitiveType::Timestamptz),
    ("timestamp_ns", PrimitiveType::TimestampNs),
    ("timestamptz_ns", PrimitiveType::TimestamptzNs),
    ("string", PrimitiveType::String),
    ("text", PrimitiveType::String),
    ("varchar", PrimitiveType::String),
    ("uuid", PrimitiveType::Uuid),
    ("binary", PrimitiveType::Binary),
];

#[derive(Debug, Clone)]
pub struct Declared {
    /// Its field ids are placeholders.
    pub of: Type,
    /// By what follows the column's own name in a full name, such as `.element.at`.
    pub notations: Vec<(String, Notation)>,
}

impl Declared {
    /// For a column that lies this deep.
    pub(crate) fn parse(text: &str, depth: usize) -> Result<Self, String> {
        let mut parser = TypeParser { rest: text, path: String::new(), notations: Vec::new() };
        let of = parser.any(depth)?;
        match parser.rest.trim() {
            "" => Ok(Self { of, notations: parser.notations }),
            rest => Err(format!("unexpected \"{rest}\" after the type")),
        }
    }

    pub fn has_nanoseconds(&self) -> bool {
        crate::columns::has_nanoseconds(&self.of)
    }
}

impl FromStr for Declared {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, 1)
    }
}

struct TypeParser<'a> {
    rest: &'a str,
    path: String,
    notations: Vec<(String, Notation)>,
}

impl<'a> TypeParser<'a> {
    fn any(&mut self, depth: usize) -> Result<Type, String> {
        if depth > MAX_DEPTH {
            return Err(format!("columns nest at most {MAX_DEPTH} levels deep"));
        }
        match self.word().to_lowercase().as_str() {
            "decimal" => self.decimal(),
            "fixed" => {
                self.expect('(')?;
                let length = self.number(1, 1024, "length")?;
                self.expect(')')?;
                Ok(PrimitiveType::Fixed(length.into()).into())
            }
            "list" | "array" => {
                self.expect('<')?;
                let element =
                    NestedField::list_element(0, self.child("element", depth + 1)?, false);
                self.expect('>')?;
                Ok(Type::List(ListType::new(element.into())))
            }
            "map" => self.map(depth),
            "struct" => self.structure(depth),
            "json" => {
                self.notations.push((self.path.clone(), Notation::Json));
                Ok(PrimitiveType::String.into())
            }
            word @ ("date" | "time" | "timestamp" | "timestamptz" | "timestamp_ns"
            | "timestamptz_ns")
                if self.eat('(') =>
            {
                let notation = self.time_notation()?;
                self.notations.push((self.path.clone(), notation));
                self.expect(')').and(primitive(word))
            }
            word => primitive(word),
        }
    }

    fn child(&mut self, name: &str, depth: usize) -> Result<Type, String> {
        let length = self.path.len();
        self.path.extend([".", name]);
        let of = self.any(depth);
        self.path.truncate(length);
        of
    }

    fn time_notation(&mut self) -> Result<Notation, String> {
        if let Some(quote) = ['\'', '"'].into_iter().find(|quote| self.eat(*quote)) {
            let (pattern, rest) =
                self.rest.split_once(quote).ok_or("the pattern lacks its closing quote")?;
            self.rest = rest;
            return pattern.parse().map(Notation::Pattern);
        }
        let word = self.word();
        let unit = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        let expected = "expected days, s, ms, us or ns, or a pattern in quotes such as '%d/%m/%Y'";
        unit.map(|(_, unit)| Notation::Epoch(*unit)).ok_or(expected.into())
    }

    fn decimal(&mut self) -> Result<Type, String> {
        self.expect('(')
            .map_err(|_| "decimal needs a precision and a scale, such as decimal(10,2)")?;
        let precision = self.number(1, MAX_PRECISION, "precision")?;
        let scale = if self.eat(',') { self.number(0, precision, "scale")? } else { 0 };
        self.expect(')')?;
        Ok(PrimitiveType::Decimal { precision, scale }.into())
    }

    fn map(&mut self, depth: usize) -> Result<Type, String> {
        self.expect('<')?;
        let notations = self.notations.len();
        let key = self.any(depth + 1)?;
        if self.notations.len() > notations {
            return Err("a map's keys cannot be json, or have a unit or a pattern".into());
        }
        if !key.is_primitive() {
            return Err("a map's keys cannot be structs, lists or maps".into());
        }
        self.expect(',')?;
        let value = self.child("value", depth + 1)?;
        self.expect('>')?;
        Ok(Type::Map(MapType::optional(0, key, 0, value)))
    }

    fn structure(&mut self, depth: usize) -> Result<Type, String> {
        self.expect('<')?;
        let mut fields = Vec::new();
        loop {
            let mut quoted = false;
            let ends_name = |c: char| {
                quoted ^= c == '`';
                c == ':' && !quoted
            };
            let (name, rest) = self
                .rest
                .split_once(ends_name)
                .ok_or("expected fields such as struct<x: double>")?;
            self.rest = rest;
            let path = split_path(name)?;
            insert(&mut fields, &path, self.child(&path.join("."), depth + path.len())?)?;
            if !self.eat(',') {
                self.expect('>')?;
                return Ok(Type::Struct(StructType::new(fields)));
            }
        }
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        self.rest = &text[end..];
        &text[..end]
    }

    fn number(&mut self, least: u32, most: u32, what: &str) -> Result<u32, String> {
        let number = self.word().parse().ok().filter(|number| (least..=most).contains(number));
        number.ok_or(format!("the {what} must be from {least} to {most}"))
    }

    fn eat(&mut self, symbol: char) -> bool {
        let rest = self.rest.trim_start().strip_prefix(symbol);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn expect(&mut self, symbol: char) -> Result<(), String> {
        self.eat(symbol).then_some(()).ok_or(format!("expected `{symbol}` in the type"))
    }
}

fn primitive(word: &str) -> Result<Type, String> {
    if let Some((_, found)) = PRIMITIVES.iter().find(|(name, _)| *name == word) {
        return Ok(found.clone().into());
    }
    let names = PRIMITIVES
        .iter()
        .map(|(name, _)| *name)
        .chain(["json", "decimal", "fixed", "list", "map", "struct"]);
    Err(format!(
        "unknown type `{word}`; the nearest is `{}`",
        nearest(word, names).unwrap_or_default()
    ))
}
