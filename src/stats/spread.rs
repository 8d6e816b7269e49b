//! The distribution of single runs, from gaps between timestamps that an instrument and interrupts have blurred.
//!
//! A round is the gaps of one unbroken series of runs.

use super::{mean, median, quantile_of_sorted, sorted, variance};
use crate::model::Metric;

/// An interrupt adds more than this many ns to a run, and more than this share of a long one.
const SHORTEST_INTERRUPT: f64 = 1500.0;
const SHORTEST_INTERRUPT_SHARE: f64 = 0.1;
/// Interrupts may be this many times as frequent as in the baseline, and this many more by chance, and still be taken
/// for the machine's.
const INTERRUPT_RATE_MARGIN: f64 = 3.0;
const INTERRUPT_COUNT_MARGIN: f64 = 20.0;
/// Interrupts take at most this share of the time.
const MOST_TIME_INTERRUPTED: f64 = 0.05;
/// The median stretch has the mean of all if it holds about this many of the slow runs.
const SLOW_RUNS_PER_STRETCH: f64 = 16.0;
/// Moments are taken over stretches of this many runs, so that most stretches hold no disturbance of any size.
const STRETCH: usize = 500;
/// The stretches of a round are unlike if their means vary this many times as much as by chance, and by this share too.
const BEYOND_CHANCE: f64 = 4.0;
const MOST_STRETCH_SCATTER: f64 = 0.05;
pub const QUANTILES: [(Metric, f64); 4] =
    [(Metric::P50, 0.5), (Metric::P90, 0.9), (Metric::P99, 0.99), (Metric::P999, 0.999)];

/// The gaps of all rounds in one list.
pub fn all_gaps(rounds: &[impl AsRef<[u32]>]) -> Vec<f64> {
    rounds.iter().flat_map(AsRef::as_ref).map(|gap| f64::from(*gap)).collect()
}

/// The length that a typical one of these gaps would exceed if an interrupt hit it.
fn median_plus_interrupt(gaps: &[f64]) -> f64 {
    let typical = median(gaps);
    typical + SHORTEST_INTERRUPT.max(SHORTEST_INTERRUPT_SHARE * typical)
}

/// Interrupts per unit of time, from rounds of a program that has no slow path.
pub fn interrupt_rate(baseline: &[impl AsRef<[u32]>]) -> f64 {
    let gaps = all_gaps(baseline);
    let cut = median_plus_interrupt(&gaps);
    gaps.iter().filter(|gap| **gap > cut).count() as f64 / gaps.iter().sum::<f64>()
}

/// The length above which a run counts as interrupted. Interrupts come at a rate in time, whatever runs. Long runs far
/// beyond that rate are the program's own, so the cut moves past them.
pub fn interrupt_cut(rounds: &[impl AsRef<[u32]>], rate: f64) -> f64 {
    cut_with_time_share(rounds, rate, 1.0)
}

/// The same for runs that hold no time of other threads. Long runs that take much of the time are then the program's
/// own too, however rare.
pub fn interrupt_cut_in_own_time(rounds: &[impl AsRef<[u32]>], rate: f64) -> f64 {
    cut_with_time_share(rounds, rate, MOST_TIME_INTERRUPTED)
}

fn cut_with_time_share(rounds: &[impl AsRef<[u32]>], rate: f64, most_share: f64) -> f64 {
    let mut gaps = all_gaps(rounds);
    let time: f64 = gaps.iter().sum();
    let plausible_interrupts = INTERRUPT_RATE_MARGIN * rate * time + INTERRUPT_COUNT_MARGIN;
    loop {
        let cut = median_plus_interrupt(&gaps);
        gaps.retain(|gap| *gap > cut);
        if gaps.len() as f64 <= plausible_interrupts && gaps.iter().sum::<f64>() <= most_share * time {
            return cut;
        }
    }
}

fn under(cut: f64, round: &[u32]) -> Vec<f64> {
    round.iter().map(|gap| f64::from(*gap)).filter(|gap| *gap <= cut).collect()
}

/// There must be at least two runs.
fn stretches(runs: &[f64]) -> impl Iterator<Item = &[f64]> {
    runs.chunks_exact(runs.len() / (runs.len() / STRETCH).max(1))
}

fn has_bursts(runs: &[f64]) -> bool {
    runs.len() >= 2 * STRETCH && {
        let means: Vec<f64> = stretches(runs).map(mean).collect();
        let by_chance = variance(runs) / STRETCH as f64;
        variance(&means) > (BEYOND_CHANCE * by_chance).max((MOST_STRETCH_SCATTER * mean(runs)).powi(2))
    }
}

/// Whether the median stretch misses slow runs under the cut: they are rare, or in most rounds they come in bursts.
pub fn has_unlike_stretches(rounds: &[impl AsRef<[u32]>], cut: f64) -> bool {
    let are_rare = |all: Moments| SLOW_RUNS_PER_STRETCH * all.variance / all.mean.powi(2) > STRETCH as f64;
    let with_bursts = rounds.iter().filter(|round| has_bursts(&under(cut, round.as_ref()))).count();
    Moments::pooled(rounds, cut).is_some_and(are_rare) || 2 * with_bursts > rounds.len()
}

/// One load's runs, without those over the cut. Each figure is the median over stretches or rounds.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub mean: f64,
    pub variance: f64,
    /// These are in the order of [`QUANTILES`].
    pub quantiles: [f64; QUANTILES.len()],
}

impl Moments {
    /// There are none if no round has two runs under the cut.
    pub fn of(rounds: &[impl AsRef<[u32]>], cut: f64) -> Option<Moments> {
        let mut means = Vec::new();
        let mut variances = Vec::new();
        let mut sorted_rounds = Vec::new();
        for round in rounds {
            let kept = under(cut, round.as_ref());
            if kept.len() < 2 {
                continue;
            }
            for stretch in stretches(&kept) {
                means.push(mean(stretch));
                variances.push(variance(stretch));
            }
            sorted_rounds.push(sorted(&kept));
        }
        if sorted_rounds.is_empty() {
            return None;
        }
        let quantiles = QUANTILES.map(|(_, share)| {
            let of_rounds: Vec<f64> = sorted_rounds.iter().map(|round| quantile_of_sorted(round, share)).collect();
            median(&of_rounds)
        });
        Some(Moments { mean: median(&means), variance: median(&variances), quantiles })
    }

    /// The same of all runs together, for a workload whose stretches are unlike.
    pub fn pooled(rounds: &[impl AsRef<[u32]>], cut: f64) -> Option<Moments> {
        let mut kept = all_gaps(rounds);
        kept.retain(|gap| *gap <= cut);
        let kept = sorted(&kept);
        let quantiles = |kept: &[f64]| QUANTILES.map(|(_, share)| quantile_of_sorted(kept, share));
        (kept.len() >= 2).then(|| Moments { mean: mean(&kept), variance: variance(&kept), quantiles: quantiles(&kept) })
    }

    /// The moments of runs that each take `factor` times as long.
    pub fn scaled(self, factor: f64) -> Moments {
        Moments {
            mean: self.mean * factor,
            variance: self.variance * factor.powi(2),
            quantiles: self.quantiles.map(|quantile| quantile * factor),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::seeded::Noise;

    /// An instrument of 70 ± 6, a slow path that adds `slow` to `share` of the runs, and 2,000 interrupts a second.
    fn rounds(noise: &mut Noise, share: f64, slow: f64) -> Vec<Vec<u32>> {
        let mut gap = || {
            let run = noise.normal(70.0, 6.0) + if noise.chance(share) { slow } else { 0.0 };
            (run + if noise.chance(run * 2e-6) { noise.normal(9000.0, 1500.0) } else { 0.0 }).round() as u32
        };
        (0..40).map(|_| (0..4000).map(|_| gap()).collect()).collect()
    }

    #[test]
    fn known_distributions_come_back_through_the_instrument_and_interrupts() {
        let mut noise = Noise::new(1);
        let baseline = rounds(&mut noise, 0.0, 0.0);
        let rate = interrupt_rate(&baseline);
        let instrument = Moments::of(&baseline, interrupt_cut(&baseline, rate)).unwrap();
        // The last slow path is as long as an interrupt.
        for (share, slow) in [(0.5, 30.0), (0.5, 110.0), (0.02, 400.0), (0.02, 9000.0)] {
            let workload = rounds(&mut noise, share, slow);
            let moments = Moments::of(&workload, interrupt_cut(&workload, rate)).unwrap();
            let (sd, truth) =
                ((moments.variance - instrument.variance).sqrt(), slow * f64::sqrt(share * (1.0 - share)));
            assert!((sd / truth - 1.0).abs() < 0.05, "{share} of {slow}: {sd} for {truth}");
            assert!(share > 0.1 || ((moments.quantiles[2] - instrument.mean) / slow - 1.0).abs() < 0.03);
        }
    }

    #[test]
    fn a_slow_path_that_is_rarer_than_interrupts_stays_in_the_mean() {
        let mut noise = Noise::new(3);
        let (baseline, mut workload) = (rounds(&mut noise, 0.0, 0.0), rounds(&mut noise, 0.0, 0.0));
        workload.iter_mut().step_by(10).for_each(|round| round[0] += 16_000_000);
        // Where another thread's turns are in the gaps, they look just the same.
        assert!(interrupt_cut(&workload, interrupt_rate(&baseline)) < 3000.0);
        let cut = interrupt_cut_in_own_time(&workload, interrupt_rate(&baseline));
        assert!(has_unlike_stretches(&workload, cut) && !has_unlike_stretches(&baseline, 2000.0));
        assert!((Moments::pooled(&workload, cut).unwrap().mean / 470.0 - 1.0).abs() < 0.01);
    }

    #[test]
    fn slow_runs_that_come_in_bursts_are_told_from_those_that_come_by_chance() {
        let mut noise = Noise::new(4);
        let mut bursty = rounds(&mut noise, 0.0, 0.0);
        bursty.iter_mut().flat_map(|round| &mut round[..1200]).for_each(|gap| *gap += 40);
        assert!(has_unlike_stretches(&bursty, 2000.0));
        assert!(!has_unlike_stretches(&rounds(&mut noise, 0.02, 800.0), 2000.0));
    }

    #[test]
    fn a_constant_workload_has_its_interrupts_set_apart() {
        let mut noise = Noise::new(2);
        let (baseline, workload) = (rounds(&mut noise, 0.0, 0.0), rounds(&mut noise, 1.0, 800.0));
        assert!(interrupt_cut(&workload, interrupt_rate(&baseline)) < 3000.0);
    }
}
