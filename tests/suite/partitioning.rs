//! Partition transforms, held against Spark's and the specification's.

use frazil_tests::project::{Project, SETUPS};
use frazil_tests::{assert_mentions, data};
use serde_json::{Value, json};

use crate::common::{assert_rows, errors, landed};

#[tokio::test]
async fn any_text_is_a_partition_value_of_its_own() {
    let values = json!(["a", null, "null", "", "x/y", "q#1?", "50%", "a b+c"]);
    for setup in SETUPS {
        let project = Project::new(setup, "partition_by = 'p'").await;
        let records: Vec<_> = values
            .as_array()
            .unwrap()
            .iter()
            .map(|value| json!({"p": value}).to_string())
            .collect();
        // Three go straight into their files, and five through a staged one.
        project.deliver_values(0, &records[..3]).await;
        project.deliver_values(3, &records[3..]).await;
        project.commit().await;
        assert_eq!(
            project.spark("SELECT count(*) AS n FROM {table}.partitions"),
            json!([{"n": 8}])
        );
        for (offset, value) in values.as_array().unwrap().iter().enumerate() {
            let condition = value.as_str().map_or("IS NULL".into(), |text| format!("= '{text}'"));
            project.assert_every_engine_reads(
                &format!("SELECT _kafka_offset AS o FROM t WHERE p {condition}"),
                json!([{"o": offset}]),
            );
        }
    }
}

#[tokio::test]
async fn times_round_down_in_utc_also_before_1970() {
    let record = |time: &str| json!({"h": time, "d": time, "m": time, "y": time}).to_string();
    let records =
        ["1969-12-31T23:30:00Z", "2024-01-01T01:00:00+05:00", "1969-12-30T23:59:59.5Z"].map(record);
    let project = landed(
        "partition_by = ['hour(h)', 'day(d)', 'month(m)', 'year(y)']",
        &[&records.each_ref().map(String::as_str)],
    )
    .await;
    assert_eq!(
        project.spark("SELECT _partition AS p FROM {table} ORDER BY _kafka_offset"),
        json!([
            {"p": {"h_hour": -1, "d_day": "1969-12-31", "m_month": -1, "y_year": -1}},
            {"p": {"h_hour": 473348, "d_day": "2023-12-31", "m_month": 647, "y_year": 53}},
            {"p": {"h_hour": -25, "d_day": "1969-12-30", "m_month": -1, "y_year": -1}},
        ])
    );
}

#[tokio::test]
async fn buckets_and_truncations_agree_with_spark() {
    let columns =
        [("i", "int"), ("l", "long"), ("d", "decimal(12,2)"), ("s", "string"), ("b", "binary")];
    let declared = columns.map(|(name, of)| format!("{name} = '{of}'")).join(", ");
    let terms =
        columns.map(|(name, _)| format!("'bucket(7, {name})', 'truncate(3, {name})'")).join(", ");
    let project = Project::local(&format!(
        "columns = {{ {declared} }}\npartition_by = [{terms}, 'bucket(7, o.t)', 'void(i)']"
    ))
    .await;
    let mut rng = fastrand::Rng::with_seed(3);
    let record = |_| {
        let text: String = (0..rng.usize(..6)).map(|_| ['a', 'é', '😀'][rng.usize(..3)]).collect();
        let (decimal, bytes) = (
            format!("{}.{:02}", rng.i32(-99..99), rng.u8(..100)),
            ["", "AA==", "/wD/AAE="][rng.usize(..3)],
        );
        let time = format!("19{}-03-01T00:00:00Z", rng.u8(10..99));
        json!({"i": rng.i32(..), "l": rng.i64(..), "d": decimal, "s": text, "b": bytes, "o": rng.bool().then_some(json!({"t": time}))}).to_string()
    };
    project.deliver_values(0, (0..60).map(record)).await;
    project.commit().await;
    let agrees = columns.map(|(name, _)| {
        format!("_partition.{name}_bucket = {{catalog}}.system.bucket(7, {name}) AND _partition.{name}_trunc = {{catalog}}.system.truncate(3, {name})")
    });
    let sql = format!(
        "SELECT count_if({} AND _partition.`o.t_bucket` <=> {{catalog}}.system.bucket(7, o.t)) AS n FROM {{table}}",
        agrees.join(" AND ")
    );
    assert_eq!(project.spark(&sql), json!([{"n": 60}]));
}

#[tokio::test]
async fn every_type_can_be_an_identity_partition_and_survives_compaction() {
    let record = json!({
        "flag": true, "i": -1, "l": 5000000000i64, "f": 0.5, "x": -2.25, "d": "-14.20", "day": "1969-12-31", "b": "AAE=",
        "local": "1969-12-31T23:59:59.500000", "at": "2017-11-16T22:31:08.000001Z", "u": "f79c3e09-677c-4bbd-a479-3f349cb785e7",
    });
    let names = record.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let columns = "i = 'int', f = 'float', d = 'decimal(9,2)', b = 'binary', u = 'uuid'";
    let project = landed(
        &format!("columns = {{ {columns} }}\npartition_by = {names:?}"),
        &[&[&record.to_string()], &[&record.to_string()]],
    )
    .await;
    assert_eq!(project.compact().await.files_written, 1);
    let mut expected = record.clone();
    expected["b"] = json!("0001");
    project.assert_every_engine_reads(
        &format!("SELECT {} FROM t", names.join(", ").replace("at,", "t.at,")),
        json!([expected, expected]),
    );
}

#[tokio::test]
#[ignore = "needs FRAZIL_TEST_DATA"]
async fn bucket_hashes_are_the_specifications() {
    let table = data::lines(&data::outside("iceberg-spec/bucket-hash-values.tsv"));
    let cases: Vec<Vec<&str>> = table
        .iter()
        .map(|line| line.split('\t').collect())
        .filter(|case: &Vec<_>| case[3] == "yes")
        .collect();
    assert_eq!(cases.len(), 17);
    for case in cases {
        let (of, value) = match case[0] {
            "int" | "long" => (case[0], case[1].trim_end_matches('L').to_owned()),
            "decimal(P,S)" => ("decimal(4,2)", case[1].into()),
            "fixed(L)" => ("fixed(4)", r#""AAECAw==""#.into()),
            "binary" => ("binary", r#""AAECAw==""#.into()),
            other => (other, Value::from(case[1]).to_string()),
        };
        let settings = format!(
            "format_version = 3\ncolumns = {{ v = '{of}' }}\npartition_by = 'bucket({}, v)'",
            i32::MAX
        );
        let project = landed(&settings, &[&[&format!(r#"{{"v":{value}}}"#)]]).await;
        let live = project.live_files().await;
        let expected = case[2].parse::<i32>().unwrap() & i32::MAX;
        assert_eq!(
            live[0].file.partition,
            [Some(frazil_table::Scalar::Long(expected.into()))],
            "{case:?}"
        );
    }
}

#[tokio::test]
async fn a_misfit_in_a_partition_column_is_a_dead_letter_even_in_the_first_batch() {
    let records =
        [r#"{"o":{"at":"never"}}"#, r#"{"o":{"at":"2025-06-01T00:00:00Z"}}"#, r#"{"o":5}"#, "{}"];
    let project = landed("partition_by = 'day(o.at)'", &[&records]).await;
    assert_rows(&project, "o", json!([[{"at": "2025-06-01T00:00:00.000000Z"}], [null]]));
    assert_eq!(
        errors(&project),
        ["o.at", "o"].map(|path| format!(
            "the value at `{path}` does not fit a key, required or partition column"
        ))
    );
}

#[tokio::test]
async fn partitioning_waits_for_a_null_column_and_follows_the_config() {
    for setup in SETUPS {
        let mut project = Project::new(setup, "partition_by = 'day(at)'").await;
        project.deliver_values(0, [r#"{"at":null,"at_day":1}"#]).await;
        project.deliver_values(1, [r#"{"at":"2025-06-01T00:00:00Z"}"#]).await;
        assert_eq!(project.status().await["main"]["partitioned_by"], json!(["day(at)"]));
        project.reconfigure("partition_by = ['hour(at)', 'bucket(2, at_day)']").await;
        project.deliver_values(2, [r#"{"at":"2025-06-01T05:00:00Z","at_hour":2}"#]).await;
        project.commit().await;
        assert_eq!(
            project.status().await["main"]["partitioned_by"],
            json!(["hour(at)", "bucket(2, at_day)"])
        );
        assert_rows(&project, "at_day, _rescued", json!([[1, null], [null, null], [null, null]]));
    }
}

#[tokio::test]
async fn a_wrong_partition_term_fails_before_a_table_is_made() {
    for (term, phrases) in [
        ("day(creatd)", ["`creatd`", "the nearest is `created`"]),
        ("day(geo.zonee)", ["`geo.zonee`", "the nearest is `geo.zone`"]),
        ("day(created)", ["day(created)", "type long"]),
    ] {
        let project = Project::local(&format!("partition_by = '{term}'")).await;
        let batch = frazil_tests::records::values(
            &project.name,
            0,
            [r#"{"geo":{"zone":1},"created":1700000000}"#],
        );
        assert_mentions(project.try_deliver(&batch).await.unwrap_err(), &phrases);
        assert!(project.pipeline.load_table().await.unwrap().is_none());
    }
}

#[tokio::test]
async fn odd_records_before_the_partition_columns_first_value_hold_nothing_up() {
    let batches: [&[&str]; 4] = [
        &[r#"{"ts":""}"#],
        &[r#"{"id":1}"#],
        &[r#"{"ts":[1]}"#],
        &[r#"{"ts":0}"#, r#"{"a":1,"ts":"2024-01-01T00:00:00Z"}"#],
    ];
    let project = landed("max_columns = 1\npartition_by = 'day(ts)'", &batches).await;
    assert_eq!(project.status().await["main"]["partitioned_by"], json!(["day(ts)"]));
    assert_rows(
        &project,
        "ts, _rescued",
        json!([
            [null, r#"{"ts":""}"#],
            [null, null],
            [null, r#"{"ts":[1]}"#],
            ["2024-01-01T00:00:00.000000Z", r#"{"a":1}"#]
        ]),
    );
    assert_eq!(errors(&project).len(), 1);
}
