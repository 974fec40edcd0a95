//! The topics of one `[[pipeline]]`, and the table or tables that they feed.

use std::collections::HashSet;

use toml::de::DeTable;

use crate::address::{table_name, topic_name};
use crate::section::{Section, expected};
use crate::{CatalogTraits, nearest};

pub(crate) struct Target<'a> {
    pub table: String,
    pub topics: Vec<String>,
    /// Whether the table is one of several that a pattern names.
    pub is_patterned: bool,
    pub overrides: Option<&'a DeTable<'a>>,
}

impl<'a> Target<'a> {
    /// Gives one without a table if there is a mistake, so that the other settings are still read.
    pub fn read_all(section: &mut Section<'a>, catalog: CatalogTraits) -> Vec<Self> {
        let topics = read_topics(section);
        let tables = section
            .key("table", "`namespace.name`. Each part has 1 to 240 ASCII letters, digits, underscores or hyphens. On Glue and S3 Tables: one namespace level, no hyphens, folded to lower case. With `{table}`, `{schema}` or `{topic}` in it, [each topic gets its own table](debezium.md#a-whole-database).")
            .required("bronze.raw_trips")
            .text_as(|text| match text.contains('{') {
                true => topics.iter().map(|topic| table_name(&filled(text, topic)?, catalog.on_aws)).collect::<Result<_, _>>().map(|tables| (tables, true)),
                false => Ok((vec![table_name(text, catalog.on_aws)?], false)),
            });
        let (tables, is_patterned): (Vec<_>, _) = tables.unwrap_or((vec![String::new()], false));
        let overrides = section
            .key("override", "By topic, settings for its table alone.")
            .only_with(is_patterned, "a pattern as `table`")
            .table("{ \"shop.public.orders\" = { partition_by = [\"day(made)\"] } }");
        if !is_patterned {
            return vec![Self { table: tables.concat(), topics, is_patterned, overrides: None }];
        }
        let target = |(table, topic): (String, &String)| Self {
            table,
            topics: vec![topic.clone()],
            is_patterned,
            overrides: None,
        };
        let mut targets: Vec<_> = tables.into_iter().zip(&topics).map(target).collect();
        for (topic, settings) in overrides.into_iter().flatten() {
            let topic = topic.get_ref();
            let outcome = match (
                targets.iter_mut().find(|target| target.topics[0] == *topic),
                settings.get_ref().as_table(),
            ) {
                (Some(target), Some(settings)) => target.take_overrides(settings, catalog),
                (Some(_), None) => Err(expected("a table of settings", settings)),
                (None, _) => Err(format!(
                    "`{topic}` is not in `topic`; the nearest is \"{}\", whose dots need the quotes",
                    nearest(topic, topics.iter().map(String::as_str)).unwrap_or_default()
                )),
            };
            section.context.checked("override", settings, outcome);
        }
        targets
    }

    fn take_overrides(
        &mut self,
        settings: &'a DeTable<'a>,
        catalog: CatalogTraits,
    ) -> Result<(), String> {
        for (key, value) in settings {
            match &*key.get_ref().to_lowercase() {
                "topic" | "override" => {
                    return Err(format!("`{}` cannot be overridden", key.get_ref()));
                }
                "table" => {
                    self.table = table_name(
                        value.get_ref().as_str().ok_or_else(|| expected("text", value))?,
                        catalog.on_aws,
                    )?
                }
                _ => {}
            }
        }
        self.overrides = Some(settings);
        Ok(())
    }
}

/// Debezium names a topic `prefix.schema.table`.
fn filled(pattern: &str, topic: &str) -> Result<String, String> {
    let mut parts = topic.rsplit('.');
    let values = [("{topic}", Some(topic)), ("{table}", parts.next()), ("{schema}", parts.next())];
    let mut name = pattern.to_owned();
    for (placeholder, value) in
        values.into_iter().filter(|(placeholder, _)| pattern.contains(placeholder))
    {
        let value = value.ok_or(format!("the topic {topic} has no part for {placeholder}"))?;
        name = name.replace(placeholder, &value.replace(['.', '-'], "_"));
    }
    match name.contains('{') {
        true => Err("a pattern may hold {table}, {schema} and {topic}".into()),
        false => Ok(name),
    }
}

fn read_topics(section: &mut Section) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut count = 0;
    let topics = section
        .key("topic", "The Kafka topic. With [several](routing.md#several-topics-into-one-table), the table gets the column `_kafka_topic`.")
        .required("taxi.raw_trips")
        .list_as(|text| {
            count += 1;
            if seen.insert(text.to_owned()) { topic_name(text) } else { Err(format!("{text} is there twice")) }
        });
    if topics.is_some() && count == 0 {
        section.complain("`topic` names no topic");
    }
    topics.unwrap_or_default()
}
