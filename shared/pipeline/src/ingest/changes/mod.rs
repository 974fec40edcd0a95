//! Records that are changes to rows: those of upserts, and Debezium's.

mod event;
mod upsert;

use frazil_decode::{Part, Payload, Rejection, Role};
use frazil_ledger::Truncate;
use iceberg::spec::PrimitiveType;

use self::event::{Event, Operation};
use super::Input;
use super::input::{Opened, key_part, value_part};
use super::rows::Collected;
use crate::batch::{Record, Source};
use crate::mirror::{Sightings, SourceTable};
use crate::upsert::Kind;

/// The envelope's members that a change log keeps, and their columns.
const LOGGED: [(&str, &str); 4] =
    [("op", "_op"), ("source", "_source"), ("ts_ms", "_ts_ms"), ("transaction", "_transaction")];
const THROUGH_A_HOLE: &str = "it came after later changes had been taken, and could undo them; `frazil run --from` its offset applies them all again, in order";

/// What a table says of how changes to it are read.
#[derive(Default)]
pub(super) struct Rules {
    /// Its identifier fields, each with whether it holds text.
    pub key: Vec<(String, bool)>,
    pub source: SourceTable,
    /// Columns and their JSON values, for the rows of events that are older than the column.
    pub defaults: Vec<(String, String)>,
    pub logs_envelopes: bool,
}

/// What a batch of changes has besides its rows.
#[derive(Default)]
pub(crate) struct Changes {
    /// One for each row of an upsert, with the place in the source's log of a change of key.
    pub kinds: Vec<(Kind, Option<i64>)>,
    pub truncates: Vec<Truncate>,
    /// The columns that the records call their key, while the table has none.
    pub key: Option<Vec<String>>,
    pub sightings: Sightings,
    /// Why the settings cannot be right for these records.
    pub refusal: Option<String>,
}

impl Rules {
    pub fn key_of(schema: &iceberg::spec::Schema) -> Vec<(String, bool)> {
        let is_key = |id| schema.identifier_field_ids().any(|key| key == id);
        let fields = schema.as_struct().fields().iter().filter(|field| is_key(field.id));
        fields
            .map(|field| (field.name.clone(), *field.field_type == PrimitiveType::String.into()))
            .collect()
    }
}

pub(super) struct ChangeReader<'l> {
    pub input: &'l Input<'l>,
    pub rules: &'l Rules,
    pub changes: Changes,
}

fn explained<T>(outcome: Result<T, Rejection>) -> Result<T, String> {
    outcome.map_err(|rejection| rejection.to_string())
}

impl<'a> Input<'a> {
    /// Without the wrapper in which Kafka Connect's JSON carries its schema.
    fn unwrapped<'b>(
        &self,
        part: Option<&'b Opened<'a>>,
        may_be_wrapped: bool,
    ) -> Result<Option<Payload<'a, 'b>>, Rejection> {
        match part.map(Opened::payload).transpose()? {
            Some(Payload::Json(json)) if may_be_wrapped => self.batch.embedded_schemas.unwrap(json),
            other => Ok(other),
        }
    }

    /// A mirror starts as its source was at first, so that what has changed since is noticed.
    pub(super) fn for_new_table(self) -> Self {
        let with_values = self
            .records
            .iter()
            .filter(|(_, record)| self.config.is_mirror() && record.value.is_some());
        let has_schema = |(_, record): &&(i32, &Record)| {
            self.value(record).is_ok_and(|value| {
                matches!(self.unwrapped(value.as_ref(), true), Ok(Some(Payload::Typed(_))))
            })
        };
        match with_values.min_by_key(|(_, record)| record.timestamp).filter(has_schema) {
            Some(oldest) => self.with(vec![*oldest]),
            None => self,
        }
    }
}

impl<'l> ChangeReader<'l> {
    /// Adds as many rows as the record calls for: none, one or two.
    pub fn push(
        &mut self,
        rows: &mut Collected<'l>,
        partition: i32,
        record: &Record,
    ) -> Result<(), String> {
        let (input, config) = (self.input, self.input.config);
        if config.upsert.is_some() && self.is_overtaken(partition, record) {
            return Err(THROUGH_A_HOLE.into());
        }
        let opened = input.value(record)?;
        let event = match explained(input.unwrapped(opened.as_ref(), config.is_debezium()))? {
            Some(value) if config.is_debezium() => Event::parse(value)?,
            value => Event::plain(value),
        };
        match event.operation {
            _ if config.upsert.is_none() => self.log(rows, &event, record),
            Operation::Message => Ok(()),
            Operation::Truncate => {
                self.changes.truncates.retain(|earlier| earlier.partition != partition);
                self.changes.truncates.push(Truncate {
                    partition,
                    offset: record.offset,
                    time: record.timestamp,
                });
                Ok(())
            }
            _ => match self.upsert(rows, &event, record) {
                // It repeats the delete before it, whose `before` had the key that it lacks.
                Err(_) if config.is_debezium() && opened.is_none() && self.has_named_key() => {
                    Ok(())
                }
                outcome => outcome,
            },
        }
    }

    fn is_overtaken(&self, partition: i32, record: &Record) -> bool {
        self.input.batch.source == Source::Named
            || self.input.taken_below.get(&partition).is_some_and(|end| record.offset < *end)
    }

    fn has_named_key(&self) -> bool {
        self.input.config.named_key().is_some()
    }

    fn log<'a>(
        &self,
        rows: &mut Collected<'l>,
        event: &Event<'l, 'a>,
        record: &Record,
    ) -> Result<(), String>
    where
        'l: 'a,
    {
        if event.envelope.is_empty() && event.row.is_none() && self.rules.logs_envelopes {
            return Ok(());
        }
        let part = |column, payload| Part { payload, column: Some(column), role: Role::Value };
        let before = (event.operation == Operation::Write).then_some(("before", "_before"));
        let logged = LOGGED
            .into_iter()
            .chain(before)
            .filter_map(|(name, column)| Some(part(column, event.member(name)?)));
        let opened = self.input.key(record)?;
        let mut parts: Vec<_> = event.row.map(value_part).into_iter().chain(logged).collect();
        let key = explained(self.input.unwrapped(opened.as_ref(), true))?;
        parts.extend(key.map(key_part));
        explained(rows.push(&parts, record))
    }
}
