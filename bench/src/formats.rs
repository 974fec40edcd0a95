//! The same trips in each format, and batches in which every record is bad or has a rescued value.

use std::sync::Arc;
use std::time::{Duration, Instant};

use frazil_config::{Format, Pipeline};
use frazil_decode::{SchemaId, WriterSchema};
use frazil_pipeline::event;
use frazil_pipeline::ingest::{DEAD_LETTER_FORMAT, Input, RowWriter, dead_letters};
use frazil_pipeline::registry::Schemas;
use frazil_tests::project::pipeline_config;
use frazil_tests::{data, records};
use serde_json::{Value, json};

const TRIPS: usize = 8000;
const BATCHES: usize = 3;
const ROUNDS: usize = 25;
const ID: SchemaId = SchemaId::Confluent(1);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Long,
    Double,
    Text,
    Time,
}

type Fields = Vec<(String, Kind)>;

fn parse(lines: &[String]) -> (Vec<Value>, Fields) {
    let trips: Vec<Value> = lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    let kind =
        |name: &String| match trips.iter().map(|trip| &trip[name]).find(|value| !value.is_null()) {
            Some(Value::String(_)) if name.ends_with("datetime") => Kind::Time,
            Some(Value::String(_)) => Kind::Text,
            _ if trips.iter().any(|trip| trip[name].is_i64())
                && !trips.iter().any(|trip| trip[name].is_f64()) =>
            {
                Kind::Long
            }
            _ => Kind::Double,
        };
    let fields: Fields =
        trips[0].as_object().unwrap().keys().map(|name| (name.clone(), kind(name))).collect();
    (trips, fields)
}

/// Their schema, and each with Confluent's header.
pub fn avro_trips(lines: &[String]) -> (Value, Vec<Vec<u8>>) {
    let (trips, fields) = parse(lines);
    (avro_schema(&fields), trips.iter().map(|trip| as_avro(&fields, trip)).collect())
}

pub fn run() {
    let lines: Vec<_> = data::trips().lines.into_iter().take(TRIPS * BATCHES).collect();
    let (trips, fields) = parse(&lines);
    let json = |change: fn(&String) -> String| {
        Vec::from_iter(lines.iter().map(|line| change(line).into_bytes()))
    };
    let (avro, protobuf): (Vec<_>, Vec<_>) =
        trips.iter().map(|trip| (as_avro(&fields, trip), as_protobuf(&fields, trip))).unzip();
    let cut = |values: &[Vec<u8>]| {
        Vec::from_iter(values.iter().map(|value| value[..value.len() - 3].to_vec()))
    };
    let clean = json(String::clone);
    let rescued = json(|line| {
        line.replacen(r#""VendorID":"#, r#""VendorID":"unknown","was":null,"VendorID":"#, 1)
    });

    println!(
        "From an event's bytes to finished Parquet, in nanoseconds for each record; the best of {ROUNDS} rounds.\n"
    );
    println!(
        "| Records | Time | Against clean JSON | Against its format's clean batch | Decoding alone |\n|---|---|---|---|---|"
    );
    let mut first = None;
    for (name, format, schema, workloads) in [
        (
            "JSON",
            Format::Json,
            None,
            vec![
                ("", clean.clone()),
                (", each cut short", cut(&clean)),
                (", each with a misfit", rescued),
            ],
        ),
        (
            "Avro",
            Format::Avro,
            Some(WriterSchema::avro(&avro_schema(&fields).to_string(), &[]).unwrap()),
            vec![("", avro.clone()), (", each cut short", cut(&avro))],
        ),
        (
            "Protobuf",
            Format::Protobuf,
            Some(protobuf_schema(&fields)),
            vec![("", protobuf.clone()), (", each cut short", cut(&protobuf))],
        ),
    ] {
        let mut config = pipeline_config("");
        config.encoding.value.format = format;
        let schemas = Schemas::from_iter(schema.map(|schema| (ID, Arc::new(Ok((format, schema))))));
        let writer = RowWriter::for_new_table(&Input::whole(
            &config,
            &records::values("t", 0, &workloads[0].1),
            &schemas,
        ))
        .unwrap();
        let mut own_clean = None;
        for (state, values) in workloads {
            let times =
                values.chunks(TRIPS).map(|values| best(&config, &schemas, &writer, values, state));
            let [total, decoding] = times.fold([0.0; 2], |sum, times| {
                [0, 1]
                    .map(|index| sum[index] + times[index].as_nanos() as f64 / values.len() as f64)
            });
            let (against_json, against_own) =
                (total / *first.get_or_insert(total), total / *own_clean.get_or_insert(total));
            println!(
                "| {name}{state} | {total:.0} | {against_json:.2}x | {against_own:.2}x | {decoding:.0} |"
            );
        }
    }
}

/// The whole time, and that of decoding.
fn best(
    config: &Pipeline,
    schemas: &Schemas,
    writer: &RowWriter,
    values: &[Vec<u8>],
    state: &str,
) -> [Duration; 2] {
    let event = event::encode(&records::values("t", 0, values));
    let round = |_| {
        let started = Instant::now();
        let batch = event::parse(&event).unwrap().remove(0);
        let (input, parsed) = (Input::whole(config, &batch, schemas), started.elapsed());
        let rows = writer.decode(&input, 1).unwrap();
        let decoded = started.elapsed();
        let letters = dead_letters(&input, [&rows].into_iter()).unwrap();
        std::hint::black_box((
            writer.format.encode(&rows.rows).unwrap(),
            letters.map(|(letters, _)| DEAD_LETTER_FORMAT.encode(&letters).unwrap()),
        ));
        let all_if = |word| if state.contains(word) { values.len() as u64 } else { 0 };
        assert_eq!(
            (rows.counts.dead_letters, rows.counts.rescued),
            (all_if("short"), all_if("misfit"))
        );
        [started.elapsed(), decoded - parsed]
    };
    (0..ROUNDS).map(round).min().unwrap()
}

fn avro_schema(fields: &Fields) -> Value {
    let of = |kind| match kind {
        Kind::Long => json!("long"),
        Kind::Double => json!("double"),
        Kind::Text => json!("string"),
        Kind::Time => json!({"type": "long", "logicalType": "local-timestamp-micros"}),
    };
    let fields: Vec<_> = fields
        .iter()
        .map(|(name, kind)| json!({"name": name, "type": ["null", of(*kind)]}))
        .collect();
    json!({"type": "record", "name": "Trip", "fields": fields})
}

fn protobuf_schema(fields: &Fields) -> WriterSchema {
    let of = |kind| ["int64", "double", "string", "google.protobuf.Timestamp"][kind as usize];
    let fields: String = fields
        .iter()
        .zip(1..)
        .map(|((name, kind), number)| format!("optional {} {name} = {number};", of(*kind)))
        .collect();
    let text = format!(
        "syntax = 'proto3'; import 'google/protobuf/timestamp.proto'; message Trip {{ {fields} }}"
    );
    WriterSchema::protobuf(&text, Default::default(), None).unwrap()
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

fn seconds(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<chrono::NaiveDateTime>().unwrap().and_utc().timestamp()
}

fn as_avro(fields: &Fields, trip: &Value) -> Vec<u8> {
    let long = |number: i64| varint((number << 1 ^ number >> 63) as u64);
    let encode = |(name, kind): &(String, Kind)| match (&trip[name], kind) {
        (Value::Null, _) => long(0),
        (value, Kind::Long) => [long(1), long(value.as_i64().unwrap())].concat(),
        (value, Kind::Double) => [long(1), value.as_f64().unwrap().to_le_bytes().into()].concat(),
        (value, Kind::Time) => [long(1), long(seconds(value) * 1_000_000)].concat(),
        (value, Kind::Text) => value
            .as_str()
            .map(|text| [long(1), long(text.len() as i64), text.into()].concat())
            .unwrap(),
    };
    ID.header().into_iter().chain(fields.iter().flat_map(encode)).collect()
}

fn as_protobuf(fields: &Fields, trip: &Value) -> Vec<u8> {
    let encode = |((name, kind), number): (&(String, Kind), u64)| {
        let delimited =
            |bytes: Vec<u8>| [varint(number << 3 | 2), varint(bytes.len() as u64), bytes].concat();
        match (&trip[name], kind) {
            (Value::Null, _) => Vec::new(),
            (value, Kind::Long) => {
                [varint(number << 3), varint(value.as_i64().unwrap() as u64)].concat()
            }
            (value, Kind::Double) => {
                [varint(number << 3 | 1), value.as_f64().unwrap().to_le_bytes().into()].concat()
            }
            (value, Kind::Time) => delimited([vec![8], varint(seconds(value) as u64)].concat()),
            (value, Kind::Text) => delimited(value.as_str().unwrap().into()),
        }
    };
    ID.header().into_iter().chain([0]).chain(fields.iter().zip(1..).flat_map(encode)).collect()
}
