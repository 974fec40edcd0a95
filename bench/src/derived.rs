//! What the taxi example's derived table costs.

use frazil_tests::process::{measure_function, measure_scheduled};
use frazil_tests::project::{Project, Setup};
use frazil_tests::{data, records, repository};

/// The taxi example's settings: those of bronze, and those that derive silver.
pub fn taxi_settings() -> (String, String) {
    let example = std::fs::read_to_string(repository().join("examples/taxi/frazil.toml")).unwrap();
    let (bronze, silver) = example.split_at(example.find("[[pipeline.derive]]").unwrap());
    let columns = &bronze[bronze.find("[pipeline.columns]").unwrap()..];
    (columns.into(), silver.replace("silver.cleaned_trips", "{ns}.silver"))
}

pub fn of_every_year(silver: &str) -> String {
    silver.replace("'2019-01-01'", "'2000-01-01'").replace("'2019-02-01'", "'2100-01-01'")
}

/// The three functions as whole processes, on full batches.
pub async fn run() {
    let (trips, (bronze, january)) = (data::trips().lines, taxi_settings());
    let every_year = of_every_year(&january);
    println!(
        "| Tables | Silver's rows | Ingest, ms | Commit, ms | Compact, ms | CPU against bronze alone | Peak memory, MB |"
    );
    println!("|---|---|---|---|---|---|---|");
    let mut alone = None;
    for (name, silver) in [
        ("Bronze", ""),
        ("With silver of January 2019", &january),
        ("With silver of all trips", &every_year),
    ] {
        let project = Project::new(Setup::Glue, &format!("{bronze}\n{silver}")).await;
        let events = Vec::from_iter(
            records::full_events(&project.name, &trips).take(200).map(|(event, _)| event),
        );
        let ingest = measure_function(
            &project,
            if silver.is_empty() { "ingest" } else { "ingest-sql" },
            events,
        )
        .await;
        let commit = measure_scheduled(&project, "commit").await;
        let compact = measure_scheduled(&project, "compact").await;
        let times = [ingest.cpu, commit.cpu, compact.cpu].map(|time| time.as_millis() as f64);
        let total = times.iter().sum::<f64>();
        let rows =
            &project.status().await["derived"][format!("{}.silver", project.name)]["table"]["rows"];
        let ([ingest_ms, commit_ms, compact_ms], ratio) =
            (times, total / *alone.get_or_insert(total));
        println!(
            "| {name} | {} | {ingest_ms} | {commit_ms} | {compact_ms} | {ratio:.2}x | {:.0} |",
            rows.as_u64().unwrap_or(0),
            ingest.peak_memory
        );
    }
}
