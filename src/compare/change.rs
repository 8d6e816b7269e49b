//! Judging how one measurement changed.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use serde::Serialize;

use crate::model::{Clock, Form, Param, Percent, Unit};
use crate::results::Measurement;
use crate::stats::{self, Estimate};

/// Below this, a share of a cost near zero would be finer than any clock.
const SMALLEST_DEFAULT_NS: f64 = 0.1;

#[derive(Clone, Debug, PartialEq)]
pub enum Threshold {
    Relative(Percent),
    Absolute(f64, Unit),
}

impl FromStr for Threshold {
    type Err = Error;

    fn from_str(text: &str) -> Result<Threshold> {
        let number = |suffix: &str| {
            text.trim().strip_suffix(suffix)?.trim().parse().ok().filter(|n: &f64| n.is_finite() && *n >= 0.0)
        };
        let absolute = |unit: Unit| number(&unit.to_string()).map(|size| Threshold::Absolute(size, unit));
        let relative =
            number("%").or(number("").filter(|size| *size == 0.0)).map(|size| Threshold::Relative(Percent(size)));
        relative
            .or(absolute(Unit::Instructions))
            .or(absolute(Unit::Nanoseconds))
            .context("expected a size with its unit: 2%, 2ns or 2insns")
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

impl Threshold {
    pub fn usual(old: &Measurement, new: &Measurement, clock: Clock) -> Threshold {
        let written_indirect =
            |figure: &Measurement| figure.params.get(Param::Kind).is_some_and(|kind| kind.starts_with("indirect"));
        let indirect =
            [old, new].into_iter().all(|figure| figure.form == Some(Form::Indirect) || written_indirect(figure));
        let percent = Percent(if indirect { 10.0 } else { 5.0 });
        match clock {
            Clock::Instructions => Threshold::Relative(Percent(0.0)),
            _ if old.unit == Unit::Nanoseconds && percent.fraction() * old.value.abs() < SMALLEST_DEFAULT_NS => {
                Threshold::Absolute(SMALLEST_DEFAULT_NS, Unit::Nanoseconds)
            }
            _ => Threshold::Relative(percent),
        }
    }

    pub fn applies_to(&self, unit: &Unit) -> bool {
        !matches!(self, Threshold::Absolute(_, own) if own != unit)
    }

    pub fn size(&self, old: f64) -> f64 {
        match self {
            Threshold::Relative(percent) => percent.fraction() * old.abs(),
            Threshold::Absolute(size, _) => *size,
        }
    }
}

/// In order of how much each should worry the reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    NoChange,
    FasterUnderThreshold,
    SlowerUnderThreshold,
    Faster,
    Inconclusive,
    Slower,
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
        })
    }
}

/// What a verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    Samples,
    Intervals,
    Exact,
    ThresholdOnly,
}

/// New less old.
pub fn difference(old: &Measurement, new: &Measurement, clock: Clock) -> (Estimate, Basis) {
    let value = new.value - old.value;
    let around = |half: f64| Estimate { value, interval: Some((value - half, value + half)) };
    if old.samples.len() > 1 && new.samples.len() > 1 {
        return (around(stats::difference(&old.samples, &new.samples).half_width().unwrap_or(0.0)), Basis::Samples);
    }
    match old.estimate().half_width().zip(new.estimate().half_width()) {
        Some((a, b)) => (around(a.hypot(b)), Basis::Intervals),
        None => (Estimate::bare(value), if clock == Clock::Instructions { Basis::Exact } else { Basis::ThresholdOnly }),
    }
}

/// A regression is both significant and over the threshold. "No change" needs an interval that rules one out.
pub fn judge(change: Estimate, basis: Basis, old: &Measurement, threshold: &Threshold) -> Verdict {
    let sign = if old.higher_is_better() { -1.0 } else { 1.0 };
    let (worse, limit) = (sign * change.value, threshold.size(old.value));
    // The margin keeps a change of exactly the threshold from tipping over by a rounding error.
    let over = worse.abs() > limit * (1.0 + 1e-9);
    if change.spans_zero() || worse == 0.0 {
        let worst = worse + change.half_width().unwrap_or(0.0);
        return if worst > limit && limit > 0.0 { Verdict::Inconclusive } else { Verdict::NoChange };
    }
    match (over, worse > 0.0) {
        (true, true) => Verdict::Slower,
        (true, false) => Verdict::Faster,
        _ if basis == Basis::ThresholdOnly => Verdict::NoChange,
        (false, true) => Verdict::SlowerUnderThreshold,
        (false, false) => Verdict::FasterUnderThreshold,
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
    use crate::results::Params;
    use crate::stats::seeded::Noise;

    fn verdict(unit: Unit, old: &[f64], new: &[f64]) -> Verdict {
        let [old, new] = [old, new].map(|samples| {
            Measurement::of_samples("chain", "per_hop", Params::default(), unit.clone(), samples).unwrap()
        });
        let clock = if unit == Unit::Instructions { Clock::Instructions } else { Clock::Hardware };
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
    fn counts_compare_exactly_and_bare_times_by_the_threshold() {
        assert_eq!(verdict(Unit::Instructions, &[1000.0], &[1001.0]), Verdict::Slower);
        assert_eq!(verdict(Unit::Instructions, &[17.0], &[17.0]), Verdict::NoChange);
        assert_eq!(verdict(Unit::Nanoseconds, &[100.0], &[105.0]), Verdict::NoChange);
        assert_eq!(verdict(Unit::Nanoseconds, &[100.0], &[106.0]), Verdict::Slower);
    }

    #[test]
    fn a_threshold_needs_its_unit() {
        assert_eq!("2insns".parse::<Threshold>().unwrap(), Threshold::Absolute(2.0, Unit::Instructions));
        assert_eq!("0".parse::<Threshold>().unwrap(), Threshold::Relative(Percent(0.0)));
        assert!(["2", "-1%", "NaN%", "2ms"].iter().all(|text| text.parse::<Threshold>().is_err()));
    }
}
