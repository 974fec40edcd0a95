//! One key. Reading it also describes it, so the reference cannot drift from the parser.

use std::ops::RangeInclusive;
use std::time::Duration;

use toml::de::{DeTable, DeValue};

use crate::reference::{Description, Fallback, Kind};
use crate::section::{Section, Value, expected, items};

pub(crate) struct Setting<'s, 'a> {
    section: &'s Section<'a>,
    description: Description,
    value: Option<Value<'a>>,
    /// Whether the key has a use, given the other settings.
    applies: bool,
}

impl<'s, 'a> Setting<'s, 'a> {
    pub fn new(
        section: &'s Section<'a>,
        name: &str,
        meaning: &str,
        value: Option<Value<'a>>,
    ) -> Self {
        let description = Description {
            section: section.path.clone(),
            name: name.into(),
            meaning: meaning.into(),
            kind: Kind::Text,
            fallback: Fallback::None,
        };
        Self { section, description, value, applies: true }
    }

    /// Refuses the key unless it `applies`. `condition` says when it does: `type = "rest"`.
    pub fn only_with(mut self, applies: bool, condition: &str) -> Self {
        if let Some(value) = self.value.take_if(|_| !applies) {
            let why = format!("`{}` has a use only with {condition}", self.description.name);
            self.section.context.problems.add(value.span().start, why);
        }
        self.description.meaning = format!("With {condition}. {}", self.description.meaning);
        self.applies &= applies;
        self
    }

    pub fn required(self, example: &str) -> Self {
        let is_always = self.applies;
        let mut setting = self.required_if(true, example);
        setting.description.fallback =
            if is_always { Fallback::Required } else { Fallback::Said("required") };
        setting
    }

    pub fn required_if(self, needed: bool, example: &str) -> Self {
        if needed && self.applies && self.value.is_none() {
            let (title, key) = (&self.section.title, &self.description.name);
            self.section.complain(format!("{title} needs `{key}`, such as {key} = \"{example}\""));
        }
        self
    }

    /// Read in place of a missing value.
    pub fn default(mut self, text: &'static str) -> Self {
        self.description.fallback = Fallback::Value(text);
        self
    }

    /// Says in words what the caller does without a value.
    pub fn otherwise(mut self, words: &'static str) -> Self {
        self.description.fallback = Fallback::Said(words);
        self
    }

    pub fn value(&self, kind: Kind) -> Option<Value<'a>> {
        if let Some(descriptions) = &self.section.context.descriptions {
            descriptions.borrow_mut().push(Description { kind, ..self.description.clone() });
        }
        self.value
    }

    /// `spell` gives the text of a value that TOML has a type for.
    fn read<T>(
        self,
        kind: Kind,
        spell: impl FnOnce(&DeValue) -> Option<String>,
        convert: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let (context, key) = (self.section.context, &self.description.name);
        match (self.value(kind), self.description.fallback) {
            (Some(value), _) => match spell(value.get_ref()) {
                Some(text) => context.checked(key, value, convert(&text)),
                None => context.convert_text(key, value, convert),
            },
            (None, Fallback::Value(text)) => Some(convert(text).expect("defaults are valid")),
            (None, _) => None,
        }
    }

    pub fn text_as<T>(self, convert: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        self.read(Kind::Text, |_| None, convert)
    }

    pub fn text(self) -> Option<String> {
        self.text_as(|text| Ok(text.to_owned()))
    }

    /// TOML has times of its own, so the quotes are optional.
    pub fn time_as<T>(self, convert: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        self.read(Kind::Text, |value| Some(value.as_datetime()?.to_string()), convert)
    }

    /// A list of texts; a single text counts as a list of one.
    pub fn list_as<T>(self, mut convert: impl FnMut(&str) -> Result<T, String>) -> Option<Vec<T>> {
        let (context, key) = (self.section.context, &self.description.name);
        let items = items(self.value(Kind::TextList)?).iter();
        Some(items.filter_map(|item| context.convert_text(key, item, &mut convert)).collect())
    }

    pub fn choice<T: Copy>(self, choices: &[(&'static str, T)]) -> Option<T> {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let choose = |text: &str| {
            let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
            found
                .map(|(_, choice)| *choice)
                .ok_or(format!("\"{text}\" is not one of: {}", names.join(", ")))
        };
        self.read(Kind::Choice(names.clone()), |_| None, choose)
    }

    pub fn optional_flag(self) -> Option<bool> {
        let spell =
            |value: &DeValue| Some(value.as_bool().map_or(String::new(), |flag| flag.to_string()));
        self.read(Kind::Flag, spell, |text| {
            text.parse().map_err(|_| "expected true or false, without quotes".into())
        })
    }

    pub fn flag(self) -> bool {
        self.default("false").optional_flag().unwrap_or_default()
    }

    pub fn integer(self, range: RangeInclusive<usize>) -> Option<usize> {
        let spell = |value: &DeValue| {
            let number = value.as_integer();
            let number = number
                .and_then(|number| usize::from_str_radix(number.as_str(), number.radix()).ok());
            Some(number.map_or(String::new(), |number| number.to_string()))
        };
        self.read(Kind::Integer(range.clone()), spell, |text| {
            let number = text.parse().ok().filter(|number| range.contains(number));
            number.ok_or(format!(
                "expected a whole number from {} to {}",
                range.start(),
                range.end()
            ))
        })
    }

    pub fn duration(self, range: RangeInclusive<Duration>) -> Option<Duration> {
        let [least, most] =
            [range.start(), range.end()].map(|end| humantime::format_duration(*end));
        let wanted = format!("a duration with its unit, from \"{least}\" to \"{most}\"");
        // Lower case, so that "5M" is five minutes and not five months.
        self.amount(wanted, range, |text| humantime::parse_duration(&text.to_lowercase()).ok())
    }

    pub fn size(self, range: RangeInclusive<u64>) -> Option<u64> {
        let [least, most] = [range.start(), range.end()].map(|end| bytesize::ByteSize(*end));
        let wanted = format!("a size from \"{least}\" to \"{most}\"");
        self.amount(wanted, range, |text| {
            text.parse::<bytesize::ByteSize>().ok().map(|size| size.0)
        })
    }

    fn amount<T: PartialOrd>(
        self,
        wanted: String,
        range: RangeInclusive<T>,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let convert = |text: &str| {
            parse(text).filter(|amount| range.contains(amount)).ok_or(format!("expected {wanted}"))
        };
        self.read(Kind::Amount(wanted.clone()), |_| None, convert)
    }

    /// A table of texts, whose keys the user chooses.
    pub fn texts_by_name<T>(
        self,
        example: &str,
        mut convert: impl FnMut(&str) -> Result<T, String>,
    ) -> Vec<(String, T)> {
        let context = self.section.context;
        let entries = self.table(example).into_iter().flatten();
        entries
            .filter_map(|(name, value)| {
                Some((
                    name.get_ref().to_string(),
                    context.convert_text(name.get_ref(), value, &mut convert)?,
                ))
            })
            .collect()
    }

    /// A table whose keys the user chooses.
    pub fn table(self, example: &str) -> Option<&'a DeTable<'a>> {
        self.table_of_kind(Kind::Table, example)
    }

    pub fn table_of_kind(self, kind: Kind, example: &str) -> Option<&'a DeTable<'a>> {
        let value = self.value(kind)?;
        let table = value.get_ref().as_table();
        let table = table.ok_or_else(|| expected(&format!("a table such as {example}"), value));
        self.section.context.checked(&self.description.name, value, table)
    }
}
