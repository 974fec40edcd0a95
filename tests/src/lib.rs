//! What the tests and the benchmarks share: projects, servers, other engines and data.

pub mod aws;
pub mod changes;
pub mod chaos;
pub mod data;
pub mod engines;
pub mod hooks;
pub mod http;
pub mod json;
pub mod kafka;
pub mod lambda;
pub mod process;
pub mod project;
pub mod proxy;
pub mod records;
pub mod served;
pub mod simulation;
mod spark;

use std::path::PathBuf;

/// A setting that `tests/services/with-services` provides.
pub fn service(variable: &str) -> String {
    std::env::var(variable)
        .unwrap_or_else(|_| panic!("{variable} is not set: run this through tests/run"))
}

pub fn repository() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).parent().expect("in the workspace").into()
}

/// One of the workspace's programs, built in the same profile as the caller.
pub fn program(name: &str) -> PathBuf {
    let caller = std::env::current_exe().unwrap();
    let found =
        caller.ancestors().skip(1).map(|folder| folder.join(name)).find(|path| path.is_file());
    found
        .unwrap_or_else(|| panic!("{name} has not been built: run `cargo build --workspace` first"))
}

/// For tables, topics and ledgers on the shared servers.
pub fn unique_name() -> String {
    format!("t{:012x}", fastrand::u64(..1 << 48))
}

/// A number from the environment, with which a test can be made longer.
pub fn scale(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().expect("a whole number"))
}

/// Fails if `holds` has not become true within two minutes.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = std::time::Instant::now();
    while !holds().await {
        assert!(started.elapsed().as_secs() < 120, "gave up waiting until {what}");
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
}

/// Fails unless the text holds every one of the phrases.
#[track_caller]
pub fn assert_mentions(text: impl ToString, phrases: &[&str]) {
    let text = text.to_string();
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "expected {phrases:?} in: {text}");
}

/// For a process that the test started.
pub fn signal(process_id: u32, name: &str) {
    let sent =
        std::process::Command::new("kill").args(["-s", name, &process_id.to_string()]).status();
    assert!(sent.unwrap().success());
}
