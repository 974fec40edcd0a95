//! Derived tables: SQL over the rows of the main one.
//!
//! Their rows and dead letters travel as routed rows do. The SQL itself is run by a [`Planner`]
//! from outside, so that a program without one need not hold DataFusion.

mod additions;
mod evaluate;
mod fill;
mod fit;
mod places;
mod rescued;
mod retract;
mod tables;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::{Field, Schema};

pub(crate) use self::evaluate::{Derivation, Derived};
pub use self::fill::Filled;
pub(crate) use self::tables::is_proven;
use crate::ingest::Deriver;

/// From the SQL and the schema of `source`.
pub type Plan = fn(&str, &Schema) -> Result<Box<dyn Projection>, String>;

#[derive(Clone, Copy)]
pub struct Planner {
    plan: Plan,
    pub(crate) deriver: Deriver,
}

impl Planner {
    pub fn new(plan: Plan) -> Self {
        Self { plan, deriver: Deriver::new() }
    }
}

pub trait Projection: Send + Sync {
    fn outline(&self) -> &Outline;

    /// The outline's columns, and for each row the source's that it is from. An error may quote
    /// values. Without rows, the columns may be any.
    fn apply(&self, rows: &RecordBatch) -> Result<(RecordBatch, UInt32Array), String>;
}

/// What the source's columns make of a statement. Paths and absent names are in lower case.
pub struct Outline {
    pub columns: Vec<Field>,
    /// Columns of the source, each with the members that lead to what is read of it.
    pub reads: Vec<Vec<String>>,
    /// Those of them by which it filters.
    pub chooses_by: Vec<Vec<String>>,
    /// Full names that the source has no column for, and that read as null.
    pub absent: Vec<String>,
}
