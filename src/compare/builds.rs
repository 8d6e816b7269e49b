//! The verdict on the other build that `profile --vs` interleaves with the first.

use super::behaviour::{Changes, Observed};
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
    pub behaviour: Changes,
    pub verdict: Verdict,
}

impl BuildComparison {
    /// Judges by the terms that `result` holds. It is none if `result` has only one build.
    pub fn of(result: &ResultFile) -> Option<BuildComparison> {
        let first = result.figures(Metric::PerRun).next()?;
        let difference = result.figures(Metric::VsDifference).next()?;
        let other = result.vs.as_ref()?;
        let threshold = match other.threshold.as_ref().and_then(|given| given.parse().ok()) {
            Some(given) => given,
            None => Threshold::usual(first, first, result.environment.clock),
        };
        let change = difference.estimate();
        let cost_verdict = change::judge(change, Basis::Samples, first, &threshold);
        let behaviour = Changes::between(Observed::of(result), Observed::of_other_build(result, other));
        let fails = behaviour.fail_the_gate() && !other.allow_changed_verdict;
        Some(BuildComparison {
            change,
            change_percent: change.scaled(100.0 / first.value),
            unit: difference.unit.clone(),
            threshold,
            behaviour,
            verdict: if fails { Verdict::BehaviourChanged } else { cost_verdict },
        })
    }
}

/// Judges the other build, if there is one, and writes the verdict into `result`.
pub fn store_verdict(result: &mut ResultFile) {
    result.verdict = BuildComparison::of(result).map(|comparison| comparison.verdict.name().to_owned());
}

/// The verdict on any `profile` result. One with no figure, as from a chain that had no traffic, is inconclusive.
pub fn verdict(result: &ResultFile) -> Verdict {
    match BuildComparison::of(result) {
        Some(comparison) => comparison.verdict,
        None if result.measurements.is_empty() => Verdict::Inconclusive,
        None => Verdict::NoChange,
    }
}
