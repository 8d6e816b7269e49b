//! Whether two shares of runs differ by more than chance.

use statrs::stats_tests::{Alternative, fishers_exact};

/// A fleet makes thousands of these tests, and a false alarm in one is never outvoted. So the level is strict.
const SIGNIFICANCE_LEVEL: f64 = 1e-6;
/// More runs than this are scaled down to it. It is plenty for any share that matters, and keeps the test quick.
const MOST_RUNS: u64 = 1024;

/// Some of a build's runs.
#[derive(Clone, Copy)]
pub struct Share {
    /// From 0 to 1.
    pub fraction: f64,
    pub all_runs: u64,
}

impl Share {
    /// The runs that are in the share, and those that are not.
    fn counts(self) -> [u64; 2] {
        let all = self.all_runs.min(MOST_RUNS);
        let inside = ((self.fraction * all as f64).round() as u64).min(all);
        [inside, all - inside]
    }

    /// Fisher's exact test.
    pub fn differs_beyond_chance(self, other: Share) -> bool {
        let [own_inside, own_outside] = self.counts();
        let [other_inside, other_outside] = other.counts();
        let table = [own_inside, own_outside, other_inside, other_outside];
        let is_significant = |side| fishers_exact(&table, side).is_ok_and(|p| 2.0 * p < SIGNIFICANCE_LEVEL);
        is_significant(Alternative::Less) || is_significant(Alternative::Greater)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wide_gap_is_beyond_chance() {
        let differ = |first, second, all_runs| {
            Share { fraction: first, all_runs }.differs_beyond_chance(Share { fraction: second, all_runs })
        };
        assert!(differ(1.0, 0.0, 64) && differ(0.0, 0.5, 64) && differ(0.0, 0.1, 256) && differ(0.3, 0.6, u64::MAX));
        assert!(!differ(0.0, 0.1, 64) && !differ(0.42, 0.58, 256) && !differ(1.0, 1.0, 256) && !differ(0.0, 1.0, 0));
    }
}
