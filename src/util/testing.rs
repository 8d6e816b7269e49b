//! What unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// A configuration under which a property test takes the same cases on every run.
pub fn seeded_cases() -> Config {
    Config { rng_seed: RngSeed::Fixed(33), failure_persistence: None, ..Config::default() }
}

pub fn result_fixture(name: &str) -> String {
    format!("{}/tests/fixtures/results/{name}.json", env!("CARGO_MANIFEST_DIR"))
}

/// Holds `text` against `tests/snapshots/render/NAME.snap`.
pub fn assert_snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/snapshots/render"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    // insta ignores white space at both ends of a snapshot, so the markers pin the first and last line breaks.
    settings.bind(|| insta::assert_snapshot!(name, format!("--- text\n{text}--- end")));
}
