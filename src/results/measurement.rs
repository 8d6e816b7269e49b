//! One figure of a result.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cycles::Cycles;
use super::evidence::CoreRecord;
use super::params::Params;
use super::rounding::tidy;
use crate::model::{BenchmarkName, Clock, Direction, Form, Hops, Metric, Param, Unit};
use crate::stats::{self, Estimate};

/// A busy core's figure has no interval, so it is given only where this many loads stand behind it.
const FEWEST_BUSY_LOADS: usize = 5;

/// One figure. `benchmark`, `metric` and `params` together identify it across files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Measurement {
    /// The subcommand that measured it.
    pub benchmark: String,
    /// What it is a figure of, such as `per_hop`.
    pub metric: String,
    /// Every option that changes the workload.
    #[serde(default)]
    pub params: Params,
    /// The unit of the value, its bounds and its samples.
    pub unit: Unit,
    /// The estimate.
    pub value: f64,
    /// The lower end of the 95% interval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub low: Option<f64>,
    /// The upper end of the 95% interval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub high: Option<f64>,
    /// The same figure in core cycles, if it is in ns and the core's clock could be measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles: Option<Cycles>,
    /// The exact count of instructions behind a replayed figure, from the guest that the code came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<f64>,
    /// The same figure while the core was busy, if it is of a quiet core and the run saw both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub busy: Option<f64>,
    /// The plain mean of all batches, noise included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean: Option<f64>,
    /// The independent replicates: one for each fresh load, or for each boot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<f64>,
    /// The form of the sites, as the JIT image shows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub form: Option<Form>,
    /// Whether it was derived from other workloads, not measured on this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

/// What identifies a measurement across files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity {
    benchmark: String,
    metric: String,
    params: BTreeMap<String, String>,
}

impl Measurement {
    pub(crate) fn with_mean(self, mean: f64) -> Measurement {
        Measurement { mean: Some(tidy(mean)), ..self }
    }

    /// Adds the figure of a busy core, if enough loads have one.
    pub(crate) fn with_busy(self, replicates: &[f64]) -> Measurement {
        let busy = (replicates.len() >= FEWEST_BUSY_LOADS).then(|| tidy(stats::trimmed_mean(replicates).value));
        Measurement { busy, ..self }
    }

    /// Gives a time its figure in cycles, and widens the interval of a time or a rate to allow for the clock's wander.
    pub(crate) fn with_clock(self, core: &CoreRecord) -> Measurement {
        let estimate = self.estimate().no_narrower_than(Cycles::PROBE_ERROR.fraction());
        let (slowest, fastest) = (core.ghz_low.0 / core.ghz.0, core.ghz_high.0 / core.ghz.0);
        if self.unit.is_rate() {
            return self.with_estimate(estimate.widened_to(estimate.value * slowest, estimate.value * fastest));
        }
        if self.unit != Unit::Nanoseconds || self.cycles.is_some() {
            return self;
        }
        let cycles = Some(Cycles::of(estimate.scaled(core.ghz.0).map(tidy)));
        Measurement { cycles, ..self }
            .with_estimate(estimate.widened_to(estimate.value / slowest, estimate.value / fastest))
    }

    /// For the difference of two figures near `size`. It has the error that the probes leave in either.
    pub(crate) fn widened_for_difference(self, size: f64) -> Measurement {
        self.with_shared_error(Cycles::probe_error_at(size))
    }

    /// Widens the interval for an error of this size that all the replicates share.
    pub(crate) fn with_shared_error(self, half_width: f64) -> Measurement {
        let estimate = self.estimate().widened_by(half_width);
        self.with_estimate(estimate)
    }

    /// The figure in cycles, as a measurement of its own.
    pub(crate) fn in_cycles(&self) -> Option<Measurement> {
        let cycles = self.cycles.as_ref()?;
        let mut samples = cycles.samples.clone();
        if samples.is_empty() && self.value != 0.0 {
            samples = self.samples.iter().map(|ns| ns * cycles.value / self.value).collect();
        }
        let unit = Cycles::unit();
        let figure = Measurement { unit, samples, cycles: None, busy: None, mean: None, ..self.clone() };
        Some(figure.with_estimate(cycles.estimate()))
    }

    /// The value, the interval and the samples, times `factor`.
    pub(crate) fn scaled(&self, factor: f64) -> Measurement {
        let samples = self.samples.iter().map(|sample| sample * factor).collect();
        Measurement { samples, ..self.clone() }.with_estimate(self.estimate().scaled(factor))
    }

    pub(crate) fn estimate(&self) -> Estimate {
        Estimate { value: self.value, interval: self.low.zip(self.high) }
    }

    /// The parameters named in `ignored` are no part of it.
    pub(crate) fn identity(&self, ignored: &[String]) -> Identity {
        let params = self.params.iter().filter(|(name, _)| !ignored.iter().any(|ignored| ignored == name));
        let params = params.map(|(name, value)| (name.to_owned(), value)).collect();
        Identity { benchmark: self.benchmark.clone(), metric: self.metric.clone(), params }
    }

    /// The benchmark, the metric and the parameters that are not at their defaults.
    pub(crate) fn name(&self) -> String {
        format!("{} {} {}", self.benchmark, self.metric, self.params.summary()).trim_end().to_owned()
    }

    /// The benchmark, if this release knows it.
    pub(crate) fn known_benchmark(&self) -> Option<BenchmarkName> {
        self.benchmark.parse().ok()
    }

    /// The metric, if this release knows it.
    pub(crate) fn known_metric(&self) -> Option<Metric> {
        self.metric.parse().ok()
    }

    pub(crate) fn is(&self, metric: Metric) -> bool {
        self.metric == metric.name()
    }

    pub(crate) fn is_explained(&self) -> bool {
        self.known_benchmark() == Some(BenchmarkName::Explain)
    }

    pub(crate) fn is_headline(&self) -> bool {
        self.is(Metric::headline(self.known_benchmark(), self.params.target()))
    }

    /// The direction comes from the table of metrics. Where that lacks a figure, only a rate is better high.
    pub(crate) fn higher_is_better(&self) -> bool {
        match self.known_metric() {
            Some(metric) if metric.admits(&self.unit) => metric.direction() == Direction::HigherIsBetter,
            _ => self.unit.is_rate(),
        }
    }

    /// This measurement, with its value and interval from `estimate`.
    fn with_estimate(self, estimate: Estimate) -> Measurement {
        Measurement {
            value: tidy(estimate.value),
            low: estimate.interval.map(|(low, _)| tidy(low)),
            high: estimate.interval.map(|(_, high)| tidy(high)),
            ..self
        }
    }

    /// This measurement over other replicates: their trimmed mean, and nothing that came from the old ones. It is none
    /// if there are none.
    pub(crate) fn with_samples(self, samples: &[f64]) -> Option<Measurement> {
        let samples: Vec<f64> = samples.iter().copied().filter(|sample| sample.is_finite()).map(tidy).collect();
        if samples.is_empty() {
            return None;
        }
        let estimate = stats::trimmed_mean(&samples);
        Some(Measurement { samples, cycles: None, busy: None, mean: None, ..self }.with_estimate(estimate))
    }
}

/// Makes the measurements of one workload. Each gets its unit from the table of metrics.
#[derive(Clone, Debug)]
pub(crate) struct MeasurementBuilder {
    benchmark: BenchmarkName,
    params: Params,
    clock: Clock,
    form: Option<Form>,
}

impl MeasurementBuilder {
    pub fn new(benchmark: BenchmarkName, params: Params, clock: Clock) -> MeasurementBuilder {
        MeasurementBuilder { benchmark, params, clock, form: None }
    }

    pub fn params(&self) -> &Params {
        &self.params
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    pub fn with_form(self, form: Option<Form>) -> MeasurementBuilder {
        MeasurementBuilder { form, ..self }
    }

    pub fn with_param(&self, param: Param, value: impl Into<Value>) -> MeasurementBuilder {
        MeasurementBuilder { params: self.params.clone().with(param, value), ..*self }
    }

    pub fn at_length(&self, hops: Hops) -> MeasurementBuilder {
        self.with_param(Param::Hops, hops.get())
    }

    /// A figure that has no interval.
    pub fn of_value(&self, metric: Metric, value: f64) -> Measurement {
        Measurement {
            benchmark: self.benchmark.to_string(),
            metric: metric.to_string(),
            params: self.params.clone(),
            unit: metric.unit(self.benchmark, self.clock),
            value: tidy(value),
            low: None,
            high: None,
            cycles: None,
            instructions: None,
            busy: None,
            mean: None,
            samples: Vec::new(),
            form: self.form,
            estimated: false,
        }
    }

    pub fn of_estimate(&self, metric: Metric, estimate: Estimate) -> Measurement {
        self.of_value(metric, estimate.value).with_estimate(estimate)
    }

    /// A finished figure of another run, with that run's cycles and interval.
    pub fn of_other_run(&self, metric: Metric, figure: &Measurement) -> Measurement {
        let Measurement { samples, cycles, .. } = figure.clone();
        Measurement { samples, cycles, ..self.of_estimate(metric, figure.estimate()) }
    }

    /// The trimmed mean of `samples`. It is none if there are none.
    pub fn of_samples(&self, metric: Metric, samples: &[f64]) -> Option<Measurement> {
        self.of_value(metric, 0.0).with_samples(samples)
    }
}
