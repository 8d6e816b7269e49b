//! Samples, counted by stack.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Metric, Param, ProgramId};
use crate::results::{Measurement, MeasurementBuilder, ResultFile};
use crate::stats;
use crate::stats::share::Share;
use crate::target::symbols::SampledStack;

/// Samples are dealt out to this many tallies, whose spread gives every interval.
pub const REPLICATES: usize = 10;

/// The samples of one replicate.
#[derive(Clone, Default)]
pub struct Tally {
    pub stacks: BTreeMap<SampledStack, u32>,
}

impl Tally {
    pub fn add(&mut self, stack: SampledStack) {
        *self.stacks.entry(stack).or_default() += 1;
    }

    pub fn absorb(&mut self, other: Tally) {
        other.stacks.into_iter().for_each(|(stack, count)| *self.stacks.entry(stack).or_default() += count);
    }

    /// The programs that have any sample.
    pub fn programs(&self) -> BTreeSet<ProgramId> {
        self.stacks.keys().map(|stack| stack.program).collect()
    }

    pub fn in_programs(&self, is_wanted: impl Fn(ProgramId) -> bool) -> f64 {
        self.stacks.iter().filter(|(stack, _)| is_wanted(stack.program)).map(|(_, count)| f64::from(*count)).sum()
    }

    pub fn in_chain(&self) -> f64 {
        self.in_programs(|_| true)
    }

    /// The share of some programs.
    pub fn share(tallies: &[Tally], is_wanted: impl Fn(ProgramId) -> bool) -> Share {
        let parts: Vec<f64> = tallies.iter().map(|tally| tally.in_programs(&is_wanted)).collect();
        Share::of(&parts, &tallies.iter().map(Tally::in_chain).collect::<Vec<_>>())
    }
}

/// One program's part of a whole. The parts must add up, so this is a plain mean and not a trimmed one.
pub fn part(builder: &MeasurementBuilder, metric: Metric, program: &str, samples: Vec<f64>) -> Measurement {
    let mut estimate = stats::plain_mean(&samples);
    if let Some((low, _)) = &mut estimate.interval {
        *low = low.max(0.0).min(estimate.value);
    }
    Measurement { samples, ..builder.with_param(Param::Program, program).of_estimate(metric, estimate) }
}

/// One program's share of the samples, as `metric`. A percent of them is worth `per_percent` of that.
pub fn sampled_part(
    builder: &MeasurementBuilder,
    metric: Metric,
    program: &str,
    share: &Share,
    per_percent: f64,
) -> Measurement {
    let samples = share.replicates.iter().map(|share| share * per_percent).collect();
    let estimate = share.estimate.scaled(per_percent);
    Measurement { samples, ..builder.with_param(Param::Program, program).of_estimate(metric, estimate) }
}

pub fn record_hop_share(builder: &MeasurementBuilder, result: &mut ResultFile) {
    if let Some(Share { replicates, estimate }) = result.stacks.as_ref().map(|stacks| stacks.hop_share()) {
        result
            .measurements
            .push(Measurement { samples: replicates, ..builder.of_estimate(Metric::HopShare, estimate) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_stretch_counts_for_more_than_a_quiet_one_and_an_idle_one_for_nothing() {
        let tally = |counts: [u32; 2]| {
            let stacks = [0, 1].map(|program| SampledStack { program: ProgramId(program), addresses: Vec::new() });
            Tally { stacks: stacks.into_iter().zip(counts).collect() }
        };
        // The first program has 10% of one stretch and 90% of the other, and 180 of all 1,000 samples.
        let shares = Tally::share(&[tally([90, 810]), tally([0, 0]), tally([90, 10])], |id| id.0 == 0).replicates;
        assert!(shares.len() == 2 && (stats::mean(&shares) - 18.0).abs() < 1e-9, "{shares:?}");
    }
}
