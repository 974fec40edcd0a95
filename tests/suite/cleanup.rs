//! Snapshot expiry, the sweep, retention and erasure. Time passes by setting the clock ahead.

use frazil_pipeline::Deadline;
use frazil_pipeline::maintenance::MaintenanceReport;
use frazil_table::manifest::DataFile;
use frazil_table::snapshot::NewSnapshot;
use frazil_tests::engines::Engine;
use frazil_tests::hooks::hours_later;
use frazil_tests::project::{Project, SETUPS, Setup};
use frazil_tests::simulation::aging;
use frazil_tests::{assert_mentions, data, records};
use serde_json::json;

use crate::common::{data_files, two_files};

async fn maintain_after(
    project: &Project,
    hours: i64,
) -> frazil_pipeline::Result<MaintenanceReport> {
    project.second_pipeline(hours_later(hours)).maintain(Deadline::NONE).await
}

#[tokio::test]
async fn replaced_files_go_only_after_their_snapshots_and_a_day() {
    for setup in SETUPS {
        let project = two_files(setup, "max_snapshots = 1").await;
        assert_eq!(project.compact().await.files_written, 1);
        assert_eq!(project.compact().await.snapshots_expired, 0, "readers get an hour");
        let report = maintain_after(&project, 7).await.unwrap();
        assert_eq!(
            (report.snapshots_expired, report.files_removed, data_files(&project).await),
            (2, 0, 3)
        );
        assert!(maintain_after(&project, 25).await.unwrap().files_removed > 2);
        assert_eq!(data_files(&project).await, 1);
        project.assert_every_engine_reads("SELECT count(*) AS c FROM t", json!([{"c": 20}]));
    }
}

#[tokio::test]
async fn the_sweep_spares_neighbours_pending_files_and_other_spellings() {
    let project = two_files(Setup::Glue, "").await;
    let (table, lake) = (project.load().await, &project.pipeline.lake);
    let location = table.metadata.location().to_owned();
    project.spark(&format!("CREATE TABLE {{catalog}}.{{namespace}}.t2 USING iceberg LOCATION '{location}2' AS SELECT 1 AS n"));

    let manifests = lake.manifests();
    let old = manifests.live(&table).await.unwrap().remove(0).file;
    let respelled =
        DataFile { path: old.path.replace("s3://", "s3a://"), rows: 10_000, ..(*old).clone() };
    let snapshot = NewSnapshot {
        added: vec![respelled.into()],
        removed: vec![old],
        ..NewSnapshot::new(lake, iceberg::spec::Operation::Replace)
    };
    _ = snapshot.commit(lake, &table, &manifests).await.unwrap();
    project.deliver_numbered(20..30).await;
    lake.storage.put(&format!("{location}/data/orphan.parquet"), "x".into()).await.unwrap();
    lake.storage.put(&format!("{location}/notes.txt"), "x".into()).await.unwrap();

    assert_eq!(maintain_after(&project, 100).await.unwrap().files_written, 0);
    assert_eq!(data_files(&project).await, 3);
    lake.storage.get(&format!("{location}/notes.txt"), None).await.unwrap();
    assert_eq!(project.spark("SELECT n FROM {catalog}.{namespace}.t2"), json!([{"n": 1}]));
    assert_eq!(project.commit().await.rows, 10);

    project.spark(&format!("CREATE TABLE {{catalog}}.{{namespace}}.third USING iceberg LOCATION '{location}' AS SELECT 3 AS n"));
    assert_mentions(
        maintain_after(&project, 200).await.unwrap_err(),
        &["no file was removed", "another table's metadata"],
    );
    assert_eq!(project.spark("SELECT n FROM {catalog}.{namespace}.third"), json!([{"n": 3}]));
}

#[tokio::test]
async fn tags_and_branches_keep_every_file_that_they_reach() {
    for setup in SETUPS {
        let project = two_files(setup, "").await;
        project.spark("ALTER TABLE {table} CREATE TAG audit");
        project.spark("ALTER TABLE {table} CREATE BRANCH side");
        project.spark("INSERT INTO {table}.branch_side (n) VALUES (-1)");
        project.deliver_numbered(20..30).await;
        project.commit().await;
        project.compact().await;
        let report = maintain_after(&project, 100).await.unwrap();
        assert!(report.snapshots_expired == 2 && report.files_removed > 0, "{report:?}");
        for (version, rows) in [("audit", 20), ("side", 21), ("main", 30)] {
            assert_eq!(
                project.spark(&format!(
                    "SELECT count(n + 1) AS c FROM {{table}} VERSION AS OF '{version}'"
                )),
                json!([{"c": rows}])
            );
        }
    }
}

#[tokio::test]
async fn the_tables_own_history_settings_are_honoured() {
    for (key, value) in [
        ("gc.enabled", "false"),
        ("history.expire.min-snapshots-to-keep", "3"),
        ("history.expire.max-snapshot-age-ms", "999000000"),
    ] {
        let project = two_files(Setup::Local, "").await;
        project.set_property(key, value);
        project.compact().await;
        assert_eq!(maintain_after(&project, 100).await.unwrap().snapshots_expired, 0, "{key}");
        assert_eq!(data_files(&project).await, 3);
    }
}

/// The numbers in every Parquet file of the warehouse, referenced or not.
fn numbers_on_disk(project: &Project) -> serde_json::Value {
    let files = format!("{}/**/*.parquet", project.path("frazil-data/warehouse").display());
    project.query(Engine::DuckDb, &format!("SELECT list(DISTINCT _kafka_offset ORDER BY _kafka_offset) AS l FROM read_parquet('{files}', union_by_name = true)"))[0]["l"].take()
}

#[tokio::test]
async fn deleted_rows_are_physically_gone_in_two_days_and_do_not_come_back() {
    let project = Project::local("").await;
    project.deliver_numbered(0..4).await;
    project.commit().await;
    project.set_property("write.delete.mode", "merge-on-read");
    project.spark("DELETE FROM {table} WHERE n = 2");
    for hours in (0..=36).step_by(6) {
        maintain_after(&project, hours).await.unwrap();
    }
    assert_eq!(numbers_on_disk(&project), json!([0, 1, 3]));

    project.wipe_ledger().await;
    let file = project.write(
        "event.json",
        frazil_pipeline::event::encode(&records::numbered(&project.name, 0..4)),
    );
    assert_mentions(project.frazil(&["replay", &file]).await, &[": 0 rows"]);
}

#[tokio::test]
async fn retention_drops_old_rows_and_dead_letters() {
    for partitioning in ["", "partition_by = []"] {
        let project = Project::local(&format!("retain = '10d'\n{partitioning}")).await;
        let now = chrono::Utc::now().timestamp_millis();
        let mut batch = records::numbered(&project.name, []);
        for (offset, (days, value)) in (0..).zip([
            (Some(30), "{}"),
            (Some(30), "bad"),
            (Some(12), "{}"),
            (Some(2), "{}"),
            (Some(2), "bad"),
            (None, "{}"),
        ]) {
            let value = batch.store(value.as_bytes());
            batch.push(
                0,
                offset,
                days.map(|days: i64| now - days * records::DAY_MS),
                None,
                Some(value),
            );
        }
        project.deliver(&batch).await;
        project.commit().await;
        project.compact().await;
        project.assert_every_engine_reads(
            "SELECT _kafka_offset AS o FROM t ORDER BY 1",
            json!([{"o": 3}, {"o": 5}]),
        );
        assert_ne!(
            project.load().await.metadata.current_snapshot().unwrap().summary().operation,
            iceberg::spec::Operation::Replace
        );
        maintain_after(&project, 30).await.unwrap();
        assert_eq!(numbers_on_disk(&project), json!([3, 4, 5]));
        assert_eq!(project.deliver(&batch).await.duplicates, 6);
    }
}

#[tokio::test]
async fn retention_can_go_by_a_column_of_the_record() {
    let mut project = Project::local("retain = '1y'\nretain_by = 'o.day'").await;
    project
        .deliver_values(0, [r#"{"o":{"day":"2001-01-01"}}"#, r#"{"o":{"day":"2999-01-01"}}"#, "{}"])
        .await;
    project.commit().await;
    project.compact().await;
    project.assert_rows_once(2);
    project.reconfigure("retain = '1y'\nretain_by = '_kafka_offset'").await;
    assert_mentions(
        project.frazil_fails(&["compact"]).await,
        &["`_kafka_offset`", "no date or timestamp column"],
    );
}

#[test]
fn metadata_requests_and_rewriting_level_off() {
    let life = aging::live(1700, 6, &data::trips().lines, "max_snapshots = 70");
    let requests = |first: usize| {
        life.commits[first..first + 300].iter().map(|(_, requests)| requests).sum::<u64>() as f64
    };
    assert!(requests(1400) < 1.2 * requests(200));
    assert!(
        life.largest_metadata < 100_000 && life.most_manifests < 30,
        "{} bytes, {} manifests",
        life.largest_metadata,
        life.most_manifests
    );
    assert!(life.bytes_written < 4 * life.bytes_ingested);
    assert_eq!(
        (life.rows, life.data_files, life.partitions, life.unreferenced),
        (1700 * 6, 2, 2, 0)
    );
}

#[tokio::test]
async fn retention_works_on_a_table_that_keeps_no_bounds() {
    let project = Project::local("retain = '1y'\nretain_by = 'day'").await;
    project.deliver_values(0, [r#"{"day":"2001-01-01"}"#, r#"{"day":"2999-01-01"}"#]).await;
    project.set_property("write.metadata.metrics.default", "counts");
    project.commit().await;
    project.compact().await;
    project.assert_rows_once(1);
    assert_eq!(project.compact().await.files_replaced, 0);
}
