//! One TOML table, whose keys are read by name. Each mistake is noted, and reading carries on.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::context::Context;
use crate::likeness::nearest;
use crate::reference::Kind;
use crate::setting::Setting;

pub(crate) type Value<'a> = &'a Spanned<DeValue<'a>>;

pub(crate) struct Section<'a> {
    /// The keys that lead here, with dots between them.
    pub path: String,
    pub title: String,
    position: usize,
    table: &'a DeTable<'a>,
    /// Settings that take the place of the table's own.
    overrides: Option<&'a DeTable<'a>>,
    known_keys: Vec<String>,
    pub context: &'a Context<'a>,
}

impl<'a> Section<'a> {
    pub fn root(table: &'a DeTable<'a>, context: &'a Context<'a>) -> Self {
        let (path, title) = (String::new(), "the file".into());
        Self { path, title, position: 0, table, overrides: None, known_keys: vec![], context }
    }

    pub fn complain(&self, message: impl Into<String>) {
        self.context.problems.add(self.position, message);
    }

    /// Keys match in any letter case.
    fn matches(&self, key: &str) -> Vec<Value<'a>> {
        let within = |table: &'a DeTable<'a>| {
            let entries = table.iter().filter(|(name, _)| name.get_ref().eq_ignore_ascii_case(key));
            Vec::from_iter(entries.map(|(_, value)| value))
        };
        self.overrides.map(within).filter(|found| !found.is_empty()).unwrap_or(within(self.table))
    }

    /// To be read afresh.
    pub fn overridden(&self, overrides: Option<&'a DeTable<'a>>) -> Self {
        Self {
            path: self.path.clone(),
            title: self.title.clone(),
            overrides,
            known_keys: self.known_keys.clone(),
            ..*self
        }
    }

    pub fn has(&self, key: &str) -> bool {
        !self.matches(key).is_empty()
    }

    /// `meaning` goes into the reference and the JSON Schema.
    pub fn key(&mut self, name: &str, meaning: &str) -> Setting<'_, 'a> {
        self.known_keys.push(name.into());
        let values = self.matches(name);
        if let Some(second) = values.get(1) {
            self.context.problems.add(second.span().start, format!("`{name}` is set twice"));
        }
        Setting::new(self, name, meaning, values.first().copied())
    }

    fn path_to(&self, key: &str) -> String {
        if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) }
    }

    /// `value` is `None` while the settings are being described, when every section is empty.
    fn child(&self, key: &str, title: String, value: Option<Value<'a>>) -> Option<Self> {
        let (table, position) = match value {
            Some(value) => {
                let table = value.get_ref().as_table().ok_or_else(|| expected(&title, value));
                (self.context.checked(key, value, table)?, value.span().start)
            }
            None => (self.context.is_describing().then_some(self.table)?, 0),
        };
        let (path, context) = (self.path_to(key), self.context);
        Some(Self { path, title, position, table, overrides: None, known_keys: vec![], context })
    }

    pub fn section(&mut self, key: &str, meaning: &str) -> Option<Self> {
        let value = self.key(key, meaning).value(Kind::Section);
        self.child(key, format!("[{}]", self.path_to(key)), value)
    }

    /// `[[key]]` tables; a single `[key]` counts as one.
    pub fn sections(&mut self, key: &str, meaning: &str) -> Vec<Self> {
        self.known_keys.push(key.into());
        Setting::new(self, key, meaning, None).value(Kind::Sections);
        let mut values: Vec<_> = self.matches(key).into_iter().flat_map(items).map(Some).collect();
        values.extend(self.context.is_describing().then_some(None));
        let title = format!("[[{}]]", self.path_to(key));
        values.into_iter().filter_map(|value| self.child(key, title.clone(), value)).collect()
    }

    /// `[key.name]` tables, whose names the user chooses.
    pub fn named_sections(&mut self, key: &str, meaning: &str) -> Vec<(String, Self)> {
        let all =
            self.key(key, meaning).table_of_kind(Kind::NamedSections, &format!("[{key}.name]"));
        let child = |(name, value): (&Spanned<toml::de::DeString>, Value<'a>)| {
            let name = name.get_ref().to_string();
            Some((name.clone(), self.child(key, format!("[{key}.{name}]"), Some(value))?))
        };
        all.into_iter().flatten().filter_map(child).collect()
    }

    /// Refuses every key that was not asked for.
    pub fn finish(&self) {
        for name in [self.table].into_iter().chain(self.overrides).flat_map(DeTable::keys) {
            let typed = name.get_ref();
            let known = || self.known_keys.iter().map(String::as_str);
            let message = if known().any(|key| key.eq_ignore_ascii_case(typed)) {
                continue;
            } else if known().any(|key| key.eq_ignore_ascii_case(&format!("{typed}_secret"))) {
                format!(
                    "`{typed}` does not belong in the file: say where it is with `{typed}_secret`, `{typed}_env` or `{typed}_file`"
                )
            } else {
                let hint = nearest(typed, known()).unwrap_or_default();
                format!("unknown key `{typed}` in {}; the nearest is `{hint}`", self.title)
            };
            self.context.problems.add(name.span().start, message);
        }
    }
}

/// A single value counts as a list of one.
pub(crate) fn items(value: Value<'_>) -> &[Spanned<DeValue<'_>>] {
    value.get_ref().as_array().map_or(std::slice::from_ref(value), |list| list)
}

pub(crate) fn expected(what: &str, found: Value) -> String {
    format!("expected {what}, found {}", found.get_ref().type_str())
}
