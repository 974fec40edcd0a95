//! Changes a column's type. The column gets a new field id, and every file is rewritten in the
//! commit that changes the schema, so that no snapshot shows it half done.

mod auto;
mod record;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use frazil_config::{Declared, nearest};
use frazil_table::deletes::DeleteIndex;
use frazil_table::manifest::{Content, DataFile, Manifests};
use frazil_table::rewrite::{Input, rewrite};
use frazil_table::schema::{self, type_name};
use frazil_table::snapshot::NewSnapshot;
use frazil_table::{Lake, Table};
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{FormatVersion, NestedField, NestedFieldRef, Operation, Schema};

pub(crate) use self::auto::{note_inferred_longs, widenable_ids};
pub(crate) use self::record::Retypes;
use crate::committed::Committed;
use crate::deadline::{HOUR_MS, Retries, require_committed};
use crate::recovery::check_adopted;
use crate::{Error, Pipeline, Remedy, Result, columns, evolve};

/// The new field's id leaves room for the columns that ingest adds meanwhile.
const ID_GAP: i32 = 1000;
/// As for a pending file: well before cleanup could take a rewritten file for litter.
const LONGEST_MS: i64 = 12 * HOUR_MS;

#[derive(Debug, Default, Clone)]
pub struct RetypeReport {
    pub from: String,
    pub files: u64,
    pub bytes: u64,
    /// Rescued values that went into the column.
    pub folded: u64,
    /// Values of the column that the new type cannot hold, and that went to `_rescued`.
    pub set_aside: u64,
    pub was_done_before: bool,
}

/// One retype, across its attempts to commit.
struct Job<'a> {
    pipeline: &'a Pipeline,
    old: NestedFieldRef,
    new: NestedFieldRef,
    /// As the user spelled it. `None` where Frazil chose it, and so may set no value aside.
    spelling: Option<&'a str>,
    base: Table,
    started: i64,
    /// By input, with the deletes that were applied.
    done: HashMap<String, Rewritten>,
}

struct Rewritten {
    deletes: Vec<Arc<DataFile>>,
    output: Option<Arc<DataFile>>,
    folded: u64,
    set_aside: u64,
}

impl Pipeline {
    /// `name` is the pipeline's main table or one that it routes to.
    pub async fn retype(
        &self,
        name: &str,
        column: &str,
        spelling: &str,
        dry_run: bool,
    ) -> Result<RetypeReport> {
        let declared: Declared = spelling.parse().map_err(Error::configure)?;
        let mut retries = Retries::new(&*self.lake.host);
        loop {
            let attempt = async {
                let table = self
                    .lake
                    .catalog
                    .load(name)
                    .await?
                    .ok_or_else(|| Error::configure("the table does not exist"))?;
                let old = self.check_retype(&table, column, &declared)?;
                if Retypes::of(&table)?.made(old.id, spelling) {
                    return Ok(RetypeReport { was_done_before: true, ..RetypeReport::default() });
                }
                Job::new(self, table, old, &declared, Some(spelling)).run(dry_run).await
            };
            match attempt.await {
                Ok(report) => return Ok(report),
                Err(error) => retries
                    .after(error)
                    .await
                    .map_err(|error| error.within(format!("table {name}")))?,
            }
        }
    }

    fn check_retype(
        &self,
        table: &Table,
        column: &str,
        declared: &Declared,
    ) -> Result<NestedFieldRef> {
        table.check_writable()?;
        let (schema, committed) = (table.schema(), Committed::read(table)?);
        if table.name == self.config.table {
            check_adopted(table, &committed)?;
        }
        let old = schema.field_by_name_case_insensitive(column).ok_or_else(|| {
            let hint = nearest(column, schema.field_id_to_name_map().values().map(String::as_str))
                .unwrap_or_default();
            Error::configure(format!("there is no column `{column}`; the nearest is `{hint}`"))
        })?;
        let refusal = match obstacle(table, old.id) {
            None if declared.has_nanoseconds()
                && table.metadata.format_version() < FormatVersion::V3 =>
            {
                Some("in nanoseconds needs Iceberg format 3")
            }
            obstacle => obstacle,
        };
        if let Some(why) = refusal {
            return Err(Error::configure(format!("`{column}` {why}")));
        }
        let retyped =
            schema::with_replaced(schema, &[(old.id, replacement(table, old, declared))])?;
        let agrees = evolve::missing_fields(&retyped, &self.config.columns.fields);
        agrees.map_err(|_| {
            Error::configure(format!(
                "`columns` declares another type for `{column}`; change that first"
            ))
        })?;
        Ok(old.clone())
    }
}

/// Why a column cannot get a new id.
fn obstacle(table: &Table, id: i32) -> Option<&'static str> {
    let schema = table.schema();
    let holds = |outer: i32, inner: i32| {
        schema.field_by_id(outer).is_some_and(|field| schema::contains(field, inner))
    };
    let own = schema.as_struct().fields().iter().filter(|field| columns::is_own(&field.name));
    let mut sources = table
        .metadata
        .partition_specs_iter()
        .flat_map(|spec| spec.fields())
        .map(|field| field.source_id);
    let mut sorted = table.metadata.default_sort_order().fields.iter().map(|field| field.source_id);
    let is_key_of = |field: &NestedFieldRef| matches!(&*field.field_type, iceberg::spec::Type::Map(map) if map.key_field.id == id);
    if own.into_iter().any(|own| holds(own.id, id)) {
        Some("is one of Frazil's own columns")
    } else if sources.any(|source| holds(id, source)) {
        Some("is or was a partition column, whose type the table's manifests depend on")
    } else if schema.identifier_field_ids().any(|key| holds(id, key)) {
        Some("is part of the table's key")
    } else if sorted.any(|source| source != id && holds(id, source)) {
        Some("holds a column that the table is sorted by; change `sort_by` first")
    } else {
        schema
            .field_id_to_fields()
            .values()
            .any(is_key_of)
            .then_some("is a map's key; retype the whole map")
    }
}

fn replacement(table: &Table, old: &NestedField, declared: &Declared) -> NestedFieldRef {
    let field = NestedField {
        doc: old.doc.clone(),
        ..NestedField::optional(0, &old.name, declared.of.clone())
    };
    schema::numbered(&field, &mut (table.last_field_id() + ID_GAP))
}

impl<'a> Job<'a> {
    fn new(
        pipeline: &'a Pipeline,
        base: Table,
        old: NestedFieldRef,
        declared: &Declared,
        spelling: Option<&'a str>,
    ) -> Self {
        Self {
            pipeline,
            new: replacement(&base, &old, declared),
            old,
            spelling,
            base,
            started: pipeline.now(),
            done: HashMap::new(),
        }
    }

    /// Catches up with the commits that land meanwhile.
    async fn run(mut self, dry_run: bool) -> Result<RetypeReport> {
        let (lake, mut table) = (&self.pipeline.lake, self.base.clone());
        let (manifests, mut retries) =
            (Manifests::new(lake.storage.clone()), Retries::new(&*lake.host));
        loop {
            let committed = Committed::read(&table)?;
            committed.check_not_rolled_back(&table, false)?;
            let (mut snapshot, report) = self.prepare(&table, &manifests, dry_run).await?;
            if dry_run || (self.spelling.is_none() && report.set_aside > 0) {
                return Ok(report);
            }
            if table.name == self.pipeline.config.table {
                // A rollback past this commit must be noticed, and an older release must not go on.
                let head = crate::committed::Head {
                    needs_format_2: true,
                    ..committed.next_head(&table, &snapshot, self.pipeline.now())
                };
                snapshot.properties.extend(Committed::properties(&head, &Default::default()));
            }
            if self.pipeline.now() - self.started > LONGEST_MS {
                return Err(Error::new(
                    Remedy::Retry,
                    "abandoned a retype that began over twelve hours ago",
                ));
            }
            let Err(failure) = require_committed(snapshot.commit(lake, &table, &manifests).await?)
            else {
                return Ok(report);
            };
            retries.after(failure.clone()).await?;
            let newer = lake.catalog.load(&table.name).await?;
            if newer
                .as_ref()
                .is_some_and(|newer| newer.schema().field_by_id(self.new.id) == Some(&self.new))
            {
                return Ok(report);
            }
            table = newer.filter(|newer| self.still_applies(newer)).ok_or(failure)?;
        }
    }

    fn still_applies(&self, table: &Table) -> bool {
        table.uuid() == self.base.uuid()
            && table.last_field_id() < self.new.id
            && table.schema().field_by_id(self.old.id) == Some(&self.old)
            && obstacle(table, self.old.id).is_none()
    }

    /// The change of schema, as yet without files.
    fn snapshot_for(&self, table: &Table) -> Result<NewSnapshot> {
        let schema: Schema =
            schema::with_replaced(table.schema(), &[(self.old.id, self.new.clone())])?;
        let mut snapshot = NewSnapshot::new(&self.pipeline.lake, Operation::Overwrite);
        snapshot.properties.extend([Retypes::of(table)?.property_with(
            self.old.id,
            self.new.id,
            self.spelling,
        )]);
        snapshot.change_schema(table, schema, (self.old.id, self.new.id));
        Ok(snapshot)
    }

    async fn prepare(
        &mut self,
        table: &Table,
        manifests: &Manifests,
        dry_run: bool,
    ) -> Result<(NewSnapshot, RetypeReport)> {
        let lake = &self.pipeline.lake;
        let mut snapshot = self.snapshot_for(table)?;
        let future = snapshot.preview(table)?;

        let live = manifests.live(table).await?;
        let index = DeleteIndex::new(&live, table);
        let data = live.iter().filter(|entry| entry.file.content == Content::Data);
        let inputs: Vec<_> = data
            .map(|entry| Input { entry: entry.clone(), deletes: index.files_for(entry) })
            .collect();
        let is_done = |input: &&Input| {
            self.done.get(&input.entry.file.path).is_some_and(|done| done.deletes == input.deletes)
        };
        let lake = if dry_run {
            Lake {
                storage: Arc::new(frazil_table::storage::Discarding(lake.storage.clone())),
                ..lake.clone()
            }
        } else {
            lake.clone()
        };
        let work: Vec<_> = inputs
            .iter()
            .filter(|input| !is_done(input))
            .map(|input| rewrite_one(lake.clone(), future.clone(), input.clone()))
            .collect();
        let cores = std::thread::available_parallelism().map_or(1, std::num::NonZero::get);
        let finished: Vec<_> =
            stream::iter(work).map(spawned).buffer_unordered(cores + 1).try_collect().await?;
        self.done.extend(finished);

        let mut report = RetypeReport {
            from: type_name(&self.old.field_type),
            files: inputs.len() as u64,
            ..RetypeReport::default()
        };
        for input in &inputs {
            let done = &self.done[&input.entry.file.path];
            snapshot.added.extend(done.output.clone());
            report.bytes += input.entry.file.size;
            (report.folded, report.set_aside) =
                (report.folded + done.folded, report.set_aside + done.set_aside);
        }
        snapshot.removed = live.iter().map(|entry| entry.file.clone()).collect();
        Ok((snapshot, report))
    }
}

/// On another core, but ended with its caller.
async fn spawned<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let mut task = tokio::task::JoinSet::new();
    task.spawn(work);
    task.join_next()
        .await
        .expect("just spawned")
        .map_err(|panic| Error::new(Remedy::Repair, panic.to_string()))?
}

async fn rewrite_one(lake: Lake, future: Table, input: Input) -> Result<(String, Rewritten)> {
    let (output, retypes) = crate::deadline::retrying(&*lake.host, || async {
        let retypes = Retypes::of(&future)?;
        Ok((rewrite(&lake, &future, std::slice::from_ref(&input), None, &retypes).await?, retypes))
    })
    .await?;
    let [folded, set_aside] =
        [&retypes.folded, &retypes.set_aside].map(|count| count.load(Ordering::Relaxed));
    Ok((
        input.entry.file.path.clone(),
        Rewritten { deletes: input.deletes, output: output.map(Arc::new), folded, set_aside },
    ))
}
