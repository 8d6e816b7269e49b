//! Samples of the instruction pointer, counted by program.

use std::collections::BTreeMap;

use crate::model::{Metric, Param};
use crate::results::{Measurement, MeasurementBuilder};
use crate::stats;

/// The samples of one stretch of time. `K` tells programs apart.
pub struct Tally<K> {
    by_program: BTreeMap<K, f64>,
    /// The samples that fell in no program of the chain.
    pub elsewhere: f64,
}

impl<K: Copy + Ord> Tally<K> {
    pub fn new() -> Tally<K> {
        Tally { by_program: BTreeMap::new(), elsewhere: 0.0 }
    }

    pub fn add(&mut self, program: Option<K>, weight: f64) {
        match program {
            Some(program) => *self.by_program.entry(program).or_default() += weight,
            None => self.elsewhere += weight,
        }
    }

    pub fn absorb(&mut self, other: Tally<K>) {
        other.by_program.into_iter().for_each(|(program, weight)| self.add(Some(program), weight));
        self.elsewhere += other.elsewhere;
    }

    /// The programs that have any sample.
    pub fn programs(&self) -> impl Iterator<Item = K> {
        self.by_program.keys().copied()
    }

    pub fn in_chain(&self) -> f64 {
        self.by_program.values().sum()
    }

    pub fn in_program(&self, program: K) -> f64 {
        self.by_program.get(&program).copied().unwrap_or(0.0)
    }
}

/// One program's share in each of some stretches, in percent. Their mean is its share of all samples.
pub fn shares<K: Copy + Ord>(tallies: &[&Tally<K>], program: K) -> Vec<f64> {
    let pairs: Vec<_> = tallies.iter().map(|tally| (100.0 * tally.in_program(program), tally.in_chain())).collect();
    stats::ratio_replicates(&pairs)
}

/// One program's part of a whole. The parts must add up, so this is a plain mean and not a trimmed one.
pub fn part(builder: &MeasurementBuilder, metric: Metric, program: &str, samples: Vec<f64>) -> Measurement {
    let mut estimate = stats::plain_mean(&samples);
    if let Some((low, _)) = &mut estimate.interval {
        *low = low.max(0.0);
    }
    Measurement { samples, ..builder.with_param(Param::Program, program).of_estimate(metric, estimate) }
}
