//! Kafka Connect's JSON records that carry their own schema.

use std::collections::HashMap;
use std::sync::Mutex;

use elsa::sync::FrozenMap;

use crate::members::{is_one_value, split_json};
use crate::{Payload, Rejection, WriterSchema};

type Compiled = Result<WriterSchema, &'static str>;

/// The schemas that the records of one batch carry in themselves, each compiled once.
#[derive(Default)]
pub struct EmbeddedSchemas {
    compiled: FrozenMap<usize, Box<(String, Compiled)>>,
    /// Their numbers by their text, and those last used.
    index: Mutex<(HashMap<String, usize>, [usize; 2])>,
}

impl std::fmt::Debug for EmbeddedSchemas {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} schemas", self.compiled.len())
    }
}

impl EmbeddedSchemas {
    /// What is inside `{"schema":…,"payload":…}`, with `None` for a null. Other JSON stays as it is.
    pub fn unwrap<'l, 'a>(&'l self, json: &'a [u8]) -> Result<Option<Payload<'l, 'a>>, Rejection> {
        let (schema, payload) = match self.as_before(json) {
            Some((schema, payload)) if is_one_value(payload) => (Some(schema), payload),
            _ if memchr::memmem::find(json, b"\"payload\"").is_none() => {
                return Ok(Some(Payload::Json(json)));
            }
            _ => match split_json(json)?.as_deref() {
                Some(
                    [(first, schema), (second, payload)] | [(second, payload), (first, schema)],
                ) if first == "schema"
                    && second == "payload"
                    && (schema.starts_with('{') || *schema == "null") =>
                {
                    ((*schema != "null").then(|| self.compile(schema)), payload.as_bytes())
                }
                _ => return Ok(Some(Payload::Json(json))),
            },
        };
        Ok(match schema {
            _ if payload == b"null" => None,
            Some(Ok(schema)) => Some(Payload::Typed(schema.message(payload, None)?)),
            Some(Err(problem)) => return Err(Rejection::Invalid { format: "JSON", problem }),
            None => Some(Payload::Json(payload)),
        })
    }

    /// The schema is most of a record, and comparing it is far quicker than finding its end.
    fn as_before<'a>(&self, json: &'a [u8]) -> Option<(&Compiled, &'a [u8])> {
        let rest = json.strip_prefix(b"{\"schema\":")?.strip_suffix(b"}")?;
        let recent = self.index.lock().expect("not poisoned").1;
        recent.iter().filter_map(|number| self.compiled.get(number)).find_map(|(text, schema)| {
            Some((
                schema,
                rest.strip_prefix(text.as_bytes())?.strip_prefix(b",\"payload\":")?.trim_ascii(),
            ))
        })
    }

    fn compile(&self, text: &str) -> &Compiled {
        let (numbers, recent) = &mut *self.index.lock().expect("not poisoned");
        let next = numbers.len();
        let number = *numbers.entry(text.into()).or_insert(next);
        *recent = [number, recent[0]];
        &self
            .compiled
            .insert_with(number, || Box::new((text.into(), WriterSchema::connect(text))))
            .1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_with_a_third_member_is_plain_json_even_after_its_schema_was_seen() {
        let members = r#""schema":{"type":"struct","fields":[{"type":"int64","field":"id"}]},"payload":{"id":1}"#;
        let envelope = format!("{{{members}}}");
        let longer = format!(r#"{{{members},"more":{{}}}}"#);
        let schemas = EmbeddedSchemas::default();
        for _ in 0..2 {
            let plain = schemas.unwrap(longer.as_bytes());
            assert!(matches!(plain, Ok(Some(Payload::Json(json))) if json == longer.as_bytes()));
            assert!(matches!(schemas.unwrap(envelope.as_bytes()), Ok(Some(Payload::Typed(_)))));
        }
    }
}
