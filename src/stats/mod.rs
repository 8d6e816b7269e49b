//! Estimators, confidence intervals and tests. They know nothing of BPF.
//!
//! Noise on a shared machine only ever adds time, and code placement gives some loads a cost of their own.
//! So a load is summed up by a quantile of its batches, and loads by a trimmed mean, whose confidence interval
//! keeps its coverage with a few outliers among them.

pub mod share;
pub mod spread;

use serde::ser::{Serialize, SerializeMap, Serializer};
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The share of replicates that the trimmed mean drops from each end.
const TRIMMED_SHARE: f64 = 0.2;
/// With fewer values than this, trimming would leave too few to judge the standard error by, so none are dropped.
const FEWEST_TO_TRIM: usize = 8;
/// The quantile at the upper end of a two-sided 95% confidence interval.
const UPPER_QUANTILE: f64 = 0.975;

/// A point estimate, with the lower and upper ends of its 95% confidence interval where it has one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub interval: Option<(f64, f64)>,
}

/// An estimate has the fields that it has in a result file: `value`, `low` and `high`.
impl Serialize for Estimate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("value", &self.value)?;
        if let Some((low, high)) = self.interval {
            fields.serialize_entry("low", &low)?;
            fields.serialize_entry("high", &high)?;
        }
        fields.end()
    }
}

#[cfg(test)]
impl schemars::JsonSchema for Estimate {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Estimate".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "description": "A value, and the ends of its 95% interval where it has one.",
            "type": "object",
            "properties": { "value": { "type": "number" }, "low": { "type": "number" }, "high": { "type": "number" } },
            "required": ["value"],
        })
    }
}

impl Estimate {
    /// A value that has no confidence interval.
    pub fn bare(value: f64) -> Estimate {
        Estimate { value, interval: None }
    }

    /// A value in the middle of its confidence interval.
    pub fn with_half_width(value: f64, half_width: f64) -> Estimate {
        Estimate { value, interval: Some((value - half_width, value + half_width)) }
    }

    /// A value with the confidence interval of Student's t distribution.
    pub fn with_error(value: f64, standard_error: f64, degrees_of_freedom: f64) -> Estimate {
        let critical_value = match StudentsT::new(0.0, 1.0, degrees_of_freedom) {
            Ok(distribution) => distribution.inverse_cdf(UPPER_QUANTILE),
            // Samples that do not vary at all have 0/0 degrees of freedom, and get an interval of no width.
            Err(_) => 0.0,
        };
        Estimate::with_half_width(value, critical_value * standard_error)
    }

    pub fn half_width(&self) -> Option<f64> {
        self.interval.map(|(low, high)| (high - low) / 2.0)
    }

    /// The lower and upper ends of the interval. Both are the value if there is no interval.
    pub fn bounds(&self) -> (f64, f64) {
        self.interval.unwrap_or((self.value, self.value))
    }

    /// This estimate times `factor`, which must be positive.
    pub fn scaled(self, factor: f64) -> Estimate {
        self.map(|value| value * factor)
    }

    /// Applies a function that keeps the order to the value and both ends.
    pub fn map(self, function: impl Fn(f64) -> f64) -> Estimate {
        Estimate {
            value: function(self.value),
            interval: self.interval.map(|(low, high)| (function(low), function(high))),
        }
    }

    /// Allows for a second, independent error, which alone would put the truth between `a` and `b`. The value must be
    /// between them. The two errors add in quadrature, on each side.
    pub fn widened_to(self, a: f64, b: f64) -> Estimate {
        let value = self.value;
        let widen = |(low, high): (f64, f64)| {
            (value - (value - low).hypot(value - a.min(b)), value + (high - value).hypot(a.max(b) - value))
        };
        Estimate { value, interval: self.interval.map(widen) }
    }

    /// The same for an error that is as large on both sides.
    pub fn widened_by(self, half_width: f64) -> Estimate {
        self.widened_to(self.value - half_width, self.value + half_width)
    }

    /// Makes each side of the interval at least this share of the value.
    pub fn no_narrower_than(self, share: f64) -> Estimate {
        let (value, least) = (self.value, share * self.value.abs());
        Estimate { value, interval: self.interval.map(|(low, high)| (low.min(value - least), high.max(value + least))) }
    }

    pub fn negated(self) -> Estimate {
        Estimate { value: -self.value, interval: self.interval.map(|(low, high)| (-high, -low)) }
    }

    /// Whether the interval holds zero. A difference whose interval does is not significant.
    pub fn spans_zero(&self) -> bool {
        self.interval.is_some_and(|(low, high)| low <= 0.0 && high >= 0.0)
    }
}

pub fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

/// The nearest-rank quantile of sorted values. It is always one of them, so exact counts stay exact.
pub fn quantile_of_sorted(sorted: &[f64], q: f64) -> f64 {
    let rank = (q * sorted.len() as f64).ceil() as usize;
    sorted[rank.clamp(1, sorted.len()) - 1]
}

pub fn quantile(values: &[f64], q: f64) -> f64 {
    quantile_of_sorted(&sorted(values), q)
}

pub fn median(values: &[f64]) -> f64 {
    let sorted = sorted(values);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The sample variance. It is 0 for fewer than two values.
pub fn variance(values: &[f64]) -> f64 {
    let mean = mean(values);
    let sum_of_squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    sum_of_squares / (values.len().max(2) - 1) as f64
}

/// Whether chance hardly ever gives this `difference` between the means of two sets of these `sizes`, whose values have
/// this `variance`.
pub fn is_beyond_scatter(difference: f64, variance: f64, sizes: [usize; 2]) -> bool {
    const STANDARD_ERRORS: f64 = 4.0;
    let squared_standard_error: f64 = sizes.iter().map(|size| variance / *size as f64).sum();
    difference.abs() > STANDARD_ERRORS * squared_standard_error.sqrt()
}

/// A trimmed mean, with what Yuen's test needs to know of it.
struct TrimmedMean {
    value: f64,
    squared_standard_error: f64,
    degrees_of_freedom: f64,
}

impl TrimmedMean {
    fn of(values: &[f64]) -> TrimmedMean {
        let sorted = sorted(values);
        let count = sorted.len();
        let dropped_each_end = if count < FEWEST_TO_TRIM { 0 } else { (TRIMMED_SHARE * count as f64) as usize };
        let kept = &sorted[dropped_each_end..count - dropped_each_end];
        let kept_count = kept.len() as f64;
        let degrees_of_freedom = kept_count - 1.0;

        let lowest = kept[0];
        let highest = kept[kept.len() - 1];
        if lowest == highest {
            // Summing equal values would give an exact count a rounding error.
            return TrimmedMean { value: lowest, squared_standard_error: 0.0, degrees_of_freedom };
        }
        let winsorized: Vec<f64> = sorted.iter().map(|value| value.max(lowest).min(highest)).collect();
        let squared_standard_error = variance(&winsorized) * (count - 1) as f64 / (kept_count * degrees_of_freedom);
        TrimmedMean { value: mean(kept), squared_standard_error, degrees_of_freedom }
    }
}

/// The 20% trimmed mean of one or more replicates, with Yuen's standard error.
pub fn trimmed_mean(values: &[f64]) -> Estimate {
    if let [only] = values {
        return Estimate::bare(*only);
    }
    let mean = TrimmedMean::of(values);
    Estimate::with_error(mean.value, mean.squared_standard_error.sqrt(), mean.degrees_of_freedom)
}

/// Takes pairs of an amount and its weight, and gives a replicate for each. Their mean is the ratio of the two sums, so a
/// heavy pair counts for more. This is the usual linearisation of a ratio estimator.
pub fn ratio_replicates(pairs: &[(f64, f64)]) -> Vec<f64> {
    let (amount, weight) = pairs.iter().fold((0.0, 0.0), |sums, pair| (sums.0 + pair.0, sums.1 + pair.1));
    let (ratio, mean_weight) = (amount / weight, weight / pairs.len() as f64);
    pairs.iter().map(|(amount, weight)| ratio + (amount - ratio * weight) / mean_weight).collect()
}

/// A count of independent events, with Byar's approximation to Poisson's interval.
pub fn count(events: u64) -> Estimate {
    const Z: f64 = 1.96;
    let bound = |count: f64, z: f64| count * (1.0 - 1.0 / (9.0 * count) + z / (3.0 * count.sqrt())).powi(3);
    let value = events as f64;
    Estimate { value, interval: Some((if events == 0 { 0.0 } else { bound(value, -Z) }, bound(value + 1.0, Z))) }
}

/// The arithmetic mean of one or more values, with Student's confidence interval.
pub fn plain_mean(values: &[f64]) -> Estimate {
    if values.len() < 2 {
        return Estimate::bare(mean(values));
    }
    let count = values.len() as f64;
    Estimate::with_error(mean(values), (variance(values) / count).sqrt(), count - 1.0)
}

/// The trimmed mean of `new` less that of `old`, with the confidence interval of Yuen's test for unequal variances.
pub fn difference(old: &[f64], new: &[f64]) -> Estimate {
    let old_mean = TrimmedMean::of(old);
    let new_mean = TrimmedMean::of(new);
    let value = new_mean.value - old_mean.value;
    if old.len() < 2 || new.len() < 2 {
        return Estimate::bare(value);
    }
    let squared_standard_error = old_mean.squared_standard_error + new_mean.squared_standard_error;
    // The degrees of freedom come from the Welch-Satterthwaite equation.
    let term = |mean: &TrimmedMean| mean.squared_standard_error.powi(2) / mean.degrees_of_freedom;
    let degrees_of_freedom = squared_standard_error.powi(2) / (term(&old_mean) + term(&new_mean));
    Estimate::with_error(value, squared_standard_error.sqrt(), degrees_of_freedom)
}

/// The standard deviation of two or more values, with a jackknife confidence interval on its logarithm. The
/// chi-squared interval would assume that loads are normally distributed, and they are not.
pub fn deviation(values: &[f64]) -> Estimate {
    let value = variance(values).sqrt();
    let mut leave_one_out_logs = Vec::new();
    for left_out in 0..values.len() {
        let others = [&values[..left_out], &values[left_out + 1..]].concat();
        let log_deviation = variance(&others).ln() / 2.0;
        if !log_deviation.is_finite() {
            return Estimate::bare(value);
        }
        leave_one_out_logs.push(log_deviation);
    }
    let count = values.len() as f64;
    let standard_error = (variance(&leave_one_out_logs) / count).sqrt() * (count - 1.0);
    let (log_low, log_high) = Estimate::with_error(value.ln(), standard_error, count - 1.0).bounds();
    if !log_high.exp().is_finite() {
        return Estimate::bare(value);
    }
    Estimate { value, interval: Some((log_low.exp(), log_high.exp())) }
}

#[cfg(test)]
pub mod seeded {
    //! Seeded noise for tests.

    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    pub struct Noise(ChaCha8Rng);

    impl Noise {
        pub fn new(seed: u64) -> Noise {
            Noise(ChaCha8Rng::seed_from_u64(seed))
        }

        pub fn chance(&mut self, p: f64) -> bool {
            self.0.random_bool(p)
        }

        /// The sum of 12 uniform values has a mean of 6 and a variance of 1, and is close to normal.
        pub fn normal(&mut self, mean: f64, sd: f64) -> f64 {
            mean + sd * ((0..12).map(|_| self.0.random::<f64>()).sum::<f64>() - 6.0)
        }

        pub fn normals(&mut self, count: usize, mean: f64, sd: f64) -> Vec<f64> {
            (0..count).map(|_| self.normal(mean, sd)).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::seeded::Noise;
    use super::*;

    /// The share of trials whose confidence interval holds `truth`.
    fn coverage(truth: f64, mut estimate: impl FnMut() -> Estimate) -> f64 {
        const TRIALS: u32 = 2000;
        let mut covered = 0;
        for _ in 0..TRIALS {
            if estimate().interval.is_some_and(|(low, high)| low <= truth && truth <= high) {
                covered += 1;
            }
        }
        f64::from(covered) / f64::from(TRIALS)
    }

    #[test]
    fn the_trimmed_mean_covers_95_percent() {
        let mut noise = Noise::new(1);
        for loads in [3, 5, 10, 20, 60] {
            let covered = coverage(100.0, || trimmed_mean(&noise.normals(loads, 100.0, 5.0)));
            assert!((0.93..0.97).contains(&covered), "{loads} loads: {covered}");
        }
    }

    #[test]
    fn odd_loads_leave_the_interval_honest() {
        let mut noise = Noise::new(2);
        let mut load = || if noise.chance(0.1) { noise.normal(100.0, 40.0) } else { noise.normal(100.0, 1.0) };
        let covered = coverage(100.0, || trimmed_mean(&(0..20).map(|_| load()).collect::<Vec<_>>()));
        assert!((0.93..0.98).contains(&covered), "{covered}");
    }

    #[test]
    fn a_difference_covers_95_percent_with_unequal_spreads() {
        let mut noise = Noise::new(3);
        let covered = coverage(7.0, || difference(&noise.normals(20, 100.0, 1.0), &noise.normals(12, 107.0, 6.0)));
        assert!((0.93..0.97).contains(&covered), "{covered}");
    }

    #[test]
    fn a_deviation_covers_95_percent() {
        let mut noise = Noise::new(4);
        let covered = coverage(5.0, || deviation(&noise.normals(20, 100.0, 5.0)));
        assert!((0.92..0.98).contains(&covered), "{covered}");
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded_cases())]

        #[test]
        fn an_estimate_lies_within_its_data_and_its_interval(values in prop::collection::vec(-1e6..1e6f64, 2..50)) {
            let Estimate { value, interval } = trimmed_mean(&values);
            let (low, high) = interval.unwrap();
            prop_assert!(low <= value && value <= high);
            prop_assert!(quantile(&values, 0.0) <= value && value <= quantile(&values, 1.0));
        }
    }
}
