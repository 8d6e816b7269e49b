//! What unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// A configuration under which a property test takes the same cases on every run.
pub fn seeded_cases() -> Config {
    Config { rng_seed: RngSeed::Fixed(33), failure_persistence: None, ..Config::default() }
}
