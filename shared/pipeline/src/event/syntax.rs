//! The JSON values that an event is made of, and what can be wrong with one.

use std::borrow::Cow;

use frazil_decode::{Fault, Scanner};

pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

/// It never quotes the event, whose records must stay out of logs.
pub(super) enum Flaw {
    Json(Fault),
    WrongType,
    Repeated,
    Missing(&'static str),
    Record { partition: i32, offset: i64, problem: &'static str },
}

pub(super) type Read<T> = Result<T, Flaw>;

impl From<Fault> for Flaw {
    fn from(fault: Fault) -> Self {
        Self::Json(fault)
    }
}

impl Flaw {
    /// The text comes after `earlier` bytes of the event, whose lines have not been counted.
    pub fn describe(self, json: &str, position: usize, earlier: usize) -> String {
        let (before, after) = json.as_bytes().split_at(position.min(json.len()));
        let problem = match self {
            Self::Record { partition, offset, problem } => {
                return format!("partition {partition}, offset {offset}: {problem}");
            }
            Self::Missing(field) => format!("`{field}` is missing"),
            _ if after.trim_ascii().is_empty() => "the text ends early".into(),
            Self::Json(fault) => format!("it is not valid JSON: {}", fault.problem()),
            Self::Repeated => "a record has one of its fields twice".into(),
            Self::WrongType => "a field has the wrong type".into(),
        };
        if earlier > 0 {
            return format!("{problem} (byte {})", earlier + before.len() + 1);
        }
        let lines =
            before.strip_prefix(BOM).unwrap_or(before).split(|byte| *byte == b'\n').enumerate();
        let (line, column) = lines.last().map_or((0, 0), |(line, text)| (line, text.len()));
        format!("{problem} (line {}, column {})", line + 1, column + 1)
    }
}

#[cold]
fn wrong_type(scanner: &mut Scanner) -> Flaw {
    let mut ahead = *scanner;
    skip(&mut ahead).map_or_else(
        |flaw| {
            *scanner = ahead;
            flaw
        },
        |()| Flaw::WrongType,
    )
}

pub(super) fn skip(scanner: &mut Scanner) -> Read<()> {
    Ok(scanner.skip_value(0).map(drop)?)
}

#[inline(always)]
pub(super) fn open(scanner: &mut Scanner, bracket: u8) -> Read<()> {
    if scanner.peek() != bracket {
        return Err(scanner.lend(wrong_type));
    }
    scanner.position += 1;
    Ok(())
}

/// Consumes the closing bracket if not. A step apart from `open`, as a piece may end between them.
#[inline(always)]
pub(super) fn has_first_item(scanner: &mut Scanner, closer: u8) -> bool {
    scanner.peek() != closer || !scanner.eat(&[closer])
}

/// Of an array or an object, as `opener` says.
#[inline(always)]
pub(super) fn each_item<'a>(
    scanner: &mut Scanner<'a>,
    opener: u8,
    mut each: impl FnMut(&mut Scanner<'a>) -> Read<()>,
) -> Read<()> {
    open(scanner, opener)?;
    let closer = if opener == b'{' { b'}' } else { b']' };
    let mut more = has_first_item(scanner, closer);
    while more {
        each(scanner)?;
        more = scanner.next_item(closer)?;
    }
    Ok(())
}

pub(super) fn each_member<'a>(
    scanner: &mut Scanner<'a>,
    mut each: impl FnMut(&mut Scanner<'a>, &str) -> Read<()>,
) -> Read<()> {
    each_item(scanner, b'{', |scanner| {
        let name = name(scanner)?;
        each(scanner, &name)
    })
}

/// A member's, with its colon.
pub(super) fn name<'a>(scanner: &mut Scanner<'a>) -> Read<Cow<'a, str>> {
    let name = scanner.key()?.into_text();
    Ok(scanner.colon().map(|()| name)?)
}

/// Consumes it, if so.
#[inline(always)]
pub(super) fn is_null(scanner: &mut Scanner) -> Read<bool> {
    Ok(scanner.peek() == b'n' && scanner.word(b"null").map(|()| true)?)
}

pub(super) fn optional<'a, T>(
    scanner: &mut Scanner<'a>,
    read: impl FnOnce(&mut Scanner<'a>) -> Read<T>,
) -> Read<Option<T>> {
    if is_null(scanner)? { Ok(None) } else { read(scanner).map(Some) }
}

#[inline(always)]
pub(super) fn text<'a>(scanner: &mut Scanner<'a>) -> Read<Cow<'a, str>> {
    match scanner.peek() {
        b'"' => Ok(scanner.string()?.into_text()),
        _ => Err(scanner.lend(wrong_type)),
    }
}

#[inline(always)]
pub(super) fn whole<T: TryFrom<i64>>(scanner: &mut Scanner) -> Read<T> {
    match scanner.peek() {
        b'-' | b'0'..=b'9' => {
            scanner.number()?.to_long().and_then(|long| long.try_into().ok()).ok_or(Flaw::WrongType)
        }
        _ => Err(scanner.lend(wrong_type)),
    }
}
