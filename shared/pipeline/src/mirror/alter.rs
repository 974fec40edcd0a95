//! The operator's answers to a mirror's questions.

use frazil_config::same_name;
use frazil_table::snapshot::NewSnapshot;
use frazil_table::{Table, schema};
use iceberg::spec::{NestedField, NestedFieldRef, Operation, Schema};

use super::{Question, SourceTable};
use crate::committed::Committed;
use crate::deadline::{require_committed, retrying};
use crate::retype::obstacle;
use crate::{Deadline, Error, Pipeline, Result};

#[derive(Debug, Clone)]
pub enum Answer {
    Rename {
        old: String,
        new: String,
    },
    Drop(String),
    /// The value of the new column in the old rows; `None` leaves them null.
    Fill(String, Option<String>),
    /// Whether it replaces the table's rows.
    Snapshot(bool),
    Rekey,
}

/// What an answer does to the table besides.
#[derive(Default)]
struct Effect {
    schema: Option<Schema>,
    /// The column, its type and its value.
    fill: Option<(String, String, String)>,
    /// All rows go, and so do late changes with a Kafka timestamp before this.
    empties_at: Option<i64>,
}

fn remove_name(names: &mut Vec<String>, typed: &str) -> Option<String> {
    let exact = names.iter().position(|name| name == typed);
    Some(names.remove(exact.or(names.iter().position(|name| same_name(name, typed)))?))
}

fn reshaped(
    table: &Table,
    keeps_key: bool,
    change: impl Fn(&NestedFieldRef) -> Option<NestedField>,
) -> Option<Schema> {
    let fields =
        table.schema().as_struct().fields().iter().filter_map(|field| Some(change(field)?.into()));
    let key = table.schema().identifier_field_ids().filter(|_| keeps_key);
    Schema::builder().with_fields(fields).with_identifier_field_ids(key).build().ok()
}

impl SourceTable {
    /// Adds a column if there is no `old`, and drops one if there is no `new`.
    fn replace_column(&mut self, old: Option<String>, new: Option<String>, time: i64) {
        let end = self.columns.len();
        let place = self.columns.iter().position(|column| Some(column) == old.as_ref());
        if let Some(old) = old {
            let renamed =
                self.former.values_mut().filter(|(present, _)| present.as_ref() == Some(&old));
            renamed.for_each(|(present, _)| present.clone_from(&new));
            self.former.insert(old, (new.clone(), time));
        }
        self.columns.splice(place.map_or(end..end, |place| place..place + 1), new);
        self.since = self.since.max(time);
    }
}

impl Pipeline {
    /// Gives the question that is still open, if any.
    pub async fn alter(&self, answer: &Answer, dry_run: bool) -> Result<Option<String>> {
        if let Answer::Rename { old, .. } | Answer::Drop(old) = answer
            && self.config.columns.fields.iter().any(|field| same_name(&field.name, old))
        {
            let why =
                format!("`columns` declares `{old}`, which would come back; change that first");
            return Err(self.blame(Error::configure(why)));
        }
        if !dry_run {
            // Pending changes are from before whatever raised the question.
            self.commit(Deadline::NONE).await?;
        }
        let sent = std::sync::Mutex::default();
        retrying(&*self.lake.host, || self.try_alter(answer, dry_run, &sent))
            .await
            .map_err(|error| self.blame(error))
    }

    /// `sent` is what an earlier try may have committed.
    async fn try_alter(
        &self,
        answer: &Answer,
        dry_run: bool,
        sent: &std::sync::Mutex<Option<SourceTable>>,
    ) -> Result<Option<String>> {
        let table = self.existing_table().await?;
        table.check_writable()?;
        let (committed, mut source) = (Committed::read(&table)?, SourceTable::of(&table)?);
        committed.check_not_rolled_back(&table, false)?;
        let open = source.explain(&table.name);
        if sent.lock().expect("not poisoned").as_ref() == Some(&source) {
            return Ok(open);
        }
        let effect = self.settle(&table, &mut source, answer).ok_or_else(|| match &open {
            Some(question) => Error::configure(format!(
                "that is no answer to what has stopped the pipeline: {question}"
            )),
            None => Error::configure(
                "the pipeline has met no change of its source that awaits an answer",
            ),
        })?;
        *sent.lock().expect("not poisoned") = Some(source.clone());
        if let Some((column, spelling, value)) = &effect.fill {
            self.fill_column(table.clone(), (column, spelling, value), source.property(), dry_run)
                .await?;
        } else if !dry_run {
            let manifests = self.lake.manifests();
            let mut snapshot = NewSnapshot::new(
                &self.lake,
                if effect.empties_at.is_some() { Operation::Delete } else { Operation::Append },
            );
            let mut head = committed.next_head(&table, &snapshot, self.now());
            head.needs_format_2 = true;
            if effect.empties_at.is_some() {
                (head.replaced_at, head.memory) = (effect.empties_at, None);
                snapshot.removed =
                    manifests.live(&table).await?.into_iter().map(|entry| entry.file).collect();
            }
            snapshot.properties = Committed::properties(&head, &Default::default());
            snapshot.properties.extend([source.property()]);
            snapshot.schema_change = effect
                .schema
                .filter(|new| new.as_struct() != table.schema().as_struct())
                .map(|new| schema::adopt(&table, new));
            require_committed(snapshot.commit(&self.lake, &table, &manifests).await?)?;
        }
        Ok(source.explain(&table.name))
    }

    /// `None` if it does not answer the question.
    fn settle(&self, table: &Table, source: &mut SourceTable, answer: &Answer) -> Option<Effect> {
        let mut effect = Effect::default();
        match (source.question.take()?, answer) {
            (Question::Snapshot { id, time }, Answer::Snapshot(replaces)) => {
                source.snapshots.iter_mut().for_each(|(_, counts)| *counts &= !replaces);
                source.add_snapshot(id);
                effect.empties_at = replaces.then_some(time);
            }
            (Question::Key { names, time }, Answer::Rekey) => {
                source.rekeyed = Some((names, time));
                effect.empties_at = Some(time);
                effect.schema = Some(reshaped(table, false, |field| {
                    Some(NestedField { required: false, ..(**field).clone() })
                })?);
            }
            (Question::Columns { mut gone, mut new, mut unfilled, time }, _) => {
                let (old, name) = match answer {
                    Answer::Rename { old, new: name } => {
                        (Some(remove_name(&mut gone, old)?), Some(remove_name(&mut new, name)?))
                    }
                    Answer::Drop(old) => (Some(remove_name(&mut gone, old)?), None),
                    Answer::Fill(name, value) => {
                        let name = remove_name(&mut new, name)?;
                        let (_, spelling) = unfilled.iter().find(|(column, _)| *column == name)?;
                        effect.fill = value
                            .clone()
                            .map(|value| (self.column_name(&name), spelling.clone(), value));
                        (None, Some(name))
                    }
                    _ => return None,
                };
                if let Some(old) = &old {
                    effect.schema = Some(self.without_name(table, old, name.as_deref())?);
                }
                unfilled.retain(|(column, _)| Some(column) != name.as_ref());
                source.replace_column(old, name, time);
                source.question = (!gone.is_empty() || !unfilled.is_empty())
                    .then_some(Question::Columns { gone, new, unfilled, time });
            }
            _ => return None,
        }
        Some(effect)
    }

    fn column_name(&self, name: &str) -> String {
        if self.config.catalog.lower_case_columns { name.to_lowercase() } else { name.into() }
    }

    /// A column that the table's partitions, order or key depend on cannot be dropped, and stays.
    fn without_name(&self, table: &Table, old: &str, new: Option<&str>) -> Option<Schema> {
        let is_sorted_by = |id| {
            table.metadata.default_sort_order().fields.iter().any(|field| field.source_id == id)
        };
        reshaped(table, true, |field| {
            let is_named = |name: &str| same_name(&field.name, name);
            match new {
                Some(new) if is_named(old) => {
                    Some(NestedField { name: self.column_name(new), ..(**field).clone() })
                }
                // The first batch has given the table both.
                Some(new) if is_named(new) => None,
                None if is_named(old)
                    && obstacle(table, field.id).is_none()
                    && !is_sorted_by(field.id) =>
                {
                    None
                }
                _ => Some((**field).clone()),
            }
        })
    }
}
