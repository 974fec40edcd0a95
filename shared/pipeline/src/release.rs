//! Which release and which config each function runs, for `frazil status`.

use std::collections::BTreeMap;

use frazil_ledger::Release;
use futures::future::try_join_all;

use crate::{Pipeline, Result};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const FUNCTIONS: [&str; 3] = ["ingest", "commit", "compact"];

impl Pipeline {
    /// Writes only if the ledger says otherwise. Losing a race to another instance is no matter.
    pub async fn announce(&self, function: &str, config_hash: &str) -> Result<()> {
        let last = self.ledger.release(function).await?;
        let is_same = |last: &Release| last.version == VERSION && last.config_hash == config_hash;
        if !last.as_ref().is_some_and(|last| is_same(&last.value)) {
            let release = Release {
                version: VERSION.into(),
                config_hash: config_hash.into(),
                since: self.now(),
            };
            self.ledger
                .swap_release(
                    function,
                    last.map(|last| last.version),
                    self.lake.host.random(),
                    &release,
                )
                .await?;
        }
        Ok(())
    }

    pub async fn releases(&self) -> Result<BTreeMap<&'static str, Release>> {
        let releases =
            try_join_all(FUNCTIONS.map(|function| self.ledger.release(function))).await?;
        Ok(FUNCTIONS
            .into_iter()
            .zip(releases)
            .filter_map(|(function, release)| Some((function, release?.value)))
            .collect())
    }
}
