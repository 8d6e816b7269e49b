//! Judging how one measurement changed.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail};
use serde::Serialize;
use strum::{EnumString, IntoStaticStr};

use crate::model::{Clock, Form, Kind, Percent, Target, Unit};
use crate::results::Measurement;
use crate::stats::{self, Estimate};

/// The default threshold for times.
const DEFAULT_THRESHOLD: Percent = Percent(5.0);
/// The default threshold for times where both sides have the indirect form.
const DEFAULT_INDIRECT_THRESHOLD: Percent = Percent(10.0);
/// No default threshold is below this, since a share of a cost near zero would be finer than any clock.
const SMALLEST_DEFAULT_NS: f64 = 0.1;
/// This relative margin keeps a rounding error from putting a change of exactly the threshold over it.
const ROUNDING_MARGIN: f64 = 1e-9;

/// The size that a change must exceed to count.
#[derive(Clone, Debug, PartialEq)]
pub enum Threshold {
    /// A share of the old value.
    Relative(Percent),
    Absolute(f64, Unit),
}

/// Parses the number before `suffix`, if it is finite and not negative.
fn size_before(suffix: &str, text: &str) -> Option<f64> {
    let size: f64 = text.trim().strip_suffix(suffix)?.trim().parse().ok()?;
    if size.is_finite() && size >= 0.0 { Some(size) } else { None }
}

impl FromStr for Threshold {
    type Err = Error;

    fn from_str(text: &str) -> Result<Threshold> {
        if let Some(size) = size_before("%", text) {
            return Ok(Threshold::Relative(Percent(size)));
        }
        for unit in [Unit::Instructions, Unit::Nanoseconds] {
            if let Some(size) = size_before(&unit.to_string(), text) {
                return Ok(Threshold::Absolute(size, unit));
            }
        }
        match size_before("", text) {
            // Zero is the same in every unit, so it needs none.
            Some(size) if size == 0.0 => Ok(Threshold::Relative(Percent(size))),
            _ => bail!("expected a size with its unit: 2%, 2ns or 2insns"),
        }
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Threshold::Relative(percent) => write!(f, "{}%", percent.0),
            Threshold::Absolute(size, unit) => write!(f, "{size}{unit}"),
        }
    }
}

/// Whether a figure's sites were compiled to the indirect form, or its kind is written to have that form.
fn is_indirect(figure: &Measurement) -> bool {
    figure.form == Some(Form::Indirect) || figure.params.kind().and_then(Kind::claimed_form) == Some(Form::Indirect)
}

impl Threshold {
    /// The threshold that applies when the user gives none. Instruction counts are exact, so any change in them counts.
    pub fn usual(old: &Measurement, new: &Measurement, clock: Clock) -> Threshold {
        if clock == Clock::Instructions {
            return Threshold::Relative(Percent(0.0));
        }
        let percent = if is_indirect(old) && is_indirect(new) { DEFAULT_INDIRECT_THRESHOLD } else { DEFAULT_THRESHOLD };
        let relative = Threshold::Relative(percent);
        if old.unit == Unit::Nanoseconds && relative.size(old.value) < SMALLEST_DEFAULT_NS {
            return Threshold::Absolute(SMALLEST_DEFAULT_NS, Unit::Nanoseconds);
        }
        relative
    }

    pub fn applies_to(&self, unit: &Unit) -> bool {
        match self {
            Threshold::Relative(_) => true,
            Threshold::Absolute(_, own_unit) => own_unit == unit,
        }
    }

    /// The threshold in the unit of a figure whose old value is `old`.
    pub fn size(&self, old: f64) -> f64 {
        match self {
            Threshold::Relative(percent) => percent.fraction() * old.abs(),
            Threshold::Absolute(size, _) => *size,
        }
    }
}

/// What a change amounts to. The verdicts are in order of how much each should worry the reader, so the verdict on
/// several changes is the greatest of theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, EnumString, IntoStaticStr)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    /// The change's interval holds zero, and rules out a regression.
    NoChange,
    /// It is surely faster, by no more than the threshold.
    FasterUnderThreshold,
    /// It is surely slower, by no more than the threshold.
    SlowerUnderThreshold,
    /// It is surely faster, by more than the threshold.
    Faster,
    /// The interval holds both zero and a regression, or the two runs are not alike.
    Inconclusive,
    /// It is surely slower, by more than the threshold.
    Slower,
    /// A user's chain returns something else, or leaves other packets. No single measurement has this verdict.
    BehaviourChanged,
}

impl Verdict {
    /// The name in JSON.
    pub(crate) fn name(self) -> &'static str {
        self.into()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Verdict::NoChange => "no change",
            Verdict::FasterUnderThreshold => "faster, under threshold",
            Verdict::SlowerUnderThreshold => "slower, under threshold",
            Verdict::Faster => "faster",
            Verdict::Inconclusive => "inconclusive",
            Verdict::Slower => "slower",
            Verdict::BehaviourChanged => "behaviour changed",
        })
    }
}

/// What a verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    /// Both sides have replicates, which Yuen's test compares.
    Samples,
    /// Both sides have confidence intervals, whose half-widths are added in quadrature.
    Intervals,
    /// The figures are instruction counts, which have no noise.
    Exact,
    /// The noise of a side is unknown, so no test of significance is possible.
    ThresholdOnly,
}

/// The part of a figure's half-width that its replicates do not show. All loads of a user's chain share their maps and
/// their events, so they agree better than two runs do. The loads of a built-in chain share nothing.
fn shared_error(figure: &Measurement) -> f64 {
    if figure.params.target() != Target::Object {
        return 0.0;
    }
    let [stated, of_replicates] =
        [figure.estimate(), stats::trimmed_mean(&figure.samples)].map(|estimate| estimate.half_width().unwrap_or(0.0));
    (stated.powi(2) - of_replicates.powi(2)).max(0.0).sqrt()
}

/// `new` less `old`, with the best confidence interval that the two allow.
pub fn difference(old: &Measurement, new: &Measurement, clock: Clock) -> (Estimate, Basis) {
    let value = new.value - old.value;
    if old.samples.len() > 1 && new.samples.len() > 1 {
        let half_width = stats::difference(&old.samples, &new.samples).half_width().unwrap_or(0.0);
        let of_both = shared_error(old).hypot(shared_error(new));
        (Estimate::with_half_width(value, half_width.hypot(of_both)), Basis::Samples)
    } else if let Some(old_half_width) = old.estimate().half_width()
        && let Some(new_half_width) = new.estimate().half_width()
    {
        (Estimate::with_half_width(value, old_half_width.hypot(new_half_width)), Basis::Intervals)
    } else if clock == Clock::Instructions {
        (Estimate::bare(value), Basis::Exact)
    } else {
        (Estimate::bare(value), Basis::ThresholdOnly)
    }
}

/// A regression is both significant and over the threshold. "No change" needs an interval that rules one out.
pub fn judge(change: Estimate, basis: Basis, old: &Measurement, threshold: &Threshold) -> Verdict {
    let slowdown = if old.higher_is_better() { -change.value } else { change.value };
    let limit = threshold.size(old.value);

    let is_significant = !change.spans_zero() && slowdown != 0.0;
    if !is_significant {
        let largest_plausible_slowdown = slowdown + change.half_width().unwrap_or(0.0);
        // No interval could rule out a change over a threshold of zero, so that is not asked of it.
        let may_be_regression = limit > 0.0 && largest_plausible_slowdown > limit;
        return if may_be_regression { Verdict::Inconclusive } else { Verdict::NoChange };
    }

    let is_slower = slowdown > 0.0;
    if slowdown.abs() > limit * (1.0 + ROUNDING_MARGIN) {
        if is_slower { Verdict::Slower } else { Verdict::Faster }
    } else if basis == Basis::ThresholdOnly {
        Verdict::NoChange
    } else if is_slower {
        Verdict::SlowerUnderThreshold
    } else {
        Verdict::FasterUnderThreshold
    }
}

/// Like [`judge`], where an improvement matters as much: "no change" must rule out both.
pub fn judge_either_way(change: Estimate, basis: Basis, old: &Measurement, threshold: &Threshold) -> Verdict {
    if judge(change.negated(), basis, old, threshold) == Verdict::Inconclusive {
        Verdict::Inconclusive
    } else {
        judge(change, basis, old, threshold)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{BenchmarkName, Metric, Param};
    use crate::results::{MeasurementBuilder, Params};
    use crate::stats::seeded::Noise;

    fn verdict(unit: Unit, old: &[f64], new: &[f64]) -> Verdict {
        let clock = if unit == Unit::Instructions { Clock::Instructions } else { Clock::Hardware };
        let metric = if unit.is_rate() { Metric::Throughput } else { Metric::PerHop };
        let builder = MeasurementBuilder::new(BenchmarkName::Syscall, Params::default(), clock);
        let old = builder.of_samples(metric, old).unwrap();
        let new = builder.of_samples(metric, new).unwrap();
        assert_eq!(old.unit, unit);
        let (change, basis) = difference(&old, &new, clock);
        judge(change, basis, &old, &Threshold::usual(&old, &new, clock))
    }

    #[test]
    fn each_verdict_has_its_case() {
        let mut noise = Noise::new(1);
        let old = noise.normals(20, 100.0, 1.0);
        for (mean, sd, expected) in [
            (100.0, 1.0, Verdict::NoChange),
            (103.0, 1.0, Verdict::SlowerUnderThreshold),
            (97.0, 1.0, Verdict::FasterUnderThreshold),
            (112.0, 1.0, Verdict::Slower),
            (88.0, 1.0, Verdict::Faster),
            (104.0, 60.0, Verdict::Inconclusive),
        ] {
            assert_eq!(verdict(Unit::Nanoseconds, &old, &noise.normals(20, mean, sd)), expected, "{mean}");
        }
        assert_eq!(verdict(Unit::OpsPerSecond, &old, &noise.normals(20, 88.0, 1.0)), Verdict::Slower);
    }

    #[test]
    fn an_error_that_all_loads_of_an_object_share_is_no_regression() {
        let params = Params::default().with(Param::Entry, "on_syscall");
        let builder = MeasurementBuilder::new(BenchmarkName::Profile, params, Clock::Hardware);
        let mut noise = Noise::new(1);
        let [old, rerun, doubled] =
            [90.0, 105.0, 180.0].map(|mean| builder.of_samples(Metric::PerRun, &noise.normals(80, mean, 7.0)).unwrap());
        let verdict = |new: &Measurement, shared_error: f64| {
            let [old, new] = [&old, new].map(|figure| figure.clone().with_shared_error(shared_error));
            let (change, basis) = difference(&old, &new, Clock::Hardware);
            judge(change, basis, &old, &Threshold::usual(&old, &new, Clock::Hardware))
        };
        assert_eq!(verdict(&rerun, 0.0), Verdict::Slower);
        assert_eq!(verdict(&rerun, 22.0), Verdict::Inconclusive);
        assert_eq!(verdict(&doubled, 22.0), Verdict::Slower);
    }

    #[test]
    fn counts_compare_exactly_and_bare_times_by_the_threshold() {
        assert_eq!(verdict(Unit::Instructions, &[1000.0], &[1001.0]), Verdict::Slower);
        assert_eq!(verdict(Unit::Instructions, &[17.0], &[17.0]), Verdict::NoChange);
        assert_eq!(verdict(Unit::Nanoseconds, &[100.0], &[105.0]), Verdict::NoChange);
        assert_eq!(verdict(Unit::Nanoseconds, &[100.0], &[106.0]), Verdict::Slower);
    }

    #[test]
    fn only_the_indirect_kinds_have_the_wider_threshold() {
        for kind in Kind::ALL {
            let params = Params::default().with(Param::Kind, kind.name());
            let builder = MeasurementBuilder::new(BenchmarkName::Chain, params, Clock::Hardware);
            let figure = builder.of_value(Metric::PerHop, 30.0);
            let expected = if matches!(kind, Kind::Indirect | Kind::IndirectRandom) { "10%" } else { "5%" };
            assert_eq!(Threshold::usual(&figure, &figure, Clock::Hardware).to_string(), expected, "{kind}");
        }
    }

    #[test]
    fn a_threshold_needs_its_unit() {
        assert_eq!("2insns".parse::<Threshold>().unwrap(), Threshold::Absolute(2.0, Unit::Instructions));
        assert_eq!("0".parse::<Threshold>().unwrap(), Threshold::Relative(Percent(0.0)));
        assert!(["2", "-1%", "NaN%", "2ms"].iter().all(|text| text.parse::<Threshold>().is_err()));
    }
}
