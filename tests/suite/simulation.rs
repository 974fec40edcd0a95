//! Runs the deterministic simulation of `tests/src/simulation`.

use frazil_tests::scale;
use frazil_tests::simulation::{run_seed, run_seeds};

#[test]
fn every_record_lands_once_under_every_fault() {
    let first = scale("FRAZIL_TEST_FIRST_SEED", 0);
    run_seeds(first..first + scale("FRAZIL_TEST_SEEDS", 500));
}

#[test]
fn a_seed_always_plays_out_the_same() {
    for seed in 0..5 {
        assert_eq!(run_seed(seed), run_seed(seed));
    }
}
