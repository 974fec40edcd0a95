//! The ingest function for configs with `[[pipeline.derive]]`.

fn main() -> std::process::ExitCode {
    frazil_functions::ingest::serve(Some(frazil_sql::derive::planner()))
}
