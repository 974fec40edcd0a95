//! Started by `fuzz/run`.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<String> =
    LazyLock::new(|| std::env::var("FRAZIL_FUZZ_TARGET").expect("set by fuzz/run"));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    frazil_fuzz::run(&TARGET, input);
});
