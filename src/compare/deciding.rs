//! Which measurements decide a comparison.

use std::collections::BTreeSet;

use super::live::is_of_whole_chain;
use super::row::Options;
use crate::model::{Metric, Target};
use crate::results::{Identity, Measurement, ResultFile};

/// The old side chooses them, so that a new side cannot pass by leaving one out.
pub struct Deciding<'a> {
    /// The old side's measurements that decide.
    pub figures: Vec<&'a Measurement>,
    identities: BTreeSet<Identity>,
    ignored: &'a [String],
}

impl<'a> Deciding<'a> {
    pub fn of(old: &'a ResultFile, new: &ResultFile, options: &'a Options) -> Deciding<'a> {
        let figures = if options.metrics.is_empty() {
            by_default(old, new)
        } else {
            old.measurements.iter().filter(|figure| options.metrics.contains(&figure.metric)).collect()
        };
        let identities = figures.iter().map(|figure| figure.identity(&options.ignore)).collect();
        Deciding { figures, identities, ignored: &options.ignore }
    }

    /// Whether a measurement of either side has a part in the verdict.
    pub fn includes(&self, figure: &Measurement) -> bool {
        self.identities.contains(&figure.identity(self.ignored))
    }
}

fn by_default<'a>(old: &'a ResultFile, new: &ResultFile) -> Vec<&'a Measurement> {
    let mut figures = old.main_figures();
    figures.retain(|figure| figure.params.target() != Target::Live);
    // A running chain has a time per run only if the kernel's run-time statistics were on.
    let has_per_run =
        |result: &ResultFile| result.measurements.iter().any(|figure| is_of_whole_chain(figure, Metric::PerRun));
    let time = if has_per_run(old) && has_per_run(new) { Metric::PerRun } else { Metric::CpuTime };
    figures.extend(old.measurements.iter().filter(|figure| is_of_whole_chain(figure, time)));
    figures
}
