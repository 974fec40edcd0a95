//! A table's control item, which holds its stop.

use frazil_ledger::{Cause, Control, Stop, Versioned};
use frazil_table::catalog::Outcome;

use crate::deadline::require_committed;
use crate::{Error, Pipeline, Remedy, Result};

pub(crate) fn running(control: Option<Versioned<Control>>) -> Result<Option<u64>> {
    match control {
        Some(Versioned { value: Control { stop: Some(stop) }, .. }) => Err(stopped(&stop)),
        _ => Ok(control.map(|control| control.version)),
    }
}

fn stopped(stop: &Stop) -> Error {
    Error::new(Remedy::Resolve(stop.cause), format!("the pipeline is stopped: {}", stop.message))
}

impl Pipeline {
    /// Fails if the pipeline is stopped, and else gives the control item's version.
    pub async fn check_running(&self) -> Result<Option<u64>> {
        running(self.ledger.control().await?)
    }

    /// Stops the other partitions too. If the control item has changed, a reset may have come first.
    pub async fn stop_for_new_topic(
        &self,
        control_version: Option<u64>,
        generation: i32,
        evidence: &str,
    ) -> Error {
        let message = format!(
            "the topic {} was re-created, truncated or moved, so its offsets no longer mean what they did ({evidence}). \
             Run `frazil reset` to take it as a new topic, which erases no row, or `frazil reset --same-topic` \
             if its offsets do still hold",
            self.config.topic
        );
        let stop = self.new_stop(Cause::TopicReplaced, message, generation);
        let error = stopped(&stop);
        self.set_stop(control_version, Some(stop)).await.err().unwrap_or(error)
    }

    /// One that begins now, and is about this pipeline's topic.
    pub(crate) fn new_stop(&self, cause: Cause, message: String, generation: i32) -> Stop {
        let topic = (self.config.topics.len() > 1).then(|| self.config.topic.clone());
        Stop { cause, message, since: self.now(), generation: Some(generation), topic }
    }

    /// The control item's version, and its stop.
    pub(crate) async fn read_stop(&self) -> Result<(Option<u64>, Option<Stop>)> {
        let control = self.ledger.control().await?;
        Ok(control.map_or((None, None), |control| (Some(control.version), control.value.stop)))
    }

    /// Fails unless the control item still has the `expected` version.
    pub(crate) async fn set_stop(&self, expected: Option<u64>, stop: Option<Stop>) -> Result<()> {
        require_committed(Outcome::of(
            self.ledger.swap_control(expected, self.lake.host.random(), &Control { stop }).await,
        )?)
    }
}
