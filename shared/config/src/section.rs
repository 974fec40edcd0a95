//! Reads the keys of one TOML table, noting each mistake and carrying on.

use std::ops::RangeInclusive;
use std::time::Duration;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::problem::{Problems, nearest};

pub(crate) type Value<'a> = &'a Spanned<DeValue<'a>>;

pub(crate) struct Section<'a> {
    title: String,
    position: usize,
    table: &'a DeTable<'a>,
    known_keys: Vec<&'static str>,
    pub problems: &'a Problems,
}

impl<'a> Section<'a> {
    pub fn root(table: &'a DeTable<'a>, problems: &'a Problems) -> Self {
        Self { title: "the file".into(), position: 0, table, known_keys: vec![], problems }
    }

    pub fn complain(&self, message: impl Into<String>) {
        self.problems.add(self.position, message);
    }

    /// Keys match in any letter case.
    fn matches(&self, key: &'a str) -> impl Iterator<Item = Value<'a>> + use<'a> {
        let entries = self.table.iter();
        entries.filter(|(name, _)| name.get_ref().eq_ignore_ascii_case(key)).map(|(_, value)| value)
    }

    pub fn has(&self, key: &'static str) -> bool {
        self.matches(key).next().is_some()
    }

    pub fn value(&mut self, key: &'static str) -> Option<Value<'a>> {
        self.known_keys.push(key);
        let mut matches = self.matches(key);
        let first = matches.next();
        if let Some(second) = matches.next() {
            self.problems.add(second.span().start, format!("`{key}` is set twice"));
        }
        first
    }

    pub fn require(&self, key: &'static str, example: &str) {
        if !self.has(key) {
            self.complain(format!("{} needs `{key}`, such as {key} = \"{example}\"", self.title));
        }
    }

    pub fn unsupported(&mut self, key: &'static str) {
        if let Some(value) = self.value(key) {
            self.problems.add(value.span().start, format!("this release does not support `{key}`"));
        }
    }

    fn checked<T>(&self, key: &str, value: Value, result: Result<T, String>) -> Option<T> {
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

    pub fn text_as<T>(
        &mut self,
        key: &'static str,
        convert: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let value = self.value(key)?;
        self.convert_text(key, value, convert)
    }

    pub fn text(&mut self, key: &'static str) -> Option<String> {
        self.text_as(key, |text| Ok(text.to_owned()))
    }

    /// A list of texts; a single text counts as a list of one.
    pub fn list_as<T>(
        &mut self,
        key: &'static str,
        mut convert: impl FnMut(&str) -> Result<T, String>,
    ) -> Option<Vec<T>> {
        let value = self.value(key)?;
        let items = value.get_ref().as_array().map_or(std::slice::from_ref(value), |list| list);
        Some(items.iter().filter_map(|item| self.convert_text(key, item, &mut convert)).collect())
    }

    /// `unsupported` are choices that the file format reserves but this release lacks.
    pub fn choice<T: Copy>(
        &mut self,
        key: &'static str,
        choices: &[(&str, T)],
        unsupported: &[&str],
    ) -> Option<T> {
        self.text_as(key, |text| {
            let names = choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
            match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
                Some((_, choice)) => Ok(*choice),
                None if unsupported.iter().any(|name| name.eq_ignore_ascii_case(text)) => {
                    Err(format!("this release does not support \"{text}\", only: {names}"))
                }
                None => Err(format!("\"{text}\" is not one of: {names}")),
            }
        })
    }

    pub fn integer(&mut self, key: &'static str, range: RangeInclusive<u64>) -> Option<u64> {
        let value = self.value(key)?;
        let number = value.get_ref().as_integer();
        let result = number
            .and_then(|number| u64::from_str_radix(number.as_str(), number.radix()).ok())
            .filter(|number| range.contains(number))
            .ok_or(format!("expected a whole number from {} to {}", range.start(), range.end()));
        self.checked(key, value, result)
    }

    pub fn duration(
        &mut self,
        key: &'static str,
        range: RangeInclusive<Duration>,
    ) -> Option<Duration> {
        self.text_as(key, |text| {
            let [least, most] =
                [range.start(), range.end()].map(|d| humantime::format_duration(*d));
            // Lower case, so that "5M" is five minutes and not five months.
            let parsed = humantime::parse_duration(&text.to_lowercase()).ok();
            parsed
                .filter(|duration| range.contains(duration))
                .ok_or(format!("expected a duration with its unit, from \"{least}\" to \"{most}\""))
        })
    }

    pub fn size(&mut self, key: &'static str, range: RangeInclusive<u64>) -> Option<u64> {
        self.text_as(key, |text| {
            let [least, most] = [range.start(), range.end()].map(|b| bytesize::ByteSize(*b));
            let parsed = text.parse::<bytesize::ByteSize>().ok().map(|size| size.0);
            parsed
                .filter(|bytes| range.contains(bytes))
                .ok_or(format!("expected a size from \"{least}\" to \"{most}\""))
        })
    }

    /// A table of free-form settings. Dotted keys need no quotes, and scalars become text.
    pub fn properties(&mut self, key: &'static str) -> Vec<(String, String)> {
        let mut found = Vec::new();
        if let Some(section) = self.section(key) {
            self.flatten(section.table, "", &mut found);
        }
        found
    }

    fn flatten(&self, table: &DeTable, prefix: &str, found: &mut Vec<(String, String)>) {
        for (name, value) in table {
            let name = format!("{prefix}{}", name.get_ref());
            match value.get_ref() {
                DeValue::Table(inner) => self.flatten(inner, &format!("{name}."), found),
                DeValue::String(text) => found.push((name, text.to_string())),
                DeValue::Integer(number) => found.push((name, number.to_string())),
                DeValue::Boolean(flag) => found.push((name, flag.to_string())),
                _ => self.problems.add(
                    value.span().start,
                    format!("`{name}`: {}", expected("text, a whole number or a boolean", value)),
                ),
            }
        }
    }

    fn child(&self, key: &str, title: String, value: Value<'a>) -> Option<Section<'a>> {
        let table = value.get_ref().as_table().ok_or_else(|| expected(&title, value));
        let table = self.checked(key, value, table)?;
        let position = value.span().start;
        Some(Section { title, position, table, known_keys: vec![], problems: self.problems })
    }

    pub fn section(&mut self, key: &'static str) -> Option<Section<'a>> {
        let value = self.value(key)?;
        self.child(key, format!("[{key}]"), value)
    }

    /// `[[key]]` tables; a single `[key]` counts as one.
    pub fn sections(&mut self, key: &'static str) -> Vec<Section<'a>> {
        self.known_keys.push(key);
        let values = self.matches(key).flat_map(|value| {
            value.get_ref().as_array().map_or(std::slice::from_ref(value), |list| list)
        });
        values.filter_map(|value| self.child(key, format!("[[{key}]]"), value)).collect()
    }

    /// Refuses every key that was not asked for.
    pub fn finish(&self) {
        for name in self.table.keys() {
            let typed = name.get_ref();
            if !self.known_keys.iter().any(|key| key.eq_ignore_ascii_case(typed)) {
                let hint = nearest(typed, self.known_keys.iter().copied()).unwrap_or_default();
                let message =
                    format!("unknown key `{typed}` in {}; the nearest is `{hint}`", self.title);
                self.problems.add(name.span().start, message);
            }
        }
    }
}

pub(crate) fn expected(what: &str, found: Value) -> String {
    format!("expected {what}, found {}", found.get_ref().type_str())
}
