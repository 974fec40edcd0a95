//! What other engines and unlucky operators do meanwhile. Each act takes no time.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray, new_null_array};
use fastrand::Rng;
use frazil_table::catalog::{Change, Outcome};
use frazil_table::manifest::{Content, DataFile};
use frazil_table::parquet::{FileFormat, FileReader};
use frazil_table::snapshot::NewSnapshot;
use frazil_table::writer::{TableWriter, store};
use frazil_table::{Lake, Result, Table, schema};
use iceberg::TableUpdate;
use iceberg::metadata_columns::{
    RESERVED_FIELD_ID_DELETE_FILE_PATH, RESERVED_FIELD_ID_DELETE_FILE_POS,
};
use iceberg::spec::{
    MAIN_BRANCH, NestedField, NestedFieldRef, Operation, PrimitiveType, SnapshotReference,
    SnapshotRetention,
};

use super::actors::{Simulation, pause};
use super::scenario::{Meddling, TABLE};
use super::services::at_once;
use super::world::Link;

impl Simulation {
    pub async fn meddler(&self) {
        let (mut rng, mut backup) = (self.world.rng(), None);
        let lake = Link { world: self.world.clone(), crashed: None }.lake(false);
        for _ in 0..8 {
            pause(&mut rng).await;
            let Some(act) = rng.choice(self.scenario.meddling.iter().copied()) else { return };
            match act {
                Meddling::BackUpLedger => backup = Some(self.world.state().ledger.clone()),
                Meddling::WipeLedger | Meddling::RestoreLedger => {
                    self.world.state().ledger = backup
                        .clone()
                        .filter(|_| act == Meddling::RestoreLedger)
                        .unwrap_or_default();
                    self.history().has_lost = true;
                }
                _ => at_once(self.change_table(&lake, act, &mut rng)).unwrap(),
            }
        }
    }

    async fn change_table(&self, lake: &Lake, act: Meddling, rng: &mut Rng) -> Result<()> {
        let Some(table) = lake.catalog.load(TABLE).await? else { return Ok(()) };
        let older: Vec<_> =
            table.ancestry().skip(1).map(|snapshot| snapshot.snapshot_id()).collect();
        let mut change = Change::to(&table);
        match act {
            Meddling::Append => return append_blank_row(lake, &table).await,
            Meddling::DeleteByPosition | Meddling::DeleteByValue => {
                return self.delete_row(lake, &table, act, rng).await;
            }
            Meddling::AddColumn => {
                let field = NestedField::optional(
                    0,
                    format!("x{}", rng.u32(..)),
                    PrimitiveType::Long.into(),
                );
                let schema = schema::with_fields(
                    table.schema(),
                    table.metadata.last_column_id(),
                    [(None, field.into())],
                )?;
                change.updates.extend([
                    TableUpdate::AddSchema { schema },
                    TableUpdate::SetCurrentSchema { schema_id: -1 },
                ]);
            }
            Meddling::ExpireAll => {
                let untagged = older
                    .into_iter()
                    .filter(|id| table.refs.values().all(|reference| reference.snapshot_id != *id));
                change
                    .updates
                    .push(TableUpdate::RemoveSnapshots { snapshot_ids: untagged.collect() });
            }
            Meddling::Tag => {
                let Some(snapshot_id) = rng.choice(older) else { return Ok(()) };
                let reference = SnapshotReference::new(
                    snapshot_id,
                    SnapshotRetention::Tag { max_ref_age_ms: None },
                );
                change
                    .updates
                    .push(TableUpdate::SetSnapshotRef { ref_name: "tag".into(), reference });
            }
            _ => {
                let Some(snapshot_id) = rng.choice(older) else { return Ok(()) };
                let reference =
                    SnapshotReference { snapshot_id, ..table.refs[MAIN_BRANCH].clone() };
                change
                    .updates
                    .push(TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.into(), reference });
                self.history().has_lost = true;
            }
        }
        assert!(matches!(lake.catalog.commit(&table, change).await?, Outcome::Committed));
        Ok(())
    }

    async fn delete_row(
        &self,
        lake: &Lake,
        table: &Table,
        act: Meddling,
        rng: &mut Rng,
    ) -> Result<()> {
        let mut live = lake.manifests().live(table).await?;
        live.retain(|entry| entry.file.content == Content::Data);
        let Some(victim) = rng.choice(live).map(|entry| entry.file) else { return Ok(()) };
        let id_field = table.schema().field_by_name("id").unwrap();
        let rows = FileReader::open(&lake.storage, &victim.path, victim.size, Some(&[id_field.id]))
            .await?
            .next()
            .await?
            .unwrap();
        let position = rng.usize(..rows.num_rows());
        let Some(id) = rows.column(0).as_primitive::<Int64Type>().iter().nth(position).flatten()
        else {
            return Ok(());
        };

        let long = |value| Arc::new(Int64Array::from(vec![value])) as ArrayRef;
        let (content, fields, columns): (_, Vec<NestedFieldRef>, _) = match act {
            Meddling::DeleteByValue => {
                (Content::EqualityDeletes, vec![id_field.clone()], vec![long(id)])
            }
            _ => {
                let path = NestedField::required(
                    RESERVED_FIELD_ID_DELETE_FILE_PATH,
                    "file_path",
                    PrimitiveType::String.into(),
                );
                let pos = NestedField::required(
                    RESERVED_FIELD_ID_DELETE_FILE_POS,
                    "pos",
                    PrimitiveType::Long.into(),
                );
                (
                    Content::PositionDeletes,
                    vec![path.into(), pos.into()],
                    vec![Arc::new(StringArray::from(vec![&*victim.path])), long(position as i64)],
                )
            }
        };
        let format = FileFormat::of_fields(fields)?;
        let file = format.encode(&RecordBatch::try_new(format.arrow.clone(), columns)?)?;
        let (path, equality_ids) = (
            store(lake, table, &file).await?,
            (content == Content::EqualityDeletes).then(|| vec![id_field.id.into()]),
        );
        let deletes = DataFile {
            content,
            path,
            rows: 1,
            size: file.size,
            equality_ids,
            metrics: Default::default(),
            ..(*victim).clone()
        };
        self.history().deleted.insert(id);
        commit(lake, table, Operation::Delete, vec![deletes.into()]).await
    }
}

async fn append_blank_row(lake: &Lake, table: &Table) -> Result<()> {
    let writer = TableWriter::new(lake, table)?;
    let columns = writer
        .format
        .arrow
        .fields()
        .iter()
        .map(|field| new_null_array(field.data_type(), 1))
        .collect();
    let files =
        writer.regroup(&[RecordBatch::try_new(writer.format.arrow.clone(), columns)?]).await?;
    commit(lake, table, Operation::Append, files).await
}

async fn commit(
    lake: &Lake,
    table: &Table,
    operation: Operation,
    added: Vec<Arc<DataFile>>,
) -> Result<()> {
    let snapshot = NewSnapshot { added, ..NewSnapshot::new(lake, operation) };
    assert!(matches!(snapshot.commit(lake, table, &lake.manifests()).await?, Outcome::Committed));
    Ok(())
}
