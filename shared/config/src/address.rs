//! URLs, ARNs and the names of topics and tables.

use std::path::{Path, PathBuf};

pub(crate) const LOCAL_FOLDER: &str = "frazil-data";
pub(crate) const DEAD_LETTER_SUFFIX: &str = "_dead_letters";

pub fn dead_letter_table(table: &str) -> String {
    format!("{table}{DEAD_LETTER_SUFFIX}")
}

/// Iceberg readers take what follows `file://` literally, so it is not percent-encoded.
pub(crate) fn file_url(path: &Path) -> String {
    format!("file://{}", path.components().collect::<PathBuf>().display())
}

pub(crate) fn location(text: &str, folder: &Path) -> Result<String, String> {
    match text.strip_prefix("file://") {
        None if text.contains("://") => s3_url(text),
        path => Ok(file_url(&folder.join(path.unwrap_or(text)))),
    }
}

pub(crate) fn s3_url(text: &str) -> Result<String, String> {
    match text.split_once("://") {
        Some((scheme, rest))
            if scheme.eq_ignore_ascii_case("s3") && !rest.is_empty() && !rest.starts_with('/') =>
        {
            Ok(format!("s3://{}", rest.trim_end_matches('/')))
        }
        _ => Err("expected a location such as \"s3://lake/warehouse\"".into()),
    }
}

pub(crate) fn http_url(text: &str) -> Result<String, String> {
    match url::Url::parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err("keep credentials out of the URL; the keys that end in `_env` and `_secret` say where they are".into())
        }
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url.into()),
        _ => Err("expected a URL that starts with http:// or https://".into()),
    }
}

/// An ARN of `service` whose resource starts with `kind`. Its region goes into host names.
pub(crate) fn arn(text: &str, service: &str, kind: &str, example: &str) -> Result<String, String> {
    let is_word = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    match text.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["arn", partition, found, region, account, resource]
            if found == service
                && [partition, region, account].into_iter().all(is_word)
                && resource.len() > kind.len()
                && resource.starts_with(kind)
                && !resource.contains(['*', '?', ' ']) =>
        {
            Ok(text.into())
        }
        _ => Err(format!(
            "expected an ARN such as \"arn:aws:{service}:eu-west-1:111122223333:{example}\""
        )),
    }
}

/// The region of an ARN that the config has accepted.
pub fn region_of(arn: &str) -> &str {
    arn.split(':').nth(3).unwrap_or_default()
}

pub(crate) fn topic_name(text: &str) -> Result<String, String> {
    let legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if text.len() <= 249 && text.chars().all(legal) {
        Ok(text.into())
    } else {
        Err("a Kafka topic's name has up to 249 letters, digits, dots, underscores and hyphens"
            .into())
    }
}

/// AWS's catalogs have one level of namespace, no hyphens and no capitals.
pub(crate) fn table_name(text: &str, on_aws: bool) -> Result<String, String> {
    let parts: Vec<&str> = text.split('.').collect();
    let legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || (c == '-' && !on_aws);
    let fits = |part: &&str| (1..=240).contains(&part.len()) && part.chars().all(legal);
    if parts.len() < 2 || (on_aws && parts.len() > 2) {
        Err("expected a namespace and a name, such as \"bronze.raw_trips\"".into())
    } else if !parts.iter().all(fits) {
        let hyphens = if on_aws { "" } else { ", hyphens" };
        Err(format!(
            "each part of a table's name has 1 to 240 letters, digits{hyphens} and underscores"
        ))
    } else {
        Ok(if on_aws { text.to_lowercase() } else { text.into() })
    }
}
