//! A peer's empty tables, and the check of any writer's full ones.

use frazil_pipeline::is_own_column;
use frazil_table::catalog::NewTable;
use frazil_table::manifest::Content;
use frazil_table::parquet::read_footer;
use frazil_table::storage::list_all;
use frazil_tests::engines::Engine;
use frazil_tests::project::Project;
use iceberg::spec::{FormatVersion, NestedField, Schema, Transform, UnboundPartitionSpec};

use super::workloads::{Name, Workload};

/// With the columns that Frazil gives the records.
pub async fn create_for_peer(project: &Project, workload: &Workload) {
    for table in project.pipeline.preview(&workload.batch(0..4000)).await.unwrap() {
        let is_key = |field: &NestedField| workload.name == Name::Upserts && field.name == "id";
        let fields =
            table.schema.as_struct().fields().iter().filter(|field| !is_own_column(&field.name));
        let fields = Vec::from_iter(
            fields.map(|field| NestedField { required: is_key(field), ..(**field).clone() }.into()),
        );
        let key = table
            .schema
            .as_struct()
            .fields()
            .iter()
            .filter(|field| is_key(field))
            .map(|field| field.id);
        let schema =
            Schema::builder().with_fields(fields).with_identifier_field_ids(key).build().unwrap();

        let config = &project.pipeline.config;
        let terms =
            if table.is_derived { &config.derived[0].partition_by } else { &config.partition_by };
        let mut spec = UnboundPartitionSpec::builder();
        for term in terms.iter().flatten() {
            let name = if term.transform == Transform::Identity {
                term.column.clone()
            } else {
                format!("{}_part", term.column)
            };
            spec = spec
                .add_partition_field(
                    schema.field_id_by_name(&term.column).unwrap(),
                    name,
                    term.transform,
                )
                .unwrap();
        }
        let properties = [("codec", "zstd"), ("level", "3")]
            .map(|(key, value)| (format!("write.parquet.compression-{key}"), value.into()));
        let new = NewTable {
            schema,
            spec: spec.build(),
            format_version: FormatVersion::V2,
            properties: properties.into(),
        };
        _ = project.pipeline.lake.catalog.create(&table.name, new).await.unwrap();
    }
}

/// Fails unless DuckDB finds the right count and sum. Gives the table's data files, and the bytes
/// of the records' columns in them, and then deletes them to spare the disk.
pub async fn check_and_measure(project: &Project, workload: &Workload) -> (usize, u64) {
    let (expected, sql) = (
        workload.expected(),
        format!("SELECT count(*) AS n, sum({})::DOUBLE AS sum FROM t", workload.summed_column),
    );
    let found = &project.query(Engine::DuckDb, &sql)[0];
    assert_eq!(found["n"], expected.rows);
    assert!(
        (found["sum"].as_f64().unwrap() / expected.sum - 1.0).abs() < 1e-9,
        "{found} and not {}",
        expected.sum
    );

    let (storage, table) = (&project.pipeline.lake.storage, project.load().await);
    let mut live = project.live_files().await;
    let numbers = |content| {
        let entries = live.iter().filter(move |entry| entry.file.content == content);
        entries.map(|entry| entry.sequence_number)
    };
    let newest_deletes = numbers(Content::EqualityDeletes).max();
    assert!(newest_deletes <= numbers(Content::Data).min(), "an equality delete still applies");
    live.retain(|entry| entry.file.content == Content::Data);
    let mut bytes = 0;
    for file in live.iter().map(|entry| &entry.file) {
        let footer =
            read_footer(&**storage, &file.path, file.size, file.size.min(4 << 20)).await.unwrap();
        let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
        bytes += chunks
            .filter(|chunk| !is_own_column(&chunk.column_path().parts()[0]))
            .map(|chunk| chunk.compressed_size() as u64)
            .sum::<u64>();
    }
    let all = list_all(&**storage, &table.data_folder(), |_| true).await.unwrap();
    for objects in all.chunks(frazil_table::storage::MAX_DELETES) {
        storage
            .delete(&Vec::from_iter(objects.iter().map(|object| object.url.clone())))
            .await
            .unwrap();
    }
    (live.len(), bytes)
}

/// The rows of the derived table, if the workload has one.
pub async fn silver_rows(project: &Project) -> Option<u64> {
    let name = &project.pipeline.config.derived.first()?.table;
    project.pipeline.lake.catalog.load(name).await.unwrap()?.total("total-records")
}
