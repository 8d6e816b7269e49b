//! Estimators, intervals and tests. They know nothing of BPF.
//!
//! Noise on a shared machine only ever adds time, and code placement gives some loads a cost of their own.
//! So a load is summed up by a low quantile of its batches, and loads by a trimmed mean, whose interval stays
//! honest with a few odd loads among them.

pub mod spread;

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The share of replicates dropped from each end.
const TRIM: f64 = 0.2;

/// A value, with its 95% interval where there is one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub interval: Option<(f64, f64)>,
}

/// As in a result file: `value`, `low` and `high`.
impl serde::Serialize for Estimate {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let ends = self.interval.into_iter().flat_map(|(low, high)| [("low", low), ("high", high)]);
        serializer.collect_map([("value", self.value)].into_iter().chain(ends))
    }
}

impl Estimate {
    pub fn bare(value: f64) -> Estimate {
        Estimate { value, interval: None }
    }

    pub fn with_error(value: f64, standard_error: f64, freedom: f64) -> Estimate {
        let t = StudentsT::new(0.0, 1.0, freedom).map_or(0.0, |t| t.inverse_cdf(0.975));
        Estimate { value, interval: Some((value - t * standard_error, value + t * standard_error)) }
    }

    pub fn half_width(&self) -> Option<f64> {
        self.interval.map(|(low, high)| (high - low) / 2.0)
    }

    /// Times a positive factor.
    pub fn scaled(self, factor: f64) -> Estimate {
        Estimate {
            value: self.value * factor,
            interval: self.interval.map(|(low, high)| (low * factor, high * factor)),
        }
    }

    pub fn negated(self) -> Estimate {
        Estimate { value: -self.value, interval: self.interval.map(|(low, high)| (-high, -low)) }
    }

    pub fn spans_zero(&self) -> bool {
        self.interval.is_some_and(|(low, high)| low <= 0.0 && high >= 0.0)
    }
}

pub fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

/// The nearest-rank quantile of sorted values: always one of them, so exact counts stay exact.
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

/// The sample variance; 0 for fewer than two values.
pub fn variance(values: &[f64]) -> f64 {
    let centre = mean(values);
    values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len().max(2) - 1) as f64
}

struct Trimmed {
    mean: f64,
    squared_error: f64,
    freedom: f64,
}

impl Trimmed {
    fn of(values: &[f64]) -> Trimmed {
        let sorted = sorted(values);
        // Under eight values, what trimming leaves is too little to judge the error by.
        let cut = if sorted.len() < 8 { 0 } else { (TRIM * sorted.len() as f64) as usize };
        let kept = &sorted[cut..sorted.len() - cut];
        let (least, most, h) = (kept[0], kept[kept.len() - 1], kept.len() as f64);
        let winsorized: Vec<f64> = sorted.iter().map(|value| value.max(least).min(most)).collect();
        let squared_error = variance(&winsorized) * (sorted.len() - 1) as f64 / (h * (h - 1.0));
        if least == most {
            return Trimmed { mean: least, squared_error: 0.0, freedom: h - 1.0 };
        }
        Trimmed { mean: mean(kept), squared_error, freedom: h - 1.0 }
    }
}

/// The 20% trimmed mean of one or more replicates, with Yuen's standard error.
pub fn trimmed_mean(values: &[f64]) -> Estimate {
    match values {
        [only] => Estimate::bare(*only),
        _ => {
            let trimmed = Trimmed::of(values);
            Estimate::with_error(trimmed.mean, trimmed.squared_error.sqrt(), trimmed.freedom)
        }
    }
}

/// The mean of one or more values, with Student's interval.
pub fn plain_mean(values: &[f64]) -> Estimate {
    match values.len() as f64 {
        ..2.0 => Estimate::bare(mean(values)),
        n => Estimate::with_error(mean(values), (variance(values) / n).sqrt(), n - 1.0),
    }
}

/// The trimmed mean of `new` less that of `old`, with the interval of Yuen's test for unequal variances.
pub fn difference(old: &[f64], new: &[f64]) -> Estimate {
    let (a, b) = (Trimmed::of(old), Trimmed::of(new));
    if old.len() < 2 || new.len() < 2 {
        return Estimate::bare(b.mean - a.mean);
    }
    let squared_error = a.squared_error + b.squared_error;
    let freedom = squared_error.powi(2) / (a.squared_error.powi(2) / a.freedom + b.squared_error.powi(2) / b.freedom);
    Estimate::with_error(b.mean - a.mean, squared_error.sqrt(), freedom)
}

/// The standard deviation of two or more values, with a jackknife interval on its logarithm. The chi-squared
/// interval would assume that loads are normal, and they are not.
pub fn deviation(values: &[f64]) -> Estimate {
    let value = variance(values).sqrt();
    let without = |left_out: usize| [&values[..left_out], &values[left_out + 1..]].concat();
    let logs: Vec<f64> = (0..values.len()).map(|left_out| variance(&without(left_out)).ln() / 2.0).collect();
    if !logs.iter().all(|log| log.is_finite()) {
        return Estimate::bare(value);
    }
    let n = values.len() as f64;
    let log = Estimate::with_error(value.ln(), (variance(&logs) / n).sqrt() * (n - 1.0), n - 1.0);
    let interval = log.interval.map(|(low, high)| (low.exp(), high.exp()));
    Estimate { value, interval: interval.filter(|(_, high)| high.is_finite()) }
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

    fn coverage(truth: f64, mut estimate: impl FnMut() -> Estimate) -> f64 {
        let covers = |e: Estimate| e.interval.is_some_and(|(low, high)| low <= truth && truth <= high);
        (0..2000).filter(|_| covers(estimate())).count() as f64 / 2000.0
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
