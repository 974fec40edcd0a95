//! Compaction beside Spark's deletes, schema changes and maintenance.

use std::sync::Arc;
use std::time::Duration;

use frazil_pipeline::{Deadline, Pipeline};
use frazil_table::manifest::{Content, DataFile};
use frazil_table::parquet::FileFormat;
use frazil_table::snapshot::NewSnapshot;
use frazil_tests::engines::Engine;
use frazil_tests::hooks::{When, hours_later, on_first_snapshot};
use frazil_tests::project::{Project, SETUPS, Setup};
use frazil_tests::simulation::{Faults, Link, World, calm_pipeline, in_paused_time};
use frazil_tests::{assert_mentions, records};
use serde_json::json;

use crate::common::{assert_rows, two_files};

async fn file_counts(project: &Project) -> (usize, usize) {
    let table = project.pipeline.status().await.unwrap().main.unwrap();
    (table.data_files, table.delete_files)
}

const WAYS_TO_DELETE: [(Setup, &str, &str); 3] = [
    (Setup::Local, "format_version = 2", "merge-on-read"),
    (Setup::Rest, "format_version = 3", "merge-on-read"),
    (Setup::Glue, "", "copy-on-write"),
];

#[tokio::test]
async fn a_row_deleted_while_compaction_runs_stays_deleted() {
    for (setup, settings, mode) in WAYS_TO_DELETE {
        let project = Arc::new(two_files(setup, settings).await);
        project.set_property("write.delete.mode", mode);
        let other = project.clone();
        let delete = async move { _ = other.spark("DELETE FROM {table} WHERE n IN (3, 15)") };
        project
            .second_pipeline(|lake| on_first_snapshot(lake, When::Before, delete))
            .maintain(Deadline::NONE)
            .await
            .unwrap();
        project.assert_every_engine_reads(
            "SELECT count(*) AS c, sum(n) AS s FROM t",
            json!([{"c": 18, "s": 172}]),
        );
        assert_eq!(file_counts(&project).await, (1, 0));
    }
}

#[tokio::test]
async fn position_deletes_and_deletion_vectors_are_folded_in() {
    for (version, granularity) in [(2, "file"), (2, "partition"), (3, "file")] {
        let project = two_files(Setup::Local, &format!("format_version = {version}")).await;
        project.set_property("write.delete.mode", "merge-on-read");
        project.set_property("write.delete.granularity", granularity);
        project.spark("DELETE FROM {table} WHERE n % 2 = 0");
        project.spark("DELETE FROM {table} WHERE n % 3 = 0");
        assert!(file_counts(&project).await.1 > 0);
        project.compact().await;
        assert_rows(&project, "n", json!([[1], [5], [7], [11], [13], [17], [19]]));
        assert_eq!(file_counts(&project).await, (1, 0));
        assert_eq!(project.load().await.total("total-records"), Some(7));
        assert_eq!(project.compact().await.files_replaced, 0);
    }
}

/// As Flink writes them; Spark cannot.
async fn delete_by_value(project: &Project, n: i64) {
    let (table, lake) = (project.load().await, &project.pipeline.lake);
    let field = table.schema().field_by_name("n").unwrap();
    let format = FileFormat::of_fields(vec![field.clone()]).unwrap();
    let rows = arrow_array::RecordBatch::try_new(
        format.arrow.clone(),
        vec![Arc::new(arrow_array::Int64Array::from(vec![n]))],
    );
    let file = format.encode(&rows.unwrap()).unwrap();
    let path = frazil_table::writer::store(lake, &table, &file).await.unwrap();
    let equality_ids = Some(vec![field.id.into()]);
    let deletes = DataFile {
        content: Content::EqualityDeletes,
        path,
        format: "PARQUET".into(),
        rows: 1,
        size: file.size,
        equality_ids,
        ..DataFile::default()
    };
    let snapshot = NewSnapshot {
        added: vec![deletes.into()],
        ..NewSnapshot::new(lake, iceberg::spec::Operation::Delete)
    };
    _ = snapshot.commit(lake, &table, &lake.manifests()).await.unwrap();
}

#[tokio::test]
async fn equality_deletes_reach_only_older_rows_before_during_and_after_compaction() {
    let project = Arc::new(two_files(Setup::Local, "partition_by = []").await);
    delete_by_value(&project, 3).await;
    project.deliver_values(20, [r#"{"n":3}"#]).await;
    project.commit().await;
    let other = project.clone();
    let meanwhile = async move { delete_by_value(&other, 4).await };
    project
        .second_pipeline(|lake| on_first_snapshot(lake, When::Before, meanwhile))
        .maintain(Deadline::NONE)
        .await
        .unwrap();

    let (sql, expected) =
        ("SELECT _kafka_offset AS o FROM t WHERE n IN (3, 4)", json!([{"o": 20}]));
    assert_eq!(
        (file_counts(&project).await, project.query(Engine::Spark, sql)),
        ((1, 1), expected.clone())
    );
    project.compact().await;
    project.assert_every_engine_reads(sql, expected);
    assert_eq!(file_counts(&project).await, (1, 0));
}

#[tokio::test]
async fn rows_keep_their_lineage_through_two_rewrites() {
    let project = two_files(Setup::Rest, "format_version = 3\nsort_by = 'n'").await;
    project.set_property("write.update.mode", "merge-on-read");
    let lineage = || {
        project.spark(
            "SELECT _kafka_offset, _row_id, _last_updated_sequence_number FROM {table} ORDER BY 1",
        )
    };
    for n in [5, 12] {
        project.spark(&format!("UPDATE {{table}} SET n = -n WHERE n = {n}"));
        let before = lineage();
        assert!(project.compact().await.files_replaced >= 2);
        assert_eq!(lineage(), before);
    }
    project.deliver_numbered(20..30).await;
    project.commit().await;
    assert_eq!(
        project.spark("SELECT count(DISTINCT _row_id) AS ids FROM {table}"),
        json!([{"ids": 30}])
    );
}

#[tokio::test]
async fn values_stay_with_their_field_ids_when_nested_fields_change() {
    let mut project = Project::local("columns = { i = 'int' }").await;
    project.deliver_values(0, [r#"{"i":1,"s":{"a":1,"b":2,"gone":3},"l":[{"x":4,"y":5}]}"#]).await;
    project.commit().await;
    for change in [
        "RENAME COLUMN s.a TO renamed",
        "ALTER COLUMN s.b FIRST",
        "DROP COLUMN s.gone",
        "ADD COLUMN s.gone bigint",
        "ALTER COLUMN l.element.y FIRST",
        "ADD COLUMN l.element.z bigint",
        "ALTER COLUMN i TYPE bigint",
    ] {
        project.spark(&format!("ALTER TABLE {{table}} {change}"));
    }
    project.reconfigure("").await;
    project
        .deliver_values(
            1,
            [r#"{"i":5000000000,"s":{"renamed":6,"b":7,"gone":8},"l":[{"x":9,"z":10}]}"#],
        )
        .await;
    project.commit().await;
    assert_eq!(project.compact().await.files_replaced, 2);
    assert_rows(
        &project,
        "i, s, l",
        json!([
            [1, {"renamed": 1, "b": 2, "gone": null}, [{"x": 4, "y": 5, "z": null}]],
            [5000000000i64, {"renamed": 6, "b": 7, "gone": 8}, [{"x": 9, "y": null, "z": 10}]],
        ]),
    );
}

#[tokio::test]
async fn sorting_and_bloom_filters_let_lookups_skip_row_groups() {
    const ROWS: u64 = 90_000;
    let project = Project::new(Setup::Glue, "sort_by = 'k'\nbloom_filter = ['id']").await;
    // Wide enough for several sorted runs, and for an upload in several parts.
    let mut rng = fastrand::Rng::with_seed(1);
    let mut record = |n: u64| {
        let noise: String = std::iter::repeat_with(|| rng.alphanumeric()).take(300).collect();
        format!(r#"{{"k":{},"id":"id-{n}","pad":"{noise}{}"}}"#, n * 7919 % ROWS, " ".repeat(600))
    };
    for first in (0..ROWS).step_by(ROWS as usize / 3) {
        let batch = records::values(
            &project.name,
            first as i64,
            (first..first + ROWS / 3).map(&mut record),
        );
        project.pipeline.ingest(&batch, Deadline::NONE).await.unwrap();
    }
    project.commit().await;
    project.set_property("write.parquet.row-group-size-bytes", "3000000");
    assert!(project.compact().await.bytes_written > 16 << 20);

    let file = &project.spark("SELECT file_path, sort_order_id FROM {table}.files")[0];
    assert_eq!(file["sort_order_id"], 1);
    let ask = |sql: &str| {
        project.query(
            Engine::DuckDb,
            &sql.replace("FILE", &format!("'{}'", file["file_path"].as_str().unwrap())),
        )[0]["n"]
            .take()
    };
    assert_eq!(
        ask(
            "SELECT count(*) FILTER (k = file_row_number AND k = id[4:]::BIGINT * 7919 % 90000) AS n FROM read_parquet(FILE, file_row_number = true)"
        ),
        ROWS
    );
    assert!(
        ask("SELECT count(DISTINCT row_group_id) AS n FROM parquet_metadata(FILE)").as_u64()
            > Some(3)
    );
    assert_eq!(
        ask(
            "SELECT count(*) FILTER (NOT bloom_filter_excludes) AS n FROM parquet_bloom_probe(FILE, 'id', 'id-4242')"
        ),
        1
    );
    project.assert_every_engine_reads(
        "SELECT _kafka_offset AS o FROM t WHERE id = 'id-4242'",
        json!([{"o": 4242}]),
    );
}

#[tokio::test]
async fn the_tables_own_sort_order_and_codec_are_followed() {
    let project = two_files(Setup::Local, "").await;
    project.spark("ALTER TABLE {table} WRITE ORDERED BY n DESC");
    project.set_property("write.parquet.compression-codec", "snappy");
    project.compact().await;
    assert_eq!(
        project.spark("SELECT n FROM {table} WHERE _pos < 2 ORDER BY _pos"),
        json!([{"n": 19}, {"n": 18}])
    );
    let path = project.spark("SELECT file_path FROM {table}.files")[0]["file_path"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        project.query(
            Engine::DuckDb,
            &format!("SELECT DISTINCT compression AS c FROM parquet_metadata('{path}')")
        ),
        json!([{"c": "SNAPPY"}])
    );
}

#[tokio::test]
async fn sparks_own_maintenance_harms_nothing() {
    for setup in SETUPS {
        let project = Arc::new(two_files(setup, "").await);
        project.set_property("write.delete.mode", "merge-on-read");
        project.spark("DELETE FROM {table} WHERE n = 0");
        project.deliver_numbered(20..30).await;
        let other = project.clone();
        let (finish, mut finished) = tokio::sync::oneshot::channel();
        let spark_maintains = async move {
            other.spark("CALL {catalog}.system.rewrite_position_delete_files('{name}', map('rewrite-all', 'true'))");
            other.rewrite_all_data_files();
            other.spark("CALL {catalog}.system.rewrite_manifests('{name}')");
            other.expire_earlier_snapshots();
            let by_prefix = setup != Setup::Local;
            other.spark(&format!("CALL {{catalog}}.system.remove_orphan_files('{{name}}', prefix_listing => {by_prefix})"));
            finish.send(()).unwrap();
        };
        project
            .second_pipeline(|lake| on_first_snapshot(lake, When::Before, spark_maintains))
            .maintain(Deadline::NONE)
            .await
            .unwrap();
        assert_eq!(finished.try_recv(), Ok(()), "compaction tried no commit");
        project.deliver_numbered(0..40).await;
        project.commit().await;
        project.compact().await;
        // A REST server refuses snapshots from the future.
        let hours = if setup == Setup::Rest { 0 } else { 30 };
        project.second_pipeline(hours_later(hours)).maintain(Deadline::NONE).await.unwrap();
        project.assert_every_engine_reads(
            "SELECT count(*) AS c, sum(n) AS s FROM t",
            json!([{"c": 39, "s": 780}]),
        );
    }
}

#[tokio::test]
async fn a_dry_run_shows_the_plan_and_changes_nothing() {
    let project = two_files(Setup::Local, "").await;
    let before = project.load().await.metadata_location;
    assert_mentions(
        project.frazil(&["compact", "--dry-run"]).await,
        &["would merge 2 files into 1", "_kafka_timestamp_day=2027-01-15", "would expire 0"],
    );
    assert_eq!(project.load().await.metadata_location, before);
    assert_mentions(
        project.frazil(&["status"]).await,
        &["2 data files (2 small), 0 delete files, 2 manifests, 2 snapshots"],
    );
}

#[test]
fn work_finished_before_the_deadline_is_kept() {
    in_paused_time(async {
        let world = World::new(0);
        let calm = calm_pipeline(&world, "partition_by = 'n'");
        // Does the sweep that is due, which would take most of the time below.
        calm.maintain(Deadline::NONE).await.unwrap();
        for first_offset in [0, 3000] {
            calm.ingest(
                &records::values("t", first_offset, (0..3000).map(|n| format!(r#"{{"n":{n}}}"#))),
                Deadline::NONE,
            )
            .await
            .unwrap();
            calm.commit(Deadline::NONE).await.unwrap();
        }
        // No faults, but each request takes time.
        world.set_faults(Some(Faults::default()));
        let link = Link { world: world.clone(), crashed: Some(Arc::default()) };
        let slow = Pipeline::new(calm.config.clone(), link.lake(false), Arc::new(link));
        let report = slow.maintain(Deadline::after(Duration::from_secs(8))).await.unwrap();
        assert!(report.unfinished && report.files_written > 0, "{report:?}");
        assert_eq!(
            calm.maintain(Deadline::NONE).await.unwrap().files_written + report.files_written,
            3000
        );
    });
}

#[tokio::test]
async fn imported_files_are_left_alone_and_other_writers_page_formats_are_read() {
    let project = two_files(Setup::Local, "partition_by = []").await;
    project.set_property("write.parquet.page-version", "v2");
    project.spark("INSERT INTO {table} (n) SELECT nullif(id, 105) FROM range(100, 110, 1, 1)");
    assert_eq!(project.compact().await.files_written, 1);
    assert_eq!(
        project.spark("SELECT count(*) AS c, sum(n) AS s FROM {table}"),
        json!([{"c": 30, "s": 1130}])
    );

    let folder = project.path("import");
    project.spark(&format!(
        "INSERT OVERWRITE DIRECTORY '{}' USING parquet SELECT 7L AS n -- {{table}}",
        folder.display()
    ));
    project.spark(&format!(
        "CALL {{catalog}}.system.add_files('{{name}}', '`parquet`.`{}`')",
        folder.display()
    ));
    for offsets in [20..30, 30..40] {
        project.deliver_numbered(offsets).await;
    }
    project.commit().await;
    assert_eq!(project.compact().await.files_replaced, 2);
    project.frazil(&["audit", "--no-kafka"]).await;
}
