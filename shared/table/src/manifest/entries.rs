//! One manifest's entries.

use std::sync::Arc;

use iceberg::spec::FormatVersion;

use super::avro::schema::*;
use super::avro::{Encoder, Value, read_container, write_container};
use super::list::Counts;
use super::tuple::{self, TupleType};
use super::{Content, DataFile, Entry, ManifestFile, Metrics, Status};
use crate::{Error, Result, Table};

pub(super) fn decode_entries(bytes: &[u8], manifest: &ManifestFile) -> Result<Vec<Entry>> {
    let mut next_row_id = manifest.first_row_id;
    read_container(bytes, |record| {
        let status = numbered(
            record.required(0, Value::long)?,
            &[Status::Existing, Status::Added, Status::Deleted],
        )?;
        let mut file = decode_file(record.field(2), manifest.spec_id)?;
        if let (None, Some(next), false) =
            (file.first_row_id, &mut next_row_id, status == Status::Deleted)
        {
            file.first_row_id = Some(*next);
            *next += file.rows as i64;
        }
        // Format 1 has no sequence numbers: all are 0.
        let inherited = (status == Status::Added || manifest.sequence_number == 0)
            .then_some(manifest.sequence_number);
        Ok(Entry {
            status,
            snapshot_id: record.field(1).long().unwrap_or(manifest.added_snapshot_id),
            sequence_number: record.field(3).long().or(inherited),
            file_sequence_number: record.field(4).long().or(inherited),
            file: Arc::new(file),
        })
    })
}

fn numbered<T: Copy>(number: i64, choices: &[T]) -> Result<T> {
    let choice = usize::try_from(number).ok().and_then(|index| choices.get(index));
    choice
        .copied()
        .ok_or_else(|| Error::Invalid(format!("{number} is not a known status or content type")))
}

fn decode_file(file: &Value, spec_id: i32) -> Result<DataFile> {
    let longs =
        |id| file.field(id).items().map(|items| items.iter().filter_map(Value::long).collect());
    let contents = [Content::Data, Content::PositionDeletes, Content::EqualityDeletes];
    Ok(DataFile {
        content: numbered(file.field(134).long().unwrap_or(0), &contents)?,
        path: file.required(100, Value::text)?,
        format: file.required(101, Value::text)?,
        spec_id,
        partition: tuple::decode(file.field(102)),
        rows: file.required(103, Value::count)?,
        size: file.required(104, Value::count)?,
        metrics: Metrics::decode(file),
        key_metadata: file.field(131).bytes(),
        split_offsets: longs(132),
        equality_ids: longs(135),
        sort_order_id: file.field(140).long(),
        first_row_id: file.field(142).long(),
        referenced_data_file: file.field(143).text(),
        content_offset: file.field(144).long(),
        content_size: file.field(145).long(),
    })
}

fn entry_schema(version: FormatVersion, tuple: &TupleType) -> String {
    let mut file = vec![
        required(134, "content", INT),
        required(100, "file_path", STRING),
        required(101, "file_format", STRING),
        required(102, "partition", &tuple.avro_schema()),
        required(103, "record_count", LONG),
        required(104, "file_size_in_bytes", LONG),
    ];
    file.extend(Metrics::schema_fields());
    file.extend([
        optional(131, "key_metadata", BYTES),
        optional(132, "split_offsets", &list(133, LONG)),
        optional(135, "equality_ids", &list(136, INT)),
        optional(140, "sort_order_id", INT),
        optional(143, "referenced_data_file", STRING),
    ]);
    if version >= FormatVersion::V3 {
        file.extend([
            optional(142, "first_row_id", LONG),
            optional(144, "content_offset", LONG),
            optional(145, "content_size_in_bytes", LONG),
        ]);
    }
    let entry = [
        required(0, "status", INT),
        optional(1, "snapshot_id", LONG),
        optional(3, "sequence_number", LONG),
        optional(4, "file_sequence_number", LONG),
        required(2, "data_file", &record("r2", &file)),
    ];
    record("manifest_entry", &entry)
}

fn encode_entry(encoder: &mut Encoder, entry: &Entry, version: FormatVersion, tuple: &TupleType) {
    let longs = |encoder: &mut Encoder, values: &Vec<i64>| {
        encoder.array(values, |encoder, value| encoder.long(*value))
    };
    let file = &*entry.file;
    encoder.long(entry.status as i64);
    for number in [Some(entry.snapshot_id), entry.sequence_number, entry.file_sequence_number] {
        encoder.optional(number, Encoder::long);
    }
    encoder.long(file.content as i64);
    encoder.bytes(&file.path);
    encoder.bytes(&file.format);
    tuple.encode(encoder, &file.partition);
    encoder.long(file.rows as i64);
    encoder.long(file.size as i64);
    encoder.0.extend(file.metrics.encoded());
    encoder.optional(file.key_metadata.as_ref(), Encoder::bytes);
    encoder.optional(file.split_offsets.as_ref(), longs);
    encoder.optional(file.equality_ids.as_ref(), longs);
    encoder.optional(file.sort_order_id, Encoder::long);
    encoder.optional(file.referenced_data_file.as_ref(), Encoder::bytes);
    if version >= FormatVersion::V3 {
        for number in [file.first_row_id, file.content_offset, file.content_size] {
            encoder.optional(number, Encoder::long);
        }
    }
}

pub(crate) struct EncodedManifest {
    pub bytes: Vec<u8>,
    pub listing: ManifestFile,
}

/// `entries` are at least one, of one spec, and all data or all deletes.
pub(crate) fn encode_entries(
    table: &Table,
    snapshot_id: i64,
    path: String,
    entries: &[Entry],
) -> Result<EncodedManifest> {
    let (spec_id, holds_deletes) =
        (entries[0].file.spec_id, entries[0].file.content != Content::Data);
    let (version, sequence_number) =
        (table.metadata.format_version(), table.metadata.next_sequence_number());
    let tuple = TupleType::of(table, spec_id)?;
    entries.iter().try_for_each(|entry| tuple.check(&entry.file.partition))?;
    let header = [
        ("schema", serde_json::to_string(tuple.schema)?),
        ("schema-id", tuple.schema.schema_id().to_string()),
        ("partition-spec", serde_json::to_string(tuple.spec.fields())?),
        ("partition-spec-id", spec_id.to_string()),
        ("format-version", (version as u8).to_string()),
        ("content", if holds_deletes { "deletes" } else { "data" }.into()),
    ];
    let write =
        |encoder: &mut Encoder, entry: &Entry| encode_entry(encoder, entry, version, &tuple);
    let bytes = write_container(&entry_schema(version, &tuple), &header, entries, write)?;

    let counts = |of: fn(&Entry) -> u64| {
        let sum = |status| entries.iter().filter(|entry| entry.status == status).map(of).sum();
        Counts {
            added: sum(Status::Added),
            existing: sum(Status::Existing),
            deleted: sum(Status::Deleted),
        }
    };
    let live = entries.iter().filter(|entry| entry.is_live());
    let listing = ManifestFile {
        path,
        size: bytes.len() as u64,
        spec_id,
        holds_deletes,
        sequence_number,
        min_sequence_number: live
            .filter_map(|entry| entry.sequence_number)
            .min()
            .unwrap_or(sequence_number),
        added_snapshot_id: snapshot_id,
        files: counts(|_| 1),
        rows: counts(|entry| entry.file.rows),
        partitions: Some(tuple.summarise(entries.iter().map(|entry| &entry.file.partition))),
        key_metadata: None,
        first_row_id: None,
    };
    Ok(EncodedManifest { bytes, listing })
}
