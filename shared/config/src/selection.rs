//! Finds pipelines by name or by topic.

use crate::{Pipeline, nearest};

/// Those of `all` whose pipeline has this name, or all of them.
pub fn select<'a, T>(
    all: &'a [T],
    config: fn(&T) -> &Pipeline,
    name: Option<&str>,
) -> Result<Vec<&'a T>, String> {
    let Some(name) = name else { return Ok(all.iter().collect()) };
    matching(all, "is named", name, |item| &config(item).name, str::eq_ignore_ascii_case)
}

pub fn reading_topic<'a, T>(
    all: &'a [T],
    config: fn(&T) -> &Pipeline,
    topic: &str,
) -> Result<Vec<&'a T>, String> {
    matching(all, "reads the topic", topic, |item| &config(item).topic, str::eq)
}

fn matching<'a, T>(
    all: &'a [T],
    relation: &str,
    wanted: &str,
    key: impl Fn(&'a T) -> &'a str,
    same: fn(&str, &str) -> bool,
) -> Result<Vec<&'a T>, String> {
    let found: Vec<_> = all.iter().filter(|item| same(key(item), wanted)).collect();
    if found.is_empty() {
        let hint = nearest(wanted, all.iter().map(key)).unwrap_or_default();
        return Err(format!("no pipeline {relation} {wanted:?}; the nearest is {hint:?}"));
    }
    Ok(found)
}
