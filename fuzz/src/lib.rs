//! Puts any bytes through the code that ingest runs, and panics if a promise is broken.
//!
//! An input is a byte of options, and then pieces with `~~` between them. For Avro and Protobuf
//! the first two pieces are schemas: the table is made by one, and the records are read by the other.

use std::sync::{Arc, LazyLock};

use arrow_array::cast::AsArray;
use frazil_config::{Codec, Config, Format, Pipeline, Upsert};
use frazil_decode::WriterSchema;
use frazil_pipeline::batch::Batch;
use frazil_pipeline::ingest::{Input, RowWriter};

const EXCLUDED: &str = "secret";

static SETTINGS: LazyLock<Vec<Pipeline>> = LazyLock::new(|| {
    let settings = [
        "",
        "exclude = ['secret', 'a.secret']",
        "misfits = 'dead_letter'\nmax_columns = 3",
        "key_format = 'json'\ncolumns = { a = 'json', b = 'timestamptz(ms)', c = \"date('%d/%m/%Y')\", d = 'map<int, decimal(9,2)>', e = 'list<time(us)>' }",
    ];
    let parse = |lines| {
        Config::parse(
            &format!("[[pipeline]]\ntopic = 't'\ntable = 'n.t'\n{lines}"),
            "frazil.toml".as_ref(),
        )
    };
    settings.map(|lines| parse(lines).expect("valid settings").pipelines.remove(0)).into()
});

fn pieces(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    while let Some(end) = bytes.windows(2).position(|pair| pair == b"~~") {
        pieces.push(&bytes[..end]);
        bytes = &bytes[end + 2..];
    }
    pieces.push(bytes);
    pieces
}

fn with_schema(mut config: Pipeline, format: Format, text: &[u8]) -> Option<Pipeline> {
    let text = str::from_utf8(text).ok()?;
    let schema = match format {
        Format::Avro => WriterSchema::avro(text, &[]),
        _ => WriterSchema::protobuf(text, Default::default(), None),
    };
    (config.encoding.value.format, config.encoding.value.schema) =
        (format, Some(Arc::new(schema.ok()?)));
    Some(config)
}

/// Gives the number of rows, or `None` for an input that got no further than its schemas.
pub fn run(target: &str, input: &[u8]) -> Option<usize> {
    let (options, rest) = input.split_first()?;
    let mut config = SETTINGS[usize::from(options & 3)].clone();
    config.encoding.is_framed = options & 4 != 0;
    let pieces = pieces(rest);
    let format = match target {
        "json" => return Some(decode(&config, &config, &pieces)),
        "debezium" => {
            config.encoding.value.format = Format::Debezium;
            config.encoding.key = Some(Codec { format: Format::Any, schema: None });
            config.upsert = (options & 8 != 0).then_some(Upsert { key: None, soft_deletes: false });
            return Some(decode(&config, &config, &pieces));
        }
        "avro" => Format::Avro,
        "protobuf" => Format::Protobuf,
        other => panic!("there is no target {other}"),
    };
    let ([first, second], records) = pieces.split_first_chunk()?;
    let earlier = with_schema(config.clone(), format, first)?;
    Some(decode(&earlier, &with_schema(config, format, second).unwrap_or(earlier.clone()), records))
}

fn batch(records: &[&[u8]]) -> Batch {
    let mut batch = Batch::new("t", 0);
    for (offset, record) in (0..).zip(records) {
        let value = batch.store(record);
        batch.push(0, offset, None, (offset % 3 == 2).then_some(value), Some(value));
    }
    batch
}

fn decode(earlier: &Pipeline, config: &Pipeline, records: &[&[u8]]) -> usize {
    let (sample, all, none) =
        (batch(&records[..records.len().div_ceil(2)]), batch(records), Default::default());
    let writer = RowWriter::for_new_table(&Input::whole(earlier, &sample, &none))
        .expect("records give a valid schema");
    let decoded =
        writer.decode(&Input::whole(config, &all, &none), 1).expect("no record fails its batch");
    let rows = &decoded.rows;
    assert!(
        decoded.stopped_at.is_some()
            || decoded.counts.rows as usize + decoded.rejected.len() == records.len()
    );
    rows.columns().iter().for_each(|column| column.to_data().validate_full().expect("valid Arrow"));
    writer.format.encode(rows).expect("rows can be written");

    let excludes = config.excluded.excludes(EXCLUDED);
    assert!(!excludes || rows.column_by_name(EXCLUDED).is_none());
    for rescued in rows["_rescued"].as_string::<i32>().iter().flatten() {
        let paths: std::collections::HashMap<String, serde::de::IgnoredAny> =
            serde_json::from_str(rescued).expect("`_rescued` is JSON");
        assert!(!excludes || !paths.contains_key(EXCLUDED));
    }
    rows.num_rows()
}

#[cfg(test)]
mod tests {
    /// So that the targets and their seeds keep working between long runs.
    #[test]
    fn seeds_give_rows_and_their_mutants_break_nothing() {
        let mut rng = fastrand::Rng::with_seed(1);
        for folder in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/seeds")).unwrap() {
            let target = folder.as_ref().unwrap().file_name().into_string().unwrap();
            for file in std::fs::read_dir(folder.unwrap().path()).unwrap() {
                let seed = std::fs::read(file.as_ref().unwrap().path()).unwrap();
                assert!(super::run(&target, &seed) > Some(0), "{file:?}");
                for _ in 0..100 {
                    let mut mutant = seed.clone();
                    mutant[0] ^= rng.u8(..4);
                    mutant[seed.len() - 1 - rng.usize(..seed.len().min(120))] = rng.u8(..);
                    super::run(&target, &mutant);
                }
            }
        }
    }
}
