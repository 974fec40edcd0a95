//! Each interface as a whole process, its S3, DynamoDB and Kafka clients included.

use frazil_pipeline::event;
use frazil_tests::kafka::Topic;
use frazil_tests::process::{measure, measure_function};
use frazil_tests::project::{Project, Setup};
use frazil_tests::{data, records};

use crate::report;

const LARGE: usize = 2_400_000;

pub async fn run() {
    let trips = data::trips().lines;
    report::header();
    functions("full batches", |topic| records::full_events(topic, &trips).take(200).collect())
        .await;
    let ten = |topic: &str, number: usize| {
        (event::encode(&records::dealt(topic, &trips, 1, number * 10..number * 10 + 10)), 10)
    };
    functions("batches of 10", |topic| (0..1000).map(|number| ten(topic, number)).collect()).await;
    for count in [100, LARGE] {
        let lines = || trips.iter().cycle().take(count);
        let project = Project::local("").await;
        let file = project
            .write("trips.jsonl", lines().map(|line| format!("{line}\n")).collect::<String>());
        report::row(
            "`frazil ingest --topic`, local",
            count,
            &measure(project.command(&["ingest", "--topic", &project.name, &file])).await,
        );
        commands(&project, &["commit", "compact", "status"], count).await;

        let project = Project::new(Setup::Rest, "").await;
        Topic::create(&project.name, 6).await.produce(lines());
        report::row(
            "`frazil run`, ingest and commit",
            count,
            &measure(project.command(&["run", "--from", "earliest"])).await,
        );
        commands(&project, &["audit"], count).await;
    }
}

/// Runs all three functions on these events, each of which comes with its number of records.
pub async fn functions(name: &str, events: impl FnOnce(&str) -> Vec<(Vec<u8>, usize)>) {
    let project = Project::new(Setup::Glue, "").await;
    let (events, counts): (Vec<_>, Vec<_>) = events(&project.name).into_iter().unzip();
    let records = counts.iter().sum();
    report::row(
        &format!("`frazil-ingest`, {name}"),
        records,
        &measure_function(&project, "ingest", events).await,
    );
    for function in ["commit", "compact"] {
        report::row(
            &format!("`frazil-{function}` after that"),
            records,
            &measure_function(&project, function, [b"{}".into()]).await,
        );
    }
    assert_eq!(project.status().await["main"]["rows"], records);
}

async fn commands(project: &Project, names: &[&str], records: usize) {
    for name in names {
        report::row(
            &format!("`frazil {name}` after that"),
            records,
            &measure(project.command(&[name])).await,
        );
    }
}
