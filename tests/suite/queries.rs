//! `frazil sql`.

use frazil_tests::assert_mentions;
use frazil_tests::engines::Engine;
use frazil_tests::project::Project;
use serde_json::{Value, json};

async fn with_odd_values() -> Project {
    let project = Project::local("columns = { m = 'map<string, double>' }").await;
    let values = [
        r#"{"Id":9007199254740993,"Text":"a,\"b\"\n\u001b","geo":{"Lat":1.5},"m":{"k":2.5}}"#,
        r#"{"Id":2,"Text":""}"#,
    ];
    project.deliver_values(0, values).await;
    project.commit().await;
    project
}

#[tokio::test]
async fn rows_come_as_a_table_as_csv_and_as_json_with_names_in_any_case() {
    let project = with_odd_values().await;
    let query = format!(
        r#"SELECT ID, "TEXT", GEO.lat AS North, m FROM {} ORDER BY id DESC;"#,
        project.table.to_uppercase()
    );
    let table = "              Id  Text               North  m\n----------------  -----------------  -----  ---------\n\
        9007199254740993  a,\"b\"\\u000a\\u001b    1.5  {\"k\":2.5}\n               2                      NULL  NULL\n(2 rows)\n";
    assert_eq!(project.frazil(&["sql", &query]).await, table);
    let csv = "Id,Text,North,m\n9007199254740993,\"a,\"\"b\"\"\n\u{1b}\",1.5,\"{\"\"k\"\":2.5}\"\n2,\"\",,\n";
    assert_eq!(project.frazil(&["sql", "-f", "CSV", &query]).await, csv);
    let rows = json!([
        {"Id": 9_007_199_254_740_993_i64, "Text": "a,\"b\"\n\u{1b}", "North": 1.5, "m": {"k": 2.5}},
        {"Id": 2, "Text": "", "North": null, "m": null},
    ]);
    assert_eq!(project.sql(&query).await, rows);
    assert_eq!(project.sql("SELECT 0.0 / 0.0 AS x").await, json!([{"x": "NaN"}]));
    let cast = "SELECT text, CAST(id AS TEXT) AS id FROM t WHERE id = 2";
    assert_eq!(project.sql(cast).await, json!([{"Text": "", "id": "2"}]));
    assert_eq!(project.sql("SHOW TABLES").await, json!([{"table": project.table}]));
    assert_eq!(project.sql("DESCRIBE t").await[1], json!({"column": "Id", "type": "long"}));
    let joined = "WITH Small AS (SELECT id FROM t WHERE id < 5) SELECT count(*) AS n FROM small JOIN coldset.{ns}.t USING (ID)";
    assert_eq!(project.sql(joined).await, json!([{"n": 1}]));
}

#[tokio::test]
async fn a_with_name_hides_a_table_only_after_its_definition_and_within_its_query() {
    let project = with_odd_values().await;
    let after = "WITH t AS (SELECT id FROM t WHERE id < 5), u AS (SELECT id FROM t) SELECT count(*) AS n FROM u";
    assert_eq!(project.sql(after).await, json!([{"n": 1}]));
    let outside = "SELECT count(*) AS n FROM (WITH t AS (SELECT 1 AS one) SELECT one FROM t) a, t";
    assert_eq!(project.sql(outside).await, json!([{"n": 2}]));
}

#[tokio::test]
async fn decimals_uuids_far_times_and_large_sums_are_exact() {
    let project = Project::local(
        "columns = { m = 'decimal(18,2)', u = 'uuid', ts = 'timestamptz' }\nbloom_filter = ['u']",
    )
    .await;
    let (id, most) = ("f47ac10b-58cc-4372-a567-0e02b2c3d479", i64::MAX);
    let value = json!({"m": 1234567.89, "x": 1234567.89, "u": id, "ts": "9999-12-31T00:00:00Z", "n": most, "s": "2026-01-02 03:04:05", "L": [{"Id": 1}]});
    project.deliver_values(0, [value.to_string(), value.to_string()]).await;
    project.commit().await;
    for condition in [
        "m = 1234567.89 AND m IN (1.5, 1234567.89) AND m BETWEEN 1234567.89 AND 1234567.89 AND m * 1.1 = 1358024.679",
        "x = 1234567.89 AND x = m AND x < 1e30 AND m < 1e30",
        &format!("u = '{id}'"),
        "ts = '9999-12-31' AND ts > TIMESTAMP '3000-01-01 00:00:00' AND ts > now()",
        "to_timestamp(s) = TIMESTAMPTZ '2026-01-02 05:04:05+02:00'",
        "ts || ' UTC' LIKE '9999-12-31%UTC'",
        "l[1].ID = 1 AND n - 1 < n",
    ] {
        let found = project.sql(&format!("SELECT count(*) AS n FROM t WHERE {condition}")).await;
        assert_eq!(found, json!([{"n": 2}]), "{condition}");
    }
    let sums = "SELECT u, sum(n) AS total, sum(n) / count(*) + 1 AS more FROM t GROUP BY u";
    assert_mentions(
        project.frazil(&["sql", "-f", "csv", sums]).await,
        &[&format!("{id},18446744073709551614,9223372036854775808.0")],
    );
    assert_mentions(project.frazil_fails(&["sql", "SELECT n + 1 FROM t"]).await, &["overflow"]);
    let both = "SELECT a.x, b.x, i.id AS id FROM t a, t b, (SELECT unnest(l) AS i FROM t) LIMIT 1";
    assert_eq!(project.sql(both).await, json!([{"x": 1234567.89, "x:2": 1234567.89, "id": 1}]));
}

#[tokio::test]
async fn a_wrong_query_says_what_is_wrong() {
    let project = with_odd_values().await;
    for (query, words) in [
        ("SELECT txet FROM t", "the nearest is `text`"),
        ("SELECT * FROM no.where", "there is no table"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("DROP TABLE t", "only SELECT"),
        ("SELECT 1 / (id - 2) FROM t", "Divide by zero"),
        (&"(".repeat(5000), "nested too deeply"),
    ] {
        assert_mentions(project.frazil_fails(&["sql", query]).await, &[words]);
    }
}

/// The share of the table's bytes that a query reads.
async fn percent_read(project: &Project, condition: &str) -> f64 {
    let query = format!("SELECT * FROM t WHERE {condition}");
    let output = project.command(&["sql", "--stats", "-f", "csv", &query]).output().await.unwrap();
    let stats = String::from_utf8(output.stderr).unwrap();
    stats
        .rsplit_once('(')
        .and_then(|(_, share)| share.strip_suffix("%)\n")?.parse().ok())
        .expect(&stats)
}

#[tokio::test]
async fn reading_more_than_a_tables_files_is_explained_and_given_no_share() {
    let project = with_odd_values().await;
    let query = "SELECT * FROM t UNION ALL SELECT * FROM t";
    let output = project.command(&["sql", "--stats", query]).output().await.unwrap();
    let stats = String::from_utf8(output.stderr).unwrap();
    assert!(stats.contains("metadata and repeated reads count") && !stats.contains('%'), "{stats}");
}

#[tokio::test]
async fn files_are_left_unread_by_partition_statistics_and_bloom_filter() {
    let project =
        Project::local("partition_by = ['bucket(4, shop)']\nbloom_filter = ['code']").await;
    let mut rng = fastrand::Rng::with_seed(1);
    let codes = Vec::from_iter((0..40_000).map(|_| format!("{:032x}", rng.u128(..))));
    for batch in 0..5 {
        let value = |n: usize| json!({"n": n, "shop": n % 100, "code": codes[n]}).to_string();
        project
            .deliver_values(batch as i64 * 8000, (batch * 8000..batch * 8000 + 8000).map(value))
            .await;
    }
    project.commit().await;
    let lookup = format!("code = '{}'", codes[123]);
    for (condition, most) in [("shop = 7", 45.0), ("n < 100", 30.0), (&lookup, 12.0)] {
        let share = percent_read(&project, condition).await;
        assert!(share < most, "{condition} read {share}%");
    }
    assert_eq!(project.sql(&format!("SELECT n FROM t WHERE {lookup}")).await, json!([{"n": 123}]));
}

#[tokio::test]
async fn the_lowest_numbers_are_found_although_truncate_wraps_them() {
    for (of, lowest) in [("int", i64::from(i32::MIN)), ("long", i64::MIN)] {
        let settings = format!("columns = {{ n = '{of}' }}\npartition_by = ['truncate(10, n)']");
        let project = Project::local(&settings).await;
        project.deliver_values(0, [lowest, 5].map(|n| json!({"n": n}).to_string())).await;
        project.commit().await;
        for (condition, n) in [("n < 0".to_owned(), lowest), (format!("n > {}", lowest + 1), 5)] {
            let found = project.sql(&format!("SELECT n FROM t WHERE {condition}")).await;
            assert_eq!(found, json!([{"n": n}]), "{of}: {condition}");
        }
    }
}

#[tokio::test]
async fn random_conditions_choose_the_rows_that_a_full_scan_does() {
    let columns = "columns = { i = 'int', d = 'decimal(5,1)', big = 'decimal(30,1)' }\nbloom_filter = ['i', 's', 'd', 'big', 'ts', 'o.x']";
    let mut rng = fastrand::Rng::with_seed(7);
    for partitions in ["['truncate(4, i)', 'day(ts)']", "['bucket(3, s)', 'o.x']", "[]"] {
        let project = Project::local(&format!("partition_by = {partitions}\n{columns}")).await;
        let literals = |n: i32| {
            let time = format!("1969-12-{} {:02}:00:00", 30 + (n + 8) / 8 % 2, (n + 8) % 8 * 3);
            [
                ("i", json!(n)),
                ("s", json!(format!("a long beginning of a text {n}"))),
                ("d", json!(f64::from(n) / 2.0)),
                ("big", json!(n)),
                ("ts", json!(time)),
                ("o.x", json!(n / 4)),
            ]
        };
        for batch in 0..12 {
            let value = |_| {
                let mut row = Value::from_iter(
                    literals(batch - 8 + rng.i32(0..4))
                        .into_iter()
                        .filter(|_| batch == 0 || rng.u8(..5) > 0),
                );
                row["o"] = row
                    .as_object_mut()
                    .unwrap()
                    .remove("o.x")
                    .map_or(Value::Null, |x| json!({"x": x}));
                row.to_string()
            };
            project.deliver_values(i64::from(batch) * 3, Vec::from_iter((0..3).map(value))).await;
        }
        project.commit().await;
        let mut test = || {
            let choices = literals(rng.i32(-8..8));
            let (column, value) = rng.choice(choices).unwrap();
            let value = value.to_string().replace('"', "'");
            match rng
                .choice(["=", "=", "<", "<=", ">", ">=", "<>", "IS NULL", "IS NOT NULL", "IN"])
                .unwrap()
            {
                "IN" => format!("{column} IN ({value}, {value}, {value}, NULL)"),
                null if null.starts_with("IS") => format!("{column} {null}"),
                operator => format!("{column} {operator} {value}"),
            }
        };
        let select = |number: usize| {
            let condition = [
                test(),
                format!("{} AND {}", test(), test()),
                format!("{} OR NOT ({})", test(), test()),
            ];
            format!(
                "SELECT {number} AS q, count(*) AS n, max(_kafka_offset) AS last FROM t WHERE {}",
                condition[number % 3]
            )
        };
        let selects = Vec::from_iter((0..60).map(select));
        let query = selects.join(" UNION ALL ") + " ORDER BY q";
        let (own, theirs) = (project.sql(&query).await, project.query(Engine::PyIceberg, &query));
        selects.iter().enumerate().for_each(|(number, select)| {
            assert_eq!(own[number], theirs[number], "{partitions}: {select}")
        });
    }
}
