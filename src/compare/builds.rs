//! The verdict on the other build that `profile --vs` interleaves with the first.

use super::behaviour::Changes;
use super::change::{self, Basis, Threshold, Verdict};
use super::shifts::{self, Parts, Shift, Whole};
use crate::model::{Metric, Unit, WarningCode};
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
    pub shifts: Vec<Shift>,
    /// What to call the first build and the other.
    pub names: [String; 2],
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
        let behaviour = Changes::of_other_build(result, other);
        let fails = behaviour.fail_the_gate() && !other.allow_changed_verdict;
        let whole = Whole { old: first.value, new: first.value + change.value, change, unit: &difference.unit };
        let of_other = Parts { result, own_time: Metric::VsSelfTime, stacks: other.stacks.as_ref() };
        Some(BuildComparison {
            shifts: shifts::between(Parts::of(result), of_other, &whole),
            names: other.names().map(str::to_owned),
            change,
            change_percent: change.scaled(100.0 / first.value),
            unit: difference.unit.clone(),
            threshold,
            behaviour,
            verdict: if fails { Verdict::BehaviourChanged } else { cost_verdict },
        })
    }
}

/// Judges the other build, if there is one, and writes the verdict into `result`. Several scenarios have their worst.
pub fn store_verdict(result: &mut ResultFile) {
    let of_scenarios = result.scenarios.iter().filter_map(|scenario| stored_verdict(&scenario.result)).max();
    let verdict = BuildComparison::of(result).map(|comparison| comparison.verdict).or(of_scenarios);
    result.verdict = verdict.map(|verdict| verdict.name().to_owned());
}

/// What `--vs` concluded where `result` was measured. It is none if there was no other build.
///
/// Another release may have measured it, and have written a verdict that is unknown here, or none. Neither passes.
pub fn stored_verdict(result: &ResultFile) -> Option<Verdict> {
    match &result.verdict {
        Some(name) => Some(name.parse().unwrap_or(Verdict::Inconclusive)),
        None if result.figures(Metric::VsPerRun).next().is_some() => Some(Verdict::Inconclusive),
        None => None,
    }
}

/// The verdict that any result comes with, here or on another machine. A chain that had no traffic is inconclusive.
pub fn verdict(result: &ResultFile) -> Verdict {
    let was_idle =
        result.measurements.is_empty() && result.warnings.iter().any(|warning| warning.is(WarningCode::NoTraffic));
    stored_verdict(result).unwrap_or(if was_idle { Verdict::Inconclusive } else { Verdict::NoChange })
}
