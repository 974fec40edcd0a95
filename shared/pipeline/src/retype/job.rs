//! Rewrites all of a table's files for a new column, catching up with the commits that land meanwhile.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use frazil_table::deletes::DeleteIndex;
use frazil_table::manifest::{Content, DataFile, Manifests};
use frazil_table::rewrite::{Input, rewrite};
use frazil_table::schema::{self, type_name};
use frazil_table::snapshot::NewSnapshot;
use frazil_table::{Lake, Table};
use iceberg::spec::{NestedFieldRef, Operation};

use super::{RetypeReport, Retypes, obstacle};
use crate::committed::{Committed, Head};
use crate::cores::on_all_cores;
use crate::deadline::{Retries, check_not_abandoned, require_committed, retrying};
use crate::{Pipeline, Result};

pub(super) enum Edit<'a> {
    Retype {
        old: NestedFieldRef,
        /// As the user spelled it. `None` where Frazil chose it, and so may set no value aside.
        spelling: Option<&'a str>,
    },
    Fill {
        json: String,
        property: (String, String),
    },
}

pub(super) struct Job<'a> {
    pub pipeline: &'a Pipeline,
    new: NestedFieldRef,
    edit: Edit<'a>,
    pub base: Table,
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

impl<'a> Job<'a> {
    pub fn new(pipeline: &'a Pipeline, base: Table, new: NestedFieldRef, edit: Edit<'a>) -> Self {
        Self { pipeline, new, edit, base, started: pipeline.now(), done: HashMap::new() }
    }

    pub async fn run(mut self, dry_run: bool) -> Result<RetypeReport> {
        let (lake, mut table) = (&self.pipeline.lake, self.base.clone());
        let (manifests, mut retries) = (lake.manifests(), Retries::new(&*lake.host));
        loop {
            let committed = Committed::read(&table)?;
            committed.check_not_rolled_back(&table, false)?;
            let (mut snapshot, report) = self.prepare(&table, &manifests, dry_run).await?;
            if dry_run
                || (matches!(self.edit, Edit::Retype { spelling: None, .. })
                    && report.set_aside > 0)
            {
                return Ok(report);
            }
            if table.name == self.pipeline.config.table {
                // A rollback past this commit must be noticed, and an older release must not go on.
                let head = Head {
                    needs_format_2: true,
                    ..committed.next_head(&table, &snapshot, self.pipeline.now())
                };
                snapshot.properties.extend(Committed::properties(&head, &Default::default()));
            }
            check_not_abandoned(&*lake.host, self.started)?;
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
            && match &self.edit {
                Edit::Retype { old, .. } => {
                    table.schema().field_by_id(old.id) == Some(old)
                        && obstacle(table, old.id).is_none()
                }
                Edit::Fill { property: (key, _), .. } => {
                    table.schema() == self.base.schema()
                        && table.property(key) == self.base.property(key)
                }
            }
    }

    /// The change of schema, as yet without files.
    pub fn snapshot_for(&self, table: &Table) -> Result<NewSnapshot> {
        let (new, retypes) = (&self.new, Retypes::of(table)?);
        let mut snapshot = NewSnapshot::new(&self.pipeline.lake, Operation::Overwrite);
        let old = match &self.edit {
            Edit::Retype { old, spelling } => {
                snapshot.properties.extend([retypes.property_with(old.id, new.id, *spelling)]);
                Some(old)
            }
            Edit::Fill { json, property } => {
                snapshot
                    .properties
                    .extend([retypes.property_with_fill((new.id, json.clone())), property.clone()]);
                // A declared column is there before its source has it, and is empty.
                table.schema().field_by_name_case_insensitive(&new.name)
            }
        };
        if let Some(old) = old {
            let schema = schema::with_replaced(table.schema(), &[(old.id, new.clone())])?;
            snapshot.change_schema(table, schema, (old.id, new.id));
        } else {
            let schema = schema::with_fields(table.schema(), new.id - 1, [(None, new.clone())])?;
            snapshot.schema_change = Some(schema::adopt(table, schema));
        }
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
        let finished = on_all_cores(work, 1).await?;
        self.done.extend(finished);

        let mut report = RetypeReport {
            from: match &self.edit {
                Edit::Retype { old, .. } => type_name(&old.field_type),
                Edit::Fill { .. } => String::new(),
            },
            files: inputs.len() as u64,
            ..RetypeReport::default()
        };
        for input in &inputs {
            let done = &self.done[&input.entry.file.path];
            snapshot.added.extend(done.output.clone());
            report.bytes += input.entry.file.size;
            report.folded += done.folded;
            report.set_aside += done.set_aside;
        }
        snapshot.removed = live.iter().map(|entry| entry.file.clone()).collect();
        Ok((snapshot, report))
    }
}

async fn rewrite_one(lake: Lake, future: Table, input: Input) -> Result<(String, Rewritten)> {
    let (output, retypes) = retrying(&*lake.host, || async {
        let retypes = Retypes::of(&future)?;
        Ok((rewrite(&lake, &future, std::slice::from_ref(&input), None, &retypes).await?, retypes))
    })
    .await?;
    let [folded, set_aside] =
        [&retypes.folded, &retypes.set_aside].map(|count| count.load(Ordering::Relaxed));
    Ok((
        input.entry.file.path.clone(),
        Rewritten {
            deletes: input.deletes,
            output: output.map(|output| output.file.into()),
            folded,
            set_aside,
        },
    ))
}
