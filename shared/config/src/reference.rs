//! The JSON Schema and the reference page, both made by running the parser on an empty file.

use std::fmt::Write;
use std::ops::RangeInclusive;
use std::path::Path;

use serde_json::{Value, json};
use toml::de::DeTable;

use crate::Config;
use crate::context::Context;
use crate::secret::PLACES;
use crate::section::Section;

#[derive(Clone)]
pub(crate) struct Description {
    pub section: String,
    pub name: String,
    pub meaning: String,
    pub kind: Kind,
    pub fallback: Fallback,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Kind {
    Text,
    TextList,
    Choice(Vec<&'static str>),
    Flag,
    Integer(RangeInclusive<usize>),
    /// Text with a unit, and its range in words.
    Amount(String),
    Table,
    /// Stands for three keys, one for each place where a secret can be.
    Secret,
    Section,
    Sections,
    /// Tables under names that the user chooses. Their keys are described elsewhere.
    NamedSections,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fallback {
    None,
    Required,
    Value(&'static str),
    Said(&'static str),
}

fn describe() -> Vec<Description> {
    let context = Context { descriptions: Some(Default::default()), ..Context::new(Path::new("")) };
    Config::read(Section::root(&DeTable::default(), &context), "");
    context.descriptions.expect("set above").into_inner()
}

impl Description {
    fn path(&self) -> String {
        format!("{}.{}", self.section, self.name).trim_start_matches('.').into()
    }

    fn json_schema(&self, all: &[Description]) -> Value {
        let text = json!({"type": "string"});
        let mut schema = match &self.kind {
            Kind::Text | Kind::Amount(_) | Kind::Secret => text,
            Kind::TextList => json!({"type": ["string", "array"], "items": text}),
            Kind::Choice(names) => json!({"enum": names}),
            Kind::Flag => json!({"type": "boolean"}),
            Kind::Integer(range) => {
                json!({"type": "integer", "minimum": range.start(), "maximum": range.end()})
            }
            Kind::Table | Kind::NamedSections => json!({"type": "object"}),
            Kind::Section => object_schema(&self.path(), all),
            Kind::Sections => json!({"type": "array", "items": object_schema(&self.path(), all)}),
        };
        schema["description"] = json!(self.meaning);
        if let Fallback::Value(text) = self.fallback {
            schema["default"] = text.parse().unwrap_or(json!(text));
        }
        schema
    }

    fn row(&self) -> Option<String> {
        let values = match &self.kind {
            Kind::Section | Kind::Sections | Kind::NamedSections => return None,
            Kind::Text => "text".into(),
            Kind::TextList => "text, or a list".into(),
            Kind::Choice(names) => format!("`{}`", names.join("`, `")),
            Kind::Flag => "`true`, `false`".into(),
            Kind::Integer(range) => format!("{} to {}", range.start(), range.end()),
            Kind::Amount(range) => range.split_once("from ").expect("a range").1.replace('"', "`"),
            Kind::Table => "a table".into(),
            Kind::Secret => "a [secret](configuration.md#secrets)".into(),
        };
        let default = match self.fallback {
            Fallback::None => String::new(),
            Fallback::Required => "required".into(),
            Fallback::Value(text) => format!("`{text}`"),
            Fallback::Said(words) => words.into(),
        };
        let star = if self.kind == Kind::Secret { "_*" } else { "" };
        Some(format!("| `{}{star}` | {values} | {default} | {} |\n", self.name, self.meaning))
    }
}

fn object_schema(path: &str, all: &[Description]) -> Value {
    let (mut properties, mut required) = (json!({}), Vec::new());
    for key in all.iter().filter(|key| key.section == path) {
        if key.kind == Kind::Secret {
            for (suffix, place) in PLACES {
                let meaning = format!("{} This key takes {place}.", key.meaning);
                properties[format!("{}_{suffix}", key.name)] =
                    Description { meaning, ..key.clone() }.json_schema(all);
            }
        } else {
            properties[&key.name] = key.json_schema(all);
            required.extend((key.fallback == Fallback::Required).then_some(&key.name));
        }
    }
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// For editors.
pub fn json_schema() -> String {
    let mut schema = object_schema("", &describe());
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("frazil.toml");
    format!("{schema:#}\n")
}

pub fn reference_page() -> String {
    let mut page =
        "# Settings\n\nEvery key of `frazil.toml`, as `frazil schema --markdown` prints them.\n\
        [Configuration](configuration.md) explains the file.\n"
            .to_owned();
    let all = describe();
    for section in &all {
        let title = match section.kind {
            Kind::Section => format!("[{}]", section.path()),
            Kind::Sections => format!("[[{}]]", section.path()),
            Kind::NamedSections => format!("[{}.NAME]", section.path()),
            _ => continue,
        };
        _ = write!(page, "\n## `{title}`\n\n{}\n", section.meaning);
        let keys = all.iter().filter(|key| key.section == section.path());
        let rows: String = keys.filter_map(Description::row).collect();
        if !rows.is_empty() {
            _ = write!(page, "\n| Key | Values | Default | Meaning |\n|---|---|---|---|\n{rows}");
        }
    }
    page
}
