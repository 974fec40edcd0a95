//! Tests of the whole product, in one binary so that it is linked once. Run them with `tests/run`.

mod adoption;
mod chaos;
mod cleanup;
mod compaction;
mod delivery;
mod end_to_end;
mod events;
mod existing_tables;
mod holes;
mod json_parity;
mod kafka_run;
mod ledger;
mod lines;
mod parquet_files;
mod partitioning;
mod rebuild;
mod rollbacks;
mod scale;
mod simulation;
mod stops;
mod values;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
