//! A deterministic simulation: the real ingest, commit, maintenance and reset code, on services in
//! memory that fail in every way they may, under a clock and randomness that come from one seed.

mod actors;
pub mod aging;
mod meddler;
mod scenario;
mod services;
mod upserts;
mod verdict;
mod world;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use frazil_pipeline::Pipeline;

use self::actors::{History, Simulation};
use self::scenario::Scenario;
pub use self::upserts::rows_by_id;
pub use self::world::{Faults, Link, World};
use crate::project::pipeline_config;

/// Runs `work` on one thread, with a clock that jumps ahead whenever all are waiting.
pub fn in_paused_time<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(work)
}

/// A pipeline from topic `t` to table `n.t` in a world without faults.
pub fn calm_pipeline(world: &Arc<World>, settings: &str) -> Pipeline {
    let link = Link { world: world.clone(), crashed: None };
    Pipeline::new(pipeline_config(settings), link.lake(false), Arc::new(link))
}

/// Panics if a promise is broken. Returns the names of all objects left, which follow from every
/// step that was taken.
pub fn run_seed(seed: u64) -> Vec<String> {
    in_paused_time(async {
        let world = World::new(seed);
        let scenario = Scenario::random(&mut world.rng());
        world.set_faults(Some(scenario.faults));
        let history =
            History { acknowledged: vec![0; scenario.partitions.len()], ..History::default() };
        let all = Simulation { scenario, world, history: history.into() };
        futures::join!(
            all.poller(),
            all.poller(),
            all.committer(),
            all.committer(),
            all.maintainer(),
            all.maintainer(),
            all.operator(),
            all.repairer(),
            all.meddler()
        );
        all.drain_and_check().await;
        all.world.state().objects.keys().cloned().collect()
    })
}

/// On every core. Stops at the first failure, and names its seed.
pub fn run_seeds(seeds: Range<u64>) {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mut mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|seed| *seed < seeds.end);
        mine.find(|seed| std::panic::catch_unwind(|| run_seed(*seed)).is_err())
            .inspect(|_| next.store(seeds.end, Ordering::Relaxed))
    };
    let failed = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..std::thread::available_parallelism().unwrap().get())
            .map(|_| scope.spawn(work))
            .collect();
        workers.into_iter().filter_map(|worker| worker.join().unwrap()).min()
    });
    if let Some(seed) = failed {
        panic!(
            "seed {seed} failed; to repeat it: FRAZIL_TEST_FIRST_SEED={seed} FRAZIL_TEST_SEEDS=1 tests/run simulation"
        );
    }
}
