//! Every command of the CLI, on a small table and on a large one.

use std::process::Stdio;
use std::time::Instant;

use frazil_pipeline::event;
use frazil_tests::changes::{self, Feed};
use frazil_tests::data;
use frazil_tests::kafka::Topic;
use frazil_tests::process::{Usage, measure};
use frazil_tests::project::{Project, Setup};
use frazil_tests::served::Served;
use serde_json::json;

use crate::derived::{of_every_year, taxi_settings};

const SIZES: [usize; 2] = [100, 2_400_000];
/// One record in so many is a dead letter.
const BROKEN: usize = 100;

#[derive(Default)]
struct Timings(Vec<(String, Usage)>);

impl Timings {
    /// `|` parts the arguments, and `TABLE` stands for the project's.
    async fn add(&mut self, project: &Project, line: &str) {
        let arguments = line.replace("TABLE", &project.table);
        let mut command = project.command(&Vec::from_iter(arguments.split('|')));
        command.stdout(Stdio::null());
        self.0.push((line.split('|').next().unwrap().into(), measure(command).await));
    }
}

pub async fn run() {
    let (trips, mut sizes) = (data::trips().lines, Vec::new());
    for records in SIZES {
        let mut timings = Timings::default();
        from_files(&mut timings, &trips, records).await;
        from_kafka(&mut timings, &trips, records).await;
        adopt(&mut timings, records).await;
        alter(&mut timings, records).await;
        sizes.push(timings.0);
    }
    println!("| Command | Small, ms | Large, ms | Its CPU, ms | Its peak memory, MB |");
    println!("|---|---|---|---|---|");
    for ((name, small), (_, large)) in sizes[0].iter().zip(&sizes[1]) {
        let [small, wall, cpu] = [small.wall, large.wall, large.cpu].map(|time| time.as_millis());
        println!("| `{name}` | {small} | {wall} | {cpu} | {:.0} |", large.peak_memory);
    }
}

async fn from_files(timings: &mut Timings, trips: &[String], records: usize) {
    let project = Project::local("").await;
    let lines = trips.iter().cycle().take(records).map(|line| format!("{line}\n"));
    project.write("trips.jsonl", String::from_iter(lines));
    for line in [
        "demo",
        "init|-c|aws.toml|--warehouse|s3://lake/w|--cluster-arn|arn:aws:kafka:us-east-1:123456789012:cluster/a/1",
        "terraform|-c|aws.toml",
        "schema",
        "completions|bash",
        &format!("ingest|--topic|{}|trips.jsonl", project.name),
        "commit",
    ] {
        timings.add(&project, line).await;
    }
}

async fn from_kafka(timings: &mut Timings, trips: &[String], records: usize) {
    let (bronze, silver) = taxi_settings();
    let mut project = Project::new(Setup::Rest, &bronze).await;
    let topic = Topic::create(&project.name, 6).await;
    let values = trips.iter().cycle().zip(0..records);
    topic
        .produce(values.map(|(trip, number)| if number % BROKEN == 1 { &trip[1..] } else { trip }));
    let saved = topic.poller((0..6).map(|partition| (partition, 0))).batch(records.min(8000));
    project.write("event.json", event::encode(&saved));
    for line in [
        "run|--from|earliest",
        "compact",
        "check|--live",
        "preview",
        "status",
        "audit",
        "sql|SELECT sum(total_amount) FROM merged.TABLE",
        "replay|event.json",
        "redrive",
        "reset|--rewind",
    ] {
        timings.add(&project, line).await;
    }

    let started = Instant::now();
    let served = Served::start(&project, None, &[]).await;
    let view = served.get(&format!("/v1/namespaces/merged%1F{}/tables/t", project.name)).await;
    assert!(view["metadata"].is_object(), "{view}");
    timings.0.push(("serve".into(), Usage::so_far(&served.process, started)));

    project.reconfigure(&format!("{bronze}\n{}", of_every_year(&silver))).await;
    timings.add(&project, &format!("fill|{}.silver", project.name)).await;
    project.reconfigure(&bronze.replace(r#"extra = "double""#, r#"extra = "string""#)).await;
    timings.add(&project, "retype|TABLE|extra|string").await;
    topic.delete().await;
}

async fn adopt(timings: &mut Timings, records: usize) {
    let project = Project::new(Setup::Rest, "").await;
    project.spark(&format!("CREATE NAMESPACE {{catalog}}.{}", project.name));
    project.spark(&format!(
        "CREATE TABLE {{table}} USING iceberg AS SELECT CAST(id % 6 AS INT) AS kafka_partition, id DIV 6 AS kafka_offset FROM range({records})"
    ));
    timings.add(&project, "adopt").await;
}

/// With the one answer that rewrites the table.
async fn alter(timings: &mut Timings, records: usize) {
    let mut feed = Feed::new(Project::new(Setup::Rest, "format = 'debezium'").await);
    let row = |id: usize| changes::event("c", json!({"id": id, "n": id % 1000}));
    let column = |name| json!({"field": name, "type": "int64"});
    for first in (1..records).step_by(40_000) {
        feed.deliver((first..records.min(first + 40_000)).map(row)).await;
    }
    feed.land([row(0).typed(&["id", "n"].map(column).into())]).await;
    let wider = changes::event("c", json!({"id": 0, "n": 0, "new": 1}));
    let batch = feed.batch([wider.typed(&["id", "n", "new"].map(column).into())]);
    feed.project.try_deliver(&batch).await.unwrap_err();
    timings.add(&feed.project, "alter|TABLE|--fill|new|7").await;
}
