//! What unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// Makes a property test take the same cases on every run.
pub fn seeded_cases() -> Config {
    Config { rng_seed: RngSeed::Fixed(33), failure_persistence: None, ..Config::default() }
}
