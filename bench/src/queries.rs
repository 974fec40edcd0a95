//! What a lookup by a bloom-filtered column reads, and what some queries take.

use frazil_pipeline::Deadline;
use frazil_tests::kafka::Topic;
use frazil_tests::process::measure;
use frazil_tests::project::{Project, Setup, succeeded};
use frazil_tests::{data, records};

use crate::report;

const LOOKUP_ROWS: usize = 20_000_000;

fn code(number: usize) -> String {
    format!("{:016x}", fastrand::Rng::with_seed(number as u64).u64(..))
}

pub async fn run() {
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
