//! From an event's bytes to finished Parquet: Frazil's code and the stock libraries, on one core.

use std::hint::black_box;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use bytes::Bytes;
use frazil_config::Pipeline;
use frazil_pipeline::event;
use frazil_pipeline::ingest::{Input, RowWriter};
use frazil_tests::project::pipeline_config;
use frazil_tests::{data, records};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use serde_json::Value;

use crate::stock;

const ROUNDS: usize = 15;

pub fn run() {
    let trips = data::trips().lines;
    let mut workloads = vec![
        ("trips", full(&trips)),
        (
            "trips, shuffled keys and spaces",
            full(&disordered(&trips[trips.len().saturating_sub(40_000)..])),
        ),
    ];
    let tens = (0..200).map(|number| {
        (event::encode(&records::dealt("t", &trips, 1, number * 10..number * 10 + 10)), 10)
    });
    workloads.push(("trips, 10 a batch", tens.collect()));
    if std::env::var_os("FRAZIL_TEST_DATA").is_some() {
        workloads
            .push(("GitHub events", full(&data::lines(&data::outside("github-events.jsonl.gz")))));
    }
    println!(
        "Nanoseconds and Parquet bytes for each record; the best of {ROUNDS} rounds for each event.\n"
    );
    println!(
        "| Workload | Stock | Frazil | Ratio | Frazil's event, JSON, Parquet | Stock bytes | Frazil bytes |"
    );
    println!("|---|---|---|---|---|---|---|");
    workloads.iter().for_each(|(name, events)| compare(name, events));
}

/// Enough full events to hold every line, and at least four.
fn full(lines: &[String]) -> Vec<(Vec<u8>, usize)> {
    let mut events = records::full_events("t", lines).peekable();
    let count = (lines.len() / events.peek().unwrap().1).max(4);
    events.take(count).collect()
}

/// No two neighbouring records have their keys in the same order. Their flag is spelled with an escape.
pub fn disordered(lines: &[String]) -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(1);
    let shuffle = |line: &String| {
        let record: Value = serde_json::from_str(line).unwrap();
        let mut members: Vec<_> = record
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| format!("\"{key}\": {value}"))
            .collect();
        rng.shuffle(&mut members);
        format!("{{ {} }}", members.join(", ")).replace(r#""N""#, r#""\u004e""#)
    };
    lines.iter().rev().map(shuffle).collect()
}

fn compare(name: &str, events: &[(Vec<u8>, usize)]) {
    let sample = event::parse(&events[events.len() - 1].0).unwrap();
    let (config, schemas) = (&pipeline_config(""), Default::default());
    let writer = RowWriter::for_new_table(&Input::whole(config, &sample[0], &schemas)).unwrap();

    let (mut stock_time, mut own_time, mut stages) =
        (Duration::ZERO, Duration::ZERO, [Duration::ZERO; 3]);
    let (mut stock_bytes, mut own_bytes) = (0, 0);
    for (event, _) in events {
        let (mut best_stock, mut best_own) = (Duration::MAX, [Duration::MAX / 4; 3]);
        for _ in 0..ROUNDS {
            let started = Instant::now();
            black_box(stock::event_to_parquet(event, &writer.format.arrow));
            best_stock = best_stock.min(started.elapsed());
            best_own = std::cmp::min_by_key(
                best_own,
                event_to_parquet(event, config, &writer).1,
                |times| times.iter().sum::<Duration>(),
            );
        }
        stock_time += best_stock;
        own_time += best_own.iter().sum::<Duration>();
        stages.iter_mut().zip(best_own).for_each(|(total, time)| *total += time);

        let (stock, own) = (
            Bytes::from(stock::event_to_parquet(event, &writer.format.arrow)),
            event_to_parquet(event, config, &writer).0,
        );
        (stock_bytes, own_bytes) = (stock_bytes + stock.len(), own_bytes + own.len());
        assert_same_rows(&read(stock), &read(own));
    }

    let records: usize = events.iter().map(|(_, records)| records).sum();
    let each = |time: Duration| time.as_nanos() / records as u128;
    println!(
        "| {name} | {} | {} | {:.2}x | {}, {}, {} | {:.1} | {:.1} |",
        each(stock_time),
        each(own_time),
        stock_time.as_secs_f64() / own_time.as_secs_f64(),
        each(stages[0]),
        each(stages[1]),
        each(stages[2]),
        stock_bytes as f64 / records as f64,
        own_bytes as f64 / records as f64,
    );
}

/// The calls that ingest makes, with the time of each.
fn event_to_parquet(event: &[u8], config: &Pipeline, writer: &RowWriter) -> (Bytes, [Duration; 3]) {
    let started = Instant::now();
    let batches = event::parse(event).unwrap();
    let parsed = started.elapsed();
    let schemas = Default::default();
    let rows = writer.decode(&Input::whole(config, &batches[0], &schemas), 1).unwrap();
    let decoded = started.elapsed();
    let file = writer.format.encode(&rows.rows).unwrap().bytes;
    drop(rows);
    drop(batches);
    (file, [parsed, decoded - parsed, started.elapsed() - decoded])
}

fn read(file: Bytes) -> RecordBatch {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).unwrap();
    reader.with_batch_size(1 << 20).build().unwrap().next().unwrap().unwrap()
}

/// `KafkaEvent` gets timestamps wrong, and the stock stack drops what Frazil rescues.
fn assert_same_rows(stock: &RecordBatch, own: &RecordBatch) {
    assert_eq!(stock.num_columns(), own.num_columns());
    for ((field, stock), own) in
        stock.schema_ref().fields().iter().zip(stock.columns()).zip(own.columns())
    {
        assert!(
            matches!(field.name().as_str(), "_kafka_timestamp" | "_rescued") || stock == own,
            "{} differs",
            field.name()
        );
    }
}
