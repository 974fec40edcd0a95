//! Each interface as a whole process, its S3, DynamoDB and Kafka clients included.

use std::time::Instant;

use bytes::Bytes;
use frazil_pipeline::event;
use frazil_tests::kafka::Topic;
use frazil_tests::lambda::Function;
use frazil_tests::project::{Project, Setup};
use frazil_tests::{data, records};

use crate::process::{Usage, cpu_time, measure, peak_memory, print_header};

const LARGE: usize = 2_400_000;

pub async fn run() {
    let trips = data::trips().lines;
    print_header();
    functions("full batches", |topic| records::full_events(topic, &trips).take(200).collect())
        .await;
    let ten = |topic: &str, number: usize| {
        (event::encode(&records::dealt(topic, &trips, 1, number * 10..number * 10 + 10)), 10)
    };
    functions("batches of 10", |topic| (0..1000).map(|number| ten(topic, number)).collect()).await;
    for count in [100, LARGE] {
        let lines = || trips.iter().cycle().take(count);
        files(lines().map(|line| format!("{line}\n")).collect(), count).await;

        let project = Project::new(Setup::Rest, "").await;
        Topic::create(&project.name, 6).await.produce(lines());
        measure(project.command(&["run", "--from", "earliest"]))
            .await
            .print("`frazil run`, ingest and commit", count);
    }
}

async fn functions(name: &str, events: impl FnOnce(&str) -> Vec<(Vec<u8>, usize)>) {
    let project = Project::new(Setup::Glue, "").await;
    let (events, counts): (Vec<_>, Vec<_>) = events(&project.name).into_iter().unzip();
    let records = counts.iter().sum();
    invoke(&project, "ingest", events).await.print(&format!("`frazil-ingest`, {name}"), records);
    for function in ["commit", "compact"] {
        invoke(&project, function, vec![b"{}".into()])
            .await
            .print(&format!("`frazil-{function}` after that"), records);
    }
}

/// From a cold start on.
async fn invoke(project: &Project, name: &str, events: Vec<Vec<u8>>) -> Usage {
    let started = Instant::now();
    let mut function = Function::start(project, name, &[]).await;
    for event in events {
        function.invoke(Bytes::from(event)).await.unwrap();
    }
    let id = function.process.id().unwrap();
    Usage { wall: started.elapsed(), cpu: cpu_time(id), peak_memory: peak_memory(id).unwrap() }
}

async fn files(text: String, count: usize) {
    let project = Project::local("").await;
    let file = project.write("trips.jsonl", text);
    measure(project.command(&["ingest", "--topic", &project.name, &file]))
        .await
        .print("`frazil ingest --topic`, local", count);
    for command in ["commit", "compact", "status"] {
        measure(project.command(&[command]))
            .await
            .print(&format!("`frazil {command}` after that"), count);
    }
}
