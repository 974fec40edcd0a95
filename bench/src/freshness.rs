//! From a record's produce call until a reader sees it, through the functions' real binaries.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use frazil_pipeline::event;
use frazil_tests::data;
use frazil_tests::kafka::{self, Topic};
use frazil_tests::lambda::Function;
use frazil_tests::project::{Project, Setup};
use frazil_tests::proxy::{AWS_ENDPOINTS, Fate, Proxy};
use futures::future::join_all;
use rdkafka::producer::BaseProducer;
use tokio::time::{interval, sleep};

const PARTITIONS: i32 = 6;
const TICK: Duration = Duration::from_millis(100);
const RECORDS_A_TICK: usize = 204;
const TICKS: usize = 1500;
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
    let produced_at = RefCell::new(Vec::new());

    let produce = async {
        let producer: BaseProducer = kafka::client_config().create().unwrap();
        let (mut ticks, mut lines) = (interval(TICK), trips.iter().cycle());
        for _ in 0..TICKS {
            ticks.tick().await;
            produced_at.borrow_mut().push(Instant::now());
            topic.produce_with(&producer, lines.by_ref().take(RECORDS_A_TICK));
        }
    };
    // As Lambda's poller does, it begins a window only when the last invocation has ended.
    let poll = async {
        let mut ingest = Function::start(&project, "ingest", &environment).await;
        let (poller, mut taken) =
            (topic.poller((0..PARTITIONS).map(|partition| (partition, 0))), 0);
        while taken < TICKS {
            sleep(Duration::from_secs(project.pipeline.config.reading.mapping_window())).await;
            let available = produced_at.borrow().len();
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
            let rows = project
                .pipeline
                .load_table()
                .await
                .unwrap()
                .and_then(|table| table.total("total-records"))
                .unwrap_or(0);
            delays.extend(
                produced_at.borrow()[delays.len()..rows as usize / RECORDS_A_TICK]
                    .iter()
                    .map(Instant::elapsed),
            );
        }
        delays
    };
    let mut delays = tokio::select! {
        delays = watch => delays,
        _ = async { tokio::join!(produce, poll, commit) } => panic!("records were left uncommitted"),
    };
    delays.sort();
    let [median, p99, longest] = [TICKS / 2, TICKS * 99 / 100, TICKS - 1].map(|rank| delays[rank]);
    println!(
        "{} records: median {median:.1?}, p99 {p99:.1?}, longest {longest:.1?}",
        TICKS * RECORDS_A_TICK
    );
}
