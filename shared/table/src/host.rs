//! The clock and randomness, behind a trait so that a simulation can supply its own.

use uuid::Uuid;

pub trait Host: Send + Sync {
    /// Milliseconds since the epoch.
    fn now(&self) -> i64;

    fn uuid(&self) -> Uuid;

    fn random(&self) -> u64 {
        let (high, low) = self.uuid().as_u64_pair();
        high ^ low
    }
}

pub struct SystemHost;

impl Host for SystemHost {
    fn now(&self) -> i64 {
        chrono::Utc::now().timestamp_millis()
    }

    fn uuid(&self) -> Uuid {
        Uuid::new_v4()
    }
}
