//! From a record's produce call until a reader sees it, through the functions' real binaries.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use frazil_pipeline::event;
use frazil_tests::data;
use frazil_tests::kafka::{self, Topic};
use frazil_tests::lambda::Function;
use frazil_tests::project::{Project, Setup};
use frazil_tests::proxy::{AWS_ENDPOINTS, Fate, Proxy};
use futures::future::join_all;
use rdkafka::producer::BaseProducer;
use tokio::time::sleep;

const PARTITIONS: i32 = 6;
const TICK: Duration = Duration::from_millis(200);
const RECORDS_A_TICK: usize = 408;
const TICKS: usize = 750;
/// The second tick of the schedule comes this late.
const SCHEDULE: [u64; 3] = [0, 65, 120];

pub async fn run() {
    let (project, trips) =
        (Project::new(Setup::Glue, "freshness = '10s'").await, data::trips().lines);
    let topic = Topic::create(&project.name, PARTITIONS).await;
    let slowed = |variable| {
        Proxy::start(variable, |operation| Fate::DelayReply(crate::cost::latency(operation)))
    };
    let proxies = join_all(AWS_ENDPOINTS.map(slowed)).await;
    let environment: Vec<_> = proxies.iter().map(Proxy::setting).collect();
    let produced_at = Arc::new(Mutex::new(Vec::new()));
    let (times, name) = (produced_at.clone(), project.name.clone());
    // On a thread of its own, since sending blocks.
    std::thread::spawn(move || {
        let (producer, topic): (BaseProducer, _) =
            (kafka::client_config().create().unwrap(), Topic { name, partitions: PARTITIONS });
        let (started, mut lines) = (Instant::now(), trips.iter().cycle());
        for tick in 0..TICKS {
            std::thread::sleep((TICK * tick as u32).saturating_sub(started.elapsed()));
            times.lock().unwrap().push(Instant::now());
            topic.produce_with(&producer, lines.by_ref().take(RECORDS_A_TICK));
        }
    });
    // As Lambda's poller does, it begins a window only when the last invocation has ended.
    let poll = async {
        let mut ingest = Function::start(&project, "ingest", &environment).await;
        let (poller, mut taken) =
            (topic.poller((0..PARTITIONS).map(|partition| (partition, 0))), 0);
        while taken < TICKS {
            sleep(Duration::from_secs(project.pipeline.config.reading.mapping_window())).await;
            let available = produced_at.lock().unwrap().len();
            ingest
                .invoke(event::encode(&poller.batch((available - taken) * RECORDS_A_TICK)))
                .await
                .unwrap();
            taken = available;
        }
    };
    let commit = join_all(SCHEDULE.map(async |start| {
        sleep(Duration::from_secs(start)).await;
        Function::start(&project, "commit", &environment)
            .await
            .invoke(r#"{"repeat_for_seconds":70}"#)
            .await
            .unwrap();
    }));
    let watch = async {
        let mut delays = Vec::new();
        while delays.len() < TICKS {
            sleep(Duration::from_millis(50)).await;
            let rows = project.committed_rows().await;
            delays.extend(
                produced_at.lock().unwrap()[delays.len()..rows as usize / RECORDS_A_TICK]
                    .iter()
                    .map(Instant::elapsed),
            );
        }
        delays
    };
    let mut delays = tokio::select! {
        delays = watch => delays,
        _ = async { tokio::join!(poll, commit) } => panic!("records were left uncommitted"),
    };
    delays.sort();
    let [median, p99, longest] = [TICKS / 2, TICKS * 99 / 100, TICKS - 1].map(|rank| delays[rank]);
    println!(
        "{} records: median {median:.1?}, p99 {p99:.1?}, longest {longest:.1?}",
        TICKS * RECORDS_A_TICK
    );
}
