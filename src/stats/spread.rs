//! The distribution of single runs, from gaps between timestamps that an instrument and interrupts have blurred.

use super::{mean, median, quantile_of_sorted, sorted, variance};

/// An interrupt adds more than this to a run.
const INTERRUPT: f64 = 1500.0;
/// Moments are taken over stretches this short, so that most stretches hold no disturbance of any size.
const STRETCH: usize = 500;
pub const QUANTILES: [(&str, f64); 4] = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999)];

fn all(rounds: &[Vec<u32>]) -> impl Iterator<Item = f64> {
    rounds.iter().flatten().map(|gap| f64::from(*gap))
}

fn beyond(gaps: &[f64]) -> f64 {
    let middle = median(gaps);
    middle + INTERRUPT.max(0.1 * middle)
}

/// Interrupts per unit of time, from rounds of a program that has no slow path.
pub fn interrupt_rate(baseline: &[Vec<u32>]) -> f64 {
    let gaps: Vec<f64> = all(baseline).collect();
    let cut = beyond(&gaps);
    gaps.iter().filter(|gap| **gap > cut).count() as f64 / gaps.iter().sum::<f64>()
}

/// The length above which a run counts as interrupted. Interrupts come at a rate in time, whatever runs. Long
/// runs far beyond that rate are the program's own, so the cut moves past them.
pub fn interrupt_cut(rounds: &[Vec<u32>], rate: f64) -> f64 {
    let mut gaps: Vec<f64> = all(rounds).collect();
    let plausible = 3.0 * rate * gaps.iter().sum::<f64>() + 20.0;
    loop {
        let cut = beyond(&gaps);
        gaps.retain(|gap| *gap > cut);
        if gaps.len() as f64 <= plausible {
            return cut;
        }
    }
}

/// One load's runs, without those over the cut. Each figure is the median over stretches or rounds.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub mean: f64,
    pub variance: f64,
    pub quantiles: [f64; 4],
}

impl Moments {
    pub fn of(rounds: &[Vec<u32>], cut: f64) -> Option<Moments> {
        let kept =
            |round: &Vec<u32>| round.iter().map(|gap| f64::from(*gap)).filter(|gap| *gap <= cut).collect::<Vec<f64>>();
        let rounds: Vec<Vec<f64>> = rounds.iter().map(kept).filter(|round| round.len() > 1).collect();
        let stretches: Vec<&[f64]> =
            rounds.iter().flat_map(|round| round.chunks_exact(round.len() / (round.len() / STRETCH).max(1))).collect();
        let ordered: Vec<Vec<f64>> = rounds.iter().map(|round| sorted(round)).collect();
        let over = |figures: Vec<f64>| median(&figures);
        (!rounds.is_empty()).then(|| Moments {
            mean: over(stretches.iter().map(|stretch| mean(stretch)).collect()),
            variance: over(stretches.iter().map(|stretch| variance(stretch)).collect()),
            quantiles: QUANTILES.map(|(_, q)| over(ordered.iter().map(|round| quantile_of_sorted(round, q)).collect())),
        })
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
    fn a_constant_workload_has_its_interrupts_set_apart() {
        let mut noise = Noise::new(2);
        let (baseline, workload) = (rounds(&mut noise, 0.0, 0.0), rounds(&mut noise, 1.0, 800.0));
        assert!(interrupt_cut(&workload, interrupt_rate(&baseline)) < 3000.0);
    }
}
