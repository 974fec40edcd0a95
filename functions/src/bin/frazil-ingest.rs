//! The ingest function, without a SQL engine.

fn main() -> std::process::ExitCode {
    frazil_functions::ingest::serve(None)
}
