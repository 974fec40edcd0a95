//! Runs the chaos of `tests/src/chaos.rs`, and has DuckDB count what is left.

use frazil_tests::chaos::{self, GARBAGE_EVERY};
use frazil_tests::engines::Engine;
use frazil_tests::scale;
use serde_json::json;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn kills_pauses_and_lost_replies_lose_and_double_nothing() {
    let records = scale("FRAZIL_TEST_CHAOS_RECORDS", 120_000).next_multiple_of(6) as usize;
    let kills = scale("FRAZIL_TEST_CHAOS_KILLS", 30);
    let (project, casualties) =
        chaos::run(records, kills, scale("FRAZIL_TEST_FIRST_SEED", 0)).await;
    println!("{records} records through {casualties:?}");
    assert!(
        casualties.kills >= kills - 1 && casualties.pauses > 0 && casualties.spoiled_replies > 0,
        "{casualties:?}"
    );

    let garbage = records.div_ceil(GARBAGE_EVERY);
    let sql = "SELECT count(*) AS rows, count(DISTINCT n) FILTER (n = _kafka_offset * 6 + _kafka_partition) AS right_ones FROM t";
    assert_eq!(
        project.query(Engine::DuckDb, sql),
        json!([{"rows": records - garbage, "right_ones": records - garbage}])
    );
    let sql = "SELECT count(*) AS rows, count(DISTINCT (_kafka_partition, _kafka_offset)) AS positions FROM t";
    assert_eq!(
        project.dead_letters(Engine::DuckDb, sql),
        json!([{"rows": garbage, "positions": garbage}])
    );
    project.frazil(&["audit"]).await;
}
