//! How often runs took each path, stretch by stretch.

use std::collections::BTreeMap;

use crate::stats;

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

    /// The paths that are much commoner here than in `other`, beyond what chance allows to independent runs.
    fn all_commoner_than(&self, other: &PathCounts) -> impl Iterator<Item = PathIndex> {
        let (few_runs, other_runs) = (self.runs().min(other.runs()) < FEWEST_RUNS, other.runs().max(1) as f64);
        let is_commoner = move |(path, share): &(PathIndex, f64)| {
            let other_share = other.share_of(*path);
            let is_all_but_gone = other_share < share / 1000.0 && share * other_runs > 20.0;
            is_all_but_gone || (!few_runs && share - other_share > DISTINCT_SHARES)
        };
        self.shares().into_iter().filter(is_commoner).map(|(path, _)| path)
    }

    /// The commonest of them.
    pub fn commoner_than(&self, other: &PathCounts) -> Option<PathIndex> {
        self.all_commoner_than(other).next()
    }

    fn first_and_last_third(stretches: &[PathCounts]) -> (&[PathCounts], &[PathCounts]) {
        let third = stretches.len().div_ceil(3);
        (&stretches[..third], &stretches[stretches.len() - third..])
    }

    /// Whether two sets of stretches differ, and by more than the scatter of those that are `of_one_state` explains.
    fn are_of_two_states(these: &[PathCounts], those: &[PathCounts], of_one_state: &[PathCounts]) -> bool {
        let (this, that) = (PathCounts::sum(these), PathCounts::sum(those));
        this.all_commoner_than(&that).chain(that.all_commoner_than(&this)).any(|path| {
            let shares: Vec<f64> = of_one_state.iter().map(|stretch| stretch.share_of(path)).collect();
            let difference = this.share_of(path) - that.share_of(path);
            stats::is_beyond_scatter(difference, stats::variance(&shares), [these.len(), those.len()])
        })
    }

    /// Whether the first third of these stretches and the last differ, as two states would. So may bursts.
    pub fn thirds_differ(stretches: &[PathCounts]) -> bool {
        let (early, late) = PathCounts::first_and_last_third(stretches);
        PathCounts::are_of_two_states(early, late, &[])
    }

    /// Whether the state changed during the `timed` stretches, or those `after` them.
    ///
    /// A burst comes again and an old state does not. So the stretches `after`, if there are any, show how far those of
    /// one state scatter.
    pub fn drift(timed: &[PathCounts], after: &[PathCounts]) -> bool {
        let (early, late) = PathCounts::first_and_last_third(timed);
        // A change in their first third may be too early for `thirds_differ`, and must not pass for scatter.
        let settled = &after[after.len() / 3..];
        let differ = |these, those| PathCounts::are_of_two_states(these, those, settled);
        let changed_after = || PathCounts::thirds_differ(after) || differ(early, settled) || differ(late, settled);
        differ(early, late) || (!after.is_empty() && changed_after())
    }

    /// The same for traffic, in which a minor path comes and goes, as when a reader stalls and a buffer fills.
    pub fn drift_under_traffic(stretches: &[PathCounts]) -> bool {
        let (early, late) = PathCounts::first_and_last_third(stretches);
        let (early, late) = (PathCounts::sum(early), PathCounts::sum(late));
        let paths = || early.0.keys().chain(late.0.keys());
        early.runs().min(late.runs()) >= FEWEST_RUNS
            && paths().any(|path| (early.share_of(*path) - late.share_of(*path)).abs() > DISTINCT_SHARES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::seeded::Noise;

    fn counts(runs: [u64; 2]) -> PathCounts {
        PathCounts((0..).map(PathIndex).zip(runs).filter(|(_, runs)| *runs > 0).collect())
    }

    #[test]
    fn a_change_of_state_is_drift_and_chance_is_not() {
        let drift = |early, late| PathCounts::drift(&[counts(early), counts(early), counts(late)], &[]);
        assert!(drift([1000, 0], [0, 1000]) && drift([900, 100], [500, 500]) && drift([1000, 0], [950, 50]));
        assert!(!drift([520, 480], [470, 530]) && !drift([100_000, 3], [100_000, 0]) && !drift([10, 2], [4, 8]));
    }

    /// The 1000 runs from `start` on, of a chain that takes its second path for 2500 runs in every 10,000.
    fn of_bursts(start: u64) -> PathCounts {
        let in_burst = (start..start + 1000).filter(|run| run % 10_000 < 2500).count() as u64;
        counts([1000 - in_burst, in_burst])
    }

    #[test]
    fn bursts_are_hardly_ever_drift_however_few_stretches_met_them() {
        let mut noise = Noise::new(1);
        let after: Vec<_> = (0..40).map(|nth| of_bursts(1000 * nth)).collect();
        let (mut looked_like_drift, mut false_alarms) = (0, 0);
        for stretches in [3, 6, 12, 30] {
            for _ in 0..50 {
                let start = |_| noise.normal(1e6, 1e5) as u64;
                let timed: Vec<_> = (0..stretches).map(start).map(of_bursts).collect();
                looked_like_drift += usize::from(PathCounts::thirds_differ(&timed));
                false_alarms += usize::from(PathCounts::drift(&timed, &after));
            }
        }
        assert!(looked_like_drift > 50 && false_alarms <= 2, "{false_alarms} of {looked_like_drift}");
    }

    #[test]
    fn a_change_of_state_is_drift_anywhere_between_the_first_timed_third_and_the_last_third_after() {
        for (old, new) in [([1000, 0], [0, 1000]), ([950, 50], [1000, 0]), ([100, 900], [400, 600])] {
            for changes_at in 2..=32 {
                let all: Vec<_> = (0..46).map(|nth| counts(if nth < changes_at { old } else { new })).collect();
                let (timed, after) = all.split_at(6);
                assert!(PathCounts::drift(timed, after), "{old:?} became {new:?} at {changes_at}");
            }
        }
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
