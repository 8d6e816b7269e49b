//! The lines that end `profile --vs`.

use super::prose::{WIDTH, join_blocks, paragraph};
use super::{behaviour, number, shifts};
use crate::compare::builds::BuildComparison;
use crate::compare::change::Verdict;

pub fn text(comparison: &BuildComparison) -> String {
    let behaviour = behaviour::of_other_build(&comparison.behaviour);
    join_blocks(vec![behaviour, shifts_text(comparison), paragraph(&sentence(comparison), WIDTH)])
}

pub fn shifts_text(comparison: &BuildComparison) -> String {
    let table = shifts::table(&comparison.shifts, comparison.names.each_ref().map(String::as_str));
    table.map(|table| table.text()).unwrap_or_default()
}

fn sentence(comparison: &BuildComparison) -> String {
    let BuildComparison { change, change_percent, unit, threshold, verdict, names: [first, other], .. } = comparison;
    let finding = if change.spans_zero() {
        let (low, high) = change.bounds();
        format!("costs the same as {first}, to within {} {unit}", number::value(high.max(-low), unit))
    } else {
        let size = number::signed(*change, unit);
        format!("differs from {first} by {size} {unit}, or {}", number::percent_change(*change_percent))
    };
    if *verdict == Verdict::BehaviourChanged {
        return format!("A run of {other} {finding}. Verdict: {verdict}. {}", behaviour::REMEDY);
    }
    format!("A run of {other} {finding}. Verdict at a threshold of {threshold}: {verdict}.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare::builds::{store_verdict, verdict};
    use crate::model::{BenchmarkName, Clock, Metric, WarningCode};
    use crate::results::{MeasurementBuilder, OtherBuild, Params, ResultFile};
    use crate::stats::Estimate;

    /// A result whose first build takes 200 ns a run.
    fn two_builds(difference: f64, half_width: f64) -> ResultFile {
        let builder = MeasurementBuilder::new(BenchmarkName::Profile, Params::default(), Clock::Hardware);
        let measurements = vec![
            builder.of_value(Metric::PerRun, 200.0),
            builder.of_estimate(Metric::VsDifference, Estimate::with_half_width(difference, half_width)),
        ];
        ResultFile { measurements, vs: Some(OtherBuild::default()), ..ResultFile::default() }
    }

    #[test]
    fn a_significant_difference_is_given_in_ns_and_in_percent() {
        let comparison = BuildComparison::of(&two_builds(30.0, 2.0)).unwrap();
        assert_eq!(
            sentence(&comparison),
            "A run of the other build differs from the first build by +30.00 ± 2.00 ns, or +15.0% ± 1.0%. \
             Verdict at a threshold of 5%: slower."
        );
    }

    #[test]
    fn a_difference_within_the_noise_is_given_as_a_bound() {
        let mut result = two_builds(-1.0, 4.0);
        result.vs = Some(OtherBuild { threshold: Some("2ns".to_owned()), ..OtherBuild::default() });
        let comparison = BuildComparison::of(&result).unwrap();
        assert_eq!(
            sentence(&comparison),
            "A run of the other build costs the same as the first build, to within 5.00 ns. \
             Verdict at a threshold of 2ns: inconclusive."
        );
    }

    #[test]
    fn the_stored_verdict_counts_and_one_build_passes_unless_it_was_idle() {
        let mut result = two_builds(30.0, 2.0);
        store_verdict(&mut result);
        assert_eq!(verdict(&result), Verdict::Slower);
        result.verdict = Some("of a later release".to_owned());
        assert_eq!(verdict(&result), Verdict::Inconclusive);

        let mut result = ResultFile::default();
        assert_eq!(verdict(&result), Verdict::NoChange);
        result.warn(WarningCode::NoTraffic, "it was idle");
        assert_eq!(verdict(&result), Verdict::Inconclusive);
    }
}
