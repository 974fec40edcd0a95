//! Job files: pipelines spelled in JSON. Each becomes a config like any other.

use std::path::Path;

use serde_json::Value;
use toml::Table;

use crate::context::read_text;
use crate::{Config, ConfigError, nearest};

const KIND: &str = "StreamKafkaIceberg";
const KEYS: [&str; 9] = [
    "type",
    "kafka_connection",
    "topic",
    "iceberg_table",
    "checkpoint_location",
    "group_id",
    "format",
    "poll_timeout_ms",
    "max_offset",
];
const DEFAULT_POLL_TIMEOUT_MS: i64 = 1000;

pub struct Job {
    /// With one pipeline.
    pub config: Config,
    /// The last offset to take from each partition.
    pub max_offset: Option<i64>,
}

/// One member of `execution`.
struct Step<'a>(&'a serde_json::Map<String, Value>);

fn member<'a>(object: &'a serde_json::Map<String, Value>, key: &str) -> Option<&'a Value> {
    let found = object.iter().find(|(name, _)| name.eq_ignore_ascii_case(key));
    found.map(|(_, value)| value).filter(|value| !value.is_null())
}

/// Takes a key out of a table, whatever its letter case.
fn take(table: &mut Table, key: &str) -> Option<toml::Value> {
    let name = table.keys().find(|name| name.eq_ignore_ascii_case(key))?.clone();
    table.remove(&name)
}

impl Job {
    /// `config` is the file with the connections and the catalog.
    pub fn load_all(path: &Path, config: &Path) -> Result<Vec<Self>, ConfigError> {
        let blame = |why: String| ConfigError::whole_file(path, why);
        let text = read_text(path).map_err(|error| blame(error.to_string()))?;
        let file: Value = serde_json::from_str(&text).map_err(|error| blame(error.to_string()))?;
        let steps = file.as_object().and_then(|file| member(file, "execution")?.as_array());
        let steps = steps.filter(|steps| !steps.is_empty()).ok_or_else(|| {
            blame("a job file is an object with a list of steps in `execution`".into())
        })?;
        let base = Config::load(config)?;
        let settings =
            read_text(config).ok().and_then(|text| text.parse().ok()).unwrap_or_default();

        let (mut jobs, mut catalog) = (Vec::<Self>::new(), base.catalog_name.clone());
        for (number, step) in (1..).zip(steps) {
            let job = step.as_object().ok_or("expected an object".into()).and_then(|step| {
                let step = Step(step);
                step.check()?;
                let table = step.table(&mut catalog)?;
                let text = step.as_config(&settings, &base, table, path)?;
                let config =
                    Config::parse(&text, config).map_err(|error| error.without_places())?;
                let config = Config { catalog_name: catalog.clone(), ..config };
                Ok(Self { config, max_offset: step.number("max_offset", 0..=i64::MAX - 1)? })
            });
            let job = job.map_err(|why: String| blame(format!("step {number}: {why}")))?;
            if jobs.iter().any(|other| other.table().eq_ignore_ascii_case(job.table())) {
                return Err(blame(format!(
                    "step {number}: another step writes to {}",
                    job.table()
                )));
            }
            jobs.push(job);
        }
        Ok(jobs)
    }

    fn table(&self) -> &str {
        &self.config.pipelines[0].table
    }
}

impl Step<'_> {
    fn text(&self, key: &str) -> Result<&str, String> {
        let value = member(self.0, key).ok_or(format!("`{key}` is missing"))?;
        let text = value.as_str().map(str::trim).filter(|text| !text.is_empty());
        text.ok_or(format!("`{key}` must be text, and not empty"))
    }

    fn number(
        &self,
        key: &str,
        range: std::ops::RangeInclusive<i64>,
    ) -> Result<Option<i64>, String> {
        let wanted =
            || format!("`{key}` must be a whole number from {} to {}", range.start(), range.end());
        let number = |value: &Value| {
            value.as_i64().filter(|number| range.contains(number)).ok_or_else(wanted)
        };
        member(self.0, key).map(number).transpose()
    }

    fn check(&self) -> Result<(), String> {
        let (kind, format) = (self.text("type")?, self.text("format")?);
        let is_unknown = |name: &&String| !KEYS.iter().any(|key| key.eq_ignore_ascii_case(name));
        if !kind.eq_ignore_ascii_case(KIND) {
            Err(format!("the type {kind:?} is not supported, only {KIND:?}"))
        } else if let Some(name) = self.0.keys().find(is_unknown) {
            Err(format!(
                "unknown key {name:?}; the nearest is {:?}",
                nearest(name, KEYS).unwrap_or_default()
            ))
        } else if !format.eq_ignore_ascii_case("parquet") {
            Err(format!("the format {format:?} is not supported: Frazil writes only Parquet"))
        } else {
            Ok(())
        }
    }

    /// Without its catalog. A catalog that has no name gets the first that a step calls it.
    fn table(&self, catalog: &mut Option<String>) -> Result<&str, String> {
        let name = self.text("iceberg_table")?;
        let Some((first, rest)) = name.split_once('.').filter(|(_, rest)| rest.contains('.'))
        else {
            return Ok(name);
        };
        match catalog.get_or_insert(first.into()) {
            known if known.eq_ignore_ascii_case(first) => Ok(rest),
            known => {
                Err(format!("{name} is in the catalog `{first}`, and the config's is `{known}`"))
            }
        }
    }

    fn as_config(
        &self,
        settings: &Table,
        base: &Config,
        table: &str,
        job: &Path,
    ) -> Result<String, String> {
        let mut settings = settings.clone();
        let kafka = self.connection(&mut settings, base)?;
        let mut pipeline = take(&mut settings, "pipeline")
            .into_iter()
            .flat_map(|all| all.as_array().cloned().unwrap_or(vec![all]))
            .filter_map(|entry| entry.as_table().cloned())
            .find(|entry| {
                let own = take(&mut entry.clone(), "table");
                own.is_some_and(|own| {
                    own.as_str().is_some_and(|own| own.eq_ignore_ascii_case(table))
                })
            })
            .unwrap_or_default();
        let window =
            self.number("poll_timeout_ms", 10..=900_000)?.unwrap_or(DEFAULT_POLL_TIMEOUT_MS);
        for (key, value) in [
            ("topic", self.text("topic")?),
            ("table", table),
            ("consumer_group", self.text("group_id")?),
            ("batch_window", &format!("{window}ms")),
        ] {
            take(&mut pipeline, key);
            pipeline.insert(key.into(), value.into());
        }
        take(&mut settings, "ledger");
        let ledger = Table::from_iter([("path".into(), self.ledger(job)?.into())]);
        settings.extend([
            ("kafka".into(), kafka),
            ("ledger".into(), ledger.into()),
            ("pipeline".into(), pipeline.into()),
        ]);
        Ok(settings.iter().map(|(key, value)| format!("{key} = {value}\n")).collect())
    }

    fn connection(&self, settings: &mut Table, base: &Config) -> Result<toml::Value, String> {
        let name = self.text("kafka_connection")?;
        let (default, named) = (take(settings, "kafka"), take(settings, "connection"));
        let named = named.and_then(|mut all| take(all.as_table_mut()?, name));
        named.or(default.filter(|_| name.eq_ignore_ascii_case("default"))).ok_or_else(|| {
            let known = base.connections.iter().map(|(name, _)| &**name);
            match nearest(name, known.chain(base.kafka.as_ref().map(|_| "default"))) {
                Some(hint) => {
                    format!("the config has no [connection.{name}]; the nearest is `{hint}`")
                }
                None => format!("the config has no [connection.{name}]"),
            }
        })
    }

    fn ledger(&self, job: &Path) -> Result<String, String> {
        let folder = self.text("checkpoint_location")?;
        let folder = folder.strip_prefix("file://").unwrap_or(folder);
        if folder.contains("://") {
            return Err("`checkpoint_location` must be a folder on this machine".into());
        }
        let at_home =
            folder.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        let path =
            std::path::absolute(at_home.unwrap_or(job.with_file_name(folder)).join("ledger.db"));
        Ok(path.map_err(|error| error.to_string())?.display().to_string())
    }
}
