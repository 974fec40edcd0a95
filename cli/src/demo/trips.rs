//! Made-up taxi trips, the same on every run.

use chrono::DateTime;
use frazil_pipeline::batch::Batch;

const TOPIC: &str = "demo.trips";
const PARTITIONS: i32 = 3;
const TRIPS_PER_PARTITION: i64 = 2500;
/// 2026-01-05, a Monday, in seconds since the epoch.
const FIRST_DROP_OFF: i64 = 1_767_571_200;

/// The `number`th batch of the topic.
pub fn batch(number: i64) -> Batch {
    let mut batch = Batch::new(TOPIC, 0);
    let mut rng = fastrand::Rng::with_seed(number as u64);
    for partition in 0..PARTITIONS {
        for offset in number * TRIPS_PER_PARTITION..(number + 1) * TRIPS_PER_PARTITION {
            let drop_off = FIRST_DROP_OFF + offset * 3;
            let trip = trip(&mut rng, drop_off, number);
            let text = match (partition, offset) {
                (0, 9000) => {
                    r#"{"passengers":"unknown","payment":"cash","fare":12.50,"tip":0}"#.into()
                }
                (1, 21_000) => trip[..40].into(),
                _ => trip,
            };
            let value = batch.store(text.as_bytes());
            batch.push(partition, offset, Some(drop_off * 1000), None, Some(value));
        }
    }
    batch
}

fn trip(rng: &mut fastrand::Rng, drop_off: i64, batch: i64) -> String {
    let time = |seconds| DateTime::from_timestamp(seconds, 0).expect("a recent time").to_rfc3339();
    let miles = 0.3 + rng.f64().powi(3) * 18.0;
    let fare = 3.0 + miles * 3.5;
    let payment = ["card", "card", "card", "cash"][rng.usize(..4)];
    let tip = if payment == "card" { fare * rng.f64() * 0.3 } else { 0.0 };
    // The producer is upgraded half-way, and the table follows.
    let rating = if batch >= 8 { format!(r#","rating":{}"#, rng.u8(3..=5)) } else { String::new() };
    format!(
        r#"{{"pickup":{{"time":"{}","zone":{}}},"drop_off":{{"time":"{}","zone":{}}},"passengers":{},"miles":{miles:.2},"payment":"{payment}","fare":{fare:.2},"tip":{tip:.2}{rating}}}"#,
        time(drop_off - 120 - (miles * 200.0) as i64),
        rng.u16(1..=263),
        time(drop_off),
        rng.u16(1..=263),
        rng.u8(1..=4),
    )
}
