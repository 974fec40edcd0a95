//! No value is lost or changed: every record can be rebuilt from its row and its `_rescued`.

use chrono::{DateTime, NaiveDateTime, SubsecRound};
use frazil_tests::engines::{ENGINES, Engine};
use frazil_tests::json::Json;
use frazil_tests::project::{Project, Setup};
use frazil_tests::{data, scale};

/// Forgets key order and case, null members, the spelling of numbers, and zone offsets.
fn canonical(value: Json) -> Json {
    match value {
        Json::Number(text) => Json::Number(canonical_number(&text)),
        Json::Text(text) => Json::Text(time(&text).map_or(text, |time| format!("{time:?}"))),
        Json::Array(items) => Json::Array(items.into_iter().map(canonical).collect()),
        Json::Object(members) => {
            let members = members.into_iter().filter(|(_, value)| *value != Json::Null);
            Json::Object(
                itertools::sorted(
                    members.map(|(key, value)| (key.to_lowercase(), canonical(value))),
                )
                .collect(),
            )
        }
        other => other,
    }
}

/// A whole number that is exactly a double is given that double's shortest digits.
fn canonical_number(text: &str) -> String {
    let double: f64 = text.parse().unwrap();
    let text =
        if format!("{double:.0}") == text { format!("{double:e}") } else { text.to_lowercase() };
    let (body, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let (whole, fraction) = body.split_once('.').unwrap_or((body, ""));
    let digits = format!("{}{fraction}", whole.trim_start_matches('-'));
    let significant = digits.trim_end_matches('0');
    let exponent = exponent.parse::<i64>().unwrap() + (digits.len() - significant.len()) as i64
        - fraction.len() as i64;
    match significant.trim_start_matches('0') {
        "" => "0".into(),
        digits => format!("{}{digits}e{exponent}", if whole.starts_with('-') { "-" } else { "" }),
    }
}

/// The time, and whether it has a zone.
fn time(text: &str) -> Option<(NaiveDateTime, bool)> {
    DateTime::parse_from_rfc3339(text)
        .map(|time| (time.naive_utc(), true))
        .or(text.parse().map(|time| (time, false)))
        .ok()
}

fn rebuild(row: Json) -> Json {
    let Json::Object(columns) = row else { panic!("not a row") };
    let rescued = columns.iter().find_map(|column| match column {
        (name, Json::Text(text)) if name == "_rescued" => Some(Json::parse(text)),
        _ => None,
    });
    let mut record = Json::Object(
        columns
            .into_iter()
            .filter(|(name, _)| !name.starts_with("_kafka_") && name != "_rescued")
            .collect(),
    );
    if let Some(Json::Object(rescued)) = rescued {
        rescued.into_iter().for_each(|(path, value)| put_back(&mut record, &path, value));
    }
    record
}

/// Follows a path as `docs/data.md` describes it.
fn put_back(into: &mut Json, path: &str, value: Json) {
    let is_last = |rest: &str| rest.is_empty() || rest.starts_with('#');
    let (place, rest) = match into {
        Json::Array(items) => {
            let (index, rest) = path[1..].split_once(']').unwrap();
            (&mut items[index.parse::<usize>().unwrap()], rest)
        }
        Json::Object(members) => {
            let (key, rest) = first_key(path);
            let column =
                members.iter().position(|(name, _)| name.to_lowercase() == key.to_lowercase());
            match column
                .filter(|column| !is_last(rest) || is_shortened(&members[*column].1, &value))
            {
                Some(column) => (&mut members[column].1, rest),
                None => return members.push((key, value)),
            }
        }
        other => panic!("{path} leads into {other:?}"),
    };
    if is_last(rest) { *place = value } else { put_back(place, rest, value) }
}

fn first_key(path: &str) -> (String, &str) {
    if let Some(quoted) = path.strip_prefix('[') {
        let mut keys = serde_json::Deserializer::from_str(quoted).into_iter();
        return (keys.next().unwrap().unwrap(), &quoted[keys.byte_offset() + 1..]);
    }
    let path = path.trim_start_matches('.');
    let (key, rest) = path.split_at(path.find(['.', '[', '#']).unwrap_or(path.len()));
    (key.into(), rest)
}

/// Whether a column holds this rescued time down to the microsecond.
fn is_shortened(column: &Json, rescued: &Json) -> bool {
    let (Json::Text(column), Json::Text(rescued)) = (column, rescued) else { return false };
    time(column).zip(time(rescued)).is_some_and(|(column, rescued)| {
        column != rescued && column == (rescued.0.trunc_subsecs(6), rescued.1)
    })
}

/// PyIceberg 0.12 reads a null list of structs as an empty one, whoever wrote it.
fn as_seen_by(engine: Engine, value: Json) -> Json {
    match value {
        _ if !matches!(engine, Engine::PyIceberg) => value,
        Json::Array(items) if items.is_empty() => Json::Null,
        Json::Array(items) => {
            Json::Array(items.into_iter().map(|item| as_seen_by(engine, item)).collect())
        }
        Json::Object(members) => {
            let members = members.into_iter().map(|(key, value)| (key, as_seen_by(engine, value)));
            Json::Object(
                itertools::sorted(members.filter(|(_, value)| *value != Json::Null)).collect(),
            )
        }
        other => other,
    }
}

async fn assert_rebuilt(
    project: &Project,
    records: &[String],
    batch_size: usize,
    engines: &[Engine],
    context: &str,
) {
    for (number, batch) in records.chunks(batch_size).enumerate() {
        assert_eq!(
            project.deliver_values((number * batch_size) as i64, batch).await.dead_letters,
            0,
            "{context}"
        );
    }
    project.commit().await;
    let check = |stage| {
        for engine in engines {
            let rows = project.query(*engine, "SELECT * FROM t ORDER BY _kafka_offset");
            assert_eq!(rows.as_array().unwrap().len(), records.len());
            for (row, record) in rows.as_array().unwrap().iter().zip(records) {
                let rebuilt = canonical(rebuild(Json::parse(&row.to_string())));
                let [rebuilt, original] =
                    [rebuilt, canonical(Json::parse(record))].map(|json| as_seen_by(*engine, json));
                assert_eq!(rebuilt, original, "{context}, {engine:?}, {stage}: {record}\n{row}");
            }
        }
    };
    check("as ingested");
    // A fraction in an inferred long has the committer rewrite the files, and that may merge them.
    let was_retyped = project.load().await.property("frazil.retyped").is_some();
    assert!(project.compact().await.files_replaced > 0 || was_retyped);
    check("compacted");
}

#[tokio::test]
#[ignore = "needs FRAZIL_TEST_DATA"]
async fn github_events_can_be_rebuilt() {
    let events = data::lines(&data::outside("github-events.jsonl.gz"));
    assert_eq!(events.len(), 800);
    assert_rebuilt(&Project::new(Setup::Glue, "").await, &events, 200, &ENGINES, "GitHub").await;
}

#[tokio::test]
async fn arbitrary_objects_can_be_rebuilt() {
    for seed in 0..scale("FRAZIL_TEST_REBUILD_SEEDS", 12) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let project =
            Project::local(&format!("max_columns = {}", [5, 40, 200][rng.usize(..3)])).await;
        let records: Vec<_> =
            (0..90).map(|_| Json::random_object(&mut rng, 0).spell(&mut rng)).collect();
        let engine = ENGINES[seed as usize % ENGINES.len()];
        assert_rebuilt(
            &project,
            &records,
            [10, 30][rng.usize(..2)],
            &[engine],
            &format!("seed {seed}"),
        )
        .await;
    }
}
