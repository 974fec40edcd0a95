//! The counts and bounds by which other engines skip files and row groups.

use frazil_tests::engines::Engine;
use frazil_tests::project::Project;
use serde_json::json;

use crate::common::landed;

#[tokio::test]
async fn manifests_hold_each_columns_counts_and_bounds() {
    let records = [
        r#"{"n":-5,"x":-1.5,"d":-1.28,"s":"abcdefghijklmnopqrstuvwxyz","o":{"b":true}}"#,
        r#"{"n":7,"x":2.0,"d":1.28,"s":"a"}"#,
        "{}",
    ];
    let project = landed("columns = { d = 'decimal(20,2)' }", &[&records]).await;
    for (column, nulls, lower, upper) in [
        ("n", 1, json!(-5), json!(7)),
        ("x", 1, json!(-1.5), json!(2.0)),
        ("d", 1, json!("-1.28"), json!("1.28")),
        ("s", 1, json!("a"), json!("abcdefghijklmnoq")),
        ("`o.b`", 2, json!(true), json!(true)),
    ] {
        let found = &project
            .spark(&format!("SELECT readable_metrics.{column} AS m FROM {{table}}.files"))[0]["m"];
        let found = [
            &found["value_count"],
            &found["null_value_count"],
            &found["lower_bound"],
            &found["upper_bound"],
        ];
        assert_eq!(found, [&json!(3), &json!(nulls), &lower, &upper], "{column}");
    }
}

#[tokio::test]
async fn long_strings_in_several_row_groups_are_found_by_a_filter() {
    let project = Project::local("").await;
    let value = |i: usize| {
        if (40..80).contains(&i) {
            format!("m{i}")
        } else {
            format!("{}{i}", ["a", "é", "z"][i % 3].repeat(100))
        }
    };
    project.deliver_values(0, [r#"{"s":"m"}"#]).await;
    project.commit().await;
    project.set_property("write.parquet.row-group-size-bytes", "100");
    for batch in 0..3 {
        project
            .deliver_values(
                1 + batch as i64 * 40,
                (0..40).map(|i| json!({"s": value(batch * 40 + i)}).to_string()),
            )
            .await;
    }
    project.commit().await;
    project.compact().await;
    assert_eq!(project.spark("SELECT size(split_offsets) > 2 AND file_size_in_bytes > 0 AS several FROM {table}.files"), json!([{"several": true}]));
    for i in [0, 1, 2, 50, 117, 118, 119] {
        project.assert_every_engine_reads(
            &format!("SELECT count(*) AS n FROM t WHERE s = '{}'", value(i)),
            json!([{"n": 1}]),
        );
        let filtered = json!({"table": project.address(&project.table), "filter": format!("s = '{}'", value(i))});
        assert_eq!(Engine::PyIceberg.ask(&filtered).len(), 1);
    }
}
