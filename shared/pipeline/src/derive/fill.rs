//! Derives from the main table's rows what a derived table lacks.
//!
//! Once the main table owes nothing, ingest will never again derive from a row that it holds. So
//! a fill of those rows needs to be kept apart only from other fills.

use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch, StringArray, UInt32Array};
use arrow_select::filter::filter_record_batch;
use arrow_select::take::take_record_batch;
use frazil_config::Derive;
use frazil_table::Table;
use frazil_table::parquet::FileFormat;
use frazil_table::scan::Scan;

use super::additions::{Additions, FILLED};
use super::places::{Place, Places};
use super::{Derivation, Derived};
use crate::columns::by_names;
use crate::committed::Committed;
use crate::deadline::retrying;
use crate::{Deadline, Error, Pipeline, Remedy, Result, columns};

#[derive(Debug, Default, Clone, Copy)]
pub struct Filled {
    pub rows: u64,
    /// All that fail now, be they dead letters already.
    pub dead_letters: u64,
}

/// The records that a table has already.
struct Held {
    places: Places,
    /// Another writer's rows cannot be recognised, and so are taken by the first fill only.
    was_filled: bool,
}

impl Held {
    fn has(&self, place: Option<Place>) -> bool {
        place.map_or(self.was_filled, |place| self.places.contains(place))
    }
}

impl Pipeline {
    pub async fn fill_derived(&self, derive: &Derive, dry_run: bool) -> Result<Filled> {
        let filled = retrying(&*self.lake.host, || self.try_fill(derive, dry_run)).await;
        filled.map_err(|error| error.within(format!("table {}", derive.table)))
    }

    async fn try_fill(&self, derive: &Derive, dry_run: bool) -> Result<Filled> {
        let (lake, started) = (&self.lake, self.now());
        let main = self.main_without_debts(dry_run).await?;
        let ids = Vec::from_iter(main.schema().as_struct().fields().iter().map(|field| field.id));
        let scan = Scan::new(lake, &main, &ids, Default::default())?;
        let derivation = self.derivation(derive, &scan.format.arrow)?;
        let (table, format) = self.table_to_fill(derive, &derivation, &main, dry_run).await?;
        let letters = lake.catalog.load(&derive.dead_letter_table()).await?;
        let (present, known_failures) =
            (self.held_by(table.as_ref()).await?, self.held_by(letters.as_ref()).await?);
        let mut rows = table.filter(|_| !dry_run).map(Additions::to);
        let (mut new_letters, mut report) = (None, Filled::default());
        let (mut examined, mut failing) = (Places::default(), Places::default());

        let live = lake.manifests().live(&main).await?;
        for piece in scan.pieces(&live, 1) {
            let mut reader = scan.open(&piece).await?;
            while let Some(source) = reader.next().await? {
                let places = self.places(&source);
                examined.extend(places.iter().copied());
                let is_lacking = places.into_iter().map(|place| !present.has(place));
                let source =
                    filter_record_batch(&source, &BooleanArray::new(is_lacking.collect(), None))?;
                let Derived { rows: derived, mut failures, .. } =
                    derivation.derive(&source, &format)?;
                report.rows += derived.num_rows() as u64;
                report.dead_letters += failures.len() as u64;
                let Some(rows) = &mut rows else { continue };
                rows.add(self, derived).await?;

                if failures.is_empty() {
                    continue;
                }
                let places = self.places(&source);
                failing.extend(failures.iter().map(|(row, _)| places[*row as usize]));
                failures.retain(|(row, _)| !known_failures.has(places[*row as usize]));
                if !failures.is_empty() {
                    let letters = match &mut new_letters {
                        Some(letters) => letters,
                        none => none.insert(self.letters_to_fill(derive, letters.as_ref()).await?),
                    };
                    letters.add(self, as_dead_letters(&source, &failures, &letters.table)?).await?;
                }
            }
        }
        for additions in rows.into_iter().chain(new_letters) {
            additions.commit(self, started).await?;
        }
        if !dry_run {
            self.retract(&derive.dead_letter_table(), |place| {
                examined.contains(place) && !failing.contains(place)
            })
            .await?;
        }
        Ok(report)
    }

    async fn held_by(&self, table: Option<&Table>) -> Result<Held> {
        let was_filled = table.is_some_and(|table| table.property(FILLED).is_some());
        Ok(Held { places: self.places_in(table).await?, was_filled })
    }

    async fn main_without_debts(&self, dry_run: bool) -> Result<Table> {
        if !dry_run {
            self.commit(Deadline::NONE).await?;
        }
        let main = self.load_table().await?.ok_or_else(|| {
            Error::configure(format!(
                "{}, which it is derived from, does not exist",
                self.config.table
            ))
        })?;
        let committed = Committed::read(&main)?;
        committed.check_not_rolled_back(&main, false)?;
        match committed.owed.is_empty() || dry_run {
            true => Ok(main),
            false => Err(Error::new(Remedy::Retry, "rows are on their way to it")),
        }
    }

    /// `read` is the version whose dead letters are known.
    async fn letters_to_fill(&self, derive: &Derive, read: Option<&Table>) -> Result<Additions> {
        let table = self.dead_letter_table(&derive.dead_letter_table()).await?;
        match table.property(FILLED) == read.and_then(|read| read.property(FILLED)) {
            true => Ok(Additions::to(table)),
            false => Err(Error::new(Remedy::Retry, "it was filled meanwhile")),
        }
    }

    async fn table_to_fill(
        &self,
        derive: &Derive,
        derivation: &Derivation,
        main: &Table,
        dry_run: bool,
    ) -> Result<(Option<Table>, FileFormat)> {
        if dry_run {
            return self.preview_derived_table(derive, derivation, &[]).await;
        }
        let table = self.derived_table(derive, derivation, main, &[]).await?;
        let format = FileFormat::of(&table)?;
        Ok((Some(table), format))
    }
}

/// They have no `value`, which the main table does not keep.
fn as_dead_letters(
    source: &RecordBatch,
    failures: &[(u32, String)],
    table: &Table,
) -> Result<RecordBatch> {
    let rows = take_record_batch(
        source,
        &UInt32Array::from_iter_values(failures.iter().map(|(row, _)| *row)),
    )?;
    let errors = Arc::new(StringArray::from_iter_values(failures.iter().map(|(_, why)| why)));
    let own = rows
        .schema_ref()
        .fields()
        .iter()
        .zip(rows.columns())
        .filter(|(field, _)| columns::is_own(field.name()));
    let named = own
        .map(|(field, column)| (field.name().as_str(), column.clone()))
        .chain([(columns::ERROR, errors as _)]);
    by_names(
        &RecordBatch::try_from_iter(named)?,
        &FileFormat::new(table.schema(), &Default::default())?,
    )
}
