//! Real processes on real servers, killed and paused at random, behind proxies that lose and delay
//! replies. Lambda functions and `frazil run` work on the same topic at once.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use fastrand::Rng;
use frazil_pipeline::event;
use futures::future::join_all;
use tokio::time::sleep;

use crate::kafka::Topic;
use crate::lambda::Function;
use crate::project::{Project, Setup};
use crate::proxy::{AWS_ENDPOINTS, Fate, Proxy};
use crate::signal;

const PARTITIONS: i32 = 6;
/// One record in this many is not JSON.
pub const GARBAGE_EVERY: usize = 1000;

struct Chaos {
    project: Project,
    topic: Topic,
    environment: Vec<(&'static str, String)>,
    per_partition: i64,
    /// The process id of each worker that is alive.
    processes: RefCell<BTreeMap<usize, u32>>,
    /// Pollers may go this far in each partition, so that the kills are spread over all records.
    allowed: Cell<i64>,
    is_over: Cell<bool>,
}

#[derive(Debug)]
pub struct Casualties {
    pub kills: u64,
    pub pauses: u64,
    pub spoiled_replies: u64,
}

/// Every record is `{"n":<its number>}` or garbage. When this returns, all that was acknowledged
/// has been committed, with no record delivered again after the chaos.
pub async fn run(records: usize, kills: u64, seed: u64) -> (Project, Casualties) {
    let settings = "batch_window = '200ms'\nbatch_size = '256KiB'\ncommit_interval = '500ms'\n[kafka.properties]\nsession.timeout.ms = 6000";
    let project = Project::new(Setup::Glue, settings).await;
    let topic = Topic::create(&project.name, PARTITIONS).await;
    let spoiled = std::sync::Arc::new(std::sync::atomic::AtomicU64::new(0));
    let proxies = join_all(AWS_ENDPOINTS.map(|variable| {
        let (mut rng, spoiled) = (Rng::with_seed(seed), spoiled.clone());
        Proxy::start(variable, move |_| {
            let delay = Duration::from_millis(rng.u64(..800));
            let fate = [Fate::LoseReply, Fate::DelayReply(delay), Fate::LandLate(delay)]
                .get(rng.usize(..60))
                .copied();
            spoiled.fetch_add(fate.is_some().into(), std::sync::atomic::Ordering::Relaxed);
            fate.unwrap_or(Fate::Pass)
        })
    }))
    .await;
    let chaos = Chaos {
        environment: proxies.iter().map(Proxy::setting).collect(),
        per_partition: records.div_ceil(PARTITIONS as usize) as i64,
        processes: RefCell::default(),
        allowed: Cell::new(0),
        is_over: Cell::new(false),
        project,
        topic,
    };
    let pollers = async {
        join_all([0, 1, 2].map(|worker| chaos.poll(worker, seed))).await;
        chaos.is_over.set(true);
    };
    let scheduled = join_all(
        [(3, "commit", 300), (4, "commit", 700), (5, "compact", 2000)]
            .map(|(worker, name, interval)| chaos.schedule(worker, name, interval)),
    );
    let (_, _, _, (kills, pauses)) =
        futures::join!(pollers, scheduled, chaos.run_cli(6), chaos.strike(kills, seed));
    chaos.project.commit().await;
    (
        chaos.project,
        Casualties {
            kills,
            pauses,
            spoiled_replies: spoiled.load(std::sync::atomic::Ordering::Relaxed),
        },
    )
}

impl Chaos {
    /// Also produces the records, a share before each kill. Returns its kills and pauses.
    async fn strike(&self, wanted_kills: u64, seed: u64) -> (u64, u64) {
        let (mut rng, mut kills, mut pauses) = (Rng::with_seed(seed), 0, 0);
        let mut paused: Option<(usize, u32)> = None;
        while !self.is_over.get() {
            self.produce_up_to(
                self.per_partition * (kills + 1).min(wanted_kills) as i64 / wanted_kills as i64,
            );
            sleep(Duration::from_millis(rng.u64(50..400))).await;
            let processes = self.processes.borrow().clone();
            if let Some((worker, process)) = paused.take_if(|_| rng.u8(..3) == 0)
                && processes.get(&worker) == Some(&process)
            {
                signal(process, "CONT");
            }
            match rng.choice(processes) {
                Some((worker, process)) if paused.is_none() && rng.u8(..3) == 0 => {
                    signal(process, "STOP");
                    (paused, pauses) = (Some((worker, process)), pauses + 1);
                }
                Some((worker, process)) if kills < wanted_kills || rng.u8(..4) == 0 => {
                    signal(process, "KILL");
                    self.processes.borrow_mut().remove(&worker);
                    kills += 1;
                }
                _ => {}
            }
        }
        self.processes.take().into_values().for_each(|process| signal(process, "KILL"));
        (kills, pauses)
    }

    fn produce_up_to(&self, offset: i64) {
        let numbers = (self.allowed.replace(offset) * i64::from(PARTITIONS)) as usize
            ..(offset * i64::from(PARTITIONS)) as usize;
        if !numbers.is_empty() {
            self.topic.produce(numbers.map(|n| {
                if n % GARBAGE_EVERY == 0 { "garbage".into() } else { format!(r#"{{"n":{n}}}"#) }
            }));
        }
    }

    /// Invokes a worker's function, starting it first if it has been killed.
    async fn invoke(
        &self,
        worker: usize,
        name: &str,
        function: &mut Option<Function>,
        event: Vec<u8>,
    ) -> bool {
        if function.is_none() {
            let started =
                function.insert(Function::start(&self.project, name, &self.environment).await);
            self.processes.borrow_mut().insert(worker, started.process.id().unwrap());
        }
        let reply = function.as_mut().unwrap().invoke(event).await;
        match &reply {
            Err(error) if error.is_null() => {
                self.processes.borrow_mut().remove(&worker);
                *function = None;
            }
            Err(error) => assert_eq!(error["errorType"], "Transient", "{error}"),
            Ok(_) => {}
        }
        reply.is_ok()
    }

    /// Owns two partitions. After a failure, and sometimes after a success, it delivers again
    /// from an earlier offset and with new boundaries.
    async fn poll(&self, worker: usize, seed: u64) {
        let (mut rng, mut function) = (Rng::with_seed(seed + worker as u64), None);
        let mut acknowledged = BTreeMap::from([(worker as i32, 0), (worker as i32 + 3, 0)]);
        let poller = self.topic.poller([]);
        while acknowledged.values().any(|next| *next < self.per_partition) {
            let available: i64 = acknowledged.values().map(|next| self.allowed.get() - next).sum();
            if available == 0 {
                sleep(Duration::from_millis(20)).await;
                continue;
            }
            poller.seek(acknowledged.clone());
            let batch = poller.batch(rng.i64(1..=10_000).min(available) as usize);
            if self.invoke(worker, "ingest", &mut function, event::encode(&batch)).await
                && rng.u8(..10) > 0
            {
                acknowledged.extend(
                    batch
                        .partitions
                        .iter()
                        .map(|(partition, records)| (*partition, records.covers.end)),
                );
            }
        }
        self.processes.borrow_mut().remove(&worker);
    }

    async fn schedule(&self, worker: usize, name: &str, interval_ms: u64) {
        let mut function = None;
        while !self.is_over.get() {
            self.invoke(worker, name, &mut function, b"{}".into()).await;
            sleep(Duration::from_millis(interval_ms)).await;
        }
        self.processes.borrow_mut().remove(&worker);
    }

    async fn run_cli(&self, worker: usize) {
        while !self.is_over.get() {
            let mut child = self
                .project
                .command(&["run"])
                .envs(self.environment.clone())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            self.processes.borrow_mut().insert(worker, child.id().unwrap());
            assert_eq!(child.wait().await.unwrap().code(), None, "`frazil run` gave up");
            self.processes.borrow_mut().remove(&worker);
        }
    }
}
