//! One change as the rows of a pending file: its fields, its key, and the key that it had before.

use std::borrow::Cow;

use frazil_config::same_name;
use frazil_decode::{Datum, FieldName, Part, Payload, Rejection, Role};

use super::event::{Event, Operation};
use super::{ChangeReader, explained};
use crate::batch::{Record, Source};
use crate::columns::{DECODED_KEY, same_names};
use crate::ingest::input::value_part;
use crate::ingest::rows::Collected;
use crate::upsert::Kind;

/// On the event that creates a row whose key has changed.
const OLD_KEY_HEADER: &[u8] = b"__debezium.oldkey";
/// On the one that deletes it under its former key.
const NEW_KEY_HEADER: &[u8] = b"__debezium.newkey";
const LOST_KEY: &str = "these events have no key, as when the source table has lost its primary key. If the table's key is still unique, name its columns in `key`";

type Parts<'l, 'a> = Vec<Part<'l, 'a>>;
/// When an event happened. It is seldom needed, and slow to find.
type Time<'t> = &'t dyn Fn() -> Option<i64>;

impl<'l> ChangeReader<'l> {
    pub(super) fn upsert<'a>(
        &mut self,
        rows: &mut Collected<'l>,
        event: &Event<'l, 'a>,
        record: &Record,
    ) -> Result<(), String>
    where
        'l: 'a,
    {
        let (input, is_debezium, time) =
            (self.input, self.input.config.is_debezium(), || event.time(record));
        let snapshot = (event.operation == Operation::Read).then(|| event.snapshot()).flatten();
        if snapshot
            .is_some_and(|id| !self.changes.sightings.see_snapshot(&self.rules.source, id, record))
        {
            return Ok(());
        }
        let mut parts = Vec::with_capacity(2);
        match event.row {
            Some(row) if is_debezium => self.add_row(&mut parts, row, event, record)?,
            row => parts.extend(row.map(value_part)),
        }
        let needs_key = is_debezium || event.row.is_none() || !self.has_named_key();
        let opened = if needs_key { input.key(record)? } else { None };
        let in_key = |why: Rejection| Rejection::InKey(why.into()).to_string();
        let key = input.unwrapped(opened.as_ref(), true).map_err(in_key)?;
        match key.zip(key.map(Payload::field_names).transpose().map_err(in_key)?) {
            Some((_, names)) if !self.is_the_key(names.as_deref(), record, &time)? => return Ok(()),
            Some((key, Some(names))) => {
                self.add_fields(&mut parts, key, &names, Role::Key, &time)?
            }
            Some((key, None)) => parts.push(self.lone_key(key)),
            None if event.row.is_none() => {
                return Err("it deletes a row, but has no key that says which".into());
            }
            None if is_debezium
                && !self.has_named_key()
                && !self.rules.key.is_empty()
                && !matches!(input.batch.source, Source::File(_)) =>
            {
                self.changes.refusal = Some(LOST_KEY.into())
            }
            None => {}
        }
        explained(rows.push(&parts, record))?;
        let position = || event.member("source").map(|_| event.log_position() as i64);
        let is_move = || is_debezium && input.batch.header(record, NEW_KEY_HEADER).is_some();
        self.changes.kinds.push(match (event.operation, snapshot) {
            (Operation::Delete, _) if is_move() => (Kind::Move, position()),
            (Operation::Delete, _) => (Kind::Delete, None),
            (_, Some(_)) => (Kind::Read, None),
            _ => (Kind::Write, None),
        });
        if let Some((payload, kind)) = self.former_key(event, key, record) {
            let (names, mut parts) =
                (payload.field_names().ok().flatten().unwrap_or_default(), Vec::new());
            let is_added =
                self.add_fields(&mut parts, payload, &names, Role::Default, &time).is_ok()
                    && rows.push(&parts, record).is_ok();
            self.changes.kinds.extend(is_added.then(|| (kind, position())));
        }
        Ok(())
    }

    /// Debezium itself deletes the old row only where it has a key to go by.
    fn former_key<'a>(
        &self,
        event: &Event<'l, 'a>,
        key: Option<Payload<'l, 'a>>,
        record: &Record,
    ) -> Option<(Payload<'l, 'a>, Kind)>
    where
        'l: 'a,
    {
        if event.operation != Operation::Write || !self.input.config.is_debezium() {
            return None;
        }
        let (batch, Some(key)) = (self.input.batch, key) else {
            return Some((event.member("before")?, Kind::FormerDeleted));
        };
        match batch.embedded_schemas.unwrap(batch.header(record, OLD_KEY_HEADER)?).ok()?? {
            Payload::Json(json) => Some((key.like(json), Kind::Former)),
            typed => Some((typed, Kind::Former)),
        }
    }

    fn add_row<'a>(
        &mut self,
        parts: &mut Parts<'l, 'a>,
        row: Payload<'l, 'a>,
        event: &Event<'l, 'a>,
        record: &Record,
    ) -> Result<(), String>
    where
        'l: 'a,
    {
        let names = explained(row.field_names())?
            .ok_or("its row is not a record, as a relational database's are")?;
        let time = || event.time(record);
        // Without a schema, a delete may have no more than its key.
        if event.operation != Operation::Delete || matches!(row, Payload::Typed(_)) {
            self.changes.sightings.see_columns(&self.rules.source, &names, record, time);
        }
        self.add_fields(parts, row, &names, Role::Value, &time)?;
        let is_here = |column: &str| {
            names.iter().any(|field| {
                self.column_for(&field.name, &time).is_some_and(|name| same_name(name, column))
            })
        };
        let lacking = self.rules.defaults.iter().filter(|(column, _)| !is_here(column));
        parts.extend(lacking.map(|(column, json)| Part {
            payload: Payload::Single(Datum::Json(json)),
            column: Some(column),
            role: Role::Default,
        }));
        Ok(())
    }

    /// `None` for a field whose column has been dropped.
    fn column_for<'n>(&self, name: &'n str, time: Time) -> Option<&'n str>
    where
        'l: 'n,
    {
        self.rules.source.moved_to(name, time).unwrap_or(Some(name))
    }

    /// Each field goes to its column, which may since have been renamed or dropped.
    fn add_fields<'a>(
        &self,
        parts: &mut Parts<'l, 'a>,
        record: Payload<'l, 'a>,
        names: &[FieldName],
        role: Role,
        time: Time,
    ) -> Result<(), String>
    where
        'l: 'a,
    {
        let source = &self.rules.source;
        if names.iter().all(|field| source.moved_to(&field.name, time).is_none()) {
            parts.push(Part { payload: record, column: None, role });
            return Ok(());
        }
        for member in explained(record.members())?.into_iter().flatten() {
            let column = source.moved_to(&member.name, time).unwrap_or(source.column(&member.name));
            parts.extend(member.value.filter(|_| column.is_some()).map(|payload| Part {
                payload,
                column,
                role,
            }));
        }
        Ok(())
    }

    /// A Kafka key that is not a record.
    fn lone_key<'a>(&self, key: Payload<'l, 'a>) -> Part<'l, 'a> {
        let named = self.input.config.named_key().filter(|names| names.len() == 1);
        let is_number =
            |bytes| str::from_utf8(bytes).is_ok_and(|text| text.parse::<i128>().is_ok());
        let (column, is_text) = match (&*self.rules.key, named) {
            ([(column, is_text)], _) => (&**column, *is_text),
            (_, Some(names)) => (&*names[0], false),
            _ => (DECODED_KEY, true),
        };
        let payload = match key {
            Payload::Text(digits) if !is_text && column != DECODED_KEY && is_number(digits) => {
                Payload::Json(digits)
            }
            _ => key,
        };
        Part { payload, column: Some(column), role: Role::Key }
    }

    /// `names` are the fields of a Kafka key. A record for which this is false is left out.
    fn is_the_key(
        &mut self,
        names: Option<&[FieldName]>,
        record: &Record,
        time: Time,
    ) -> Result<bool, String> {
        let (config, own) = (self.input.config, &self.rules.key);
        let named = config.named_key();
        let names: Vec<Cow<str>> = match names {
            _ if named.is_some() && (names.is_none() || !config.is_debezium()) => return Ok(true),
            Some(names) => names
                .iter()
                .map(|field| self.column_for(&field.name, time).unwrap_or(&field.name).into())
                .collect(),
            None if own.len() == 1 => return Ok(true),
            None => vec![DECODED_KEY.into()],
        };
        let owned = || names.iter().map(|name| name.to_string()).collect();
        if let Some(named) = named {
            // Its deletes have no other columns, or worse, zeros in them.
            if !same_names(&names, named) {
                self.changes.refusal = Some(format!(
                    "Debezium keys these events by {names:?}, and `key` is {named:?}. Remove `key`, or set `message.key.columns` in the connector"
                ));
            }
            Ok(true)
        } else if self.rules.source.is_former_key(&names, record) {
            Ok(false)
        } else if own.is_empty() {
            self.changes.key.get_or_insert_with(owned);
            Ok(true)
        } else if same_names(&names, own.iter().map(|(name, _)| name)) {
            Ok(true)
        } else if config.is_debezium() {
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
