//! Derived tables, and queries.

use frazil_pipeline::Deadline;
use frazil_tests::kafka::Topic;
use frazil_tests::process::{measure, measure_function};
use frazil_tests::project::{Project, Setup, succeeded};
use frazil_tests::{data, records, repository};

use crate::report;

const LOOKUP_ROWS: usize = 20_000_000;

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
pub async fn derived() {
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

fn code(number: usize) -> String {
    format!("{:016x}", fastrand::Rng::with_seed(number as u64).u64(..))
}

/// What a lookup by a bloom-filtered column reads, and what some queries take.
pub async fn queries() {
    let (trips, project) = (data::trips().lines, Project::local("bloom_filter = ['code']").await);
    let line = |number: usize| {
        format!(r#"{{"code":"{}",{}"#, code(number), &trips[number % trips.len()][1..])
    };
    for first in (0..LOOKUP_ROWS).step_by(40_000) {
        let batch = records::values(&project.name, first as i64, (first..first + 40_000).map(line));
        project.pipeline.ingest(&batch, Deadline::NONE).await.unwrap();
    }
    project.commit().await;
    for state in ["Before compaction", "After compaction"] {
        let mut shares = Vec::new();
        for number in (7..LOOKUP_ROWS).step_by(LOOKUP_ROWS / 20) {
            let query = format!("SELECT * FROM t WHERE code = '{}'", code(number));
            let output = project
                .command(&["sql", "--stats", "--format", "jsonl", &query])
                .output()
                .await
                .unwrap();
            let stats = String::from_utf8_lossy(&output.stderr).into_owned();
            assert_eq!(succeeded(output).lines().count(), 1);
            shares.push(stats.rsplit(['(', '%']).nth(1).unwrap().parse::<f64>().unwrap());
        }
        shares.sort_by(f64::total_cmp);
        let main = &project.status().await["main"];
        println!(
            "{state}, {} files of {} bytes: 20 lookups read a median of {}% and at most {}%",
            main["data_files"], main["bytes"], shares[10], shares[19]
        );
        project.compact().await;
    }

    println!();
    report::header();
    for (name, query) in [
        ("A lookup", format!("SELECT * FROM t WHERE code = '{}'", code(7))),
        ("A count", "SELECT count(*) FROM t".into()),
        ("A sum by zone", "SELECT PULocationID, sum(total_amount) FROM t GROUP BY 1".into()),
    ] {
        report::row(name, LOOKUP_ROWS, &measure(project.command(&["sql", &query])).await);
    }
    for tail in [100, 1_200_000] {
        let project = Project::new(Setup::Rest, "").await;
        Topic::create(&project.name, 6).await.produce(trips.iter().cycle().take(tail));
        let query = format!("SELECT sum(total_amount) FROM merged.{}", project.table);
        report::row(
            "A sum over the topic's tail",
            tail,
            &measure(project.command(&["sql", &query])).await,
        );
    }
}
