//! Upserts: commits into large tables against DuckDB's search for the same keys, and scans of a
//! table that has had a thousand.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::{
    ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
    new_null_array,
};
use frazil_pipeline::Deadline;
use frazil_table::manifest::Content;
use frazil_table::scan::scan;
use frazil_table::snapshot::NewSnapshot;
use frazil_table::writer::TableWriter;
use frazil_tests::changes::{Feed, put, tombstone};
use frazil_tests::engines::Engine;
use frazil_tests::process::measure;
use frazil_tests::project::Project;
use iceberg::spec::Operation;
use serde_json::{Value, json};

const FILE_ROWS: u64 = 2_500_000;
const UPDATES: usize = 100_000;
/// As often as the compact function runs at the default freshness.
const COMMITS_PER_COMPACTION: usize = 15;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Key {
    Integer,
    Uuid,
}

/// Each file has UUIDs from the whole range, in order, as compaction leaves them.
fn uuid(row: u64) -> String {
    let (mut rng, step) = (fastrand::Rng::with_seed(row), u128::MAX / u128::from(FILE_ROWS));
    uuid::Uuid::from_u128(u128::from(row % FILE_ROWS) * step + rng.u128(..step)).to_string()
}

fn row(key: Key, number: u64) -> Value {
    let id = if key == Key::Uuid { json!(uuid(number)) } else { json!(number) };
    json!({"id": id, "amount": fastrand::i64(..100_000), "status": "changed"})
}

async fn empty_table(key: Key, format: u8) -> Feed {
    let mut feed =
        Feed::new(Project::local(&format!("mode = 'upsert'\nformat_version = {format}")).await);
    let first = put(row(key, 0));
    feed.land([first.clone(), frazil_tests::changes::Change { key: first.key, ..tombstone(0) }])
        .await;
    feed
}

async fn append(project: &Project, files: impl Iterator<Item = Vec<RecordBatch>>) {
    let (lake, table) = (&project.pipeline.lake, project.load().await);
    let (writer, mut snapshot) =
        (TableWriter::new(lake, &table).unwrap(), NewSnapshot::new(lake, Operation::Append));
    for batches in files {
        snapshot.added.extend(writer.regroup(&batches).await.unwrap());
    }
    _ = snapshot.commit(lake, &table, &lake.manifests()).await.unwrap();
}

/// Written directly, which takes a fraction of the time that upserting them would.
async fn filled_table(key: Key, format: u8, rows: u64) -> Feed {
    let feed = empty_table(key, format).await;
    let table = feed.project.load().await;
    let schema = TableWriter::new(&feed.project.pipeline.lake, &table).unwrap().format.arrow;
    let file = |first: u64| {
        let numbers = first..rows.min(first + FILE_ROWS);
        let (count, longs) = (numbers.clone().count(), numbers.clone().map(|number| number as i64));
        let column = |field: &Arc<arrow_schema::Field>| -> ArrayRef {
            match &**field.name() {
                "id" if key == Key::Uuid => {
                    Arc::new(StringArray::from_iter_values(numbers.clone().map(uuid)))
                }
                "id" | "_kafka_offset" => Arc::new(Int64Array::from_iter_values(longs.clone())),
                "amount" => Arc::new(Int64Array::from_iter_values(
                    longs.clone().map(|_| fastrand::i64(0..100_000)),
                )),
                "status" => Arc::new(StringArray::from_iter_values(
                    longs.clone().map(|_| ["new", "paid", "sent"][fastrand::usize(..3)]),
                )),
                "_kafka_partition" => Arc::new(Int32Array::from_value(0, count)),
                "_kafka_timestamp" => Arc::new(
                    TimestampMicrosecondArray::from_value(0, count)
                        .with_data_type(field.data_type().clone()),
                ),
                _ => new_null_array(field.data_type(), count),
            }
        };
        vec![
            RecordBatch::try_new(schema.clone(), schema.fields().iter().map(column).collect())
                .unwrap(),
        ]
    };
    append(&feed.project, (0..rows).step_by(FILE_ROWS as usize).map(file)).await;
    feed
}

fn best_time(project: &Project, sql: &str, rounds: usize) -> (Duration, Value) {
    let time = |_| {
        let started = Instant::now();
        let answer = project.query(Engine::DuckDb, sql);
        (started.elapsed(), answer)
    };
    (0..rounds).map(time).min_by_key(|(time, _)| *time).unwrap()
}

async fn update(feed: &mut Feed, key: Key, among: std::ops::Range<u64>) -> Vec<Value> {
    let rows: Vec<_> = (0..UPDATES).map(|_| row(key, fastrand::u64(among.clone()))).collect();
    let batch = feed.batch(rows.iter().cloned().map(put));
    feed.project.pipeline.ingest(&batch, Deadline::NONE).await.unwrap();
    rows
}

async fn large(key: Key, format: u8, rows: u64) {
    let mut feed = filled_table(key, format, rows).await;
    let mut line = format!("| {key:?}, {} million rows, format {format} ", rows / 1_000_000);
    let mut search = Duration::ZERO;
    for commit in 0..3 {
        let updates = update(&mut feed, key, 0..rows).await;
        if commit == 0 {
            let name = feed.project.write(
                "keys.json",
                String::from_iter(updates.iter().map(|row| format!("{row}\n"))),
            );
            let path = feed.project.path(&name).display().to_string();
            let of = if key == Key::Uuid { "VARCHAR" } else { "BIGINT" };
            let sql = format!(
                "SELECT count(*) AS n FROM t SEMI JOIN read_json('{path}', columns = {{id: '{of}'}}) USING (id)"
            );
            search = best_time(&feed.project, &sql, 2).0;
            line += &format!("| {search:.2?} ");
        }
        let usage = measure(feed.project.command(&["commit"])).await;
        if commit != 1 {
            line += &format!(
                "| {:.2?}, {:.1}x, {:.0} MB ",
                usage.wall,
                usage.wall.div_duration_f64(search),
                usage.peak_memory
            );
        }
    }
    let mut recent = Vec::new();
    for _ in 0..if key == Key::Integer { 3 } else { 0 } {
        update(&mut feed, key, rows - 2 * UPDATES as u64..rows).await;
        recent.push(measure(feed.project.command(&["commit"])).await.wall);
    }
    assert_eq!(
        feed.project.query(Engine::DuckDb, "SELECT count(*) AS n FROM t"),
        json!([{"n": rows}])
    );
    println!(
        "{line}| {} |",
        recent.iter().min().map_or(String::new(), |time| format!("{time:.2?}"))
    );
}

async fn aged(format: u8) {
    const ROWS: u64 = 2 * FILE_ROWS;
    let mut feed = filled_table(Key::Integer, format, ROWS).await;
    for commit in 1..=1000 {
        feed.land((0..500).map(|_| put(row(Key::Integer, fastrand::u64(..ROWS))))).await;
        if commit % COMMITS_PER_COMPACTION == 0 {
            feed.project.compact().await;
        }
    }
    let (lake, table, mut batches) =
        (&feed.project.pipeline.lake, feed.project.load().await, Vec::new());
    let live = lake.manifests().live(&table).await.unwrap();
    let ids = Vec::from_iter(table.schema().as_struct().fields().iter().map(|field| field.id));
    let format_of_rows = TableWriter::new(lake, &table).unwrap().format;
    scan(lake, &table, &live, &ids, |rows| {
        batches.push(frazil_table::parquet::conform(&rows, &format_of_rows).unwrap())
    })
    .await
    .unwrap();
    let fresh = empty_table(Key::Integer, format).await;
    append(&fresh.project, batches.chunks(batches.len().div_ceil(2)).map(Vec::from)).await;

    let sql = "SELECT count(*) AS n, sum(hash(COLUMNS(*)))::TEXT FROM t";
    let [(aged, rows), (fresh, same_rows)] =
        [&feed, &fresh].map(|feed| best_time(&feed.project, sql, 7));
    assert_eq!(rows, same_rows);
    let deletes = live.iter().filter(|entry| entry.file.content != Content::Data).count();
    println!(
        "| {format} | {} | {deletes} | {aged:.2?} | {fresh:.2?} | {:.2}x |",
        live.len() - deletes,
        aged.div_duration_f64(fresh)
    );
}

pub async fn commits() {
    fastrand::seed(1);
    println!(
        "| Keys | DuckDB's search | First commit | Third commit | Recent keys |\n|---|---|---|---|---|"
    );
    for (key, format, rows) in
        [(Key::Integer, 2, 5_000_000), (Key::Integer, 2, 50_000_000), (Key::Uuid, 2, 50_000_000)]
    {
        large(key, format, rows).await;
    }
}

pub async fn scans() {
    fastrand::seed(1);
    println!(
        "| Format | Data files | Delete files | Scan | Of a fresh copy | Ratio |\n|---|---|---|---|---|---|"
    );
    for format in [2, 3] {
        aged(format).await;
    }
}
