//! A snapshot's list of manifests.

use iceberg::spec::FormatVersion;

use super::avro::schema::*;
use super::avro::{Encoder, Value, read_container, write_container};
use crate::Result;

#[derive(Debug, Clone, PartialEq)]
pub struct ManifestFile {
    pub path: String,
    pub size: u64,
    pub spec_id: i32,
    pub holds_deletes: bool,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub added_snapshot_id: i64,
    pub files: Counts,
    pub rows: Counts,
    pub partitions: Option<Vec<FieldSummary>>,
    pub key_metadata: Option<Vec<u8>>,
    pub first_row_id: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Counts {
    pub added: u64,
    pub existing: u64,
    pub deleted: u64,
}

impl Counts {
    pub fn live(&self) -> u64 {
        self.added + self.existing
    }

    fn decode(record: &Value, first_id: i64) -> Result<Self> {
        let count = |id| record.required(id, Value::count);
        Ok(Self {
            added: count(first_id)?,
            existing: count(first_id + 1)?,
            deleted: count(first_id + 2)?,
        })
    }

    fn encode(&self, encoder: &mut Encoder) {
        [self.added, self.existing, self.deleted]
            .into_iter()
            .for_each(|count| encoder.long(count as i64));
    }
}

/// The range of one partition field in a manifest.
#[derive(Debug, Clone, PartialEq)]
pub struct FieldSummary {
    pub contains_null: bool,
    pub contains_nan: Option<bool>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

pub(super) fn decode_list(bytes: &[u8]) -> Result<Vec<ManifestFile>> {
    let summary = |summary: &Value| FieldSummary {
        contains_null: summary.field(509).boolean().unwrap_or(true),
        contains_nan: summary.field(518).boolean(),
        lower: summary.field(510).bytes(),
        upper: summary.field(511).bytes(),
    };
    read_container(bytes, |record| {
        Ok(ManifestFile {
            path: record.required(500, Value::text)?,
            size: record.required(501, Value::count)?,
            spec_id: record.required(502, Value::long)? as i32,
            holds_deletes: record.field(517).long() == Some(1),
            sequence_number: record.field(515).long().unwrap_or(0),
            min_sequence_number: record.field(516).long().unwrap_or(0),
            added_snapshot_id: record.required(503, Value::long)?,
            files: Counts::decode(record, 504)?,
            rows: Counts::decode(record, 512)?,
            partitions: record.field(507).items().map(|items| items.iter().map(summary).collect()),
            key_metadata: record.field(519).bytes(),
            first_row_id: record.field(520).long(),
        })
    })
}

fn list_schema(version: FormatVersion) -> String {
    let summary = [
        required(509, "contains_null", BOOLEAN),
        optional(518, "contains_nan", BOOLEAN),
        optional(510, "lower_bound", BYTES),
        optional(511, "upper_bound", BYTES),
    ];
    let mut fields = vec![
        required(500, "manifest_path", STRING),
        required(501, "manifest_length", LONG),
        required(502, "partition_spec_id", INT),
        required(517, "content", INT),
        required(515, "sequence_number", LONG),
        required(516, "min_sequence_number", LONG),
        required(503, "added_snapshot_id", LONG),
        required(504, "added_files_count", INT),
        required(505, "existing_files_count", INT),
        required(506, "deleted_files_count", INT),
        required(512, "added_rows_count", LONG),
        required(513, "existing_rows_count", LONG),
        required(514, "deleted_rows_count", LONG),
        optional(507, "partitions", &list(508, &record("r508", &summary))),
        optional(519, "key_metadata", BYTES),
    ];
    if version >= FormatVersion::V3 {
        fields.push(optional(520, "first_row_id", LONG));
    }
    record("manifest_file", &fields)
}

pub(crate) fn encode_list(
    version: FormatVersion,
    metadata: &[(&str, String)],
    manifests: &[ManifestFile],
) -> Result<Vec<u8>> {
    let write_summary = |encoder: &mut Encoder, summary: &FieldSummary| {
        encoder.boolean(summary.contains_null);
        encoder.optional(summary.contains_nan, Encoder::boolean);
        encoder.optional(summary.lower.as_ref(), Encoder::bytes);
        encoder.optional(summary.upper.as_ref(), Encoder::bytes);
    };
    write_container(&list_schema(version), metadata, manifests, |encoder, manifest| {
        encoder.bytes(&manifest.path);
        encoder.long(manifest.size as i64);
        encoder.long(manifest.spec_id.into());
        encoder.long(manifest.holds_deletes.into());
        encoder.long(manifest.sequence_number);
        encoder.long(manifest.min_sequence_number);
        encoder.long(manifest.added_snapshot_id);
        manifest.files.encode(encoder);
        manifest.rows.encode(encoder);
        encoder.optional(manifest.partitions.as_ref(), |encoder, summaries| {
            encoder.array(summaries, write_summary)
        });
        encoder.optional(manifest.key_metadata.as_ref(), Encoder::bytes);
        if version >= FormatVersion::V3 {
            encoder.optional(manifest.first_row_id, Encoder::long);
        }
    })
}
