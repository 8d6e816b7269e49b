//! The verdict on the other build that `profile --vs` interleaves with the first.

use super::change::{self, Basis, Threshold, Verdict};
use crate::model::{Metric, Unit};
use crate::results::ResultFile;
use crate::stats::Estimate;

/// How a run of the other build differs from a run of the first.
#[derive(Clone, Debug)]
pub struct BuildComparison {
    /// The other build's cost less the first's, taken load by load.
    pub change: Estimate,
    /// The change in percent of the first build's cost.
    pub change_percent: Estimate,
    pub unit: Unit,
    pub threshold: Threshold,
    pub verdict: Verdict,
}

impl BuildComparison {
    /// It is none if `result` has only one build. With no `threshold`, the usual one applies.
    pub fn of(result: &ResultFile, threshold: Option<&Threshold>) -> Option<BuildComparison> {
        let first = result.figures(Metric::PerRun).next()?;
        let difference = result.figures(Metric::VsDifference).next()?;
        let threshold = match threshold {
            Some(given) => given.clone(),
            None => Threshold::usual(first, first, result.environment.clock),
        };
        let change = difference.estimate();
        Some(BuildComparison {
            change,
            change_percent: change.scaled(100.0 / first.value),
            unit: difference.unit.clone(),
            verdict: change::judge(change, Basis::Samples, first, &threshold),
            threshold,
        })
    }
}

/// The verdict on any `profile` result. One with no figure, as from a chain that had no traffic, is inconclusive.
pub fn verdict(result: &ResultFile, threshold: Option<&Threshold>) -> Verdict {
    match BuildComparison::of(result, threshold) {
        Some(comparison) => comparison.verdict,
        None if result.measurements.is_empty() => Verdict::Inconclusive,
        None => Verdict::NoChange,
    }
}
