//! The decoder accepts what serde_json accepts, and reads the same values by each of its paths.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use frazil_decode::{Decoder, Layout, Part, Payload, Role, Tolerance};
use frazil_pipeline::batch::Batch;
use frazil_pipeline::ingest::{Input, RowWriter, Rows};
use frazil_tests::json::Json;
use frazil_tests::project::pipeline_config;
use frazil_tests::{data, records, scale};
use serde_json::Value;

/// The rows that the records give in a table made for `sample`, and the offsets of those rejected.
fn decode(settings: &str, sample: &[Vec<u8>], records: &[Vec<u8>]) -> (RecordBatch, Vec<i64>) {
    let config = pipeline_config(settings);
    let (sample, batch, none) =
        (records::values("t", 0, sample), records::values("t", 0, records), Default::default());
    let writer = RowWriter::for_new_table(&Input::whole(&config, &sample, &none)).unwrap();
    let rows = writer.decode(&Input::whole(&config, &batch, &none), 1).unwrap();
    (rows.rows, rows.rejected.iter().map(|((_, record), _)| record.offset).collect())
}

/// Side by side, and then each alone, as is one that does not begin with its brace.
fn decode_both_ways(settings: &str, records: &[Vec<u8>]) -> (RecordBatch, Vec<i64>) {
    let indented = Vec::from_iter(records.iter().map(|record| [b" ", &record[..]].concat()));
    let decoded = decode(settings, &[], records);
    assert!(decoded == decode(settings, &[], &indented));
    decoded
}

fn mutate(rng: &mut fastrand::Rng, text: &mut Vec<u8>) {
    const BYTES: &[u8] = b"{}[]\",:\\ue+-.019 \n\0tfn\x7f\xc3\xff";
    let (at, byte) = (rng.usize(..text.len()), BYTES[rng.usize(..BYTES.len())]);
    match rng.u8(..4) {
        0 => text[at] = byte,
        1 => text.insert(at, byte),
        2 => _ = text.remove(at),
        _ => text.truncate(at + 1),
    }
}

#[test]
fn damaged_records_are_rejected_exactly_when_serde_json_rejects_them() {
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..scale("FRAZIL_TEST_PARITY_SEEDS", 100) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let clean: Vec<_> = (0..200)
            .map(|_| Json::random_object(&mut rng, 0).spell(&mut rng).into_bytes())
            .collect();
        let mut records = clean.clone();
        records.iter_mut().for_each(|record| mutate(&mut rng, record));
        let (rows, rejected) = decode("", &clean[..50], &records);
        let mut survivors = Vec::new();
        for (offset, record) in (0..).zip(records) {
            let valid = match serde_json::from_slice::<Value>(&record) {
                Ok(value) => value.is_object(),
                // Valid JSON that is too large for serde_json's numbers; what follows it is unknown.
                Err(error) if error.to_string().contains("out of range") => {
                    !rejected.contains(&offset)
                }
                Err(_) => false,
            };
            assert_eq!(
                !rejected.contains(&offset),
                valid,
                "seed {seed}: {}",
                record.escape_ascii()
            );
            survivors.extend(valid.then_some(record));
        }
        // Rejected records leave nothing behind in their neighbours' rows.
        let alone = decode("", &clean[..50], &survivors).0;
        for field in
            rows.schema_ref().fields().iter().filter(|field| !field.name().starts_with("_kafka_"))
        {
            assert_eq!(&rows[field.name()], &alone[field.name()], "seed {seed}");
        }
        (accepted, refused) = (accepted + rows.num_rows(), refused + rejected.len());
    }
    assert!(accepted > 1000 && refused > 1000, "{accepted} accepted, {refused} refused");
}

#[test]
fn numbers_and_strings_read_as_serde_json_reads_them() {
    let mut rng = fastrand::Rng::with_seed(5);
    let record = |_| {
        let text = Json::Text(
            (0..rng.usize(..40))
                .map(|_| if rng.bool() { rng.char(..) } else { rng.char(..'\u{80}') })
                .collect(),
        );
        let double = match rng.bool() {
            true => format!("{:?}", f64::from_bits(rng.u64(..0x7ff0 << 48))),
            false => format!(
                "{}.{:02$}",
                rng.i32(-9_999_999..9_999_999),
                rng.u32(..100_000_000) >> rng.u32(..27),
                rng.usize(1..9)
            ),
        };
        format!(
            r#"{{"s":{},"x":{double},"n":{}}}"#,
            text.spell(&mut rng),
            rng.i64(..) >> rng.u32(..64)
        )
        .into_bytes()
    };
    let records: Vec<_> = (0..20_000).map(record).collect();
    let rows = decode_both_ways("columns = { s = 'string', x = 'double', n = 'long' }", &records).0;
    assert_eq!(rows["_rescued"].null_count(), records.len());
    for (row, record) in records.iter().enumerate() {
        let expected: Value = serde_json::from_slice(record).unwrap();
        assert_eq!(rows["s"].as_string::<i32>().value(row), expected["s"]);
        assert_eq!(rows["x"].as_primitive::<Float64Type>().value(row), expected["x"]);
        assert_eq!(rows["n"].as_primitive::<Int64Type>().value(row), expected["n"]);
    }
}

/// Short numbers are read eight bytes at a time.
#[test]
fn every_short_spelling_of_a_number_reads_as_serde_json_reads_it() {
    let longer = |texts: &Vec<String>| {
        let alphabet = if texts[0].len() < 4 { "019.-e:/" } else { "07." };
        Some(
            texts
                .iter()
                .flat_map(|text| alphabet.chars().map(move |c| format!("{text}{c}")))
                .collect::<Vec<_>>(),
        )
    };
    let spellings = std::iter::successors(Some(vec![String::new()]), longer).take(10).flatten();
    let mut rng = fastrand::Rng::with_seed(3);
    let is_number = |text: &str| serde_json::from_str::<f64>(text).is_ok();
    let texts = Vec::from_iter(
        spellings.filter(|text| text.len() < 5 || is_number(text) || rng.u8(..) < 8),
    );
    let records = Vec::from_iter(
        texts
            .iter()
            .map(|text| format!(r#"{{"n":{text},"x":{text},"padding":null}}"#).into_bytes()),
    );
    let (rows, rejected) = decode_both_ways("columns = { x = 'double', n = 'long' }", &records);
    let (mut longs, mut doubles) = (
        rows["n"].as_primitive::<Int64Type>().iter(),
        rows["x"].as_primitive::<Float64Type>().iter(),
    );
    for (offset, text) in (0..).zip(&texts) {
        let expected = serde_json::from_str::<f64>(text);
        let is_valid = rejected.binary_search(&offset).is_err();
        let is_too_large = expected.as_ref().is_err_and(|why| why.to_string().contains("of range"));
        assert!(is_valid == expected.is_ok() || is_too_large, "{text}");
        if is_valid {
            let (long, double) = (longs.next().unwrap(), doubles.next().unwrap());
            if let (Ok(number), false) = (expected, text.contains('e')) {
                assert_eq!(
                    (long, double),
                    ((number.fract() == 0.0).then_some(number as i64), Some(number)),
                    "{text}"
                );
            }
        }
    }
    assert!(rows.num_rows() > 1000);
}

#[test]
fn keys_find_their_columns_in_any_order_and_however_alike_or_long_they_are() {
    let mut rng = fastrand::Rng::with_seed(4);
    let name = |index: usize| format!("the_same_{}{}_the_same", "x".repeat(index / 4), index % 4);
    let record = |row: usize| {
        let spaces = |rng: &mut fastrand::Rng| if rng.u8(..8) == 0 { " " } else { "" };
        let mut members = Vec::from_iter((0..80).map(|index| {
            format!(
                r#"{}"{}"{}:{}{}"#,
                spaces(&mut rng),
                name(index),
                spaces(&mut rng),
                spaces(&mut rng),
                row * 100 + index
            )
        }));
        if row % 10 < 3 {
            rng.shuffle(&mut members);
        }
        format!("{{{}}}", members.join(",")).into_bytes()
    };
    let records = Vec::from_iter((0..300).map(record));
    let rows = decode("", &records, &records).0;
    for index in 0..80 {
        let values = rows[&name(index)].as_primitive::<Int64Type>();
        assert!(values.iter().eq((0..300).map(|row| Some(row * 100 + index as i64))), "{index}");
    }
}

#[test]
#[ignore = "needs FRAZIL_TEST_DATA"]
fn every_text_that_parsers_must_accept_is_accepted() {
    let files = data::json_files(&data::outside("json"));
    let records: Vec<_> = files
        .iter()
        .map(|file| [b"{\"v\":", &*std::fs::read(file).unwrap(), b"}"].concat())
        .collect();
    assert!(records.len() > 90);
    for record in records.chunks(1) {
        assert!(decode("", record, record).1.is_empty(), "{}", record[0].escape_ascii());
    }
}

/// Each member's usual spellings, and then odd ones. The last three have no scalar column.
const FLAT_MEMBERS: [(&str, &[&str], &[&str]); 12] = [
    ("long", &["0", "7", "-12", "1234567", "12345678901"], &["2.0", "2.5", "01", "\"1\""]),
    ("double", &["0.0", "14.8", "3", "-0.5", "1e3", "0.123456789"], &["1e400", "1.", "true"]),
    ("int", &["1", "-2147483648"], &["2147483648"]),
    ("decimal", &["1.25", "-3"], &["1.255"]),
    ("text", &["\"\"", "\"N\"", "\"é,}\"", r#""a\n\"b\u00e9""#], &["5", r#""\x""#, "{}"]),
    ("flag", &["true", "false"], &["tru", "0"]),
    ("a_name_that_is_longer_than_thirty_two_bytes", &["\"2020-02-29\""], &["\"2021-02-29\""]),
    (
        "time",
        &["\"2020-01-02T03:04:05\"", "\"2020-01-02 03:04:05.678\""],
        &["\"2020-01-02T03:04:05.123456789\"", "\"2020-01-02T03:04:05Z\""],
    ),
    ("TEXT", &[], &["\"again\""]),
    ("epoch", &["null"], &["1500"]),
    ("list", &["null"], &["[1]"]),
    ("unknown", &["null"], &["1"]),
];
const FLAT_COLUMNS: &str = "columns = { long = 'long', double = 'double', int = 'int', \
    decimal = 'decimal(9,2)', text = 'string', flag = 'boolean', time = 'timestamp', \
    a_name_that_is_longer_than_thirty_two_bytes = 'date', epoch = 'timestamptz(ms)', \
    list = 'list<long>' }";

/// Records of one producer, with an oddity in about one of every `calm`.
fn flat_records(rng: &mut fastrand::Rng, calm: usize) -> Vec<Vec<u8>> {
    let (comma, colon, end) =
        rng.choice([(",", ":", "}"), (", ", ": ", "}"), (",\n ", " : ", "\n}\r\n")]).unwrap();
    let (mut order, gaps) = (FLAT_MEMBERS, rng.choice([0, 0, 1, 5]).unwrap());
    rng.shuffle(&mut order);
    let record = |_| {
        let mut members = Vec::new();
        for (key, usual, odd) in order {
            let value = match rng.u8(..20) {
                _ if rng.usize(..calm * 20) == 0 => rng.choice(odd),
                gap if gap < gaps => rng.choice([&"null"]).filter(|_| rng.bool() && key != "TEXT"),
                _ => rng.choice(usual),
            };
            members.extend(value.map(|value| format!("\"{key}\"{colon}{value}")));
        }
        let (oddity, at) = (rng.usize(..calm * 10), rng.usize(..members.len()));
        match oddity {
            0 => members.swap(0, at),
            1 => members.push(members[at].clone()),
            2 => members.push(String::new()),
            _ => {}
        }
        let mut text = format!("{{{}{end}", members.join(comma)).into_bytes();
        match oddity {
            3 => text.push(b'}'),
            4..8 => mutate(rng, &mut text),
            _ => {}
        }
        text
    };
    (0..400).map(record).collect()
}

#[test]
fn flat_records_read_side_by_side_give_what_they_give_one_at_a_time() {
    let settings = ["", "misfits = 'dead_letter'", "key_format = 'json'", "exclude = ['unknown']"];
    let (sample, none) = (records::values("t", 0, ["{}"]), Default::default());
    for seed in 0..scale("FRAZIL_TEST_PARITY_SEEDS", 100) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut config =
            pipeline_config(&format!("{FLAT_COLUMNS}\n{}", rng.choice(settings).unwrap()));
        Arc::make_mut(&mut config.columns.fields[0]).required = seed % 7 == 0;
        let writer = RowWriter::for_new_table(&Input::whole(&config, &sample, &none)).unwrap();
        let records = flat_records(&mut rng, [20, 60, 200][seed as usize % 3]);
        // With so many tables, the memory for each runs out.
        let tables = if seed % 5 == 0 { 5000 } else { 1 };
        // A record that does not begin with its brace is read alone.
        let [abreast, alone] = ["", " "].map(|indent| {
            let mut batch = Batch::new("t", 0);
            for (offset, record) in (0..).zip(&records) {
                let key = (offset == 50).then(|| batch.store(b"7"));
                let value = batch.store(&[indent.as_bytes(), record].concat());
                let time = if offset == 150 { i64::MAX } else { offset };
                batch.push(0, offset, Some(time), key, (offset != 250).then_some(value));
            }
            let Rows { rows, rejected, inferred, stopped_at, counts, fractions, .. } =
                writer.decode(&Input::whole(&config, &batch, &none), tables).unwrap();
            let rejected = Vec::from_iter(rejected.iter().map(|((_, record), _)| record.offset));
            let added = format!("{:?}", inferred.fields);
            (rejected, stopped_at, counts, fractions, added, rows)
        });
        assert_eq!(abreast, alone, "seed {seed}");
    }
}

#[test]
fn flat_records_are_read_side_by_side_whatever_their_types_spaces_and_gaps() {
    let (config, none) = (pipeline_config(FLAT_COLUMNS), Default::default());
    let sample = records::values("t", 0, ["{}"]);
    let writer = RowWriter::for_new_table(&Input::whole(&config, &sample, &none)).unwrap();
    let layout = Layout::frozen(writer.format.schema, Tolerance::All).unwrap();
    let (mut abreast, mut all) = (0, 0);
    for seed in 0..20 {
        let records = flat_records(&mut fastrand::Rng::with_seed(seed), 1 << 20);
        let (mut decoder, mut left) = (Decoder::new(&layout), &records[..]);
        while let Some(first) = left.first() {
            let count = decoder.push_alike(left.iter().map(Vec::as_slice));
            if count == 0 {
                let part = Part { payload: Payload::Json(first), column: None, role: Role::Value };
                decoder.push(&[part]).unwrap();
            }
            (abreast, left) = (abreast + count, &left[count.max(1)..]);
        }
        all += records.len();
    }
    assert!(abreast > all * 2 / 3, "{abreast} of {all}");
}
