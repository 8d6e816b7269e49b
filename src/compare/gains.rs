//! Judging what `tune`'s rewrites save, and choosing the one to recommend.

use strum::{Display, EnumString};

use super::change::Threshold;
use crate::model::{Metric, Unit};
use crate::results::{ResultFile, TriedRewrite};
use crate::stats::Estimate;

/// What became of a rewrite. The result file has these names in kebab case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    /// The whole interval of its saving is over the threshold.
    Gains,
    /// It surely saves something, but not surely that much.
    GainsLittle,
    NoGain,
    Costs,
    /// It did not do what the original does, or that could not be shown.
    Withheld,
    /// It was not timed.
    Skipped,
}

impl Outcome {
    pub fn of_saving(saving: Estimate, threshold: f64) -> Outcome {
        match saving.bounds() {
            (low, _) if low > threshold => Outcome::Gains,
            (low, _) if low > 0.0 => Outcome::GainsLittle,
            (_, high) if high < 0.0 => Outcome::Costs,
            _ => Outcome::NoGain,
        }
    }
}

/// The first of some rewrites, in order of simplicity, that saves as much as any within the noise.
pub fn simplest_of_the_best<T: Copy>(savings: &[(T, Estimate)]) -> Option<(T, Estimate)> {
    let (_, best) = savings.iter().max_by(|a, b| a.1.value.total_cmp(&b.1.value))?;
    savings.iter().find(|(_, saving)| saving.value >= best.bounds().0).copied()
}

/// The threshold of a result that has a tuning and a figure for a run.
pub fn threshold(result: &ResultFile) -> Option<Threshold> {
    let per_run = result.figures(Metric::PerRun).next()?;
    let given = result.tuning.as_ref()?.threshold.as_ref().and_then(|given| given.parse().ok());
    Some(given.unwrap_or_else(|| Threshold::usual(per_run, per_run, result.environment.clock)))
}

/// The same in the unit of a saving.
fn threshold_size(result: &ResultFile) -> Option<f64> {
    Some(threshold(result)?.size(result.figures(Metric::PerRun).next()?.value))
}

/// Of the rewrites whose intervals reach past the threshold, the one that seems to save the most.
pub fn in_doubt(result: &ResultFile) -> Option<&TriedRewrite> {
    let threshold = threshold_size(result)?;
    let rewrites = result.tuning.as_ref()?.rewrites.iter();
    let savings = rewrites.filter_map(|rewrite| Some((rewrite, result.figure_of(rewrite, Metric::Saving)?.estimate())));
    let hopeful = savings.filter(|(_, saving)| saving.bounds().1 > threshold);
    hopeful.max_by(|a, b| a.1.value.total_cmp(&b.1.value)).map(|(rewrite, _)| rewrite)
}

/// Writes the outcome of each rewrite that has a figure, and marks at most one as recommended. That one was timed twice,
/// and by a clock: a count of instructions misses most of what an indirect jump costs.
pub fn store_outcomes(result: &mut ResultFile) {
    let Some(threshold) = threshold_size(result) else { return };
    let Some(mut tuning) = result.tuning.take() else { return };
    let mut worthwhile = Vec::new();
    for (at, rewrite) in tuning.rewrites.iter_mut().enumerate() {
        rewrite.recommended = false;
        let Some(saving) = result.figure_of(rewrite, Metric::Saving) else { continue };
        let is_time = saving.unit == Unit::Nanoseconds;
        let saving = saving.estimate();
        let outcome =
            if is_time && saving.interval.is_none() { Outcome::NoGain } else { Outcome::of_saving(saving, threshold) };
        rewrite.outcome = outcome.to_string();
        if is_time && rewrite.finalist && outcome == Outcome::Gains {
            worthwhile.push((at, saving));
        }
    }
    if let Some((at, _)) = simplest_of_the_best(&worthwhile) {
        tuning.rewrites[at].recommended = true;
    }
    result.tuning = Some(tuning);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{BenchmarkName, Clock, Param};
    use crate::results::{MeasurementBuilder, Params, Tuning};

    /// A run costs 100. Each saving is good to 1, and comes with whether it is a finalist's.
    fn tuned(clock: Clock, savings: &[(f64, bool)]) -> ResultFile {
        let builder = MeasurementBuilder::new(BenchmarkName::Tune, Params::default(), clock);
        let mut result =
            ResultFile { measurements: vec![builder.of_value(Metric::PerRun, 100.0)], ..ResultFile::default() };
        result.environment.clock = clock;
        let mut rewrites = Vec::new();
        for (site, &(saving, finalist)) in savings.iter().enumerate() {
            let (change, site) = ("guard".to_owned(), site.to_string());
            let builder = builder.with_param(Param::Change, &*change).with_param(Param::Site, &*site);
            result.measurements.push(builder.of_estimate(Metric::Saving, Estimate::with_half_width(saving, 1.0)));
            rewrites.push(TriedRewrite { change, site, finalist, ..TriedRewrite::default() });
        }
        result.tuning = Some(Tuning { rewrites, ..Tuning::default() });
        store_outcomes(&mut result);
        result
    }

    /// Each rewrite's outcome, with a star if it is recommended.
    fn outcomes(clock: Clock, savings: &[(f64, bool)]) -> Vec<String> {
        let marked = |rewrite: TriedRewrite| rewrite.outcome + if rewrite.recommended { "*" } else { "" };
        tuned(clock, savings).tuning.unwrap().rewrites.into_iter().map(marked).collect()
    }

    #[test]
    fn only_a_finalist_whose_whole_interval_passes_the_threshold_is_recommended() {
        let savings = [(-2.0, true), (0.5, true), (5.5, true), (30.0, false)];
        assert_eq!(outcomes(Clock::Hardware, &savings), ["costs", "no-gain", "gains-little", "gains"]);
        assert_eq!(outcomes(Clock::Hardware, &[(6.5, true)]), ["gains*"]);
        assert_eq!(outcomes(Clock::Instructions, &[(6.5, true)]), ["gains"]);
    }

    #[test]
    fn a_saving_that_may_reach_the_threshold_is_not_ruled_out() {
        let site = |savings| in_doubt(&tuned(Clock::Hardware, savings)).map(|rewrite| rewrite.site.clone());
        assert_eq!(site(&[(3.9, true), (4.5, true)]).as_deref(), Some("1"));
        assert_eq!(site(&[(3.9, true)]), None);
    }

    #[test]
    fn more_edits_are_recommended_only_if_they_save_more() {
        assert_eq!(outcomes(Clock::Hardware, &[(10.0, true), (10.5, true)]), ["gains*", "gains"]);
        assert_eq!(outcomes(Clock::Hardware, &[(10.0, true), (12.0, true)]), ["gains", "gains*"]);
    }
}
