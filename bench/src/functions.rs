//! Each function as a whole process, its clients included.

use frazil_tests::process::{measure_function, measure_scheduled};
use frazil_tests::project::{Project, Setup};
use frazil_tests::{data, records};

use crate::report;

pub async fn run() {
    let trips = data::trips().lines;
    report::header();
    all_three("full batches", |topic| records::full_events(topic, &trips).take(200).collect())
        .await;
    all_three("batches of 10", |topic| {
        records::sized_events(topic, &trips, 1, 10).take(1000).collect()
    })
    .await;
}

/// Runs them on these events, each of which comes with its number of records.
pub async fn all_three(name: &str, events: impl FnOnce(&str) -> Vec<(Vec<u8>, usize)>) {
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
            &measure_scheduled(&project, function).await,
        );
    }
    assert_eq!(project.status().await["main"]["rows"], records);
}
