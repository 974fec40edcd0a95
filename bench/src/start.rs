//! From the start of the ingest function's process to its first poll for an event.

use std::path::PathBuf;

use frazil_config::Config;
use frazil_tests::lambda::Function;
use frazil_tests::project::{Project, Setup};
use frazil_tests::{program, service};

const STARTS: usize = 50;

pub fn ingest_program(bootstrap: Option<PathBuf>) -> PathBuf {
    bootstrap.map_or_else(|| program("frazil-ingest"), |path| path.canonicalize().unwrap())
}

pub async fn run(bootstrap: Option<PathBuf>) {
    let project = Project::new(Setup::Glue, "").await;
    // As under Terraform, the config comes from S3.
    let url = format!("s3://{}/{}.json", service("FRAZIL_TEST_BUCKET"), project.name);
    let bundle = Config::load(&project.path("frazil.toml")).unwrap().bundle.to_json();
    project.pipeline.lake.storage.put(&url, bundle.into()).await.unwrap();

    let bootstrap = ingest_program(bootstrap);
    let mut times = Vec::new();
    for _ in 0..STARTS {
        let mut function = Function::start_program(
            &bootstrap,
            &project,
            "ingest",
            &[("FRAZIL_CONFIG", url.clone())],
        )
        .await;
        times.push(function.time_to_first_poll().await);
    }
    times.sort();
    println!(
        "{STARTS} starts: median {:.1?}, longest {:.1?}",
        times[STARTS / 2],
        times[STARTS - 1]
    );
}
