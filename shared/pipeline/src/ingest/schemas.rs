//! Gets a batch's schemas, and tells a bad record from a wrong registry.

use std::sync::atomic::Ordering;

use frazil_table::Table;
use frazil_table::catalog::Change;
use iceberg::TableUpdate;

use super::Input;
use super::awaited::CONVINCING_ROWS;
use super::input::holds_json;
use crate::deadline::require_committed;
use crate::registry::Schemas;
use crate::{Error, Pipeline, Result};

/// The address of the registry in which one of the table's records has had a schema.
const PROVEN_REGISTRY: &str = "frazil.registry";

impl Pipeline {
    /// Until some id has resolved, ids that do not are put down to the settings. `table` is the
    /// main one, if there is one yet.
    pub(super) async fn schemas_for(
        &self,
        input: &Input<'_>,
        table: Option<&Table>,
    ) -> Result<Schemas> {
        let encoding = &self.config.encoding;
        let codecs =
            || encoding.key.iter().chain([&encoding.value]).filter(|codec| codec.needs_registry());
        let Some(registry) = self.registry.as_ref().filter(|_| codecs().next().is_some()) else {
            return check_unframed(input).map(|()| Schemas::new());
        };
        let (ids, expected) = input.schema_ids();
        let schemas = registry.resolve(ids).await?;
        let is_usable = |schema: &crate::registry::Registered| {
            schema.as_ref().is_ok_and(|(format, _)| {
                codecs().any(|codec| codec.format == *format || codec.is_by_header())
            })
        };
        if schemas.values().any(|schema| is_usable(schema)) {
            self.has_resolved.store(true, Ordering::Relaxed);
        }
        // Keys that may be anything prove nothing against it.
        let is_proven = codecs().all(|codec| codec.format == frazil_config::Format::Any)
            || self.has_resolved.load(Ordering::Relaxed)
            || table.and_then(|table| table.property(PROVEN_REGISTRY)) == Some(&registry.address);
        let why = match schemas.first_key_value().map(|(id, schema)| (id, &**schema)) {
            _ if is_proven => return Ok(schemas),
            Some((_, Err(why))) => why.clone(),
            Some((id, Ok((format, _)))) => format!("schema {id} is {format:?}"),
            None if expected as u64 >= CONVINCING_ROWS => {
                "none of these has a registry's header".into()
            }
            None => return Ok(schemas),
        };
        Err(Error::configure(format!(
            "no record of this pipeline has ever had a usable schema in {}: {why}. Check `format` and [schema_registry]",
            registry.address
        )))
    }

    /// So that other processes know it too. Says whether it changed the table.
    pub(super) async fn record_proven_registry(&self, table: &Table) -> Result<bool> {
        let proven = self.registry.as_ref().filter(|_| self.has_resolved.load(Ordering::Relaxed));
        let Some(registry) =
            proven.filter(|registry| table.property(PROVEN_REGISTRY) != Some(&registry.address))
        else {
            return Ok(false);
        };
        let mut change = Change::to(table);
        change.updates.push(TableUpdate::SetProperties {
            updates: [(PROVEN_REGISTRY.into(), registry.address.clone())].into(),
        });
        require_committed(self.lake.catalog.commit(table, change).await?).map(|()| true)
    }
}

/// Without a registry, Debezium's Avro would all become dead letters.
fn check_unframed(input: &Input) -> Result<()> {
    let mut values = input.records.iter().filter_map(|(_, record)| record.value).peekable();
    let is_framed = |value| {
        frazil_decode::Frame::of(input.batch.bytes(value)).is_some_and(|frame| !holds_json(frame))
    };
    match input.config.is_debezium() && values.peek().is_some() && values.all(is_framed) {
        true => Err(Error::configure(
            "these events have a schema registry's header, and the config has no [schema_registry]",
        )),
        false => Ok(()),
    }
}
