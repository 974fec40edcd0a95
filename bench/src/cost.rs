//! What AWS would charge, from the requests and the time of real work on a clock that runs ahead.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use frazil_pipeline::{Deadline, Pipeline, event};
use frazil_table::{Host, SystemHost};
use frazil_tests::project::{Project, Setup};
use frazil_tests::proxy::{AWS_ENDPOINTS, Fate, Proxy};
use frazil_tests::{data, records};
use serde_json::Value;

/// List prices in us-east-1, in dollars.
const S3_WRITE: f64 = 5e-6;
const S3_READ: f64 = 0.4e-6;
const DYNAMODB_WRITE_UNIT: f64 = 0.625e-6;
const DYNAMODB_READ_UNIT: f64 = 0.125e-6;
const GLUE_REQUEST: f64 = 1e-6;
const LAMBDA_REQUEST: f64 = 0.2e-6;
const LAMBDA_GB_SECOND: f64 = 0.0000133334;
/// The module's defaults, in MB. Lambda gives one core for each 1,769.
const INGEST_MEMORY: f64 = 512.0;
const COMMIT_MEMORY: f64 = 512.0;
const COMPACT_MEMORY: f64 = 1769.0;
const COMMIT_LOOP: Duration = Duration::from_secs(70);
const MINUTES_IN_A_MONTH: f64 = 730.0 * 60.0;

/// What a request is assumed to take on AWS.
pub fn latency(operation: &str) -> Duration {
    Duration::from_millis(match operation {
        "PUT" | "POST" => 50,
        "GET" => 25,
        "GetTable" | "UpdateTable" | "CreateTable" | "CreateDatabase" => 100,
        _ => 10,
    })
}

#[derive(Default)]
struct Bill {
    lambda: f64,
    dynamodb: f64,
    s3: f64,
    glue: f64,
    /// Of the running invocation's requests, as if none overlapped.
    waiting: Duration,
    largest_result: usize,
}

impl Bill {
    fn add_request(&mut self, operation: &str, request: &hyper::Request<Bytes>) {
        self.waiting += latency(operation);
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        let of_table = || body["RequestItems"].as_object().unwrap().values().next().unwrap();
        let count = |list: &Value| list.as_array().unwrap().len() as f64;
        match operation {
            "GET" if !request.uri().query().is_some_and(|query| query.contains("list-type")) => {
                self.s3 += S3_READ
            }
            "GET" | "PUT" | "POST" => self.s3 += S3_WRITE,
            "BatchGetItem" => self.dynamodb += count(&of_table()["Keys"]) * DYNAMODB_READ_UNIT,
            "Query" => self.dynamodb += DYNAMODB_READ_UNIT,
            // Each deleted result has also been read by a query.
            "BatchWriteItem" => {
                let size = self.largest_result;
                self.dynamodb += count(of_table())
                    * (size.div_ceil(1024) as f64 * DYNAMODB_WRITE_UNIT
                        + size as f64 / 4096.0 * DYNAMODB_READ_UNIT);
            }
            "TransactWriteItems" => {
                for put in body["TransactItems"].as_array().unwrap() {
                    let attributes = put["Put"]["Item"].as_object().unwrap().iter();
                    let size: usize = attributes
                        .map(|(name, value)| name.len() + value["S"].as_str().map_or(11, str::len))
                        .sum();
                    self.dynamodb += 2.0 * size.div_ceil(1024) as f64 * DYNAMODB_WRITE_UNIT;
                    self.largest_result = size;
                }
            }
            _ => self.glue += GLUE_REQUEST,
        }
    }

    fn add_invocation(&mut self, memory: f64, length: Duration) {
        self.lambda += LAMBDA_REQUEST + length.as_secs_f64() * memory / 1024.0 * LAMBDA_GB_SECOND;
    }
}

struct Clock(AtomicI64);

impl Host for Clock {
    fn now(&self) -> i64 {
        self.0.load(Ordering::Relaxed)
    }

    fn uuid(&self) -> uuid::Uuid {
        SystemHost.uuid()
    }
}

struct Load {
    name: &'static str,
    partitions: i32,
    batches_a_minute: usize,
    /// `None` fills Lambda's payload.
    records: Option<usize>,
    commits_a_minute: usize,
    minutes: usize,
}

pub async fn run() {
    let bill = Arc::new(Mutex::new(Bill::default()));
    let mut proxies = Vec::new();
    for variable in AWS_ENDPOINTS {
        let bill = bill.clone();
        let count = move |operation: &str, request: &_| {
            bill.lock().unwrap().add_request(operation, request);
            Fate::Pass
        };
        proxies.push(Proxy::inspecting(variable, count).await);
    }
    for (variable, url) in proxies.iter().map(Proxy::setting) {
        // SAFETY: no other thread is at work yet.
        unsafe { std::env::set_var(variable, url) };
    }
    let full = Load {
        name: "",
        partitions: 6,
        batches_a_minute: 17,
        records: None,
        commits_a_minute: 1,
        minutes: 30,
    };
    let trickle = Load { batches_a_minute: 3, records: Some(6), minutes: 360, ..full };
    println!(
        "| Load | $ a GB | $ a month | Lambda | DynamoDB | S3 | Glue |\n|---|---|---|---|---|---|---|"
    );
    for load in [
        Load { name: "Full batches, 6 partitions, 1 MB/s", ..full },
        Load {
            name: "Full batches, 6 partitions, 5 MB/s",
            batches_a_minute: 83,
            minutes: 15,
            ..full
        },
        Load { name: "Full batches, 6 partitions, 0.2 MB/s", batches_a_minute: 3, ..full },
        Load { name: "Full batches, 32 partitions, 1 MB/s", partitions: 32, ..full },
        Load { name: "A trickle, 6 partitions", ..trickle },
        Load { name: "A trickle, 32 partitions", partitions: 32, records: Some(32), ..trickle },
        Load {
            name: "A trickle, 6 partitions, 10 s freshness",
            batches_a_minute: 30,
            commits_a_minute: 14,
            minutes: 30,
            ..trickle
        },
    ] {
        load.price(&bill).await;
    }
}

/// This thread's time on a core, which leaves out the proxies and the emulators.
fn thread_time() -> Duration {
    let statistics = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    Duration::from_nanos(statistics.split(' ').next().unwrap().parse().unwrap())
}

/// Processor time, stretched to the function's share of a core, and the wait for its requests.
/// Compaction works on other threads, so all of its time counts as processor time.
async fn timed<T>(
    bill: &Mutex<Bill>,
    memory: f64,
    work: impl Future<Output = frazil_pipeline::Result<T>>,
) -> Duration {
    let (started, used) = (Instant::now(), thread_time());
    work.await.unwrap();
    let working = if memory == COMPACT_MEMORY { started.elapsed() } else { thread_time() - used };
    working.mul_f64(1769.0 / memory) + std::mem::take(&mut bill.lock().unwrap().waiting)
}

impl Load {
    async fn price(&self, bill: &Mutex<Bill>) {
        let (project, trips) = (Project::new(Setup::Glue, "").await, data::trips().lines);
        let clock = Arc::new(Clock(SystemHost.now().into()));
        // Each function has its own caches.
        let mut functions = Vec::<Pipeline>::new();
        for _ in 0..3 {
            functions.push(project.connect_anew(clock.clone()).await);
        }
        let size = self
            .records
            .unwrap_or_else(|| records::full_events(&project.name, &trips).next().unwrap().1);
        let (mut sent, mut bytes) = (0, 0);
        *bill.lock().unwrap() = Bill::default();
        for minute in 1..=self.minutes {
            let mut committing = Duration::ZERO;
            for number in 1..=self.batches_a_minute {
                clock.0.fetch_add(60_000 / self.batches_a_minute as i64, Ordering::Relaxed);
                let event = event::encode(&records::dealt(
                    &project.name,
                    &trips,
                    self.partitions,
                    sent..sent + size,
                ));
                bytes += (sent..sent + size)
                    .map(|index| trips[index % trips.len()].len())
                    .sum::<usize>();
                sent += size;
                let ingest =
                    async { functions[0].ingest(&event::parse(&event)?[0], Deadline::NONE).await };
                let length = timed(bill, INGEST_MEMORY, ingest).await;
                bill.lock().unwrap().add_invocation(INGEST_MEMORY, length);
                if number * self.commits_a_minute % self.batches_a_minute < self.commits_a_minute {
                    committing +=
                        timed(bill, COMMIT_MEMORY, functions[1].commit(Deadline::NONE)).await;
                }
            }
            bill.lock().unwrap().add_invocation(
                COMMIT_MEMORY,
                if self.commits_a_minute > 1 { COMMIT_LOOP } else { committing },
            );
            if minute % 15 == 0 {
                let length =
                    timed(bill, COMPACT_MEMORY, functions[2].maintain(Deadline::NONE)).await;
                bill.lock().unwrap().add_invocation(COMPACT_MEMORY, length);
            }
        }
        let Bill { lambda, dynamodb, s3, glue, .. } = *bill.lock().unwrap();
        let (total, months) =
            (lambda + dynamodb + s3 + glue, self.minutes as f64 / MINUTES_IN_A_MONTH);
        let per_gigabyte = if self.records.is_none() {
            format!("{:.4}", total / (bytes as f64 / 1e9))
        } else {
            String::new()
        };
        let monthly =
            [total, lambda, dynamodb, s3, glue].map(|dollars| format!("{:.2}", dollars / months));
        println!("| {} | {per_gigabyte} | {} |", self.name, monthly.join(" | "));
        assert_eq!(project.status().await["main"]["rows"], sent);
    }
}
