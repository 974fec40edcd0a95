//! Which table each record goes to.
//!
//! The main table lists its routed tables, so that their number has one limit across all
//! processes, and so that maintenance and audits find them whatever the config says later.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use frazil_config::{Route, RouteBy};
use frazil_decode::{Decoder, Layout, Notation, Tolerance};
use frazil_table::Table;
use frazil_table::snapshot::NewSnapshot;
use iceberg::spec::{NestedField, Operation, PrimitiveType, StructType, Type};

use super::sink::{Sink, new_table};
use super::{Input, Target};
use crate::deadline::require_committed;
use crate::{Pipeline, Result, evolve};

const ROUTE_PREFIX: &str = "frazil.route.";
/// On a table that a route has created: the name of its main table.
const ROUTED_FROM: &str = "frazil.routed-from";

pub(crate) fn routed_tables(main: &Table) -> Vec<String> {
    let mut names: Vec<_> = main
        .metadata
        .properties()
        .keys()
        .filter_map(|key| key.strip_prefix(ROUTE_PREFIX))
        .map(String::from)
        .collect();
    names.sort();
    names
}

impl<'a> Input<'a> {
    /// The records that match no route, and the others by the table that they name.
    pub(crate) fn by_table(self) -> Result<(Self, BTreeMap<String, Self>)> {
        let Some(route) = &self.config.route else { return Ok((self, BTreeMap::new())) };
        let mut by_value: HashMap<Option<String>, Vec<_>> = HashMap::new();
        for (value, record) in self.route_values(route)?.into_iter().zip(&self.records) {
            by_value.entry(value).or_default().push(*record);
        }
        let (mut unmatched, mut routed) = (self.with(Vec::new()), BTreeMap::new());
        for (value, records) in by_value {
            let table = value.and_then(|value| route.table_for(&value));
            table
                .map_or(&mut unmatched, |table| {
                    routed.entry(table).or_insert(self.with(Vec::new()))
                })
                .records
                .extend(records);
        }
        routed.values_mut().chain([&mut unmatched]).for_each(Self::sort);
        Ok((unmatched, routed))
    }

    pub(super) fn sort(&mut self) {
        self.records.sort_by_key(|(partition, record)| (*partition, record.offset));
    }

    fn route_values(&self, route: &Route) -> Result<Vec<Option<String>>> {
        let path = match &route.by {
            RouteBy::Field(path) => path,
            RouteBy::Header(name) => {
                let value = |record| {
                    String::from_utf8(self.batch.header(record, name.as_bytes())?.into()).ok()
                };
                return Ok(self.records.iter().map(|(_, record)| value(record)).collect());
            }
        };
        let nest = |of: Type, name: &String| {
            Type::Struct(StructType::new(vec![NestedField::optional(0, name, of).into()]))
        };
        let Type::Struct(root) = path.iter().rev().fold(PrimitiveType::String.into(), nest) else {
            unreachable!("a path has a name")
        };
        let mut layout = Layout::frozen(
            evolve::schema_of(root.fields().to_vec())?.into(),
            Tolerance::Projection,
        )?;
        layout.notations.insert(layout.schema.highest_field_id(), Notation::Lenient);
        let mut decoder = Decoder::new(&layout);
        for (_, record) in &self.records {
            if self.push(&mut decoder, record).is_err() {
                decoder.push(&[]).expect("the column is optional");
            }
        }
        let leaf = path[1..]
            .iter()
            .fold(decoder.finish().remove(0), |outer, _| outer.as_struct().column(0).clone());
        Ok(leaf.as_string::<i32>().iter().map(|value| value.map(String::from)).collect())
    }
}

impl Pipeline {
    /// The main table's share comes first, and has the records whose own table may not be used.
    pub(super) async fn share_out<'a>(
        &self,
        target: &Target,
        input: Input<'a>,
    ) -> Result<Vec<(Arc<Sink>, Input<'a>)>> {
        let (mut unmatched, routed) = input.by_table()?;
        let mut shares = Vec::new();
        for (name, share) in routed {
            match self
                .routed_sink(target, &name, &share)
                .await
                .map_err(|error| error.within(format!("table {name}")))?
            {
                Some(sink) => shares.push((sink, share)),
                None => unmatched.records.extend(share.records),
            }
        }
        if self.config.route.is_some() {
            unmatched.sort();
        }
        shares.insert(0, (target.main(), unmatched));
        Ok(shares)
    }

    async fn routed_sink(
        &self,
        target: &Target,
        name: &str,
        share: &Input<'_>,
    ) -> Result<Option<Arc<Sink>>> {
        if let Some(known) = target.sinks.lock().expect("not poisoned").get(name) {
            return Ok(known.clone());
        }
        let main = target.main();
        let listed = routed_tables(&main.table);
        let is_listed = listed.iter().any(|listed| listed == name);
        if !self.has_room_for(name, &listed) {
            return Ok(None);
        }
        let existing = self.lake.catalog.load(name).await?;
        if existing.as_ref().is_some_and(|table| !self.may_route_to(table)) {
            tracing::warn!(
                table = name,
                "a record names a table that this route did not create, and goes to the main table"
            );
            target.sinks.lock().expect("not poisoned").insert(name.into(), None);
            return Ok(None);
        }
        if !is_listed {
            self.check_no_earlier_deliveries(name, &main.table).await?;
            self.list_route(&main.table, name).await?;
            self.refresh_main(target).await?;
        }
        let table = match existing {
            Some(table) => table,
            None => {
                let mut table = new_table(name, share)?;
                table.properties.insert(ROUTED_FROM.into(), self.config.table.clone());
                self.reload_after(name, self.lake.catalog.create(name, table).await?).await?
            }
        };
        Ok(Some(target.keep(self.open_sink(table).await?)))
    }

    pub(super) fn has_room_for(&self, name: &str, listed: &[String]) -> bool {
        let route = self.config.route.as_ref().expect("records were routed");
        route.names(name)
            || listed.iter().any(|listed| listed == name)
            || listed.iter().filter(|listed| !route.names(listed)).count() < route.max_tables
    }

    pub(super) fn may_route_to(&self, table: &Table) -> bool {
        self.config.route.as_ref().is_some_and(|route| route.names(&table.name))
            || table.property(ROUTED_FROM) == Some(&self.config.table)
    }

    /// The snapshot adds no file. It makes the commit fail if another table has been listed meanwhile.
    async fn list_route(&self, main: &Table, name: &str) -> Result<()> {
        let mut snapshot = NewSnapshot::new(&self.lake, Operation::Append);
        snapshot.properties.insert(format!("{ROUTE_PREFIX}{name}"), "true".into());
        require_committed(snapshot.commit(&self.lake, main, &self.lake.manifests()).await?)
    }
}
