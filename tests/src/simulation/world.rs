//! The simulated services' state, their clock, and the faults that befall each request.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use frazil_ledger::store::{Item, Key};
use frazil_table::{Error, Host, Result};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

/// The year 2100. A new table is stamped by the system clock, which must be behind this one.
pub const START_MS: i64 = 4_102_444_800_000;
pub const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct State {
    /// Each object's bytes, and when it was written.
    pub objects: BTreeMap<String, (Bytes, i64)>,
    pub pointers: BTreeMap<String, String>,
    pub ledger: BTreeMap<Key, Item>,
    pub requests: u64,
    pub data_bytes_written: u64,
}

/// The chance of each fault, in requests per thousand.
#[derive(Debug, Clone, Copy, Default)]
pub struct Faults {
    pub crash: u32,
    pub stall: u32,
    pub throttle: u32,
    pub lose_reply: u32,
    pub land_late: u32,
    /// The request is made twice and the second reply is seen, as when an SDK retries.
    pub repeat: u32,
}

pub struct World {
    state: Mutex<State>,
    rng: Mutex<Rng>,
    /// With `None`, requests take no time either.
    faults: Mutex<Option<Faults>>,
    started: Instant,
}

impl World {
    /// Needs a runtime whose time is paused.
    pub fn new(seed: u64) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            rng: Rng::with_seed(seed).into(),
            faults: Mutex::default(),
            started: Instant::now(),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn rng(&self) -> Rng {
        self.rng.lock().unwrap().fork()
    }

    pub fn set_faults(&self, faults: Option<Faults>) {
        *self.faults.lock().unwrap() = faults;
    }
}

impl Host for World {
    fn now(&self) -> i64 {
        START_MS + self.started.elapsed().as_millis() as i64
    }

    fn uuid(&self) -> Uuid {
        Uuid::from_u128(self.rng().u128(..))
    }
}

/// One process's way to the services.
#[derive(Clone)]
pub struct Link {
    pub world: Arc<World>,
    /// Told when the process dies. `None` for the test's own requests, which never fail or wait.
    pub crashed: Option<Arc<Notify>>,
}

impl Link {
    pub fn faults(&self) -> Option<Faults> {
        self.crashed.as_ref().and(*self.world.faults.lock().unwrap())
    }

    /// Applies `effect` at one instant, if the request gets through.
    pub async fn request<T>(
        &self,
        effect: impl Fn(&World) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.world.state().requests += 1;
        let Some(faults) = self.faults() else { return effect(&self.world) };
        let mut rng = self.world.rng();
        self.travel(&mut rng, faults).await;
        if rng.u32(..1000) < faults.throttle {
            return Err(Error::Unavailable("throttled".into()));
        }
        if rng.u32(..1000) < faults.land_late {
            let (world, delay) = (self.world.clone(), Duration::from_millis(1 << rng.u32(..21)));
            tokio::spawn(async move {
                sleep(delay).await;
                effect(&world).is_ok()
            });
            return Err(Error::Unavailable("timed out".into()));
        }
        if rng.u32(..1000) < faults.repeat {
            effect(&self.world)?;
            sleep(Duration::from_millis(rng.u64(..2000))).await;
        }
        let outcome = effect(&self.world);
        drop(effect);
        self.travel(&mut rng, faults).await;
        if rng.u32(..1000) < faults.lose_reply {
            Err(Error::Unavailable("the reply was lost".into()))
        } else {
            outcome
        }
    }

    async fn travel(&self, rng: &mut Rng, faults: Faults) {
        if rng.u32(..2000) < faults.crash {
            self.crashed.iter().for_each(|crashed| crashed.notify_one());
            std::future::pending::<()>().await;
        }
        // A stall lasts from a quarter of a second to nine hours.
        let milliseconds =
            if rng.u32(..2000) < faults.stall { 1 << rng.u32(8..26) } else { rng.u64(..40) };
        sleep(Duration::from_millis(milliseconds)).await;
    }
}
