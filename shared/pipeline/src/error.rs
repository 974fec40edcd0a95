//! Errors, grouped by what the operator must do.

use std::fmt::Display;

use frazil_ledger::Cause;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    /// Nothing, unless it lasts: a service failed or time ran out, and the next try resumes.
    Retry,
    /// Change a setting, a permission or the input.
    Configure,
    /// Stored data is missing or unreadable.
    Repair,
    /// The pipeline is stopped; the message names the way out.
    Resolve(Cause),
}

impl Remedy {
    /// The error type that a Lambda function reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Retry => "Transient",
            Self::Configure => "Misconfigured",
            Self::Repair => "Damaged",
            Self::Resolve(_) => "Stopped",
        }
    }
}

/// The message never holds a record's values.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub remedy: Remedy,
    pub message: String,
    /// Whether it comes from [`frazil_table::Error::Lossy`].
    pub(crate) is_lossy: bool,
}

impl Error {
    pub fn new(remedy: Remedy, message: impl Into<String>) -> Self {
        Self { remedy, message: message.into(), is_lossy: false }
    }

    pub fn configure(message: impl Into<String>) -> Self {
        Self::new(Remedy::Configure, message)
    }

    pub fn within(self, context: impl Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }
}

impl From<frazil_table::Error> for Error {
    fn from(error: frazil_table::Error) -> Self {
        let remedy = match error {
            frazil_table::Error::Unavailable(_) => Remedy::Retry,
            frazil_table::Error::Refused(_) | frazil_table::Error::Lossy(_) => Remedy::Configure,
            frazil_table::Error::Missing(_) | frazil_table::Error::Invalid(_) => Remedy::Repair,
        };
        let is_lossy = matches!(error, frazil_table::Error::Lossy(_));
        Self { remedy, message: error.to_string(), is_lossy }
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        frazil_table::Error::from(error).into()
    }
}

impl From<iceberg::Error> for Error {
    fn from(error: iceberg::Error) -> Self {
        frazil_table::Error::from(error).into()
    }
}
