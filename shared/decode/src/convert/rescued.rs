//! The `_rescued` column of stored rows, opened so that values can be taken out and put in.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringArray};

use crate::Datum;
use crate::datum::begin_json_item;
use crate::json::scanner::Scanner;

/// The `_rescued` objects of a batch of rows, of which those that change are taken apart.
pub struct RescuedColumn {
    stored: StringArray,
    opened: HashMap<usize, Vec<(String, String)>>,
    /// How many values went from here into a column, and from a column into here.
    pub folded: u64,
    pub set_aside: u64,
}

/// A JSON object's members, in order and with repeats.
pub(super) fn members(object: &str) -> Option<Vec<(String, String)>> {
    let mut scanner = Scanner::new(object);
    let members = (scanner.peek() == b'{').then(|| scanner.members(0))?.ok()?;
    Some(members.into_iter().map(|(key, json)| (key.into(), json.into())).collect())
}

pub(super) fn object(members: &[(String, String)]) -> String {
    let mut json = String::from("{");
    for (key, value) in members {
        begin_json_item(Some(Datum::Text(key)), &mut json);
        json += value;
    }
    json + "}"
}

impl RescuedColumn {
    pub fn new(stored: StringArray) -> Self {
        Self { stored, opened: HashMap::new(), folded: 0, set_aside: 0 }
    }

    pub(super) fn has_any(&self, row: usize) -> bool {
        self.stored.is_valid(row)
    }

    /// Text that another writer put there, and that is no object, is kept as a member.
    fn of(&mut self, row: usize) -> &mut Vec<(String, String)> {
        self.opened.entry(row).or_insert_with(|| {
            let text = self.stored.is_valid(row).then(|| self.stored.value(row));
            let kept =
                |text: &str| vec![("#rescued".into(), serde_json::Value::from(text).to_string())];
            text.map_or(Vec::new(), |text| members(text).unwrap_or_else(|| kept(text)))
        })
    }

    pub(super) fn take(
        &mut self,
        row: usize,
        mut wanted: impl FnMut(&str) -> bool,
    ) -> Vec<(String, String)> {
        self.of(row).extract_if(.., |(path, _)| wanted(path)).collect()
    }

    pub(super) fn add(&mut self, row: usize, path: String, json: String) {
        let members = self.of(row);
        let numbered = (2..).map(|times| format!("{path}#{times}"));
        let free = std::iter::once(path.clone())
            .chain(numbered)
            .find(|path| members.iter().all(|(taken, _)| taken != path));
        members.push((free.expect("the names never run out"), json));
    }

    pub fn finish(self) -> ArrayRef {
        let rows =
            self.stored.iter().enumerate().map(|(row, stored)| match self.opened.get(&row) {
                Some(members) => (!members.is_empty()).then(|| object(members).into()),
                None => stored.map(Cow::from),
            });
        Arc::new(rows.collect::<StringArray>())
    }
}
