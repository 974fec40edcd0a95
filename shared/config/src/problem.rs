//! Mistakes in the file, collected so that all are reported together.

use std::cell::RefCell;
use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub line: Option<usize>,
    pub message: String,
}

#[derive(Debug)]
pub struct ConfigError {
    pub file: PathBuf,
    pub problems: Vec<Problem>,
}

impl ConfigError {
    pub(crate) fn whole_file(file: &Path, message: String) -> Self {
        Self { file: file.into(), problems: vec![Problem { line: None, message }] }
    }

    /// For a config that nobody has typed.
    pub(crate) fn without_places(self) -> String {
        Vec::from_iter(self.problems.into_iter().map(|problem| problem.message)).join("; ")
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, problem) in self.problems.iter().enumerate() {
            let separator = if index == 0 { "" } else { "\n" };
            let line = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
            write!(f, "{separator}{}{line}: {}", self.file.display(), problem.message)?;
        }
        Ok(())
    }
}

impl std::error::Error for ConfigError {}

/// Messages by the byte position that they are about.
#[derive(Default)]
pub(crate) struct Problems(RefCell<Vec<(usize, String)>>);

impl Problems {
    pub fn add(&self, position: usize, message: impl Into<String>) {
        self.0.borrow_mut().push((position, message.into()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub fn into_error(self, file: &Path, text: &str) -> ConfigError {
        let line_ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let mut found = self.0.into_inner();
        // A section that serves many tables is read once for each.
        let mut seen = std::collections::HashSet::new();
        found.retain(|problem| seen.insert(problem.clone()));
        found.sort_by_key(|(position, _)| *position);
        let problems = found.into_iter().map(|(position, message)| Problem {
            line: Some(line_ends.partition_point(|end| *end < position) + 1),
            message,
        });
        ConfigError { file: file.into(), problems: problems.collect() }
    }
}
