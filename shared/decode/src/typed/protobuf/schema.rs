//! `.proto` files, and which of their messages a record is.

use std::collections::HashMap;

use prost_reflect::prost::Message as _;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::well_known;
use crate::typed::shape::{Field, Leaf, Record, Shape, Wire};
use crate::typed::{Encoding, MAX_SCHEMA_BYTES, WriterSchema, unzigzag, varint};
use crate::{MAX_NESTING, SchemaId};

const MAIN: &str = "the schema.proto";
/// Registries know these by heart, so schemas import them without a reference.
const BUILT_IN: [(&str, &str); 10] = [
    ("confluent/meta.proto", "package confluent; import 'google/protobuf/descriptor.proto';
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"),
    ("confluent/type/decimal.proto", CONFLUENT_DECIMAL),
    ("confluent/types/decimal.proto", CONFLUENT_DECIMAL),
    ("google/type/date.proto", "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    ("google/type/timeofday.proto", "package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }"),
    ("google/type/money.proto", "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"),
    ("google/type/latlng.proto", "package google.type; message LatLng { double latitude = 1; double longitude = 2; }"),
    ("google/type/decimal.proto", "package google.type; message Decimal { string value = 1; }"),
    ("google/type/fraction.proto", "package google.type; message Fraction { int64 numerator = 1; int64 denominator = 2; }"),
    ("google/type/dayofweek.proto", "package google.type; enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2;
        WEDNESDAY = 3; THURSDAY = 4; FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; }"),
];
const CONFLUENT_DECIMAL: &str = "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }";

#[derive(Debug)]
pub(crate) struct Messages {
    /// By record.
    descriptors: Vec<MessageDescriptor>,
    /// The file's own messages in their order, as Confluent counts them.
    tree: Vec<Nested>,
    /// The same sorted by full name, as Glue counts them.
    by_name: Vec<Shape>,
}

#[derive(Debug)]
struct Nested(Shape, Vec<Nested>);

impl Messages {
    /// Reads the index that follows a registry's header.
    #[inline]
    pub fn choose<'a>(&self, id: SchemaId, mut bytes: &'a [u8]) -> Option<(&Shape, &'a [u8])> {
        if let SchemaId::Glue(_) = id {
            return Some((
                self.by_name.get(usize::try_from(varint(&mut bytes).ok()?).ok()?)?,
                bytes,
            ));
        }
        let mut next = || usize::try_from(unzigzag(varint(&mut bytes).ok()?)).ok();
        let depth = next()?;
        let mut chosen = self.tree.get(if depth == 0 { 0 } else { next()? })?;
        for _ in 1..depth {
            chosen = chosen.1.get(next()?)?;
        }
        Some((&chosen.0, bytes))
    }

    /// The same message with each field in one piece.
    pub fn merged(&self, shape: &Shape, bytes: &[u8]) -> Option<Vec<u8>> {
        let Shape::Record(index) = shape else { return None };
        Some(DynamicMessage::decode(self.descriptors[*index].clone(), bytes).ok()?.encode_to_vec())
    }
}

struct Sources(HashMap<String, String>);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        if let Some(text) = self.0.get(name) {
            return parse(name, text);
        }
        match BUILT_IN.iter().find(|(known, _)| *known == name) {
            Some((_, body)) => File::from_source(name, &format!("syntax = 'proto3'; {body}")),
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}

/// Registries hold either the text, or the compiled form in base64.
fn parse(name: &str, text: &str) -> Result<File, protox::Error> {
    if let Ok(compiled) = base64_simd::STANDARD.decode_to_vec(text) {
        let file = FileDescriptorProto::decode(&*compiled).map_err(protox::Error::new)?;
        return Ok(File::from_file_descriptor_proto(FileDescriptorProto {
            name: Some(name.into()),
            ..file
        }));
    }
    // The parser recurses without a limit of its own.
    let mut depths = text.bytes().scan(0usize, |depth, byte| {
        *depth = depth.saturating_add_signed(isize::from(byte == b'{') - isize::from(byte == b'}'));
        Some(*depth)
    });
    if text.len() > MAX_SCHEMA_BYTES || depths.any(|depth| depth > MAX_NESTING) {
        return Err(protox::Error::new(format!(
            "it has over {} MiB or {MAX_NESTING} levels",
            MAX_SCHEMA_BYTES >> 20
        )));
    }
    File::from_source(name, text.trim_start_matches('\u{feff}'))
}

impl WriterSchema {
    /// The files that a `.proto` file imports, which may include those that are built in.
    pub fn protobuf_imports(text: &str) -> Result<Vec<String>, String> {
        Ok(parse(MAIN, text).map_err(explain)?.file_descriptor_proto().dependency.clone())
    }

    /// `imports` are by name. `message` is that of records without a frame; by default the first.
    pub fn protobuf(
        text: &str,
        mut imports: HashMap<String, String>,
        message: Option<&str>,
    ) -> Result<Self, String> {
        imports.insert(MAIN.into(), text.into());
        let mut compiler = protox::Compiler::with_file_resolver(Sources(imports));
        let pool = compiler.open_file(MAIN).map_err(explain)?.descriptor_pool();
        let descriptors: Vec<_> = pool.all_messages().collect();
        let indices: HashMap<_, _> = descriptors
            .iter()
            .enumerate()
            .map(|(index, message)| (message.full_name(), index))
            .collect();
        let shape = |message: &MessageDescriptor| Shape::Record(indices[message.full_name()]);

        let is_compiled = base64_simd::STANDARD.check(text.as_bytes()).is_ok();
        let file = pool.get_file_by_name(MAIN).expect("just compiled");
        let mut own: Vec<_> =
            descriptors.iter().filter(|message| message.parent_file() == file).collect();
        own.sort_by_key(|message| message.full_name());
        let root = match message {
            Some(name) => own
                .iter()
                .copied()
                .find(|message| [message.full_name(), message.name()].contains(&name))
                .cloned(),
            None => file.messages().next(),
        };
        let root = root.ok_or(
            format!("the schema has no message {}", message.unwrap_or_default())
                .trim_end()
                .to_owned(),
        )?;
        Ok(Self {
            records: descriptors.iter().map(|message| record(message, &shape)).collect(),
            root: shape(&root),
            encoding: Encoding::Protobuf(Messages {
                tree: nested(file.messages(), &shape, is_compiled),
                by_name: own.into_iter().map(shape).collect(),
                descriptors: descriptors.clone(),
            }),
        })
    }
}

/// Only the debug form has the line.
fn explain(error: protox::Error) -> String {
    format!("{error:?}").replace(&format!("{MAIN}:"), "line ")
}

/// The messages that stand for maps count where the schema has them: compiled, but not as text.
fn nested(
    messages: impl Iterator<Item = MessageDescriptor>,
    shape: &dyn Fn(&MessageDescriptor) -> Shape,
    is_compiled: bool,
) -> Vec<Nested> {
    let written = messages.filter(|message| is_compiled || !message.is_map_entry());
    written
        .map(|message| {
            Nested(
                shape(&message),
                nested(
                    message.child_messages().collect::<Vec<_>>().into_iter(),
                    shape,
                    is_compiled,
                ),
            )
        })
        .collect()
}

fn record(message: &MessageDescriptor, shape: &dyn Fn(&MessageDescriptor) -> Shape) -> Record {
    let mut fields: Vec<_> = message.fields().collect();
    fields.sort_by_key(FieldDescriptor::number);
    let field = |(index, field): (usize, &FieldDescriptor)| {
        let first_of = |oneof| {
            fields.iter().position(|other| other.containing_oneof().as_ref() == Some(&oneof))
        };
        Field {
            number: field.number(),
            has_presence: field.supports_presence(),
            group: field.containing_oneof().and_then(first_of).unwrap_or(index),
            ..Field::new(field.name(), field_shape(field, shape))
        }
    };
    Record { fields: fields.iter().enumerate().map(field).collect() }
}

fn field_shape(field: &FieldDescriptor, shape: &dyn Fn(&MessageDescriptor) -> Shape) -> Shape {
    let single = |kind: Kind| match (wire_of(&kind), kind) {
        (Some(wire), _) => wire.into(),
        (None, kind) => shape(kind.as_message().expect("all else has an encoding")),
    };
    match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            let key = wire_of(&entry.map_entry_key_field().kind()).unwrap_or(Wire::Bytes);
            Shape::Map(Leaf::from(key), single(entry.map_entry_value_field().kind()).into())
        }
        kind if field.is_list() => Shape::List(single(kind).into()),
        kind => single(kind),
    }
}

fn wire_of(kind: &Kind) -> Option<Wire> {
    Some(match kind {
        Kind::Double => Wire::Double,
        Kind::Float => Wire::Float,
        Kind::Int32 => Wire::Int32,
        Kind::Int64 => Wire::Int64,
        Kind::Uint32 => Wire::Uint32,
        Kind::Uint64 => Wire::Uint64,
        Kind::Sint32 => Wire::Int,
        Kind::Sint64 => Wire::Long,
        Kind::Fixed32 => Wire::Fixed32,
        Kind::Fixed64 => Wire::Fixed64,
        Kind::Sfixed32 => Wire::Sfixed32,
        Kind::Sfixed64 => Wire::Sfixed64,
        Kind::Bool => Wire::Boolean,
        Kind::String => Wire::Text,
        Kind::Bytes => Wire::Bytes,
        Kind::Enum(symbols) => {
            let mut symbols: Vec<_> = symbols
                .enum_descriptor_proto()
                .value
                .iter()
                .map(|value| (value.number(), value.name().to_owned()))
                .collect();
            // Of a number's aliases, the first is its name.
            symbols.sort_by_key(|(number, _)| *number);
            symbols.dedup_by_key(|(number, _)| *number);
            Wire::Enum(symbols.into())
        }
        Kind::Message(message) => return well_known::wire_of(message.full_name()),
    })
}
