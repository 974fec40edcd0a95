//! How many rows have rescued values, and in which fields.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use frazil_table::Table;
use frazil_table::manifest::Entry;
use frazil_table::parquet::FileReader;
use itertools::Itertools;
use serde::Serialize;
use serde::de::IgnoredAny;

use crate::{Pipeline, Result, columns};

/// Rescued fields are named from the newest rows that have any.
const SAMPLE_ROWS: u64 = 10_000;
const SAMPLE_FILES: usize = 32;
const MOST_FIELDS: usize = 20;

#[derive(Debug, Default, Serialize)]
pub struct RescuedStatus {
    pub rows: u64,
    pub sampled_rows: u64,
    /// The commonest paths among the sampled rows.
    pub fields: BTreeMap<String, u64>,
}

impl Pipeline {
    pub(super) async fn rescued_status(
        &self,
        table: &Table,
        data: &[Entry],
    ) -> Result<RescuedStatus> {
        let mut status = RescuedStatus::default();
        let Some(column) = table.schema().field_by_name_case_insensitive(columns::RESCUED) else {
            return Ok(status);
        };
        let rescued_rows = |entry: &Entry| {
            let metrics = entry.file.metrics.column(column.id);
            metrics.values.zip(metrics.nulls).map_or(0, |(values, nulls)| (values - nulls) as u64)
        };
        let with_rescued: Vec<_> = data
            .iter()
            .filter(|entry| rescued_rows(entry) > 0)
            .sorted_by_key(|entry| entry.sequence_number)
            .collect();
        status.rows = with_rescued.iter().map(|entry| rescued_rows(entry)).sum();

        for entry in with_rescued.into_iter().rev().take(SAMPLE_FILES) {
            let mut reader = FileReader::open(
                &self.lake.storage,
                &entry.file.path,
                entry.file.size,
                Some(&[column.id]),
            )
            .await?;
            while status.sampled_rows < SAMPLE_ROWS
                && let Some(rows) = reader.next().await?
            {
                let objects =
                    rows.columns().first().and_then(|objects| objects.as_string_opt::<i32>());
                objects.into_iter().flatten().flatten().for_each(|object| status.sample(object));
            }
        }
        status.fields = status
            .fields
            .into_iter()
            .sorted_by_key(|(_, rows)| std::cmp::Reverse(*rows))
            .take(MOST_FIELDS)
            .collect();
        Ok(status)
    }
}

impl RescuedStatus {
    fn sample(&mut self, object: &str) {
        if self.sampled_rows < SAMPLE_ROWS {
            self.sampled_rows += 1;
            for path in serde_json::from_str::<BTreeMap<String, IgnoredAny>>(object)
                .unwrap_or_default()
                .into_keys()
            {
                *self.fields.entry(path).or_default() += 1;
            }
        }
    }
}
