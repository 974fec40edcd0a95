//! How one table's files are written: its schema in Arrow and Parquet, and its `write.*` settings.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use iceberg::spec::{NestedField, NestedFieldRef, Schema, SchemaRef};
use parquet::basic::{Compression, ZstdLevel};
use parquet::schema::types::SchemaDescriptor;

use super::{EncodedFile, FileEncoder};
use crate::schema::keep_only;
use crate::{Result, Table};

pub const BLOOM_FILTER_PREFIX: &str = "write.parquet.bloom-filter-enabled.column.";
const DEFAULT_ZSTD_LEVEL: i32 = 3;
/// A lookup reads each row group that its filter does not rule out. So the filters seldom err, and
/// the row groups are small.
const DEFAULT_BLOOM_FPP: f64 = 0.001;
pub(super) const BLOOM_ROW_GROUP_ROWS: usize = 1 << 17;
const MAX_ROW_GROUP_ROWS: usize = 1 << 20;
/// A row group is held in memory until it is complete.
const MAX_ROW_GROUP_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub struct FileFormat {
    pub schema: SchemaRef,
    pub arrow: arrow_schema::SchemaRef,
    pub(super) parquet: Arc<SchemaDescriptor>,
    pub(super) compression: Compression,
    pub(super) row_group_bytes: usize,
    /// The false positive rate, by field id.
    pub(super) bloom_filters: HashMap<i32, f64>,
}

impl FileFormat {
    pub fn new(schema: &SchemaRef, table_properties: &HashMap<String, String>) -> Result<Self> {
        let setting = |key: &str| {
            table_properties
                .get(&format!("write.parquet.{key}"))
                .map(|value| value.trim().to_lowercase())
        };
        let level = setting("compression-level").and_then(|level| level.parse().ok());
        let compression = match setting("compression-codec").as_deref() {
            Some("uncompressed") => Compression::UNCOMPRESSED,
            Some("snappy") => Compression::SNAPPY,
            Some("gzip") => Compression::GZIP(Default::default()),
            _ => Compression::ZSTD(ZstdLevel::try_new(level.unwrap_or(DEFAULT_ZSTD_LEVEL))?),
        };
        let bloom_filter = |(key, enabled): (&String, &String)| {
            let column = key
                .strip_prefix(BLOOM_FILTER_PREFIX)
                .filter(|_| enabled.eq_ignore_ascii_case("true"))?;
            let rate = setting(&format!("bloom-filter-fpp.column.{column}"))
                .and_then(|rate| rate.parse().ok());
            let rate =
                rate.filter(|rate| (0.0001..1.0).contains(rate)).unwrap_or(DEFAULT_BLOOM_FPP);
            Some((schema.field_by_name_case_insensitive(column)?.id, rate))
        };
        let row_group_bytes = setting("row-group-size-bytes").and_then(|size| size.parse().ok());
        Ok(Self {
            schema: schema.clone(),
            arrow: iceberg::arrow::schema_to_arrow_schema(schema)?.into(),
            parquet: super::schema::descriptor(schema)?.into(),
            compression,
            row_group_bytes: row_group_bytes.unwrap_or(usize::MAX).min(MAX_ROW_GROUP_BYTES),
            bloom_filters: table_properties.iter().filter_map(bloom_filter).collect(),
        })
    }

    pub(super) fn row_group_rows(&self) -> usize {
        if self.bloom_filters.is_empty() { MAX_ROW_GROUP_ROWS } else { BLOOM_ROW_GROUP_ROWS }
    }

    /// The ids of the top-level columns.
    pub(crate) fn column_ids(&self) -> Vec<i32> {
        self.schema.as_struct().fields().iter().map(|field| field.id).collect()
    }

    /// For all of the table's columns, with its settings.
    pub fn of(table: &Table) -> Result<Self> {
        Self::new(table.schema(), table.metadata.properties())
    }

    /// With the default settings.
    pub fn of_fields(fields: Vec<NestedFieldRef>) -> Result<Self> {
        Self::new(&Schema::builder().with_fields(fields).build()?.into(), &HashMap::new())
    }

    /// For reading only the fields with these ids.
    pub fn of_columns(table: &Table, ids: &[i32]) -> Result<Self> {
        Self::of_fields(keep_only(table.schema().as_struct().fields(), ids))
    }

    /// With one more column at the end.
    pub fn with_field(&self, field: NestedField) -> Result<Self> {
        let fields = self.schema.as_struct().fields().iter().cloned().chain([field.into()]);
        let Self { schema, arrow, parquet, .. } = Self::of_fields(fields.collect())?;
        Ok(Self { schema, arrow, parquet, ..self.clone() })
    }

    /// For short-lived files, whose time counts for more than their size: zstd skips small pages.
    pub fn encode(&self, rows: &RecordBatch) -> Result<EncodedFile> {
        FileEncoder::new(self)?.finish_with(rows)
    }
}
