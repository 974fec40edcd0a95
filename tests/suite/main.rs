//! Tests of the whole product, in one binary so that it is linked once. Run them with `tests/run`.

mod adoption;
mod catalogs;
mod chaos;
mod check;
mod cleanup;
mod common;
mod compaction;
mod debezium;
mod delivery;
mod derived;
mod end_to_end;
mod events;
mod existing_tables;
mod formats;
mod holes;
mod jobs;
mod json_parity;
mod kafka_logins;
mod kafka_run;
mod ledger;
mod lines;
mod mirrors;
mod monitoring;
mod parquet_files;
mod partitioning;
mod queries;
mod rebuild;
mod redriving;
mod retyping;
mod rollbacks;
mod routing;
mod scale;
mod serving;
mod shaping;
mod simulation;
mod stops;
mod turns;
mod upserts;
mod values;
mod views;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
