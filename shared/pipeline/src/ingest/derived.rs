//! A batch's rows and dead letters for each derived table.

use std::sync::Arc;

use frazil_config::Derive;
use frazil_table::Table;
use futures::future::BoxFuture;

use super::dead_letters::letters_for;
use super::files::{Outlet, Portion};
use super::{Ingested, Input, Rows, Target};
use crate::columns::by_names;
use crate::derive::{Derivation, Derived, is_proven};
use crate::{Pipeline, Result, columns};

/// A derived table that is ready for the rows of one schema of the main table.
pub(super) struct Prepared {
    derivation: Derivation,
    outlet: Arc<Outlet>,
}

type Deriving<'a, 'b> = BoxFuture<'b, Result<Vec<Portion<'a>>>>;

/// Ingest reaches the work of deriving only through this, so the linker leaves it out of a
/// function that has no SQL engine. It would be a quarter of that binary.
#[derive(Clone, Copy)]
pub(crate) struct Deriver(
    for<'a, 'b> fn(&'b Pipeline, &'b Target, &'b Input<'a>, &'b mut Rows<'a>) -> Deriving<'a, 'b>,
);

impl Deriver {
    pub fn new() -> Self {
        Self(derive_each)
    }
}

fn derive_each<'a, 'b>(
    pipeline: &'b Pipeline,
    target: &'b Target,
    input: &'b Input<'a>,
    main: &'b mut Rows<'a>,
) -> Deriving<'a, 'b> {
    Box::pin(async move {
        let mut portions = Vec::new();
        for derive in &pipeline.config.derived {
            let counts = pipeline.derive_one(derive, target, input, main, &mut portions).await;
            main.counts +=
                counts.map_err(|error| error.within(format!("table {}", derive.table)))?;
        }
        Ok(portions)
    })
}

impl Pipeline {
    /// `main` are the main table's rows, whose counts get those of the derived tables.
    pub(super) async fn derive_all<'a>(
        &self,
        target: &Target,
        input: &Input<'a>,
        main: &mut Rows<'a>,
    ) -> Result<Vec<Portion<'a>>> {
        if self.config.derived.is_empty() || main.accepted.is_empty() {
            return Ok(Vec::new());
        }
        (self.planner()?.deriver.0)(self, target, input, main).await
    }

    async fn derive_one<'a>(
        &self,
        derive: &Derive,
        target: &Target,
        input: &Input<'a>,
        main: &Rows<'a>,
        portions: &mut Vec<Portion<'a>>,
    ) -> Result<Ingested> {
        let mut counts = Ingested::default();
        let failures = match self.prepared(derive, target, main).await? {
            Ok(prepared) => {
                let Derived { rows, origins, failures } =
                    prepared.derivation.derive(&main.rows, &prepared.outlet.format)?;
                counts.derived_rows = origins.len() as u64;
                let records = origins.iter().map(|row| main.accepted[*row as usize]).collect();
                portions.push(Portion::new(prepared.outlet.clone(), rows, records));
                failures
            }
            Err(why) => (0..main.accepted.len() as u32).map(|row| (row, why.clone())).collect(),
        };
        counts.derived_dead_letters = failures.len() as u64;
        let rejected = Vec::from_iter(
            failures.into_iter().map(|(row, why)| (main.accepted[row as usize], why)),
        );
        if let Some((letters, of)) = letters_for(input, &rejected)? {
            let outlet = self.letter_outlet(derive, target).await?;
            portions.push(Portion::new(
                outlet.clone(),
                by_names(&letters, &outlet.format)?,
                of.records,
            ));
        }
        Ok(counts)
    }

    /// The inner error is why no row can be derived from these records, through no fault of the SQL's.
    async fn prepared(
        &self,
        derive: &Derive,
        target: &Target,
        main: &Rows<'_>,
    ) -> Result<std::result::Result<Arc<Prepared>, String>> {
        let source = main.rows.schema_ref();
        let known = target.derived.lock().expect("not poisoned").get(&derive.table).cloned();
        if let Some(known) = known.filter(|known| known.derivation.source == *source) {
            return Ok(Ok(known));
        }
        let seen = &main.inferred.names_seen;
        if seen.is_empty() && source.fields().iter().all(|field| columns::is_own(field.name())) {
            return Ok(Err(NO_COLUMNS.into()));
        }
        let derivation = match self.derivation(derive, source) {
            // As when an odd first value has given a new column its type.
            Err(error)
                if is_proven(derive, self.lake.catalog.load(&derive.table).await?.as_ref()) =>
            {
                return Ok(Err(error.message));
            }
            derivation => derivation?,
        };
        let table = self.derived_table(derive, &derivation, &target.main().table, seen).await?;
        let prepared = Arc::new(Prepared { derivation, outlet: outlet(table)? });
        target.derived.lock().expect("not poisoned").insert(derive.table.clone(), prepared.clone());
        Ok(Ok(prepared))
    }

    async fn letter_outlet(&self, derive: &Derive, target: &Target) -> Result<Arc<Outlet>> {
        let name = derive.dead_letter_table();
        if let Some(known) = target.derived_letters.lock().expect("not poisoned").get(&name) {
            return Ok(known.clone());
        }
        let table = self.dead_letter_table(&name).await?;
        self.check_no_deliveries_in(&table, &target.main().table)?;
        let outlet = outlet(table)?;
        target.derived_letters.lock().expect("not poisoned").insert(name, outlet.clone());
        Ok(outlet)
    }
}

const NO_COLUMNS: &str = "neither it nor any record before it has a field for the SQL to read";

fn outlet(table: Table) -> Result<Arc<Outlet>> {
    let format = frazil_table::parquet::FileFormat::of(&table)?;
    Ok(Outlet::new(table, format)?.into())
}
