//! Lets a batch be decoded and stored while the one before it is still on its way.
//!
//! Batches are decoded in order, so that a table grows as it would from one at a time, and
//! registered in order, so that none leaves a hole behind it.

use tokio::sync::watch;

use crate::{Error, Remedy, Result};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Stage {
    Waiting,
    Decoded,
    Registered,
}

/// A batch's place in line. If it is dropped before its batch is taken, all after it fail.
pub struct Turn {
    before: watch::Receiver<Stage>,
    own: watch::Sender<Stage>,
    /// Whether, for all that is known, none of its offsets has been taken. Should it be early, the
    /// ledger is then not read until its turn has come.
    pub seems_new: bool,
}

impl Default for Turn {
    /// The first.
    fn default() -> Self {
        Self::after(watch::channel(Stage::Registered).1)
    }
}

impl Turn {
    fn after(before: watch::Receiver<Stage>) -> Self {
        Self { before, own: watch::Sender::new(Stage::Waiting), seems_new: false }
    }

    /// Gives this one, and becomes the next.
    pub fn take(&mut self) -> Self {
        let next = Self::after(self.own.subscribe());
        std::mem::replace(self, next)
    }

    pub(super) fn has_come(&self) -> bool {
        *self.before.borrow() == Stage::Registered
    }

    /// Until the batch before has got so far.
    pub(super) async fn wait_for(&self, stage: Stage) -> Result<()> {
        let mut before = self.before.clone();
        let reached = before.wait_for(|reached| *reached >= stage).await.map(drop);
        reached.map_err(|_| Error::new(Remedy::Repair, "the batch before this one has failed"))
    }

    pub(super) fn reach(&self, stage: Stage) {
        self.own.send_replace(stage);
    }
}
