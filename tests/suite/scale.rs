//! Very wide batches and tables, and long backlogs. `bench/run scale` times the same.

use frazil_pipeline::Deadline;
use frazil_tests::engines::Engine;
use frazil_tests::project::{Project, Setup};
use frazil_tests::records;
use frazil_tests::simulation::{World, calm_pipeline, in_paused_time};
use serde_json::json;

#[tokio::test]
async fn a_batch_from_500_partitions_lands_once() {
    let project = Project::new(Setup::Glue, "").await;
    let batch = records::dealt(&project.name, &["{}".into()], 500, 0..5000);
    assert_eq!(project.deliver(&batch).await.rows, 5000);
    assert_eq!(project.deliver(&batch).await.duplicates, 5000);
    assert_eq!(project.commit().await.results, 6);
    project.assert_rows_once(5000);
}

#[tokio::test]
async fn a_table_of_1000_columns_takes_more_rows_than_fit_in_memory_at_once() {
    let project = Project::new(Setup::Glue, "").await;
    project.deliver_values(0, (0..17_000).map(|n| format!(r#"{{"c{}":{n}}}"#, n % 1000))).await;
    assert_eq!(project.commit().await.results, 2);
    let sums = project.query(Engine::DuckDb, "SELECT count(*) AS n, sum(c0) AS first, sum(c999) AS last, count(_rescued) AS rescued FROM t");
    assert_eq!(sums, json!([{"n": 17_000, "first": 136_000, "last": 152_983, "rescued": 0}]));
}

#[test]
fn a_backlog_is_committed_in_rounds_at_a_steady_number_of_requests() {
    in_paused_time(async {
        let world = World::new(0);
        let pipeline = calm_pipeline(&world, "");
        for offset in 0..9000 {
            pipeline.ingest(&records::numbered("t", [offset]), Deadline::NONE).await.unwrap();
        }
        world.state().requests = 0;
        let report = pipeline.commit(Deadline::NONE).await.unwrap();
        assert_eq!((report.rows, report.snapshots), (9000, 3));
        assert!(world.state().requests < 9100, "one for each footer, and a few for each round");
    });
}
