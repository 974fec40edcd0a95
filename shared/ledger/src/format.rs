//! The stored form of cursors, results and table properties: JSON with a format version.

use frazil_table::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The newest format that this release reads.
const VERSION: u32 = 2;

pub trait Stored: Serialize {
    /// The oldest format that says all of it. A value is written in that one, so that a release is
    /// stopped only by what it would misread.
    fn format(&self) -> u32 {
        1
    }
}

pub fn encode<T: Stored>(value: &T) -> String {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        v: u32,
        #[serde(flatten)]
        value: &'a T,
    }
    serde_json::to_string(&Versioned { v: value.format(), value })
        .expect("stored types are plain data")
}

/// `what` names the item in errors.
pub fn decode<T: DeserializeOwned>(what: &str, text: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Version {
        v: u32,
    }
    let damaged = |error| Error::Invalid(format!("{what} is damaged: {error}"));
    match serde_json::from_slice::<Version>(text).map_err(damaged)?.v {
        ..=VERSION => serde_json::from_slice(text).map_err(damaged),
        newer => Err(Error::Invalid(format!(
            "{what} is in format {newer}, and this release reads up to format {VERSION}: upgrade Frazil"
        ))),
    }
}
