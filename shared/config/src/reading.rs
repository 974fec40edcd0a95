//! A pipeline's settings for reading its topic, and for how soon records show in its table.

use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};

use crate::section::Section;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub struct Reading {
    pub start: Start,
    pub consumer_group: Option<String>,
    pub paused: bool,
    pub accept_aborted_transactions: bool,
    pub freshness: Duration,
    /// The watermark does not wait for a partition that is this far behind the others.
    pub idle_after: Option<Duration>,
    pub batch_size: usize,
    pub batch_window: Duration,
    pub commit_interval: Duration,
}

/// Where a pipeline that has never read its topic begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    At(DateTime<Utc>),
}

impl FromStr for Start {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let midnight = |date: NaiveDate| date.and_time(NaiveTime::MIN).and_utc();
        match text.to_lowercase().as_str() {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            _ => text.parse().or_else(|_| text.parse().map(midnight)).map(Self::At).map_err(|_| {
                "expected earliest, latest, a UTC date, or a time with its zone such as \
                 2026-03-01T08:00:00Z"
                    .into()
            }),
        }
    }
}

impl Reading {
    pub(crate) fn read(section: &mut Section) -> Self {
        let freshness = section
            .key("freshness", "The longest that a record should take from Kafka to the table. Lambda's batch window is a sixth of it, and commits come twice within it.")
            .default("2m")
            .duration(10 * SECOND..=1800 * SECOND)
            .unwrap_or(120 * SECOND);
        let interval = Duration::from_millis(10)..=900 * SECOND;
        Self {
            freshness,
            start: section
                .key("start", "Where reading begins: `earliest`, `latest`, a UTC date, or a time with its zone. The first `frazil run` fixes what `latest` means; Lambda does not take it.")
                .default("earliest")
                .time_as(str::parse)
                .unwrap_or(Start::Earliest),
            paused: section.key("paused", "Stop reading the topic. What is pending is still committed.").flag(),
            consumer_group: section
                .key("consumer_group", "The Kafka consumer group. For `frazil run` it only shares out partitions: the ledger says where to resume.")
                .otherwise("`frazil.<table>`; on Lambda `<dynamodb_table>.lambda.<topic>`")
                .text(),
            accept_aborted_transactions: section
                .key("accept_aborted_transactions", "Let `frazil check --live` pass a mapping on a transactional topic, although Lambda may deliver aborted records.")
                .flag(),
            idle_after: section
                .key("idle_after", "The [watermark](reading.md#the-watermark) does not wait for a partition that has delivered nothing for this long.")
                .otherwise("it always waits")
                .duration(SECOND..=30 * 86_400 * SECOND),
            batch_size: section
                .key("batch_size", "`frazil run` writes a batch at this size, and holds up to five. Also used for JSON Lines files.")
                .default("8MiB")
                .size(1024..=512 << 20)
                .unwrap_or_default() as usize,
            batch_window: section
                .key("batch_window", "`frazil run` writes a batch at this age.")
                .otherwise("`5s`, or less for `freshness`")
                .duration(interval.clone())
                .unwrap_or((freshness / 6).min(5 * SECOND)),
            commit_interval: section
                .key("commit_interval", "`frazil run` waits this long between commits.")
                .otherwise("`10s`, or less for `freshness`")
                .duration(interval)
                .unwrap_or((freshness / 2).min(10 * SECOND)),
        }
    }

    /// For Lambda's poller, in whole seconds.
    pub fn mapping_window(&self) -> u64 {
        (self.freshness.as_secs() + 3) / 6
    }

    /// For the commit function.
    pub fn commit_period(&self) -> Duration {
        self.freshness / 2
    }
}
