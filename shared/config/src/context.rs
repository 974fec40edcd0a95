//! What all the sections of one file share while it is being read.

use std::cell::RefCell;
use std::path::Path;

use crate::problem::Problems;
use crate::reference::Description;
use crate::section::{Value, expected};

pub(crate) struct Context<'a> {
    pub problems: Problems,
    /// Relative paths start here.
    pub folder: &'a Path,
    /// `Some` where the readers run on an empty file, only to say which keys they take.
    pub descriptions: Option<RefCell<Vec<Description>>>,
}

impl<'a> Context<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self { problems: Problems::default(), folder, descriptions: None }
    }

    pub fn is_describing(&self) -> bool {
        self.descriptions.is_some()
    }

    pub fn checked<T>(&self, key: &str, value: Value, result: Result<T, String>) -> Option<T> {
        result.map_err(|why| self.problems.add(value.span().start, format!("`{key}`: {why}"))).ok()
    }

    pub fn convert_text<T>(
        &self,
        key: &str,
        value: Value,
        convert: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let result = match value.get_ref().as_str().map(str::trim) {
            Some("") => Err("must not be empty".into()),
            Some(text) => convert(text),
            None if value.get_ref().is_integer() => Err("expected text in quotes, with a unit if it is an amount, such as \"10s\" or \"16MiB\"".into()),
            None => Err(expected("text in quotes", value)),
        };
        self.checked(key, value, result)
    }
}
