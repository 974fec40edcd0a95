//! Each pipeline's last hour, for the console's plots. It is kept in memory only.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use frazil_pipeline::Pipeline;
use frazil_pipeline::status::Pulse;
use serde::Serialize;

use crate::kafka::{Ranges, Topic, bounds};
use crate::views::Views;

const INTERVAL: Duration = Duration::from_secs(5);
const KEPT: usize = 720;

#[derive(Clone, Serialize)]
pub struct Sample {
    /// In milliseconds since the epoch.
    time: i64,
    /// Offsets that ingest has taken each second since the sample before.
    throughput: Option<f64>,
    /// Offsets that Kafka has beyond those. `None` without Kafka.
    lag: Option<i64>,
    /// In seconds, how long the oldest uncommitted record may have waited.
    freshness: Option<f64>,
    #[serde(skip)]
    taken: u64,
}

#[derive(Clone, Default, Serialize)]
pub struct History {
    samples: VecDeque<Sample>,
    /// Why the last could not be taken, or lacks its lag.
    error: Option<String>,
    /// Why ingest fails.
    stopped: Option<String>,
    /// When the table was last seen to have all of its topic.
    #[serde(skip)]
    current_at: Option<i64>,
}

/// By the pipeline's name and topic.
#[derive(Default)]
pub struct Samples(Mutex<HashMap<(String, String), History>>);

fn key(pipeline: &Pipeline) -> (String, String) {
    (pipeline.config.name.clone(), pipeline.config.topic.clone())
}

impl Samples {
    pub fn of(&self, pipeline: &Pipeline) -> History {
        self.0.lock().expect("not poisoned").get(&key(pipeline)).cloned().unwrap_or_default()
    }

    pub async fn keep_taking(&self, views: &Views) {
        let each = views.deployment.pipelines.iter().map(|pipeline| self.follow(views, pipeline));
        futures::future::join_all(each).await;
        std::future::pending().await
    }

    async fn follow(&self, views: &Views, pipeline: &Pipeline) {
        let (mut topic, mut ticks) = (None, tokio::time::interval(INTERVAL));
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let mut history = self.of(pipeline);
            match pipeline.pulse().await {
                Ok(pulse) => {
                    let time = chrono::Utc::now().timestamp_millis();
                    let lag = lag(views, pipeline, &mut topic, &pulse).await;
                    history.error = lag.as_ref().err().map(|error| format!("{error:#}"));
                    history.add(time, pulse, lag.unwrap_or_default());
                }
                Err(error) => history.error = Some(error.message),
            }
            self.0.lock().expect("not poisoned").insert(key(pipeline), history);
        }
    }
}

impl History {
    fn add(&mut self, time: i64, pulse: Pulse, lag: Option<i64>) {
        let seconds_since = |earlier: i64| (time - earlier).max(1) as f64 / 1000.0;
        let taken =
            pulse.taken.partitions.values().map(|progress| progress.spans.count()).sum::<u64>();
        let is_current = pulse.committed >= taken && lag.unwrap_or(0) == 0;
        self.current_at = is_current.then_some(time).or(self.current_at);
        self.samples.push_back(Sample {
            time,
            throughput: self
                .samples
                .back()
                .map(|last| taken.saturating_sub(last.taken) as f64 / seconds_since(last.time)),
            lag,
            freshness: if is_current {
                Some(0.0)
            } else {
                pulse.newest_record.max(self.current_at).map(seconds_since)
            },
            taken,
        });
        self.samples.drain(..self.samples.len().saturating_sub(KEPT));
        self.stopped = pulse.stopped;
    }
}

async fn lag(
    views: &Views,
    pipeline: &Pipeline,
    known: &mut Option<Arc<Topic>>,
    pulse: &Pulse,
) -> Result<Option<i64>> {
    let Some(cluster) = views.cluster().await?.cloned() else { return Ok(None) };
    let (config, topic, taken) = (pipeline.config.clone(), known.take(), pulse.taken.clone());
    let look = move || -> Result<(Arc<Topic>, Ranges)> {
        let connect = || Topic::of(&cluster, &config).map(Arc::new);
        let topic = topic.map_or_else(connect, Ok)?;
        // This renews a login.
        topic.poll(Duration::ZERO);
        bounds::tails(&topic, config.reading.start, &taken).map(|tails| (topic, tails))
    };
    let (topic, tails) = tokio::task::spawn_blocking(look).await??;
    *known = Some(topic);
    Ok(Some(tails.values().map(|tail| (tail.end - tail.start).max(0)).sum()))
}
