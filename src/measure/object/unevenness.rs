//! Whether the median of short batches is a chain's mean.

use crate::stats;

/// A slice is held against the median of this many round it, which the core's changes of state leave alone.
const NEIGHBOURS: usize = 32;
/// The median will do if the mean is this close to it, and if the middle half of the slices are this close together.
const MOST_EXCESS: f64 = 0.03;
const MOST_SCATTER: f64 = 0.12;

/// A busy core does not slow a chain by this factor, so costs that differ by it are the chain's own doing.
const DISTINCT_COSTS: f64 = 2.2;
/// A batch is fair if the costs of such batches have at most this variance, in shares of their mean.
const FAIR_VARIANCE: f64 = 0.05;
const FEWEST_BATCHES_PER_THIRD: usize = 3;

pub fn are_distinct(cost: f64, other: f64) -> bool {
    (cost / other).max(other / cost) > DISTINCT_COSTS
}

/// Whether the first third of these batches and the last are of two states, and not just in and out of bursts.
pub fn costs_drift(costs: &[f64]) -> bool {
    let third = costs.len() / 3;
    if third < FEWEST_BATCHES_PER_THIRD {
        return false;
    }
    // On this scale an interrupt weighs little. The kernel gives whole nanoseconds, so a cost may be 0.
    let logs: Vec<f64> = costs.iter().map(|cost| cost.ln_1p()).collect();
    // A change of state is one step between neighbours, so it adds little to this variance. Bursts are many.
    let halved_squares: Vec<f64> = logs.windows(2).map(|pair| (pair[1] - pair[0]).powi(2) / 2.0).collect();
    let (early, late) = (..third, costs.len() - third..);
    let difference = stats::mean(&logs[early]) - stats::mean(&logs[late.clone()]);
    are_distinct(stats::median(&costs[early]), stats::median(&costs[late]))
        && stats::is_beyond_scatter(difference, stats::mean(&halved_squares), [third, third])
}

/// How many slices in a row hold a fair share of the slow ones. Where those come in bursts, that takes many.
pub fn fair_batch(slices: &[f64]) -> usize {
    let most_variance = FAIR_VARIANCE * stats::mean(slices).powi(2);
    let is_fair = |length: &usize| {
        let means: Vec<f64> = slices.chunks_exact(*length).map(stats::mean).collect();
        means.len() < 2 || stats::variance(&means) <= most_variance
    };
    (0..).map(|power| 1 << power).find(is_fair).expect("a batch of all slices is fair")
}

/// How the costs of equal slices differ from their neighbours', in shares of the mean cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unevenness {
    /// The part of the mean that the median misses.
    pub excess: f64,
    /// The distance between the quartiles.
    scatter: f64,
    pub variance: f64,
}

impl Unevenness {
    pub fn of(slices: &[f64]) -> Unevenness {
        let (mean, overall) = (stats::mean(slices), stats::median(slices));
        let mut differences = Vec::new();
        for neighbours in slices.chunks(NEIGHBOURS) {
            let median =
                Some(stats::median(neighbours)).filter(|near| !are_distinct(*near, overall)).unwrap_or(overall);
            differences.extend(neighbours.iter().map(|cost| (cost - median) / mean));
        }
        let excess = stats::mean(&differences);
        let squares: Vec<f64> = differences.iter().map(|difference| difference * difference).collect();
        let scatter = stats::quantile(&differences, 0.75) - stats::quantile(&differences, 0.25);
        Unevenness { excess, scatter, variance: stats::mean(&squares) }
    }

    /// Whether it is more than the machine gave to a program that does nothing, at the same time.
    pub fn is_beyond(&self, machine: &Unevenness) -> bool {
        self.excess - machine.excess > MOST_EXCESS
            || self.excess < -MOST_EXCESS
            || self.scatter - machine.scatter > MOST_SCATTER
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::seeded::Noise;

    /// Slices on a core that is busy for a third of the time, and that takes an interrupt in one of 160.
    fn slices(noise: &mut Noise, own: impl Fn(&mut Noise, usize) -> f64) -> Unevenness {
        let mut cost = |nth: usize| {
            let busy = if (nth / 1000).is_multiple_of(3) { 1.45 } else { 1.0 };
            busy * own(noise, nth) * noise.normal(1.0, 0.01) + if noise.chance(1.0 / 160.0) { 20.0 } else { 0.0 }
        };
        Unevenness::of(&(0..6000).map(&mut cost).collect::<Vec<_>>())
    }

    #[test]
    fn a_chains_own_slow_runs_are_told_from_the_machines_noise() {
        let mut noise = Noise::new(1);
        let machine = slices(&mut noise, |_, _| 30.0);
        let mut is_uneven = |own: fn(&mut Noise, usize) -> f64| slices(&mut noise, own).is_beyond(&machine);
        assert!(!is_uneven(|_, _| 30.0) && !is_uneven(|_, _| 1800.0));
        assert!(is_uneven(|_, nth| if nth % 73 == 0 { 33_000.0 } else { 30.0 }));
        assert!(is_uneven(|_, nth| if nth % 10 == 0 { 45.0 } else { 30.0 }));
        assert!(is_uneven(|_, nth| if nth % 5 == 0 { 15.0 } else { 30.0 }));
        assert!(is_uneven(|noise, _| noise.normal(800.0, 140.0)));
        assert!(is_uneven(|_, nth| if nth % 640 < 192 { 1800.0 } else { 30.0 }));
    }

    #[test]
    fn a_step_in_cost_is_drift_and_batches_in_and_out_of_bursts_seldom_are() {
        let mut noise = Noise::new(1);
        for batches in [12, 30, 3000] {
            for (old, new) in [(30.0, 1800.0), (100.0, 30.0)] {
                let cost = |nth| noise.normal(1.0, 0.05) * if nth < batches / 2 { old } else { new };
                assert!(costs_drift(&(0..batches).map(cost).collect::<Vec<_>>()), "{old} to {new} in {batches}");
            }
            let mut bursts = || Vec::from_iter((0..batches).map(|_| if noise.chance(0.4) { 1800.0 } else { 30.0 }));
            let false_alarms = (0..200).filter(|_| costs_drift(&bursts())).count();
            assert!(false_alarms <= 2, "{false_alarms} in {batches}");
        }
    }

    #[test]
    fn a_fair_batch_spans_the_bursts() {
        let with_period =
            |period| (0..6000).map(|nth| if nth % period < period / 4 { 1800.0 } else { 30.0 }).collect::<Vec<_>>();
        assert_eq!([4, 400].map(|period| fair_batch(&with_period(period))), [4, 1024]);
    }
}
