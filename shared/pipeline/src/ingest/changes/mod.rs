//! Records that are changes to rows: those of upserts, and Debezium's.

mod event;

use std::borrow::Cow;

use frazil_decode::{Datum, FieldName, Part, Payload, Rejection, Role};
use frazil_ledger::Truncate;
use iceberg::spec::PrimitiveType;

use self::event::{Event, Operation};
use super::Input;
use super::input::Opened;
use super::rows::Collected;
use crate::batch::{Record, Source};
use crate::columns::DECODED_KEY;
use crate::mirror::{Sightings, SourceTable};
use crate::upsert::{Kind, same_names};

/// On the event that creates a row whose key has changed.
const OLD_KEY_HEADER: &[u8] = b"__debezium.oldkey";
/// The envelope's members that a change log keeps, and their columns.
const LOGGED: [(&str, &str); 4] =
    [("op", "_op"), ("source", "_source"), ("ts_ms", "_ts_ms"), ("transaction", "_transaction")];
pub(crate) const THROUGH_A_HOLE: &str = "it came after later changes had been taken, and could undo them; `frazil run --from` its offset applies them all again, in order";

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
    /// One for each row of an upsert.
    pub kinds: Vec<Kind>,
    pub truncates: Vec<Truncate>,
    /// The columns that the records call their key, while the table has none.
    pub key: Option<Vec<String>>,
    pub sightings: Sightings,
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
        self.input.config.upsert.as_ref().is_some_and(|upsert| upsert.key.is_some())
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
        let part = |column, payload| Part { payload, column, role: Role::Value };
        let before = (event.operation == Operation::Write).then_some(("before", "_before"));
        let logged = LOGGED
            .into_iter()
            .chain(before)
            .filter_map(|(name, column)| Some(part(Some(column), event.member(name)?)));
        let opened = self.input.key(record)?;
        let mut parts: Vec<_> =
            event.row.map(|row| part(None, row)).into_iter().chain(logged).collect();
        let key = explained(self.input.unwrapped(opened.as_ref(), true))?;
        parts.extend(key.map(|payload| Part {
            payload,
            column: Some(DECODED_KEY),
            role: Role::Key,
        }));
        explained(rows.push(&parts, record))
    }

    fn upsert<'a>(
        &mut self,
        rows: &mut Collected<'l>,
        event: &Event<'l, 'a>,
        record: &Record,
    ) -> Result<(), String>
    where
        'l: 'a,
    {
        let (input, is_delete) = (self.input, event.operation == Operation::Delete);
        let snapshot = (event.operation == Operation::Read).then(|| event.snapshot()).flatten();
        if snapshot
            .is_some_and(|id| !self.changes.sightings.see_snapshot(&self.rules.source, id, record))
        {
            return Ok(());
        }
        let mut parts = Vec::with_capacity(2);
        if let Some(row) = event.row {
            self.add_row(&mut parts, row, event, record)?;
        }
        let opened =
            if self.has_named_key() && event.row.is_some() { None } else { input.key(record)? };
        let in_key = |why: Rejection| Rejection::InKey(why.into()).to_string();
        let key = input.unwrapped(opened.as_ref(), true).map_err(in_key)?;
        let names = key.map(Payload::field_names).transpose().map_err(in_key)?;
        match key.zip(names) {
            None if event.row.is_none() => {
                return Err("it deletes a row, but has no key that says which".into());
            }
            Some((_, names))
                if !self.has_named_key() && !self.is_the_key(names.as_deref(), record)? =>
            {
                return Ok(());
            }
            Some((key, names)) => self.add_key(&mut parts, key, names.as_deref())?,
            None => {}
        }
        explained(rows.push(&parts, record))?;

        let former = match self.has_named_key() {
            _ if is_delete || !input.config.is_debezium() => None,
            true => event.member("before").map(|before| (before, Kind::FormerDeleted)),
            false => key
                .zip(self.header(record, OLD_KEY_HEADER))
                .map(|(key, json)| (key.like(json), Kind::Former)),
        };
        self.changes.kinds.push(match snapshot {
            _ if is_delete => Kind::Delete,
            Some(_) => Kind::Read,
            None => Kind::Write,
        });
        if let Some((payload, kind)) = former {
            let (names, mut parts) = (explained(payload.field_names()).ok().flatten(), Vec::new());
            let is_added =
                self.add_fields(&mut parts, payload, &names.unwrap_or_default(), Role::Key).is_ok()
                    && rows.push(&parts, record).is_ok();
            self.changes.kinds.extend(is_added.then_some(kind));
        }
        Ok(())
    }

    fn header(&self, record: &Record, name: &[u8]) -> Option<&'l [u8]> {
        let batch = self.input.batch;
        Some(batch.bytes(
            batch.headers(record).iter().rfind(|header| batch.bytes(header.key) == name)?.value?,
        ))
    }

    fn add_row<'a>(
        &mut self,
        parts: &mut Vec<Part<'l, 'a>>,
        row: Payload<'l, 'a>,
        event: &Event<'l, 'a>,
        record: &Record,
    ) -> Result<(), String>
    where
        'l: 'a,
    {
        if !self.input.config.is_debezium() {
            parts.push(Part { payload: row, column: None, role: Role::Value });
            return Ok(());
        }
        let names = explained(row.field_names())?
            .ok_or("its row is not a record; MongoDB's events must be flattened first")?;
        // Without a schema, a delete may have no more than its key.
        if event.operation != Operation::Delete || matches!(row, Payload::Typed(_)) {
            self.changes.sightings.see_columns(&self.rules.source, &names, record, || event.time());
        }
        self.add_fields(parts, row, &names, Role::Value)?;
        let lacking = self.rules.defaults.iter().filter(|(column, _)| {
            !names.iter().any(|field| field.name.eq_ignore_ascii_case(column))
        });
        parts.extend(lacking.map(|(column, json)| Part {
            payload: Payload::Single(Datum::Json(json)),
            column: Some(column),
            role: Role::Default,
        }));
        Ok(())
    }

    /// Each field goes to its column, which may since have been renamed or dropped.
    fn add_fields<'a>(
        &self,
        parts: &mut Vec<Part<'l, 'a>>,
        record: Payload<'l, 'a>,
        names: &[FieldName],
        role: Role,
    ) -> Result<(), String>
    where
        'l: 'a,
    {
        let source = &self.rules.source;
        if !names.iter().any(|field| source.is_former(&field.name)) {
            parts.push(Part { payload: record, column: None, role });
            return Ok(());
        }
        let members = explained(record.members())?.into_iter().flatten();
        parts.extend(members.filter_map(|member| {
            Some(Part {
                payload: member.value?,
                column: Some(source.column_for(&member.name)?),
                role,
            })
        }));
        Ok(())
    }

    fn add_key<'a>(
        &self,
        parts: &mut Vec<Part<'l, 'a>>,
        key: Payload<'l, 'a>,
        names: Option<&[FieldName]>,
    ) -> Result<(), String>
    where
        'l: 'a,
    {
        if let Some(names) = names {
            return self.add_fields(parts, key, names, Role::Key);
        }
        let (column, payload) = match (&*self.rules.key, key) {
            ([(column, false)], Payload::Text(digits))
                if str::from_utf8(digits).is_ok_and(|text| text.parse::<i128>().is_ok()) =>
            {
                (&**column, Payload::Json(digits))
            }
            ([(column, _)], _) => (&**column, key),
            _ => (DECODED_KEY, key),
        };
        parts.push(Part { payload, column: Some(column), role: Role::Key });
        Ok(())
    }

    /// `names` are the fields of a Kafka key. A record for which this is false is left out.
    fn is_the_key(&mut self, names: Option<&[FieldName]>, record: &Record) -> Result<bool, String> {
        let (source, own) = (&self.rules.source, &self.rules.key);
        let names: Vec<Cow<str>> = match (names, &**own) {
            (Some(names), _) => names
                .iter()
                .map(|field| Cow::from(source.column_for(&field.name).unwrap_or(&field.name)))
                .collect(),
            (None, [_]) => return Ok(true),
            (None, _) => vec![DECODED_KEY.into()],
        };
        let owned = || names.iter().map(|name| name.to_string()).collect();
        if source.is_former_key(&names, record) {
            Ok(false)
        } else if own.is_empty() {
            self.changes.key.get_or_insert_with(owned);
            Ok(true)
        } else if same_names(&names, own.iter().map(|(name, _)| name)) {
            Ok(true)
        } else if self.input.config.is_debezium() {
            self.changes
                .sightings
                .key
                .get_or_insert_with(|| (owned(), record.timestamp.unwrap_or(0)));
            Ok(false)
        } else {
            Err("the fields of its key are not the table's key".into())
        }
    }
}
