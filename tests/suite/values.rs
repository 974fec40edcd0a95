//! What becomes of each kind of value, as other engines read it.

use frazil_tests::assert_mentions;
use frazil_tests::engines::Engine;
use frazil_tests::project::{Project, SETUPS};
use serde_json::json;

use crate::common::{assert_rows, errors, landed};

#[tokio::test]
async fn misfits_are_rescued_and_garbage_is_a_dead_letter_once() {
    for setup in SETUPS {
        let project = Project::new(setup, "columns = { n = 'long' }").await;
        for _ in 0..2 {
            project
                .deliver_values(0, [r#"{"n":1}"#, r#"{"n":2.5}"#, r#"{"n":"abc"}"#, "not json"])
                .await;
            project.commit().await;
        }
        assert_rows(
            &project,
            "n, _rescued",
            json!([[1, null], [null, r#"{"n":2.5}"#], [null, r#"{"n":"abc"}"#]]),
        );
        for engine in frazil_tests::engines::ENGINES {
            assert_eq!(
                project.dead_letters(engine, "SELECT _kafka_offset, value, error FROM t"),
                json!([{"_kafka_offset": 3, "value": "6e6f74206a736f6e", "error": "invalid JSON at byte 0: expected a value"}])
            );
        }
        let status = project.status().await;
        assert_eq!(status["rescued"], json!({"rows": 2, "sampled_rows": 2, "fields": {"n": 2}}));
        assert_eq!(status["dead_letters"]["rows"], 1);
    }
}

#[tokio::test]
async fn large_whole_numbers_stay_exact() {
    let project = landed(
        "",
        &[&[
            r#"{"n":9007199254740993,"m":9007199254740993}"#,
            r#"{"n":18446744073709551616,"m":0.5}"#,
        ]],
    )
    .await;
    let rescued = r#"{"n":18446744073709551616,"m":0.5}"#;
    assert_rows(
        &project,
        "n, m, _rescued",
        json!([[9007199254740993i64, 9007199254740993i64, null], [null, null, rescued]]),
    );
}

#[tokio::test]
async fn whole_numbers_and_fractions_in_one_batch_make_a_double() {
    let project =
        landed("", &[&[r#"{"n":10}"#, r#"{"n":2.5}"#], &[r#"{"n":9007199254740993}"#]]).await;
    assert_rows(
        &project,
        "n, _rescued",
        json!([[10.0, null], [2.5, null], [null, r#"{"n":9007199254740993}"#]]),
    );
}

#[tokio::test]
async fn decimals_are_never_rounded() {
    let records = [
        r#"{"a":7.25,"b":0.129}"#,
        r#"{"a":1e9,"b":2.5e2}"#,
        r#"{"a":-999999999,"b":"1.50","c":-1e27}"#,
    ];
    let project = landed(
        "columns = { a = 'decimal(9,0)', b = 'decimal(9,2)', c = 'decimal(38,10)' }",
        &[&records],
    )
    .await;
    assert_rows(
        &project,
        "a, b, c, _rescued",
        json!([
            [null, null, null, r#"{"a":7.25,"b":0.129}"#],
            [null, "250.00", null, r#"{"a":1e9}"#],
            ["-999999999", "1.50", "-1000000000000000000000000000.0000000000", null],
        ]),
    );
}

#[tokio::test]
async fn misfits_inside_lists_and_maps_are_rescued_by_path() {
    let record = r#"{"l":[{"a":1},{"a":"x"},7],"m":{"1":true,"x.y":false,"1.0":false,"2":0}}"#;
    let project =
        landed("columns = { l = 'list<struct<a: int>>', m = 'map<int, boolean>' }", &[&[record]])
            .await;
    let rescued = r#"{"l[1].a":"x","l[2]":7,"m[\"x.y\"]":false,"m[\"1.0\"]":false,"m.2":0}"#;
    assert_rows(
        &project,
        "l, m, _rescued",
        json!([[[{"a": 1}, {"a": null}, null], {"1": true, "2": null}, rescued]]),
    );
}

#[tokio::test]
async fn times_are_read_in_each_common_spelling() {
    let spellings = [
        "T08:00:00.250000+02:00",
        "T08:00:00.250000+0200",
        "T08:00:00.250000+02",
        " 08:00:00.250000+02:00",
    ];
    let records = spellings.map(|time| {
        format!(r#"{{"zoned":"2025-06-01{time}","local":"2025-06-01T08:00","day":"2025-06-01"}}"#)
    });
    let project = landed("", &[&records.each_ref().map(String::as_str)]).await;
    assert_rows(
        &project,
        "zoned, local, day",
        json!(vec![["2025-06-01T06:00:00.250000Z", "2025-06-01T08:00:00.000000", "2025-06-01"]; 4]),
    );
}

#[tokio::test]
async fn times_that_a_column_cannot_hold_are_rescued() {
    let [zero, zoned, fine] = [
        r#"{"ts":"0000-00-00 00:00:00"}"#,
        r#"{"ts":"2025-06-01T08:00:00Z"}"#,
        r#"{"ts":"2025-06-01T08:00:00.123456789"}"#,
    ];
    let project = landed("columns = { ts = 'timestamp' }", &[&[zero, zoned, fine]]).await;
    assert_rows(
        &project,
        "ts, _rescued",
        json!([[null, zero], [null, zoned], ["2025-06-01T08:00:00.123456", fine]]),
    );
}

#[tokio::test]
async fn text_is_a_time_only_if_every_value_is() {
    let project = landed(
        "",
        &[&[
            r#"{"a":"2025-06-01","b":"2025-06-01T08:00:00"}"#,
            r#"{"a":"soon","b":"2025-06-01T08:00:00Z"}"#,
        ]],
    )
    .await;
    assert_eq!(
        (project.column_type("a").await.unwrap(), project.column_type("b").await.unwrap()),
        ("string".into(), "string".into())
    );
}

#[tokio::test]
async fn types_that_json_spells_as_text_are_read_when_declared() {
    let columns = "columns = { u = 'uuid', b = 'binary', f = 'fixed(2)', r = 'float' }";
    let project = landed(
        columns,
        &[&[
            r#"{"u":"F79C3E09-677c-4bbd-a479-3f349cb785e7","b":"AAE=","f":"//8=","r":0.5}"#,
            r#"{"f":"AA==","r":0.123456789}"#,
        ]],
    )
    .await;
    assert_rows(
        &project,
        "u, b, f, r, _rescued",
        json!([
            ["f79c3e09-677c-4bbd-a479-3f349cb785e7", "0001", "ffff", 0.5, null],
            [null, null, null, null, r#"{"f":"AA==","r":0.123456789}"#]
        ]),
    );
    // Spark has no type for a time of day.
    let project = landed("columns = { t = 'time' }", &[&[r#"{"t":"22:31:08.5"}"#]]).await;
    assert_eq!(
        project.query(Engine::PyIceberg, "SELECT t.t FROM t"),
        json!([{"t": "22:31:08.500000"}])
    );
}

#[tokio::test]
async fn a_setting_makes_dead_letters_of_misfits_but_still_adds_columns() {
    let project = landed(
        "misfits = 'dead_letter'",
        &[
            &[r#"{"n":1}"#],
            &[r#"{"n":"x"}"#, r#"{"n":2,"m":3,"t":"2024-01-01T00:00:00.123456789Z"}"#],
        ],
    )
    .await;
    assert_rows(&project, "n, m", json!([[1, null], [2, 3]]));
    assert_mentions(&errors(&project)[0], &["`n` fits no column"]);
}

#[tokio::test]
async fn records_that_cannot_be_rows_say_why_and_leave_no_trace() {
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let project = Project::local("").await;
    let records: [&[u8]; 7] = [
        br#"{"l":[1],"s":"a"}"#,
        br#"{"l":[2,3],"s":"b","ghost":1"#,
        b"[1]",
        b"{\"s\":\"\xff\"}",
        deep.as_bytes(),
        br#"{"s":"\ud800"}"#,
        b"\xef\xbb\xbf{\"l\":[4]}\r\n",
    ];
    project.deliver_values(0, records).await;
    project.commit().await;
    assert_rows(&project, "l, s", json!([[[1], "a"], [[4], null]]));
    assert_eq!(project.column_type("ghost").await, None);
    let reasons =
        ["expected a comma", "not an object", "not UTF-8", "more than 100 levels", "surrogate"];
    assert_eq!(errors(&project).len(), reasons.len());
    errors(&project)
        .iter()
        .zip(reasons)
        .for_each(|(error, reason)| assert_mentions(error, &[reason]));
}

#[tokio::test]
async fn a_small_record_cannot_ask_for_unbounded_memory() {
    let members = (0..900).map(|i| format!(r#""k{i}":1"#)).collect::<Vec<_>>().join(",");
    let bomb = format!(r#"{{"l":[{}{{}}]}}"#, "{},".repeat(1_000_000));
    let project = landed("", &[&[&format!(r#"{{"l":[{{{members}}}]}}"#)], &[&bomb]]).await;
    assert_mentions(&errors(&project)[0], &["cells"]);
}

#[tokio::test]
async fn one_huge_whole_number_does_not_make_a_long_of_fractions() {
    let project =
        landed("", &[&[r#"{"n":1.5}"#, r#"{"n":9007199254740993}"#, r#"{"n":2.5}"#]]).await;
    assert_rows(
        &project,
        "n, _rescued",
        json!([[1.5, null], [null, r#"{"n":9007199254740993}"#], [2.5, null]]),
    );
}
