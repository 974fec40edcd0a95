use std::path::Path;

use iceberg::spec::{Transform, Type};

use super::*;

const MINIMAL: &str = "[[pipeline]]\ntopic = \"t\"\ntable = \"ns.t\"\n";

fn parse(text: &str) -> Config {
    Config::parse(text, Path::new("/etc/frazil.toml")).unwrap()
}

fn problems(text: &str) -> Vec<String> {
    let error = Config::parse(text, Path::new("frazil.toml")).unwrap_err();
    error.to_string().lines().map(str::to_owned).collect()
}

#[test]
fn a_topic_and_a_table_are_enough_and_all_is_local() {
    let config = parse(MINIMAL);
    let database = "/etc/frazil-data/catalog.db".into();
    let warehouse = "file:///etc/frazil-data/warehouse".into();
    assert_eq!(config.catalog, Catalog::Local { database, warehouse });
    assert_eq!(config.ledger, Ledger::Sqlite { database: "/etc/frazil-data/ledger.db".into() });
    assert_eq!(config.pipelines[0].name, "ns.t");
    assert_eq!(config.pipelines[0].dead_letter_table(), "ns.t_dead_letters");
    assert_eq!(config.pipelines[0].reading.start, Start::Earliest);
}

#[test]
fn every_mistake_is_reported_together_with_its_line() {
    let text = r#"[catalog]
type = "glue"

[[pipeline]]
topic = "a b"
tabel = "ns.t"
partition_by = ["dya(ts)", "day(fare)"]
columns = { fare = "double", tip = "decmal(3,1)" }
format = "xml"
batch_window = 5
"#;
    assert_eq!(
        problems(text),
        [
            "frazil.toml:1: [catalog] needs `warehouse`, such as warehouse = \"s3://lake/warehouse\"",
            "frazil.toml:4: [[pipeline]] needs `table`, such as table = \"bronze.raw_trips\"",
            "frazil.toml:5: `topic`: a Kafka topic's name has up to 249 letters, digits, dots, underscores and hyphens",
            "frazil.toml:6: unknown key `tabel` in [[pipeline]]; the nearest is `table`",
            "frazil.toml:7: `partition_by`: `dya` is not one of: identity, year, month, day, hour, bucket, truncate, void",
            "frazil.toml:7: `partition_by`: day(fare) cannot be applied to a column of type double",
            "frazil.toml:8: `tip`: unknown type `decmal`; the nearest is `decimal`",
            "frazil.toml:9: `format`: \"xml\" is not one of: json, avro, protobuf, debezium, raw",
            "frazil.toml:10: `batch_window`: expected text in quotes, with a unit if it is an amount, such as \"10s\" or \"16MiB\"",
        ]
    );
}

#[test]
fn a_syntax_error_names_its_line() {
    assert!(
        problems("[[pipeline]]\ntopic = \"t\ntable = \"ns.t\"\n")[0].starts_with("frazil.toml:2: ")
    );
}

#[test]
fn a_file_saved_on_windows_or_typed_in_capitals_reads_the_same() {
    let text = "\u{feff}\r\n[Catalog]\r\nType = \"GLUE\"\r\nwarehouse = \"S3://lake/w/\"\r\n\r\n\
                [[Pipeline]]\r\nTopic = \"T\"\r\nTABLE = \"Bronze.Trips\"\r\nformat = \"JSON\"\r\n";
    let config = parse(text);
    assert_eq!(config.catalog, Catalog::Glue { warehouse: "s3://lake/w".into(), catalog_id: None });
    assert_eq!((&*config.pipelines[0].topic, &*config.pipelines[0].table), ("T", "bronze.trips"));
}

#[test]
fn two_pipelines_cannot_share_a_table() {
    let text = format!("{MINIMAL}[[pipeline]]\ntopic = \"u\"\ntable = \"ns.t_dead_letters\"\n");
    assert_eq!(
        problems(&text),
        ["frazil.toml:4: another pipeline already writes to `ns.t_dead_letters`"]
    );
}

#[test]
fn routes_may_share_a_table_but_not_that_of_the_dead_letters() {
    let route = |tables| format!("{MINIMAL}route = {{ field = 'f', tables = {{ {tables} }} }}");
    assert_eq!(
        parse(&route("a = 'ns.v', b = 'ns.u', c = 'ns.v'")).pipelines[0].named_tables(),
        ["ns.t", "ns.t_dead_letters", "ns.u", "ns.v"]
    );
    assert_eq!(
        problems(&route("a = 'ns.t_dead_letters'")),
        ["frazil.toml:1: another pipeline already writes to `ns.t_dead_letters`"]
    );
}

#[test]
fn declared_columns_nest_by_path_and_by_type() {
    let columns = r#"columns = { "geo.lat" = "DOUBLE", geo.lon = "double", "`a.b`" = "long", m = "map<string, list<struct<x: int>>>" }"#;
    let config = parse(&format!("{MINIMAL}{columns}"));
    let fields = &config.pipelines[0].columns.fields;
    assert_eq!(fields.iter().map(|field| &field.name).collect::<Vec<_>>(), ["geo", "a.b", "m"]);
    assert!(matches!(&*fields[0].field_type, Type::Struct(geo) if geo.fields().len() == 2));
    assert!(
        matches!(&*fields[2].field_type, Type::Map(map) if map.value_field.field_type.is_nested())
    );
}

#[test]
fn a_type_nested_past_the_limit_is_refused() {
    let text = format!("{MINIMAL}columns = {{ a = \"{}\" }}", "list<".repeat(100_000));
    assert_eq!(problems(&text), ["frazil.toml:4: `a`: columns nest at most 16 levels deep"]);
}

#[test]
fn partition_terms_are_read_in_each_common_spelling() {
    for (text, transform, column) in [
        ("x y", Transform::Identity, "x y"),
        ("`f(x)`", Transform::Identity, "f(x)"),
        ("DAYS( a.b )", Transform::Day, "a.b"),
        ("bucket(16, id)", Transform::Bucket(16), "id"),
        ("truncate(name, 4)", Transform::Truncate(4), "name"),
    ] {
        assert_eq!(text.parse(), Ok(PartitionTerm { transform, column: column.into() }));
    }
    assert!("bucket(0, id)".parse::<PartitionTerm>().is_err());
}

#[test]
fn a_start_time_needs_a_zone_but_no_quotes() {
    let expected = Start::At("2026-03-01T06:00:00Z".parse().unwrap());
    for start in ["2026-03-01T08:00:00+02:00", "\"2026-03-01 06:00:00Z\""] {
        assert_eq!(
            parse(&format!("{MINIMAL}start = {start}")).pipelines[0].reading.start,
            expected
        );
    }
    assert!(
        problems(&format!("{MINIMAL}start = 2026-03-01T08:00:00"))[0].contains("with its zone")
    );
}

#[test]
fn columns_that_no_table_could_have_are_refused() {
    let found = problems(&format!(
        "{MINIMAL}columns = {{ _Rescued = 'long', t = 'list<timestamp_ns>', d = 'decimal(2)' }}\npartition_by = 'truncate(1000, d)'"
    ));
    assert_eq!(
        found,
        [
            "frazil.toml:1: a column in nanoseconds needs `format_version = 3`",
            "frazil.toml:4: `_Rescued`: the name is reserved; a record's value of that name goes to `_rescued`",
            "frazil.toml:5: `partition_by`: truncate(1000, d) is wider than decimal(2, 0)",
        ]
    );
}

#[test]
fn the_hidden_columns_of_an_upsert_are_reserved() {
    for name in ["_kafka_change", "_kafka_move", "_kafka_note"] {
        let found = problems(&format!("{MINIMAL}columns = {{ {name} = 'long' }}"));
        assert!(found[0].contains("the name is reserved"), "{found:?}");
    }
}

#[test]
fn the_reference_page_is_what_the_parser_says() {
    let page = include_str!("../../../docs/settings.md");
    assert!(page == reference_page(), "run `frazil schema --markdown > docs/settings.md`");
}

#[test]
fn secrets_are_references_and_a_literal_one_is_refused_unechoed() {
    let arn = "arn:aws:secretsmanager:eu-west-1:1:secret:k-AbC";
    let kafka = "[kafka]\nbootstrap_servers = 'a:1, b:2'\nauth = 'SCRAM-SHA-512'\nusername = 'u'";
    let config = parse(&format!("{kafka}\npassword_secret = '{arn}#pw'\n{MINIMAL}")).kafka.unwrap();
    let place = SecretPlace::SecretsManager { arn: arn.into() };
    assert_eq!(config.password, Some(Secret { place, member: Some("pw".into()) }));
    assert_eq!((config.tls, config.bootstrap_servers), (true, vec!["a:1".into(), "b:2".into()]));

    for line in
        ["password = 'hunter 2'", "password_env = 'hunter 2'", "password_secret = 'hunter 2'"]
    {
        let found = problems(&format!("{kafka}\n{line}\n{MINIMAL}")).join("\n");
        assert!(found.contains(":5: `password") && !found.contains("hunter"), "{found}");
    }
}

#[test]
fn a_key_without_a_use_is_refused() {
    let bucket =
        "[catalog]\ntype = 's3tables'\nwarehouse = 'arn:aws:s3tables:eu-west-1:1:bucket/b'";
    assert_eq!(
        problems(&format!("{bucket}\ntoken_env = 'T'\n{MINIMAL}retain = '9d'")),
        [
            "frazil.toml:4: `token_env` has a use only with `type = \"rest\"`",
            "frazil.toml:8: `retain` has a use only with a catalog that leaves maintenance to Frazil",
        ]
    );
}

#[test]
fn freshness_sets_the_window_and_the_commits() {
    for (setting, window, period) in
        [("", 20, 60), ("freshness = '10s'", 2, 5), ("freshness = '30m'", 300, 900)]
    {
        let reading = parse(&format!("{MINIMAL}{setting}")).pipelines.remove(0).reading;
        assert_eq!((reading.mapping_window(), reading.commit_period().as_secs()), (window, period));
        assert!(reading.batch_window + reading.commit_interval < reading.freshness);
    }
}
