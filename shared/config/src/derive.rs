//! `[[pipeline.derive]]`: a further table from the same records.

use crate::address::{dead_letter_table, table_name};
use crate::section::Section;
use crate::{CatalogTraits, Maintenance, PartitionTerm};

#[derive(Debug, Clone)]
pub struct Derive {
    pub table: String,
    pub sql: String,
    pub partition_by: Option<Vec<PartitionTerm>>,
    pub maintenance: Maintenance,
}

impl Derive {
    pub(crate) fn read(mut section: Section, catalog: CatalogTraits) -> Option<Self> {
        let table = section
            .key("table", "`namespace.name`.")
            .required("silver.cleaned_trips")
            .text_as(|text| table_name(text, catalog.on_aws));
        let sql = section
            .key("sql", "A projection and a filter of `source`, which has the rows of the pipeline's own table.")
            .required("SELECT id, amount FROM source WHERE amount > 0")
            .text();
        let partition_by = PartitionTerm::read_all(&mut section, &[]);
        let maintenance = Maintenance::read(&mut section, catalog);
        section.finish();
        Some(Self { table: table?, sql: sql?, partition_by, maintenance })
    }

    pub fn dead_letter_table(&self) -> String {
        dead_letter_table(&self.table)
    }

    /// Its own, and that of its dead letters.
    pub fn tables(&self) -> [String; 2] {
        [self.table.clone(), self.dead_letter_table()]
    }
}
