//! Frazil's page encoder, held against the `parquet` crate's reader and writer.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::*;
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use fastrand::Rng;
use frazil_pipeline::ingest::{Input, RowWriter};
use frazil_table::parquet::{FileEncoder, FileFormat, conform};
use frazil_tests::json::Json;
use frazil_tests::project::pipeline_config;
use frazil_tests::{records, scale};
use iceberg::spec::{NestedField, PrimitiveType, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Encoding;
use parquet::file::metadata::ParquetMetaData;

/// Writes the rows in slices of random length, and checks what is read back and the statistics.
fn round_trip(rng: &mut Rng, format: &FileFormat, rows: &RecordBatch) -> ParquetMetaData {
    let (mut encoder, mut written) = (FileEncoder::new(format).unwrap(), 0);
    while written < rows.num_rows() {
        let length = rng.usize(1..=rows.num_rows() - written);
        encoder.write(&rows.slice(written, length)).unwrap();
        written += length;
    }
    let file = encoder.finish().unwrap();
    assert!(read(file.bytes, format) == *rows);
    assert!(read(format.encode(rows).unwrap().bytes, format) == *rows);

    let mut reference = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    reference.write(rows).unwrap();
    for (own, expected) in file
        .footer
        .row_group(0)
        .columns()
        .iter()
        .zip(reference.close().unwrap().row_group(0).columns())
    {
        let facts = |chunk: &parquet::file::metadata::ColumnChunkMetaData| {
            let statistics = chunk.statistics().unwrap();
            (
                chunk.num_values(),
                statistics.null_count_opt(),
                statistics.min_bytes_opt().map(Vec::from),
                statistics.max_bytes_opt().map(Vec::from),
            )
        };
        // The two cut long bounds differently.
        if expected.statistics().is_some_and(|found| {
            found.min_bytes_opt().is_none() || found.min_is_exact() && found.max_is_exact()
        }) {
            assert_eq!(facts(own), facts(expected), "{}", own.column_path());
        }
    }
    file.footer
}

fn read(file: Bytes, format: &FileFormat) -> RecordBatch {
    let batches = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap();
    concat_batches(
        &format.arrow,
        &batches.map(|rows| conform(&rows.unwrap(), format).unwrap()).collect::<Vec<_>>(),
    )
    .unwrap()
}

#[test]
fn arbitrary_nested_rows_read_back_equal() {
    let config = pipeline_config("columns = { c = 'map<string, list<list<long>>>' }");
    for seed in 0..scale("FRAZIL_TEST_PARQUET_SEEDS", 30) {
        let mut rng = Rng::with_seed(seed);
        let batch = records::values(
            "t",
            0,
            (0..rng.usize(1..400)).map(|_| Json::random_object(&mut rng, 0).spell(&mut rng)),
        );
        let none = Default::default();
        let input = Input::whole(&config, &batch, &none);
        let writer = RowWriter::for_new_table(&input).unwrap();
        round_trip(&mut rng, &writer.format, &writer.decode(&input, 1).unwrap().rows);
    }
}

#[test]
fn short_texts_that_are_nearly_alike_keep_their_own_entries() {
    let mut rng = Rng::with_seed(1);
    let text = |_| String::from_iter((0..rng.usize(..6)).map(|_| ['\0', 'a', 'b'][rng.usize(..3)]));
    let texts = Arc::new(StringArray::from_iter_values((0..5000).map(text)));
    let field = NestedField::optional(1, "text", PrimitiveType::String.into());
    let format = FileFormat::of_fields(vec![field.into()]).unwrap();
    let rows = RecordBatch::try_new(format.arrow.clone(), vec![texts]).unwrap();
    let footer = round_trip(&mut rng, &format, &rows);
    assert!(footer.row_group(0).column(0).dictionary_page_offset().is_some());
}

#[test]
fn long_columns_read_back_equal_in_every_codec_as_dictionaries_come_and_go() {
    const ROWS: i64 = 180_000;
    let mut rng = Rng::with_seed(2);
    let mut runs = |limit: i64| -> Vec<i64> {
        let runs = std::iter::repeat_with(|| {
            std::iter::repeat_n(rng.i64(-limit..limit), rng.usize(1..40))
        });
        runs.flatten().take(ROWS as usize).collect()
    };
    let decimals = Decimal128Array::from_iter_values(
        runs(1 << 60).into_iter().map(|units| i128::from(units) << 20),
    );
    let floats = runs(3)
        .into_iter()
        .map(|number| [f64::NAN, -0.0, 0.0, 1.5, f64::INFINITY, 7.0][(number + 3) as usize]);
    let columns: [(PrimitiveType, ArrayRef); 6] = [
        (
            PrimitiveType::Long,
            Arc::new(Int64Array::from_iter_values(
                (0..ROWS).map(|row| if row < 90_000 { row % 300 } else { row }),
            )),
        ),
        (
            PrimitiveType::Int,
            Arc::new(Int32Array::from_iter(
                (0..ROWS).zip(runs(9000)).map(|(row, int)| (row > 85_000).then_some(int as i32)),
            )),
        ),
        (
            PrimitiveType::String,
            Arc::new(StringArray::from_iter(
                runs(40)
                    .into_iter()
                    .map(|size| usize::try_from(size).ok().map(|size| "x".repeat(size))),
            )),
        ),
        (
            PrimitiveType::Decimal { precision: 30, scale: 2 },
            Arc::new(decimals.with_precision_and_scale(30, 2).unwrap()),
        ),
        (PrimitiveType::Double, Arc::new(Float64Array::from_iter_values(floats))),
        (
            PrimitiveType::Boolean,
            Arc::new(BooleanArray::from_iter(
                runs(2).into_iter().map(|number| (number > -2).then_some(number > 0)),
            )),
        ),
    ];
    let fields = columns.iter().zip(1..).map(|((of, array), id)| {
        NestedField::new(id, format!("c{id}"), of.clone().into(), array.null_count() == 0).into()
    });
    let schema = Arc::new(Schema::builder().with_fields(fields).build().unwrap());
    for codec in ["zstd", "snappy", "gzip", "uncompressed"] {
        let format = FileFormat::new(
            &schema,
            &HashMap::from([("write.parquet.compression-codec".into(), codec.into())]),
        )
        .unwrap();
        let rows = RecordBatch::try_new(
            format.arrow.clone(),
            columns.iter().map(|(_, array)| array.clone()).collect(),
        )
        .unwrap();
        let footer = round_trip(&mut rng, &format, &rows);
        let overflowing = footer.row_group(0).column(0);
        assert!(overflowing.compression().to_string().to_lowercase().starts_with(codec));
        let encodings: Vec<_> =
            overflowing.page_encoding_stats().unwrap().iter().map(|pages| pages.encoding).collect();
        assert_eq!(encodings, [Encoding::PLAIN, Encoding::RLE_DICTIONARY, Encoding::PLAIN]);
    }
}
