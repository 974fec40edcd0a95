//! Set-up and checks that several of the suite's files use.

use frazil_pipeline::batch::Batch;
use frazil_table::storage::list_all;
use frazil_tests::changes::Feed;
use frazil_tests::engines::Engine;
use frazil_tests::project::{Project, Setup, succeeded};
use frazil_tests::{assert_mentions, eventually, records, signal};
use serde_json::Value;
use tokio::process::Child;

pub const QUICK: &str = "batch_window = '100ms'\ncommit_interval = '300ms'";

/// A table that has taken each list of records as a batch.
pub async fn landed(settings: &str, batches: &[&[&str]]) -> Project {
    let project = Project::local(settings).await;
    let mut offset = 0;
    for batch in batches {
        project.deliver_values(offset, *batch).await;
        offset += batch.len() as i64;
    }
    project.commit().await;
    project
}

pub async fn with_rows(setup: Setup, offsets: std::ops::Range<i64>) -> Project {
    let project = Project::new(setup, "").await;
    project.deliver_numbered(offsets).await;
    project.commit().await;
    project
}

/// Two files of ten numbered rows each.
pub async fn two_files(setup: Setup, settings: &str) -> Project {
    let project = Project::new(setup, settings).await;
    for offsets in [0..10, 10..20] {
        project.deliver_numbered(offsets).await;
        project.commit().await;
    }
    project
}

pub async fn made_by_spark(setup: Setup, settings: &str, definition: &str) -> Project {
    let project = Project::new(setup, settings).await;
    project.spark("CREATE NAMESPACE {catalog}.{namespace}");
    project.spark(&format!("CREATE TABLE {{table}} {definition}"));
    project
}

pub async fn mirror(settings: &str) -> Feed {
    Feed::new(Project::local(&format!("format = 'debezium'\n{settings}")).await)
}

pub fn deriving(sql: &str) -> String {
    format!("[[pipeline.derive]]\ntable = '{{ns}}.d'\nsql = \"\"\"{sql} \"\"\"\n")
}

/// Offsets 0-4 with timestamps this much later than those of `records::numbered`.
pub fn shifted(project: &Project, milliseconds: i64) -> Batch {
    let batch = records::numbered(&project.name, 0..5);
    records::restamped(batch, |offset| records::EPOCH_MS + offset + milliseconds)
}

/// `rows` are lists of the values of `columns`, in order of offset.
#[track_caller]
pub fn assert_rows(project: &Project, columns: &str, rows: Value) {
    let named = |row: &Value| {
        Value::from_iter(columns.split(", ").zip(row.as_array().unwrap().iter().cloned()))
    };
    let expected = rows.as_array().unwrap().iter().map(named).collect();
    project.assert_every_engine_reads(
        &format!("SELECT {columns} FROM t ORDER BY _kafka_offset"),
        expected,
    );
}

/// The causes of the dead letters, in order of offset.
pub fn errors(project: &Project) -> Vec<String> {
    let rows = project.dead_letters(Engine::DuckDb, "SELECT error FROM t ORDER BY _kafka_offset");
    rows.as_array().unwrap().iter().map(|row| row["error"].as_str().unwrap().into()).collect()
}

pub async fn assert_stopped(project: &Project, phrases: &[&str]) {
    assert_mentions(
        project.try_deliver(&records::numbered(&project.name, 9000..9001)).await.unwrap_err(),
        phrases,
    );
    assert_mentions(project.frazil(&["status"]).await, &[&["STOPPED"], phrases].concat());
}

/// The Parquet files in the table's data folder, referenced or not.
pub async fn data_files(project: &Project) -> usize {
    let (storage, folder) = (&*project.pipeline.lake.storage, project.load().await.data_folder());
    list_all(storage, &folder, |object| object.url.ends_with(".parquet")).await.unwrap().len()
}

pub async fn wait_for_rows(project: &Project, rows: u64) {
    let committed = async || project.committed_rows().await >= rows;
    eventually(&format!("the table has {rows} rows"), committed).await;
}

/// Ctrl-C, and what the process printed.
pub async fn interrupt(child: Child) -> String {
    signal(child.id().unwrap(), "INT");
    succeeded(child.wait_with_output().await.unwrap())
}
