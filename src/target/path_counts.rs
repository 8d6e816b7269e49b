//! How often runs took each path, stretch by stretch.

use std::collections::BTreeMap;

/// Shares of a path that are this far apart, from 0 to 1, show two states of the chain.
const DISTINCT_SHARES: f64 = 0.25;
/// With fewer runs than this, chance alone could put them so far apart.
const FEWEST_RUNS: u64 = 200;

/// A path, by its place among those that a [`Tracer`](super::tracer::Tracer) has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PathIndex(pub usize);

#[derive(Clone, Debug, Default)]
pub struct PathCounts(BTreeMap<PathIndex, u64>);

impl PathCounts {
    pub fn add(&mut self, path: PathIndex, runs: u64) {
        *self.0.entry(path).or_default() += runs;
    }

    pub fn sum(stretches: &[PathCounts]) -> PathCounts {
        let mut sum = PathCounts::default();
        stretches.iter().flat_map(|counts| &counts.0).for_each(|(path, runs)| sum.add(*path, *runs));
        sum
    }

    pub fn runs(&self) -> u64 {
        self.0.values().sum()
    }

    /// Each path with its share of the runs, from 0 to 1. The commonest comes first.
    pub fn shares(&self) -> Vec<(PathIndex, f64)> {
        let all = self.runs() as f64;
        let mut shares: Vec<_> = self.0.iter().map(|(path, runs)| (*path, *runs as f64 / all)).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }

    fn share_of(&self, path: PathIndex) -> f64 {
        self.0.get(&path).copied().unwrap_or(0) as f64 / self.runs().max(1) as f64
    }

    /// A path that is much commoner here than in `other`, beyond what chance allows.
    pub fn commoner_than(&self, other: &PathCounts) -> Option<PathIndex> {
        let (few_runs, other_runs) = (self.runs().min(other.runs()) < FEWEST_RUNS, other.runs().max(1) as f64);
        let is_commoner = |(path, share): &(PathIndex, f64)| {
            let other_share = other.share_of(*path);
            let is_all_but_gone = other_share < share / 1000.0 && share * other_runs > 20.0;
            is_all_but_gone || (!few_runs && share - other_share > DISTINCT_SHARES)
        };
        self.shares().into_iter().find(is_commoner).map(|(path, _)| path)
    }

    fn first_and_last_third(stretches: &[PathCounts]) -> (PathCounts, PathCounts) {
        let third = stretches.len().div_ceil(3);
        (PathCounts::sum(&stretches[..third]), PathCounts::sum(&stretches[stretches.len() - third..]))
    }

    /// Whether the first third of these stretches and the last are of two states.
    pub fn drift(stretches: &[PathCounts]) -> bool {
        let (early, late) = PathCounts::first_and_last_third(stretches);
        early.commoner_than(&late).or(late.commoner_than(&early)).is_some()
    }

    /// The same for traffic, in which a minor path comes and goes, as when a reader stalls and a buffer fills.
    pub fn drift_under_traffic(stretches: &[PathCounts]) -> bool {
        let (early, late) = PathCounts::first_and_last_third(stretches);
        let paths = || early.0.keys().chain(late.0.keys());
        early.runs().min(late.runs()) >= FEWEST_RUNS
            && paths().any(|path| (early.share_of(*path) - late.share_of(*path)).abs() > DISTINCT_SHARES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(runs: [u64; 2]) -> PathCounts {
        PathCounts((0..).map(PathIndex).zip(runs).filter(|(_, runs)| *runs > 0).collect())
    }

    #[test]
    fn a_change_of_state_is_drift_and_chance_is_not() {
        let drift = |early, late| PathCounts::drift(&[counts(early), counts(early), counts(late)]);
        assert!(drift([1000, 0], [0, 1000]) && drift([900, 100], [500, 500]) && drift([1000, 0], [950, 50]));
        assert!(!drift([520, 480], [470, 530]) && !drift([100_000, 3], [100_000, 0]) && !drift([10, 2], [4, 8]));
    }

    #[test]
    fn under_traffic_a_minor_path_may_come_and_go() {
        let drift = |early, late| PathCounts::drift_under_traffic(&[counts(early), counts(late)]);
        assert!(drift([1000, 0], [600, 400]) && !drift([1000, 0], [950, 50]));
    }

    #[test]
    fn one_first_run_differs_only_if_later_ones_hardly_ever_go_its_way() {
        assert_eq!(counts([0, 1]).commoner_than(&counts([5000, 0])), Some(PathIndex(1)));
        assert_eq!(counts([0, 1]).commoner_than(&counts([5000, 80])), None);
    }
}
