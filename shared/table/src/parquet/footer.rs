//! A manifest entry's statistics, from a file's footer.

use std::collections::HashMap;

use iceberg::spec::{NestedFieldRef, PrimitiveType, Type};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::statistics::Statistics;

use crate::manifest::{ColumnMetrics, DataFile, Metrics};
use crate::numbers::decimal_from_bytes;
use crate::partition::Partition;
use crate::storage::Storage;
use crate::{Result, Scalar, Table};

pub async fn read_footer(
    storage: &dyn Storage,
    path: &str,
    size: u64,
    footer_size: u64,
) -> Result<ParquetMetaData> {
    let tail = storage.get(path, Some(size - footer_size..size)).await?;
    Ok(ParquetMetaDataReader::new().parse_and_finish(&tail)?)
}

/// Iceberg's `write.metadata.metrics` modes, less `none`.
#[derive(Clone, Copy)]
enum Mode {
    Counts,
    /// Bounds of text and bytes are cut to this length.
    Bounds(usize),
}

impl Mode {
    const DEFAULT: Self = Self::Bounds(16);

    fn parse(text: &str) -> Option<Self> {
        match text.trim().to_lowercase().as_str() {
            "none" => None,
            "counts" => Some(Self::Counts),
            "full" => Some(Self::Bounds(usize::MAX)),
            other => {
                let length = other
                    .strip_prefix("truncate(")
                    .and_then(|rest| rest.strip_suffix(')')?.parse().ok());
                Some(length.map_or(Self::DEFAULT, Self::Bounds))
            }
        }
    }
}

/// Describes one table's files for its manifests.
pub struct Describer {
    modes: HashMap<i32, (Mode, PrimitiveType)>,
}

impl Describer {
    /// Unless the table says otherwise, statistics are kept for the first 100 columns, as other
    /// engines do, and also for keys, partition sources and names that start with an underscore.
    pub fn new(table: &Table) -> Self {
        let mut leaves = Vec::new();
        leaves_outside_lists(table.schema().as_struct().fields(), &mut leaves);
        let limit = table
            .parsed_property("write.metadata.metrics.max-inferred-column-defaults")
            .unwrap_or(100);
        let modes = leaves.into_iter().enumerate().filter_map(|(position, (id, of))| {
            let name = table.schema().name_by_field_id(id)?;
            let is_source = table.spec().fields().iter().any(|field| field.source_id == id)
                || table.schema().identifier_field_ids().any(|key| key == id);
            let setting = table.property(&format!("write.metadata.metrics.column.{name}"));
            let mode = match setting.or(table.property("write.metadata.metrics.default")) {
                Some(setting) => Mode::parse(setting)?,
                None => (position < limit || is_source || name.starts_with('_'))
                    .then_some(Mode::DEFAULT)?,
            };
            Some((id, (mode, of)))
        });
        Self { modes: modes.collect() }
    }

    pub fn describe(
        &self,
        path: String,
        size: u64,
        spec_id: i32,
        partition: Partition,
        footer: &ParquetMetaData,
    ) -> DataFile {
        let row_groups = footer.row_groups();
        let columns = footer.file_metadata().schema_descr().columns().iter().enumerate();
        let columns = columns.filter_map(|(index, column)| {
            let info = column.self_type().get_basic_info();
            let id = info.has_id().then(|| info.id())?;
            let (mode, of) = self.modes.get(&id)?;
            Some(column_metrics(
                id,
                *mode,
                of,
                row_groups.iter().map(|group| group.column(index)).collect(),
            ))
        });
        DataFile {
            path,
            format: "PARQUET".into(),
            spec_id,
            partition,
            rows: footer.file_metadata().num_rows() as u64,
            size,
            metrics: Metrics::new(&columns.collect::<Vec<_>>()),
            split_offsets: Some(
                row_groups.iter().map(|group| group.column(0).byte_range().0 as i64).collect(),
            ),
            ..DataFile::default()
        }
    }
}

/// Statistics of values inside lists and maps say nothing about rows.
fn leaves_outside_lists(fields: &[NestedFieldRef], leaves: &mut Vec<(i32, PrimitiveType)>) {
    for field in fields {
        match &*field.field_type {
            Type::Primitive(of) => leaves.push((field.id, of.clone())),
            Type::Struct(inner) => leaves_outside_lists(inner.fields(), leaves),
            _ => {}
        }
    }
}

fn column_metrics(
    id: i32,
    mode: Mode,
    of: &PrimitiveType,
    chunks: Vec<&ColumnChunkMetaData>,
) -> ColumnMetrics {
    let nulls = |chunk: &ColumnChunkMetaData| Some(chunk.statistics()?.null_count_opt()? as i64);
    let mut metrics = ColumnMetrics {
        id,
        size: Some(chunks.iter().map(|chunk| chunk.compressed_size()).sum()),
        values: Some(chunks.iter().map(|chunk| chunk.num_values()).sum()),
        nulls: chunks.iter().map(|chunk| nulls(chunk)).sum(),
        ..ColumnMetrics::default()
    };
    if let Mode::Bounds(length) = mode {
        // Parquet's shortened bounds are still bounds, but one row group without any voids all.
        let with_values = chunks.iter().filter(|chunk| nulls(chunk) != Some(chunk.num_values()));
        let ranges: Option<Vec<_>> =
            with_values.map(|chunk| range(chunk.statistics()?, of)).collect();
        let (lowers, uppers): (Vec<_>, Vec<_>) = ranges.unwrap_or_default().into_iter().unzip();
        let length = if matches!(of, PrimitiveType::String | PrimitiveType::Binary) {
            length
        } else {
            usize::MAX
        };
        metrics.lower = lowers.into_iter().min().map(|lower| lower.floor(length).to_bytes(of));
        metrics.upper = uppers
            .into_iter()
            .max()
            .and_then(|upper| upper.ceiling(length))
            .map(|upper| upper.to_bytes(of));
    }
    metrics
}

pub(super) fn range(statistics: &Statistics, of: &PrimitiveType) -> Option<(Scalar, Scalar)> {
    let is_decimal = matches!(of, PrimitiveType::Decimal { .. });
    let whole = |number: i64| {
        Some(if is_decimal { Scalar::Decimal(number.into()) } else { Scalar::Long(number) })
    };
    let fraction = |number: f64| (!number.is_nan()).then(|| Scalar::double(number));
    let bytes = |bytes: &[u8]| match of {
        PrimitiveType::Decimal { .. } => Some(Scalar::Decimal(decimal_from_bytes(bytes))),
        PrimitiveType::String => Some(Scalar::Text(str::from_utf8(bytes).ok()?.into())),
        PrimitiveType::Fixed(length) if *length != bytes.len() as u64 => None,
        _ => Some(Scalar::Bytes(bytes.into())),
    };
    macro_rules! both {
        ($typed:ident, $scalar:expr) => {
            $typed.min_opt().and_then($scalar).zip($typed.max_opt().and_then($scalar))
        };
    }
    match statistics {
        Statistics::Boolean(typed) => both!(typed, |value| Some(Scalar::Boolean(*value))),
        Statistics::Int32(typed) => both!(typed, |value| whole((*value).into())),
        Statistics::Int64(typed) => both!(typed, |value| whole(*value)),
        Statistics::Float(typed) => both!(typed, |value| fraction((*value).into())),
        Statistics::Double(typed) => both!(typed, |value| fraction(*value)),
        Statistics::ByteArray(typed) => both!(typed, |value| bytes(value.data())),
        Statistics::FixedLenByteArray(typed) => both!(typed, |value| bytes(value.data())),
        Statistics::Int96(_) => None,
    }
}
