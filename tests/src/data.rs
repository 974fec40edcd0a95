//! Test data: others' from `FRAZIL_TEST_DATA`, and made-up trips where that is not set.

use std::path::{Path, PathBuf};

use frazil_pipeline::lines::open_input;

/// For tests marked `#[ignore]`, which `tests/run` includes when the data is there.
pub fn outside(path: &str) -> PathBuf {
    Path::new(&crate::service("FRAZIL_TEST_DATA")).join(path)
}

pub fn lines(path: &Path) -> Vec<String> {
    std::io::read_to_string(open_input(path).unwrap()).unwrap().lines().map(String::from).collect()
}

/// All files under a folder whose names end in `.json`.
pub fn json_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = files_under(folder);
    files.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    files
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] })
        .collect();
    files.sort();
    files
}

pub struct Trips {
    pub lines: Vec<String>,
    /// `sum(total_amount)`
    pub total: String,
}

/// The 240,000 real trips where there is outside data, and else 24,000 of the same shape.
pub fn trips() -> Trips {
    if std::env::var_os("FRAZIL_TEST_DATA").is_some() {
        return Trips { lines: lines(&outside("taxi-trips.jsonl.gz")), total: "4695751.06".into() };
    }
    eprintln!("FRAZIL_TEST_DATA is not set: using made-up trips");
    let mut rng = fastrand::Rng::with_seed(1);
    let mut total_cents = 0;
    let trip = |number: i64| {
        let time = |seconds| {
            chrono::DateTime::from_timestamp(1_514_764_800 + seconds, 0).unwrap().format("%FT%T")
        };
        let (fare, tip) = (rng.i64(5..120) * 50, rng.i64(0..900));
        total_cents += fare + tip + 80;
        let money = |cents: i64| format!("{}.{:02}", cents / 100, cents % 100);
        format!(
            concat!(
                r#"{{"VendorID":{},"tpep_pickup_datetime":"{}","tpep_dropoff_datetime":"{}","passenger_count":{},"#,
                r#""trip_distance":{},"RatecodeID":1,"store_and_fwd_flag":"N","PULocationID":{},"DOLocationID":{},"#,
                r#""payment_type":{},"fare_amount":{},"extra":0.0,"mta_tax":0.5,"tip_amount":{},"tolls_amount":0.0,"#,
                r#""improvement_surcharge":0.3,"total_amount":{},"congestion_surcharge":0.0,"Airport_fee":null}}"#
            ),
            rng.u8(1..=2),
            time(number * 2600 - rng.i64(60..3000)),
            time(number * 2600),
            rng.u8(1..=6),
            money(rng.i64(10..2000)),
            rng.u16(1..=263),
            rng.u16(1..=263),
            rng.u8(1..=2),
            money(fare),
            money(tip),
            money(fare + tip + 80),
        )
    };
    let lines = (0..24_000).map(trip).collect();
    Trips { lines, total: format!("{}.{:02}", total_cents / 100, total_cents % 100) }
}
