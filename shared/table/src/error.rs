//! Errors, grouped by the response that they need.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// Try again. If it was a write, it may have taken effect, or may yet.
    #[error("{0}")]
    Unavailable(String),
    /// A service said no: permissions or settings must change.
    #[error("{0}")]
    Refused(String),
    #[error("the file {0} does not exist")]
    Missing(String),
    /// Stored data that is damaged, or that this release cannot handle.
    #[error("{0}")]
    Invalid(String),
    /// A conversion of rows would lose some of their values.
    #[error("{0}")]
    Lossy(String),
}

impl Error {
    /// For a failed request; `status` is `None` where no reply came.
    pub fn from_status(status: Option<u16>, action: &str, cause: &str) -> Self {
        let message = format!("{action}: {cause}");
        let throttled = ["Throttl", "ThroughputExceeded", "LimitExceeded", "Timeout"];
        match status {
            Some(300..=407 | 410..=428) if !throttled.iter().any(|word| cause.contains(word)) => {
                Self::Refused(message)
            }
            _ => Self::Unavailable(message),
        }
    }

    /// An error and its causes on one line.
    pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
        let chain = std::iter::successors(Some(error), |error| error.source());
        itertools::Itertools::dedup(chain.map(ToString::to_string)).collect::<Vec<_>>().join(": ")
    }
}

macro_rules! invalid_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::Invalid(error.to_string())
            }
        }
    )*};
}

invalid_from!(
    iceberg::Error,
    arrow_schema::ArrowError,
    parquet::errors::ParquetError,
    serde_json::Error,
    apache_avro::Error
);

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let message = format!("SQLite: {error}");
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DatabaseBusy) => Self::Unavailable(message),
            _ => Self::Refused(message),
        }
    }
}
