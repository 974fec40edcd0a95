//! Delivers routed and derived rows to their tables, in the same way as dead letters: the main
//! table's commit names a list of what it owes, and each table records the last delivery it got.

use std::collections::BTreeMap;

use frazil_ledger::{Cause, format};
use frazil_table::catalog::Change;
use frazil_table::{Lake, Table, in_parallel};
use iceberg::TableUpdate;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::files::{Arrival, data_files};
use super::outbox::Delivery;
use super::select::Selection;
use crate::committed::{Committed, OwedList};
use crate::deadline::require_committed;
use crate::{Error, Pipeline, Remedy, Result};

/// Marks a dropped table, by its UUID, whose rows the operator has given up on.
const ABANDONED_PREFIX: &str = "frazil.abandoned.";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Owed {
    pub tables: Vec<Debt>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Debt {
    pub table: String,
    pub uuid: Uuid,
    pub arrivals: Vec<Arrival>,
}

impl format::Stored for Owed {
    fn format(&self) -> u32 {
        2
    }
}

impl Owed {
    pub(super) async fn store_for(
        lake: &Lake,
        main: &Table,
        selection: &Selection,
    ) -> Result<Option<(Self, OwedList)>> {
        let mut debts: BTreeMap<_, Vec<Arrival>> = BTreeMap::new();
        for taken in &selection.taken {
            for routed in
                taken.result.routed.iter().filter(|routed| !is_abandoned(main, routed.uuid))
            {
                let arrivals = in_parallel(
                    taken.arrivals(&routed.files).map(|arrival| renewed(lake, arrival)),
                )
                .await?;
                debts.entry((routed.table.clone(), routed.uuid)).or_default().extend(arrivals);
            }
        }
        let owed = Self {
            tables: debts
                .into_iter()
                .map(|((table, uuid), arrivals)| Debt { table, uuid, arrivals })
                .collect(),
        };
        if owed.tables.is_empty() {
            return Ok(None);
        }
        let list = owed.store(lake, main).await?;
        Ok(Some((owed, list)))
    }

    async fn store(&self, lake: &Lake, main: &Table) -> Result<OwedList> {
        let path = format!("{}/{}.owed.json", main.metadata_folder(), lake.host.uuid());
        lake.storage.put(&path, format::encode(self).into()).await?;
        Ok(OwedList { path })
    }

    pub async fn read(lake: &Lake, list: &OwedList) -> Result<Self> {
        Ok(format::decode(&list.path, &lake.storage.get(&list.path, None).await?)?)
    }

    pub fn arrivals(&self) -> impl Iterator<Item = &Arrival> {
        self.tables.iter().flat_map(|debt| &debt.arrivals)
    }
}

fn is_abandoned(main: &Table, table: Uuid) -> bool {
    main.property(&format!("{ABANDONED_PREFIX}{table}")).is_some()
}

/// An old file is copied, so that no cleanup which missed it in the ledger can take it.
async fn renewed(lake: &Lake, mut arrival: Arrival) -> Result<Arrival> {
    if std::mem::take(&mut arrival.too_old) {
        let bytes = lake.storage.get(&arrival.file.path, None).await?;
        let folder = arrival.file.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        arrival.file.path = format!("{folder}/{}.parquet", lake.host.uuid());
        lake.storage.put(&arrival.file.path, bytes).await?;
    }
    Ok(arrival)
}

impl Pipeline {
    /// One table's failure does not keep the others waiting.
    pub(super) async fn deliver_owed(
        &self,
        main: &Table,
        list: &OwedList,
        delivery: Delivery<'_>,
    ) -> Result<()> {
        let owed = Owed::read(&self.lake, list).await?;
        let mut outcome = Ok(());
        for debts in owed.tables.chunks(4) {
            let deliveries =
                debts.iter().filter(|debt| !is_abandoned(main, debt.uuid)).map(async |debt| {
                    self.pay(debt, delivery)
                        .await
                        .map_err(|error| error.within(format!("table {}", debt.table)))
                });
            outcome =
                futures::future::join_all(deliveries).await.into_iter().fold(outcome, Result::and);
        }
        outcome
    }

    async fn pay(&self, debt: &Debt, delivery: Delivery<'_>) -> Result<()> {
        loop {
            let started = self.now();
            let table = self.lake.catalog.load(&debt.table).await?.filter(|table| table.uuid() == debt.uuid).ok_or_else(|| {
                let message = "it was dropped or replaced while rows were on their way to it. Run `frazil reset --accept-loss` to go on without them";
                Error::new(Remedy::Resolve(Cause::TableReplaced), message)
            })?;
            if delivery.has_reached(&table)? {
                return Ok(());
            }
            table.check_writable()?;
            if !self.widen_for(&table, &debt.arrivals).await? {
                return delivery
                    .commit(
                        &self.lake,
                        &table,
                        data_files(&self.lake, &table, &debt.arrivals).await?,
                        started,
                    )
                    .await;
            }
        }
    }

    /// Gives up on the routed rows whose table has been dropped or whose file is gone, and counts them.
    pub(crate) async fn write_off_lost_routes(&self, dry_run: bool) -> Result<u64> {
        let pending = self.ledger.pending(usize::MAX).await?.results;
        let Some(main) = self.load_table().await? else { return Ok(0) };
        let (mut properties, mut lost_rows) = (std::collections::HashMap::new(), 0);
        let mut awaited: BTreeMap<(String, Uuid), u64> = BTreeMap::new();
        for routed in pending.iter().flat_map(|result| &result.routed) {
            *awaited.entry((routed.table.clone(), routed.uuid)).or_default() +=
                routed.files.iter().map(|file| file.rows).sum::<u64>();
        }
        for (sequence_number, list) in Committed::read(&main)?.owed {
            let (mut owed, before) = (Owed::read(&self.lake, &list).await?, lost_rows);
            for debt in &mut owed.tables {
                for arrival in std::mem::take(&mut debt.arrivals) {
                    if super::outbox::is_missing(&self.lake, &arrival.file).await? {
                        lost_rows += arrival.file.rows;
                    } else {
                        *awaited.entry((debt.table.clone(), debt.uuid)).or_default() +=
                            arrival.file.rows;
                        debt.arrivals.push(arrival);
                    }
                }
            }
            if lost_rows > before && !dry_run {
                properties.extend([owed.store(&self.lake, &main).await?.property(sequence_number)]);
            }
        }
        for ((name, uuid), rows) in
            awaited.into_iter().filter(|((_, uuid), _)| !is_abandoned(&main, *uuid))
        {
            if self.lake.catalog.load(&name).await?.is_none_or(|table| table.uuid() != uuid) {
                properties.insert(format!("{ABANDONED_PREFIX}{uuid}"), name);
                lost_rows += rows;
            }
        }
        if !dry_run && !properties.is_empty() {
            let mut change = Change::on_refs_of(&main);
            change.updates.push(TableUpdate::SetProperties { updates: properties });
            require_committed(self.lake.catalog.commit(&main, change).await?)?;
        }
        Ok(lost_rows)
    }
}
