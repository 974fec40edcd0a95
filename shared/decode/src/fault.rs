//! Why reading a record's bytes stopped.

use crate::Rejection;

/// Kept small, because every step of the hot path returns one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    ExpectedValue,
    ExpectedKey,
    ExpectedColon,
    ExpectedSeparator,
    BadNumber,
    BadEscape,
    BadString,
    TrailingText,
    EndsEarly,
    BadVarint,
    OutOfRange,
    BadIndex,
    NotUtf8,
    WrongType,
    TrailingBytes,
    TooManyValues,
    TooDeep,
    MayBeExcluded,
    /// A Protobuf field comes in pieces, which must be merged first.
    Scattered,
    /// The bytes are fine so far; the walker holds the reason.
    Rejected,
}

pub(crate) type Scanned<T> = Result<T, Fault>;

impl Fault {
    /// `invalid` words any problem but too much nesting.
    pub(crate) fn rejection(self, invalid: impl FnOnce(&'static str) -> Rejection) -> Rejection {
        if self == Self::TooDeep { Rejection::TooDeep } else { invalid(self.problem()) }
    }

    pub fn problem(self) -> &'static str {
        match self {
            Self::ExpectedValue => "expected a value",
            Self::ExpectedKey => "expected a key in double quotes",
            Self::ExpectedColon => "expected a colon",
            Self::ExpectedSeparator => "expected a comma or a closing bracket",
            Self::BadNumber => "a malformed number",
            Self::BadEscape => "a malformed escape, or half of a surrogate pair",
            Self::BadString => "a string that is not closed, or holds a control character",
            Self::TrailingText => "text after the end of the value",
            Self::EndsEarly => "it ends early",
            Self::BadVarint => "a number that does not end",
            Self::OutOfRange => "a number or a length that its type does not allow",
            Self::BadIndex => "a union's branch or an enum's symbol that the schema lacks",
            Self::NotUtf8 => "a string that is not UTF-8",
            Self::WrongType | Self::Scattered => "a field that is not encoded as its schema says",
            Self::TrailingBytes => "bytes are left over, so it was written with another schema",
            Self::TooManyValues => "it stands for far more values than it has bytes",
            Self::TooDeep => "it is nested too deeply",
            Self::MayBeExcluded => {
                "a field that its schema lacks, and that may be one that `exclude` names"
            }
            Self::Rejected => "it was rejected",
        }
    }
}
