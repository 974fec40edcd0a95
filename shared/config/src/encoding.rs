//! How a pipeline's keys and values are encoded, and the schema files that say more.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use frazil_decode::WriterSchema;

use crate::context::Context;
use crate::pipeline::Surroundings;
use crate::section::Section;
use crate::{Conversion, Upsert};

const MAX_IMPORTS: usize = 1000;

#[derive(Debug, Clone)]
pub struct Encoding {
    pub value: Codec,
    /// `None` leaves the key as bytes.
    pub key: Option<Codec>,
    /// Whether Avro and Protobuf messages begin with a registry's header.
    pub is_framed: bool,
    pub through_lambda: Option<Conversion>,
}

#[derive(Debug, Clone)]
pub struct Codec {
    pub format: Format,
    /// Used whatever id a message names.
    pub schema: Option<Arc<WriterSchema>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Avro,
    Protobuf,
    Raw,
    Text,
    /// Change events, in JSON or in a registry's Avro.
    Debezium,
    /// For an upsert's key: by the registry if it has a header, and else JSON or text.
    Any,
}

impl Format {
    pub fn has_schema(self) -> bool {
        matches!(self, Self::Avro | Self::Protobuf)
    }
}

impl Codec {
    pub fn needs_registry(&self) -> bool {
        self.format.has_schema() && self.schema.is_none() || self.is_by_header()
    }

    /// Whether each message's header, or its lack of one, says how it is encoded.
    pub fn is_by_header(&self) -> bool {
        matches!(self.format, Format::Debezium | Format::Any)
    }

    /// `prefix` comes before the name of each key.
    fn read(section: &mut Section, prefix: &str, format: Format) -> Self {
        let has_file = section_has_file(section, prefix);
        let message = section
            .key(&format!("{prefix}message"), "The message type of records without a header.")
            .only_with(
                format == Format::Protobuf && has_file,
                &format!("a `.proto` file as `{prefix}schema_file`"),
            )
            .otherwise("the file's first")
            .text();
        let context = section.context;
        let schema = section
            .key(&format!("{prefix}schema_file"), "An `.avsc` or `.proto` file to use in place of a registry. Imports are looked for beside it.")
            .only_with(format.has_schema(), "Avro or Protobuf")
            .text_as(|path| load_schema(context, path, format, message.as_deref()).map_err(|why| format!("{path}: {why}")));
        Self { format, schema: schema.map(Arc::new) }
    }
}

fn section_has_file(section: &Section, prefix: &str) -> bool {
    section.has(&format!("{prefix}schema_file"))
}

impl Encoding {
    /// With the mode, on which the key's format depends.
    pub(crate) fn read(section: &mut Section, around: Surroundings) -> (Self, Option<Upsert>) {
        let [json, avro, protobuf, raw] = [
            ("json", Format::Json),
            ("avro", Format::Avro),
            ("protobuf", Format::Protobuf),
            ("raw", Format::Raw),
        ];
        let format = section
            .key("format", "[How values are encoded](formats.md).")
            .default("json")
            .choice(&[json, avro, protobuf, ("debezium", Format::Debezium), raw]);
        let value = Codec::read(section, "", format.unwrap_or(Format::Json));
        let upsert = Upsert::read(section, value.format);
        let key_format = section
            .key("key_format", "Any but `raw` also decodes the key, into the column `_key`. With upserts it says how the [key](upserts.md#keys) is read.")
            .otherwise("`raw`; with upserts, as each key is found to be")
            .choice(&[raw, ("text", Format::Text), json, avro, protobuf]);
        let key = Codec::read(
            section,
            "key_",
            key_format.unwrap_or(if upsert.is_some() { Format::Any } else { Format::Raw }),
        );
        let is_framed = section
            .key("framing", "Messages begin with the header of Confluent's or Glue's serializers.")
            .only_with(value.format.has_schema() || key.format.has_schema(), "Avro or Protobuf")
            .default("true")
            .optional_flag()
            .unwrap_or(true);
        for (codec, prefix) in [(&value, ""), (&key, "key_")] {
            if codec.format.has_schema()
                && !section_has_file(section, prefix)
                && !(around.has_registry && is_framed)
            {
                let or_registry = if is_framed { ", or a [schema_registry]" } else { "" };
                section.complain(format!(
                    "this `{prefix}format` needs a `{prefix}schema_file`{or_registry}"
                ));
            }
        }
        let key = (key.format != Format::Raw || upsert.is_some()).then_some(key);
        (Self { value, key, is_framed, through_lambda: around.through_lambda }, upsert)
    }
}

fn load_schema(
    context: &Context,
    path: &str,
    format: Format,
    message: Option<&str>,
) -> Result<WriterSchema, String> {
    let text = context.read_file(path).map_err(|error| error.to_string())?;
    if format == Format::Avro {
        return WriterSchema::avro(&text, &[]);
    }
    let (mut imports, mut wanted) = (HashMap::new(), WriterSchema::protobuf_imports(&text)?);
    while let Some(name) = wanted.pop().filter(|_| imports.len() < MAX_IMPORTS) {
        // An import is named from the root of its tree, which may be the config's own folder.
        let places = Path::new(path).ancestors().skip(1).map(|folder| folder.join(&name));
        let mut reads = places.map(|place| context.read_file(&place.to_string_lossy()));
        let found = reads
            .find(|read| !read.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound));
        // One that is not there may be built in.
        if let Some(text) = found.filter(|_| !imports.contains_key(&name)) {
            let text = text.map_err(|error| format!("{name}: {error}"))?;
            wanted.extend(
                WriterSchema::protobuf_imports(&text).map_err(|why| format!("{name}: {why}"))?,
            );
            imports.insert(name, text);
        }
    }
    WriterSchema::protobuf(&text, imports, message)
}
