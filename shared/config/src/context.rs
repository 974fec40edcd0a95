//! What all the sections of one file share while it is being read.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use crate::problem::Problems;
use crate::reference::Description;
use crate::section::{Value, expected};

pub(crate) struct Context<'a> {
    pub problems: Problems,
    /// Relative paths start here.
    pub folder: &'a Path,
    /// The other files that the config names, by their relative paths.
    pub files: RefCell<BTreeMap<String, String>>,
    /// Whether `files` came in a bundle, and so the disk has none of them.
    pub is_bundled: bool,
    /// `Some` where the readers run on an empty file, only to say which keys they take.
    pub descriptions: Option<RefCell<Vec<Description>>>,
}

impl<'a> Context<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self {
            problems: Problems::default(),
            folder,
            files: RefCell::default(),
            is_bundled: false,
            descriptions: None,
        }
    }

    pub fn read_file(&self, path: &str) -> io::Result<String> {
        if let Some(text) = self.files.borrow().get(path) {
            return Ok(text.clone());
        }
        let text = if self.is_bundled {
            Err(io::ErrorKind::NotFound.into())
        } else {
            read_text(&self.folder.join(path))
        }?;
        self.files.borrow_mut().insert(path.into(), text.clone());
        Ok(text)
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

/// Line ends differ between checkouts, and must not give a config another hash.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    /// Far above any real config or schema.
    const MAX_BYTES: u64 = 4 << 20;
    if std::fs::metadata(path)?.len() > MAX_BYTES {
        return Err(io::Error::other("the file is larger than 4 MiB"));
    }
    let text = decode(&std::fs::read(path)?).ok_or_else(|| {
        io::Error::other("the file is neither UTF-8 nor UTF-16 with a byte order mark")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Windows PowerShell's `>` writes UTF-16.
fn decode(bytes: &[u8]) -> Option<String> {
    let code_unit: fn([u8; 2]) -> u16 = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return str::from_utf8(bytes).ok().map(String::from),
    };
    let (pairs, []) = bytes.as_chunks::<2>() else { return None };
    String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(code_unit))).ok()
}
